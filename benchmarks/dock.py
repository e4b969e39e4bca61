"""Times the dock on a large inventory, inside QGIS: `make bench-dock`."""

import gc
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsGeometry, QgsPointXY, QgsProject, QgsSettings
from qgis.gui import QgsMapCanvas
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QEventLoop, Qt, QTimer
from qgis.PyQt.QtTest import QTest

from tarnmap.common.schema import LayerName
from tarnmap.jobs.queries import EncodeLakesQuery
from tarnmap.plugin.dock.dock import ReviewDock
from tarnmap.plugin.dock.weights import HAS_ASKED_SETTING
from tarnmap.plugin.review.geometry import serialize_wkb

REPETITION_COUNT = 20
POINT_LAKE_COUNT = 10
POINT_LAKE_STEP = 20  # in the lakes ordered by area, since the tiled scene repeats each lake
BULK_LAKE_COUNT = 1000
WARM_UP_MS = 3000
PAUSE_MS = 250
RANKING_PAUSE_MS = 2500
HEARTBEAT_INTERVAL_MS = 2


def run_event_loop(duration_ms: int) -> None:
    """Process events for `duration_ms`. Unlike `QTest.qWait`, this releases the GIL."""
    event_loop = QEventLoop()
    QTimer.singleShot(duration_ms, Qt.TimerType.PreciseTimer, event_loop.quit)
    event_loop.exec()


def wait_until(condition: Callable[[], object]) -> None:
    """Process events until `condition` returns a true value."""
    while not condition():
        run_event_loop(1)


class BlockMonitor:
    """Records the longest interval between two ticks of a timer in the GUI thread, by phase."""

    def __init__(self) -> None:
        self.phase = ""
        self.longest_ms_by_phase: dict[str, float] = defaultdict(float)
        self._last_tick_time = time.perf_counter()
        self._timer = QTimer(interval=HEARTBEAT_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._record_tick)
        self._timer.start()

    def start_phase(self, phase: str) -> None:
        """Attribute the following intervals to `phase`."""
        self._record_tick()
        self.phase = phase

    def _record_tick(self) -> None:
        now = time.perf_counter()
        interval_ms, self._last_tick_time = 1000 * (now - self._last_tick_time), now
        if self.phase:
            longest = self.longest_ms_by_phase
            longest[self.phase] = max(longest[self.phase], interval_ms)


