"""Runs jobs in reusable worker processes, so that an engine crash cannot terminate QGIS.

Requests and responses are JSON lines on the worker's standard input and output.
"""

import json
import os
import queue
import shutil
import subprocess  # nosec B404
import tempfile
import threading
import time
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any, Protocol

from ..common.errors import CancelledError, EngineError, TarnmapError
from ..common.paths import ENGINE_ID_VARIABLE, get_staging_directory
from .base import Job

BOOTSTRAP_SCRIPT = Path(__file__).with_name("bootstrap.py")
CANCEL_TIMEOUT_S = 0.7  # a worker that has not acknowledged a cancellation by then is killed
POLL_INTERVAL_S = 0.05
STDERR_TAIL_LINE_COUNT = 50
CREATE_NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # hides the console on Windows
# QGIS points these at its own Python, GDAL and PROJ, which would break the engine's.
QGIS_VARIABLE_PREFIXES = ("PYTHON", "GDAL_", "PROJ_", "GEOTIFF_", "QT_")
HTTP_VARIABLE_PREFIX = "GDAL_HTTP_"


class JobFeedback(Protocol):
    """Receives a job's progress and log, and decides whether to cancel it."""

    def report_progress(self, fraction: float) -> None: ...
    def log_message(self, text: str, is_warning: bool) -> None: ...
    def is_cancelled(self) -> bool: ...


