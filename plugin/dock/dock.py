"""The dock widget, which shows the engine panel, the start page or one review."""

from functools import partial
from html import escape

from qgis.core import Qgis, QgsSettings
from qgis.gui import QgsDockWidget, QgsMapCanvas, QgsMessageBar
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QLabel, QVBoxLayout, QWidget

from ...common.monitoring_schema import is_monitoring_result
from ...jobs.queries import ChipsQuery
from ..engine import service
from ..resources import tr
from ..review.alert_session import AlertSession
from ..review.command_queue import CommandQueue, run_in_thread, sleep
from ..review.layers import add_project_layers
from ..review.session import ReviewSession, read_summaries
from .alert_controller import AlertController
from .alert_page import AlertPage
from .base_controller import BaseController
from .controller import ReviewController
from .engine_panel import EnginePanel
from .review_page import ReviewPage
from .start_page import LAST_INVENTORY_SETTING, StartPage

PRELOAD_DELAY_MS = 200


class ReviewDock(QgsDockWidget):
    def __init__(self, canvas: QgsMapCanvas, parent: QWidget | None = None) -> None:
        super().__init__(tr("Tarnmap"), parent)
        self.setObjectName("TarnmapReview")
        self.canvas = canvas
        self.message_bar = QgsMessageBar()
        self.engine_panel = EnginePanel()
        self.start_page = StartPage()
        self.review_page: ReviewPage | AlertPage | None = None
        self._opening_queue = CommandQueue()
        self._opening_queue.failed.connect(self.show_error)
        self._opening_queue.busy_changed.connect(self.start_page.setDisabled)
        self.setWidget(QWidget())
        self._layout = QVBoxLayout(self.widget())
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.addWidget(self.message_bar)
        self._layout.addWidget(self.engine_panel, 1)
        self._layout.addWidget(self.start_page, 1)
        self._preload_timer = QTimer(self, singleShot=True, interval=PRELOAD_DELAY_MS)
        self._preload_timer.timeout.connect(self._preload_engine)
        self._show_initial_page()
        self.engine_panel.became_ready.connect(self.close_review)
        self.visibilityChanged.connect(self._recheck_engine)
        self.start_page.failed.connect(self.show_error)
        self.start_page.review_requested.connect(self.open_review)

    def open_review(self, path: str) -> None:
        """Close the current review, and start opening the inventory or monitoring result `path`.

        `review_page` is set once it is open, unless the message bar shows why that failed.
        """
        self.close_review()
        self._preload_timer.stop()
        self._opening_queue.submit(partial(self._open_in_steps, path))

    def close_review(self) -> None:
        """Save the pending edits, close the review, and return to the start page."""
        self._opening_queue.flush()
        self._clear_messages()
        review_page, self.review_page = self.review_page, None
        if review_page:
            review_page.dispose()
            review_page.hide()
            review_page.deleteLater()
        self._show_initial_page()

    def dispose(self) -> None:
        """Cancel the running task and close the review, before the dock is deleted."""
        self.hide()  # a visible start page would start a preview of its scene
        self.start_page.cancel_task()
        self.close_review()
        self._preload_timer.stop()

    def show_error(self, message: str) -> None:
        """Replace the message bar's contents with `message`, as word-wrapped plain text."""
        label = QLabel(f"<p>{escape(message)}</p>")
        label.setWordWrap(True)
        self._clear_messages()
        self.message_bar.pushWidget(label, Qgis.MessageLevel.Warning)

    async def _open_in_steps(self, path: str) -> None:
        """Let the event loop run between the steps, which are long for a large inventory."""
        await run_in_thread(partial(service.preload_job, ChipsQuery))
        if is_monitoring_result(path):
            alert_controller = AlertController(AlertSession(path), self.canvas)
            self._connect_controller(alert_controller, path)
            self._show_review_page(AlertPage(alert_controller))
            return
        lakes = await run_in_thread(partial(read_summaries, path))
        session = ReviewSession(path, self.start_page.get_fallback_sources(), lakes)
        await add_project_layers(session.store.path)
        controller = ReviewController(session, self.canvas)
        self._connect_controller(controller, path)
        await sleep(0)  # QGIS zooms to a project's first layers now, before the first lake is shown
        review_page = ReviewPage(controller)
        await sleep(0)
        review_page.queue_panel.apply_filter()
        controller.map_view.basemaps.load_layers()  # queued after the first chips
        await sleep(0)
        self._show_review_page(review_page)

    def _connect_controller(self, controller: BaseController, path: str) -> None:
        QgsSettings().setValue(LAST_INVENTORY_SETTING, path)
        controller.failed.connect(self.show_error)
        controller.error_cleared.connect(self._clear_messages)
        controller.finished.connect(self.close_review)

    def _show_review_page(self, review_page: ReviewPage | AlertPage) -> None:
        self.review_page = review_page
        self.start_page.hide()
        self.engine_panel.hide()
        self._layout.addWidget(review_page, 1)
        review_page.show()
        review_page.setFocus()

    def _show_initial_page(self) -> None:
        is_engine_ready = service.is_engine_ready()
        self.start_page.update_controls()
        self.start_page.setVisible(is_engine_ready)
        self.engine_panel.setVisible(not is_engine_ready)
        self._preload_timer.start()

    def _preload_engine(self) -> None:
        """Start the next review's worker while the analyst is on the start page."""
        if self.start_page.isVisible() and not service.WORKER_POOL.busy_workers:
            service.preload_job(ChipsQuery)

    def _recheck_engine(self) -> None:
        """Hide the engine panel if the engine was installed from the options dialog."""
        if not self.engine_panel.isHidden():
            self._show_initial_page()

    def _clear_messages(self) -> None:
        self.message_bar.clearWidgets()
