"""The error reporting and the closing that both kinds of review share."""

from collections.abc import Callable
from functools import partial

from qgis.PyQt.QtCore import QObject, pyqtSignal

from ...common.errors import TarnmapError
from ..resources import tr
from ..review.command_queue import CommandQueue


class BaseController(QObject):
    """A subclass connects the `failed` signals of its other parts to `_report_error`."""

    failed = pyqtSignal(str)
    error_cleared = pyqtSignal()
    finished = pyqtSignal()

    def __init__(self, commands: CommandQueue) -> None:
        super().__init__()
        self._commands = commands
        self._is_close_requested = False
        commands.failed.connect(self._report_error)
        commands.busy_changed.connect(self._close_if_idle)

    def dispose(self) -> None:
        """Cancel a requested close, so that the remaining commands do not emit `finished`."""
        self._is_close_requested = False

    def request_close(self) -> None:
        """Emit `finished` once the queued commands have succeeded."""
        self._is_close_requested = True
        self._close_if_idle()

    def run_with_error_handling(self, function: Callable[..., object], *arguments: object) -> None:
        """Call `function` immediately, and emit `failed` if it raises TarnmapError."""
        try:
            function(*arguments)
        except TarnmapError as error:
            self._report_error(str(error))

    def create_slot(self, function: Callable[..., object]) -> Callable[..., None]:
        """Wrap `function` in `run_with_error_handling`."""
        return partial(self.run_with_error_handling, function)

    def _report_error(self, message: str) -> None:
        self._is_close_requested = False
        self.failed.emit(message)

    def _close_if_idle(self) -> None:
        if self._is_close_requested and not self._commands.is_busy:
            self.finished.emit()


def describe_undo(label: str | None, is_redo: bool) -> str:
    """Return the message after an undo or redo of the edit `label`, or of none."""
    if label is None:
        return tr("Nothing to redo.") if is_redo else tr("Nothing to undo.")
    return (tr("Redone: {}.") if is_redo else tr("Undone: {}.")).format(label)
