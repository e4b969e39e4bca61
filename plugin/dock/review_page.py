"""The dock's review page: lays out the panels and actions, and shows the controller's state."""

from qgis.PyQt.QtCore import QSignalBlocker, QTimer
from qgis.PyQt.QtGui import QHideEvent, QResizeEvent, QShowEvent
from qgis.PyQt.QtWidgets import QMenu, QWidget

from ...common.errors import TarnmapError
from ...jobs import queries
from ..resources import load_form, tr
from ..review.store import FeatureKey
from .actions import ReviewActions
from .bulk_dialogs import CleanUpDialog, ContactSheetDialog
from .controller import ReviewController
from .details_panel import DetailsPanel
from .hint_banner import HintBanner
from .identity_dialog import IdentityDialog
from .key_overview import KeyOverview
from .map_tool import ToolMode
from .queue_panel import QueuePanel
from .tool_panel import ToolPanel, create_button

BUSY_INDICATOR_DELAY_MS = 400


class ReviewPage(QWidget):
    def __init__(self, controller: ReviewController) -> None:
        super().__init__()
        load_form("review", self)
        self.controller = controller
        self.queue_panel = QueuePanel(controller)
        self.details_panel = DetailsPanel(controller)
        self.review_actions = ReviewActions(controller, self)
        self.tool_panel = ToolPanel(self.review_actions, controller.map_view.basemaps)
        self.offset_slider = self.tool_panel.offset_slider
        self.hint_banner = HintBanner(controller.map_view.canvas)
        self._hint = ""
        self._busy_timer = QTimer(self, singleShot=True, interval=BUSY_INDICATOR_DELAY_MS)
        self.queue_layout.addWidget(self.queue_panel)
        self.details_layout.addWidget(self.details_panel)
        self.offset_slider.setRange(-queries.SHORE_STEP_COUNT, queries.SHORE_STEP_COUNT)
        self.setFocusProxy(self.queue_panel)
        self._add_action_widgets()
        self._connect_signals()
        self._install_shortcuts()

    def dispose(self) -> None:
        """End the review, before the page is deleted."""
        self.review_actions.shortcut_filter.dispose()
        self.controller.dispose()
        self.queue_panel.dispose()
        self.hint_banner.set_active(False)
        self.hint_banner.deleteLater()

    def resizeEvent(self, _event: QResizeEvent) -> None:
        self.details_panel.fit_to_page(self.height() / self.fontMetrics().height())

    def showEvent(self, _event: QShowEvent) -> None:
        self.hint_banner.set_active(True)

    def hideEvent(self, _event: QHideEvent) -> None:
        self.hint_banner.set_active(False)

    def _add_action_widgets(self) -> None:
        actions = self.review_actions
        self.tool_layout.addWidget(self.tool_panel)
        identity_button = create_button(actions.identity_action, has_text=False)
        self.details_panel.type_layout.addWidget(identity_button)
        menu = QMenu(self)
        menu.addActions(actions.algorithm_actions)
        menu.addSeparator()
        menu.addAction(actions.close_action)
        self.queue_panel.set_menu(menu)

    def _connect_signals(self) -> None:
        controller, actions = self.controller, self.review_actions
        commands, tools = controller.session.commands, controller.tools
        controller.hint_changed.connect(self._show_hint)
        controller.current_lake_changed.connect(self._show_remaining_work)
        controller.offset_changed.connect(self._show_offset)
        commands.busy_changed.connect(self._handle_busy_change)
        self._busy_timer.timeout.connect(self._show_busy_hint)
        self.offset_slider.valueChanged.connect(
            lambda offset: controller.submit_edit(tools.preview_offset, offset)
        )
        self.offset_slider.sliderReleased.connect(
            lambda: controller.submit_edit(tools.apply_preview)
        )
        self.details_panel.note_confirmed.connect(self.queue_panel.setFocus)
        actions.offset_step_requested.connect(self._step_offset)
        actions.note_focus_requested.connect(self.details_panel.focus_note)
        actions.key_overview_requested.connect(self._show_key_overview)
        actions.weights_requested.connect(lambda: controller.weights.open_dialog(self))
        controller.mode_changed.connect(self._offer_weights)
        actions.identity_requested.connect(lambda: commands.submit(self._open_identity_dialog))
        # Queued, so that the dialogs list the candidates that remain after the pending edits.
        actions.contact_sheet_requested.connect(lambda: commands.submit(self._open_contact_sheet))
        actions.clean_up_requested.connect(lambda: commands.submit(self._open_clean_up_dialog))

    def _install_shortcuts(self) -> None:
        shortcut_filter, map_view = self.review_actions.shortcut_filter, self.controller.map_view
        for widget in self.queue_panel.shortcut_widgets:
            shortcut_filter.install_on(widget)
        shortcut_filter.install_on(
            map_view.canvas, lambda: map_view.tool.is_current and self.isVisible()
        )

    def _show_hint(self, hint: str) -> None:
        self._hint = hint
        self.hint_banner.show_text(hint)

    def _show_remaining_work(self, key: FeatureKey | None) -> None:
        if key is None:
            self.details_panel.show_message(self.queue_panel.describe_remaining_work())

    def _handle_busy_change(self, is_busy: bool) -> None:
        if is_busy:
            self._busy_timer.start()
        else:
            self._busy_timer.stop()
            self.hint_banner.show_text(self._hint)

    def _show_busy_hint(self) -> None:
        self.hint_banner.show_text(tr("Waiting for the engine. Further edits are queued."))

    def _show_offset(self, offset: int) -> None:
        with QSignalBlocker(self.offset_slider):
            self.offset_slider.setValue(offset)

    def _step_offset(self, step: int) -> None:
        self.offset_slider.setValue(self.offset_slider.value() + step)

    def _offer_weights(self, mode: ToolMode) -> None:
        if mode is ToolMode.POINTS:
            self.controller.weights.offer_once(self)

    def _show_key_overview(self) -> None:
        overview = self.findChild(KeyOverview)
        overview = overview or KeyOverview(self.review_actions.actions_by_title, self)
        overview.setVisible(not overview.isVisible())

    def _open_identity_dialog(self) -> None:
        controller = self.controller
        keys = controller.selected_keys or list(filter(None, [controller.current_key]))
        IdentityDialog(controller.session, keys, self).open()

    def _open_contact_sheet(self) -> None:
        session = self.controller.session
        if session.settings.scene is None:
            raise TarnmapError(
                tr("The contact sheet requires the scene; close the review, select it and reopen.")
            )
        keys = self.controller.queue_model.get_candidate_keys()
        if not keys:
            raise TarnmapError(tr("The queue has no candidates."))
        dialog = ContactSheetDialog(session, keys, self)
        dialog.finished.connect(self.queue_panel.apply_filter)
        dialog.open()

    def _open_clean_up_dialog(self) -> None:
        session = self.controller.session
        keys = self.controller.queue_model.get_candidate_keys()
        dialog = CleanUpDialog({key: session.lakes[key] for key in keys}, self)

        async def apply_rules() -> None:
            await self.controller.editor.set_statuses(dialog.statuses)
            self.queue_panel.apply_filter()

        dialog.accepted.connect(lambda: session.commands.submit(apply_rules))
        dialog.open()