class DockBenchmark:
    """Drives one dock by keys, and collects the latencies by label."""

    def __init__(self) -> None:
        self.canvas = QgsMapCanvas()
        self.dock: Any = ReviewDock(self.canvas)
        self.canvas.resize(1000, 800)
        self.canvas.show()
        self.dock.show()
        self.monitor = BlockMonitor()
        self.latencies_ms: dict[str, list[float]] = defaultdict(list)
        self.errors: list[str] = []

    @property
    def controller(self) -> Any:
        return self.dock.review_page.controller

    def press_key(self, key: Any) -> None:
        """Press `key` in the queue."""
        QTest.keyClick(self.dock.review_page.queue_panel.table_view, key)

    def measure_latency(
        self, label: str, action: Callable[[], object], is_done: Callable[[], object]
    ) -> None:
        """Record the time from calling `action` until `is_done` and a repaint of the dock."""
        error_count, start_time = len(self.errors), time.perf_counter()
        action()
        wait_until(is_done)
        if len(self.errors) == error_count:
            self._record_latency(label, start_time)
        run_event_loop(PAUSE_MS)

    def has_chips(self) -> bool:
        """Return whether no command is running, and the card shows the current lake's chips."""
        return self.is_idle() and bool(self.dock.review_page.details_panel.chip_widgets[0].chip)

    def is_idle(self) -> bool:
        """Return whether every queued command has finished."""
        return not self.controller.session.commands.is_busy

    def open_review(self, path: str, label: str) -> None:
        """Open the inventory, and put its layers on the canvas."""
        self.monitor.start_phase("opening")
        start_time = time.perf_counter()
        self.dock.open_review(path)
        wait_until(lambda: self.dock.review_page)
        self._record_latency(f"Opening {label}", start_time)
        self.controller.failed.connect(self.errors.append)
        self.monitor.start_phase("loading the backgrounds")
        wait_until(self.has_chips)
        self._record_latency(f"Opening {label}, until the first chips", start_time)
        run_event_loop(WARM_UP_MS)
        layers = self.controller.layers
        self.canvas.setDestinationCrs(layers.crs)
        self.canvas.setLayers([n.layer() for n in layers.group.findLayers() if n.isVisible()])

    def return_to_start_page(self) -> None:
        """Close the review, clear the project, and pause on the start page."""
        self.monitor.start_phase("")
        self.dock.close_review()
        QgsProject.instance().clear()
        run_event_loop(WARM_UP_MS)

    def review_lakes(self) -> None:
        """Move and decide, and then pause for the queue to be ranked again."""
        self.monitor.start_phase("moving and deciding")
        for _ in range(REPETITION_COUNT):
            for label, key in (("Next lake", "n"), ("Accept, and next lake", "a")):
                self.measure_latency(label, partial(self.press_key, key), self.has_chips)
        self.monitor.start_phase("ranking")
        run_event_loop(RANKING_PAUSE_MS)

    def outline_lakes(self) -> None:
        """Cut each of several large lakes in half, and complete it by points."""
        self.monitor.start_phase("outlining by points")
        controller, session = self.controller, self.controller.session
        keys = [key for key in session.lakes if key.layer_name == LayerName.LAKES]
        keys.sort(key=lambda key: session.lakes[key]["area_km2"], reverse=True)
        step = min(POINT_LAKE_STEP, max(len(keys) // (2 * POINT_LAKE_COUNT), 1))
        self.press_key("c")
        for index, key in enumerate(keys[::step][: 2 * POINT_LAKE_COUNT]):
            outline = session.read_outline(key)
            box = outline.boundingBox()
            box.setXMaximum(box.center().x())
            half = outline.intersection(QgsGeometry.fromRect(box))
            controller.select_lake(key)
            controller.submit_edit(controller.editor.set_outline, half)
            wait_until(self.is_idle)
            is_encoded = index % 2 == 0
            if is_encoded:
                self._wait_for_encoding(session.read_outline(key))
            condition = "once the lake is encoded" if is_encoded else "at once, before encoding"
            self._click_point(f"Including, {condition}", outline.difference(half), True)
            if is_encoded:
                self._click_point(f"Excluding, {condition}", half, False)
                self.press_key("z")
                wait_until(self.is_idle)
            self.measure_latency(
                "Saving the outline", partial(self.press_key, Qt.Key.Key_Return), self.is_idle
            )
        self.press_key(Qt.Key.Key_Escape)

    def decide_selection(self) -> None:
        """Reject many selected lakes with one key."""
        self.monitor.start_phase("deciding a selection")
        self.controller.select_lakes(self.controller.queue_model.keys[-BULK_LAKE_COUNT:])
        run_event_loop(PAUSE_MS)
        label = f"Rejecting {len(self.controller.selected_keys):,} selected lakes"
        self.measure_latency(label, partial(self.press_key, "r"), self.is_idle)
        self.monitor.start_phase("")

    def print_results(self) -> None:
        """Print the latencies and the longest blocks of the GUI thread."""
        lake_count = sum(key.layer_name == LayerName.LAKES for key in self.controller.session.lakes)
        weights = "with" if self.controller.weights.is_available else "without"
        print(f"{lake_count:,} lakes, {weights} the weights for points")
        for label, values in self.latencies_ms.items():
            median_ms, worst_ms = statistics.median(values), max(values)
            print(f"{label}: median {median_ms:.0f} ms, worst {worst_ms:.0f} ms of {len(values)}")
        for error in self.errors:
            print(f"Not timed: {error}")
        for phase, longest_ms in self.monitor.longest_ms_by_phase.items():
            print(f"Longest block of the GUI thread while {phase}: {longest_ms:.0f} ms")

    def dispose(self) -> None:
        """Delete the widgets and layers, whose destructors crash after `exitQgis`."""
        self.canvas.setRenderFlag(False)
        self.canvas.waitWhileRendering()
        self.dock.dispose()
        sip.delete(self.dock)
        sip.delete(self.canvas)
        QgsProject.instance().clear()

    def _record_latency(self, label: str, start_time: float) -> None:
        self.dock.repaint()
        self.latencies_ms[label].append(1000 * (time.perf_counter() - start_time))

    def _click_point(self, label: str, area: QgsGeometry, is_included: bool) -> None:
        """Time the final outline, and also the provisional one if there is any."""
        point = QgsPointXY(area.pointOnSurface().asPoint())
        error_count, start_time = len(self.errors), time.perf_counter()
        self.controller.map_view.tool.prompted.emit(point, is_included, True)
        wait_until(self.is_idle)
        if not self._has_final_outline():
            self._record_latency(f"{label} (provisional outline)", start_time)
            wait_until(self._has_final_outline)
        if len(self.errors) == error_count:
            self._record_latency(label, start_time)
        run_event_loop(PAUSE_MS)

    def _has_final_outline(self) -> bool:
        draft = self.controller.point_tool.draft
        return self.is_idle() and (draft is None or not draft.proposal.is_provisional)

    def _wait_for_encoding(self, outline: QgsGeometry) -> None:
        """Wait as an analyst who looks at the lake does, until the engine is idle."""
        run_event_loop(2 * PAUSE_MS)
        outlines = [serialize_wkb(outline).hex()]
        while True:
            future = self.controller.session.client.submit_query(
                EncodeLakesQuery, outlines=outlines
            )
            wait_until(future.done)
            if future.result()["pending_count"] == 0:
                return
            run_event_loop(PAUSE_MS)


def run_benchmark(inventory_path: str) -> None:
    """Print the dock's latencies on a copy of an inventory."""
    QgsSettings().setValue(HAS_ASKED_SETTING, True)
    benchmark = DockBenchmark()
    benchmark.open_review(inventory_path, "with a cold engine")
    benchmark.return_to_start_page()
    benchmark.open_review(inventory_path, "from the start page")
    benchmark.review_lakes()
    benchmark.outline_lakes()
    benchmark.decide_selection()
    benchmark.print_results()
    benchmark.dispose()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        application = QgsApplication([], True, directory)
        application.initQgis()
        run_benchmark(str(shutil.copy(sys.argv[1], Path(directory, "lakes.gpkg"))))
        gc.collect()
        application.exitQgis()
