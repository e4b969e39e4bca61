"""Finds the engine's interpreter, and runs jobs in its worker processes."""

import os
import time
import traceback
from contextlib import suppress
from typing import Any

from qgis.core import Qgis, QgsMessageLog, QgsSettings

from ...common.errors import EngineError, TarnmapError
from ...jobs.base import Job
from ...jobs.client import JobFeedback, WorkerPool
from ..resources import PLUGIN_DIRECTORY, tr
from .certificates import get_certificate_variables
from .environment import Environment, get_python_path
from .proxy import get_proxy_variables

PYTHON_SETTING = "TARNMAP_PYTHON"  # both an environment variable and a Processing setting
LOG_TAG = "Tarnmap"
DEFAULT_TIMEOUT_S = 60
WORKER_POOL = WorkerPool()


class TimeoutFeedback:
    """A `JobFeedback` that cancels the job `timeout_s` seconds after its own creation."""

    def __init__(self, timeout_s: float = DEFAULT_TIMEOUT_S) -> None:
        self._deadline = time.monotonic() + timeout_s

    def report_progress(self, fraction: float) -> None:
        """Discard the progress."""

    def log_message(self, text: str, is_warning: bool) -> None:
        """Discard the message."""

    def is_cancelled(self) -> bool:
        """Return whether the timeout has expired."""
        return time.monotonic() > self._deadline


def is_engine_ready() -> bool:
    """Return whether an interpreter is configured. This does not start it."""
    return _get_configured_python() is not None


def find_python() -> str:
    """Return the path of the engine's interpreter, or raise `EngineError`."""
    python = _get_configured_python()
    if python is None:
        raise EngineError(
            tr("Tarnmap's engine is not set up; set it up under Settings ▸ Options ▸ Tarnmap.")
        )
    return python


def run_job(job: Job, feedback: JobFeedback, pool: WorkerPool = WORKER_POOL) -> dict[str, Any]:
    """Block until `job` ends. Return its result, or raise `TarnmapError` or `CancelledError`.

    The traceback of an error is written to the QGIS log.
    """
    try:
        return pool.run(find_python(), job, feedback, _get_network_variables())
    except TarnmapError as error:
        log_exception(error)
        raise


def preload_job(job_type: type[Job]) -> None:
    """Have a worker of `WORKER_POOL` import the task of `job_type`. This does not block."""
    with suppress(EngineError):  # the first job reports it
        WORKER_POOL.preload(find_python(), job_type, _get_network_variables())


def log_exception(error: BaseException) -> None:
    """Write the traceback of `error` to the QGIS log: the worker's, if it was raised there."""
    if isinstance(error, TarnmapError) and error.details:
        text = f"{error}\n{error.details}"
    else:
        text = "".join(traceback.format_exception(error))
    QgsMessageLog.logMessage(text, LOG_TAG, Qgis.MessageLevel.Warning, notifyUser=False)


def _get_network_variables() -> dict[str, str]:
    return get_proxy_variables() | get_certificate_variables()


def _get_configured_python() -> str | None:
    """Try `TARNMAP_PYTHON`, the Processing setting, the plugin's environment, then `.venv`."""
    setting_key = f"Processing/Configuration/{PYTHON_SETTING}"
    user_python = os.environ.get(PYTHON_SETTING) or QgsSettings().value(setting_key)
    if user_python:
        return user_python
    environment = Environment.from_settings()
    if environment.is_ready:
        return str(environment.python_path)
    development_python = get_python_path(PLUGIN_DIRECTORY / ".venv")
    return str(development_python) if development_python.exists() else None
