"""The worker process: the server side of `jobs.client`."""

import json
import logging
import os
import queue
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import Any

from ...common.errors import CancelledError, TarnmapError
from ...jobs.registry import JOBS_BY_COMMAND
from ..progress import Progress
from .runner import resolve_task, run_job

SHUTDOWN_TIMEOUT_S = 3


class Worker(logging.Handler):
    """Runs the jobs requested on standard input, and forwards log records to the client."""

    def __init__(self) -> None:
        super().__init__()
        # Responses keep the original stdout; anything that a library prints goes to stderr.
        self._response_stream = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        # On Windows, loading a DLL deadlocks while a thread is blocked on the original stdin.
        self._request_stream = os.fdopen(os.dup(sys.stdin.fileno()), encoding="utf-8")
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        self._response_lock = threading.Lock()
        # None marks the end of the requests.
        self._requests: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._cancel_event = threading.Event()

    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        self._send_response(message=record.getMessage(), is_warning=is_warning)

    def process_requests(self) -> None:
        """Run one job at a time until the client closes standard input."""
        threading.Thread(target=self._read_requests, daemon=True).start()
        while request := self._requests.get():
            if "preload" in request:
                with suppress(Exception):  # the job itself reports a broken installation
                    resolve_task(JOBS_BY_COMMAND[request["preload"]])
                continue
            try:
                job = JOBS_BY_COMMAND[request["job"]].from_dict(request["parameters"])
                self._send_response(result=run_job(job, Progress(self._report_progress)))
            except TarnmapError as error:
                self._send_response(error=str(error), traceback=traceback.format_exc())
            except CancelledError:
                self._send_response(cancelled=True)

    def _read_requests(self) -> None:
        for line in self._request_stream:
            request = json.loads(line)
            if "cancel" in request:
                self._cancel_event.set()
            else:
                self._cancel_event.clear()
                self._requests.put(request)
        # The client has exited. Cancel the job, and force an exit if it does not stop in time.
        self._cancel_event.set()
        self._requests.put(None)
        time.sleep(SHUTDOWN_TIMEOUT_S)
        os._exit(1)

    def _report_progress(self, fraction: float) -> None:
        if self._cancel_event.is_set():
            raise CancelledError
        self._send_response(progress=fraction)

    def _send_response(self, **response: Any) -> None:
        with self._response_lock:
            print(json.dumps(response), file=self._response_stream, flush=True)


def run_worker() -> None:
    """Serve requests until standard input is closed."""
    worker = Worker()
    logger = logging.getLogger("tarnmap")
    logger.setLevel(logging.INFO)
    logger.addHandler(worker)
    worker.process_requests()