def get_engine_environment() -> dict[str, str]:
    """Return this process's environment without the variables that are specific to QGIS."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(HTTP_VARIABLE_PREFIX) or not name.startswith(QGIS_VARIABLE_PREFIXES)
    }


class WorkerProcess:
    """A child process that runs one job at a time."""

    def __init__(self, python: str, variables: dict[str, str]) -> None:
        self.python = python
        self.variables = variables
        self._engine_id = uuid.uuid4().hex[:8]
        # None marks the end of the worker's output.
        self._responses: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._stderr_tail: deque[str] = deque(maxlen=STDERR_TAIL_LINE_COUNT)
        # A killed process cannot delete its temporary files, such as a zip's extracted bands.
        self._temporary_directory = tempfile.mkdtemp(prefix="tarnmap-")
        worker_variables = {
            ENGINE_ID_VARIABLE: self._engine_id,
            "TMPDIR": self._temporary_directory,
        }
        try:
            self.process = subprocess.Popen(  # noqa: S603  # nosec B603
                [python, "-P", "-X", "utf8", str(BOOTSTRAP_SCRIPT)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=get_engine_environment() | variables | worker_variables,
                encoding="utf-8",
                errors="replace",
                creationflags=CREATE_NO_WINDOW,
            )
        except OSError as error:
            Path(self._temporary_directory).rmdir()
            raise EngineError(
                f"The engine's Python, {python}, does not start ({error.strerror}); "
                "set it up again under Settings ▸ Options ▸ Tarnmap, or name another."
            ) from error
        self._stderr_reader = threading.Thread(
            target=self._read_stderr, args=[self.process.stderr], daemon=True
        )
        self._stderr_reader.start()
        threading.Thread(
            target=self._read_responses, args=[self.process.stdout], daemon=True
        ).start()

    @property
    def is_alive(self) -> bool:
        """Whether the process is running."""
        return self.process.poll() is None

    def run(self, job: Job, feedback: JobFeedback) -> dict[str, Any]:
        """Run `job` and return its result, or raise `TarnmapError` or `CancelledError`."""
        self._send_request({"job": job.command, "parameters": asdict(job)})
        try:
            response = self._wait_for_final_response(feedback)
        except BaseException:
            self.stop()
            for output in job.get_outputs().values():
                staging_directory = get_staging_directory(Path(output), self._engine_id)
                shutil.rmtree(staging_directory, ignore_errors=True)
            raise
        if "error" in response:
            raise TarnmapError(response["error"], response["traceback"])
        if "cancelled" in response:
            raise CancelledError
        return response["result"]

    def preload(self, job_type: type[Job]) -> None:
        """Have the process import the task of `job_type`, without waiting for it."""
        self._send_request({"preload": job_type.command})

    def stop(self) -> None:
        """Kill the process, wait for it to exit, and delete its temporary files."""
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self._temporary_directory, ignore_errors=True)
        if self.process.stdin:
            with suppress(OSError):
                self.process.stdin.close()

    def _wait_for_final_response(self, feedback: JobFeedback) -> dict[str, Any]:
        """Forward progress and log messages to `feedback` until the job ends."""
        cancel_deadline = None
        while True:
            if cancel_deadline is None and feedback.is_cancelled():
                self._send_request({"cancel": True})
                cancel_deadline = time.monotonic() + CANCEL_TIMEOUT_S
            if cancel_deadline is not None and time.monotonic() > cancel_deadline:
                raise CancelledError
            try:
                response = self._responses.get(timeout=POLL_INTERVAL_S)
            except queue.Empty:
                continue
            if response is None:
                raise self._build_exit_error()
            if "progress" in response:
                feedback.report_progress(response["progress"])
            elif "message" in response:
                feedback.log_message(response["message"], response["is_warning"])
            else:
                return response

    def _build_exit_error(self) -> EngineError:
        self._stderr_reader.join(timeout=1)
        lines = list(self._stderr_tail)
        cause = lines[-1].strip() if lines else "it may have run out of memory"
        return EngineError(
            f"The engine stopped unexpectedly ({cause}). Nothing was lost, and the next job "
            f"starts a new one. If it happens again, check the set-up of {self.python}.",
            details="\n".join(lines),
        )

    def _send_request(self, request: dict[str, Any]) -> None:
        # A broken pipe means that the worker has exited, which `_read_responses` reports.
        with suppress(OSError, ValueError):
            print(json.dumps(request), file=self.process.stdin, flush=True)

    def _read_responses(self, stream: IO[str]) -> None:
        with stream, suppress(json.JSONDecodeError):
            for line in stream:
                self._responses.put(json.loads(line))
        self._responses.put(None)

    def _read_stderr(self, stream: IO[str]) -> None:
        with stream:
            for line in stream:
                if line.strip():
                    self._stderr_tail.append(line.rstrip())


class WorkerPool:
    """Keeps one idle worker for reuse, and starts more while jobs overlap. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.idle_worker: WorkerProcess | None = None
        self.busy_workers: set[WorkerProcess] = set()

    def run(
        self, python: str, job: Job, feedback: JobFeedback, variables: dict[str, str] | None = None
    ) -> dict[str, Any]:
        """Run `job` with the interpreter `python` and the extra environment `variables`."""
        worker = self._acquire_worker(python, variables or {})
        try:
            return worker.run(job, feedback)
        finally:
            self._release_worker(worker)

    def preload(self, python: str, job_type: type[Job], variables: dict[str, str]) -> None:
        """Start a worker if none is idle, and have it import the task of `job_type`."""
        worker = self._acquire_worker(python, variables)
        worker.preload(job_type)
        self._release_worker(worker)

    def take_idle_worker(self, other: "WorkerPool") -> None:
        """Move the idle worker of `other`, if it has one, to this pool."""
        with other._lock:
            worker, other.idle_worker = other.idle_worker, None
        if worker:
            self._release_worker(worker)

    def stop(self) -> None:
        """Kill every worker."""
        with self._lock:
            for worker in filter(None, [self.idle_worker, *self.busy_workers]):
                worker.stop()
            self.idle_worker = None

    def _acquire_worker(self, python: str, variables: dict[str, str]) -> WorkerProcess:
        with self._lock:
            worker = self.idle_worker
            self.idle_worker = None
            if worker is None:
                worker = WorkerProcess(python, variables)
            elif not worker.is_alive or worker.python != python or worker.variables != variables:
                worker.stop()
                worker = WorkerProcess(python, variables)
            self.busy_workers.add(worker)
            return worker

    def _release_worker(self, worker: WorkerProcess) -> None:
        with self._lock:
            self.busy_workers.discard(worker)
            if self.idle_worker is None and worker.is_alive:
                self.idle_worker = worker
            else:
                worker.stop()
