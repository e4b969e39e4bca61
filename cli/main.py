"""The command-line entry point.

The engine is imported only after the arguments are parsed, which keeps `--help` fast.
"""

import argparse
import atexit
import gc
import json
import logging
import signal
import sys
from collections.abc import Sequence
from typing import Any

from ..common.errors import TarnmapError
from ..core.progress import SILENT, Progress
from ..jobs.base import Job
from ..jobs.registry import JOBS_BY_COMMAND
from .arguments import DIAGNOSTIC_COMMANDS, build_parser

logger = logging.getLogger("tarnmap")

CLEAR_LINE = "\r\033[K"
PROGRESS_BAR_WIDTH = 30
EXIT_SUCCESS, EXIT_FAILURE, EXIT_INTERRUPTED = 0, 1, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (by default `sys.argv`), and return the exit status."""
    arguments = build_parser().parse_args(argv)
    # SIGTERM raises KeyboardInterrupt too, so that staging directories are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    atexit.register(gc.freeze)  # collecting the libraries' objects at exit takes 0.3 s
    _configure_logging(arguments)
    try:
        if arguments.command in DIAGNOSTIC_COMMANDS:
            _run_diagnostic_command(arguments.command)
        else:
            _run_job_command(arguments)
    except TarnmapError as error:
        logger.debug("The command failed.", exc_info=True)
        _write_stderr(f"tarnmap: {error}")
        return EXIT_FAILURE
    except KeyboardInterrupt:
        _write_stderr("tarnmap: cancelled; nothing was written.")
        return EXIT_INTERRUPTED
    return EXIT_SUCCESS


class _ConsoleHandler(logging.Handler):
    """Writes log records to stderr, replacing the progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        _write_stderr(prefix + self.format(record))


def _configure_logging(arguments: argparse.Namespace) -> None:
    if arguments.verbose:
        logger.setLevel(logging.DEBUG)
    elif arguments.quiet:
        logger.setLevel(logging.WARNING)
    else:
        logger.setLevel(logging.INFO)
    logger.handlers = [_ConsoleHandler()]


def _run_diagnostic_command(command: str) -> None:
    from ..core.runtime.diagnostics import describe_environment, describe_models

    print("\n".join(describe_models() if command == "models" else describe_environment()))


def _run_job_command(arguments: argparse.Namespace) -> None:
    from ..core.runtime.runner import run_job

    job_class = JOBS_BY_COMMAND[arguments.command]
    names = [parameter.name for parameter in job_class.get_parameters()]
    job = job_class(**{name: getattr(arguments, name) for name in names})
    shows_progress = sys.stderr.isatty() and not arguments.quiet
    result = run_job(job, Progress(_draw_progress_bar) if shows_progress else SILENT)
    _write_stderr("", end="")  # clears the progress bar
    if arguments.json:
        print(json.dumps(result))
    else:
        _print_result(job, result)


def _print_result(job: Job, result: dict[str, Any]) -> None:
    for name, label in job.numeric_outputs.items():
        value = "none" if result[name] is None else f"{result[name]:g}"
        print(f"{label}: {value}")
    for name in [*job.get_outputs(), *job.directory_outputs]:
        print(f"Wrote {result[name]}")


def _draw_progress_bar(fraction: float) -> None:
    filled_part = "█" * round(PROGRESS_BAR_WIDTH * fraction)
    _write_stderr(f"{filled_part.ljust(PROGRESS_BAR_WIDTH, '░')} {fraction:.0%}", end="")


def _write_stderr(text: str, end: str = "\n") -> None:
    prefix = CLEAR_LINE if sys.stderr.isatty() else ""
    print(prefix + text, end=end, file=sys.stderr, flush=True)
