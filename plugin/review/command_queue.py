"""Runs the review's commands in order, without blocking the GUI thread on the engine."""

import inspect
import sys
import time
import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from concurrent import futures
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from qgis.PyQt.QtCore import QObject, Qt, pyqtSignal

from ...common.errors import TarnmapError

Result = TypeVar("Result")
Command = Callable[[], object]  # a function or a coroutine function


@types.coroutine
def wait_for_future(future: Future[Result]) -> Generator[Future[Result], None, Result]:
    """Suspend the running command until `future` is done, and return its result."""
    yield future
    return future.result()


async def run_in_thread(function: Callable[[], Result]) -> Result:
    """Call `function` in a new thread, and suspend the running command until it returns."""
    executor = futures.ThreadPoolExecutor(max_workers=1)
    future = executor.submit(function)
    executor.shutdown(wait=False)
    return await wait_for_future(future)


async def sleep(duration_s: float) -> None:
    """Suspend the running command. A thread times it, since `flush` runs no Qt timer."""
    await run_in_thread(lambda: time.sleep(duration_s))


async def run_command(command: Command) -> None:
    """Call `command`, and await its result if that is a coroutine."""
    result = command()
    if inspect.iscoroutine(result):
        await result


class CommandQueue(QObject):
    """A FIFO queue of commands, which run in the GUI thread, one at a time.

    While a command awaits `wait_for_future`, the Qt event loop runs and later commands stay
    queued. A command that awaits nothing completes within `submit` if the queue is idle.
    """

    about_to_run = pyqtSignal()  # a slot may submit a command with `is_urgent`
    failed = pyqtSignal(str)
    busy_changed = pyqtSignal(bool)
    _future_finished = pyqtSignal()

    def __init__(
        self, step_context: Callable[[], AbstractContextManager[None]] = nullcontext
    ) -> None:
        """Each step of a command, from one wait to the next, runs inside `step_context()`."""
        super().__init__()
        self._step_context = step_context
        self.is_busy = False  # whether a command is waiting for a future
        self._pending: deque[Command] = deque()
        self._coroutine: Coroutine[Future[Any], None, None] | None = None
        self._future: Future[Any] | None = None
        self._is_dispatching = False
        self._future_finished.connect(self._dispatch, Qt.ConnectionType.QueuedConnection)

    @property
    def pending_count(self) -> int:
        """The number of commands that have not started."""
        return len(self._pending)

    def submit(self, command: Command, is_urgent: bool = False) -> None:
        """Queue `command` last, or first if `is_urgent`. Its TarnmapError is sent to `failed`."""
        if is_urgent:
            self._pending.appendleft(command)
        else:
            self._pending.append(command)
        self._dispatch()

    def flush(self) -> None:
        """Block until every command has finished. For teardown, which cannot be deferred."""
        while self._future is not None:
            futures.wait([self._future])
            self._dispatch()

    def _dispatch(self) -> None:
        """Run commands until one waits for a future or none is left."""
        if self._is_dispatching:
            return
        self._is_dispatching = True
        while self._coroutine or self._pending:
            if self._future is not None and not self._future.done():
                break
            self._advance()
            if self._future is not None:
                break  # even if it is done already, so that every wait runs the event loop
        self._is_dispatching = False
        is_busy = self._future is not None
        if is_busy != self.is_busy:
            self.is_busy = is_busy
            self.busy_changed.emit(is_busy)

    def _advance(self) -> None:
        """Resume the suspended command, or else start the next one."""
        coroutine, self._coroutine, self._future = self._coroutine, None, None
        if coroutine is None:
            self.about_to_run.emit()
            coroutine = run_command(self._pending.popleft())
        try:
            with self._step_context():
                future = coroutine.send(None)
        except StopIteration:
            return
        except TarnmapError as error:
            self.failed.emit(str(error))
        except Exception:
            # Report it as Qt does for a slot, and keep the queued commands running.
            sys.excepthook(*sys.exc_info())
        else:
            self._coroutine, self._future = coroutine, future
            future.add_done_callback(lambda _: self._future_finished.emit())
