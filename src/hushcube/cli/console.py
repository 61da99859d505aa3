"""Everything the command line prints besides results: messages, the log and progress bars."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from hushcube.errors import HushcubeError

log = logging.getLogger(__name__)

# What the user can put right. Anything else is a fault of ours, and keeps its traceback.
FORESEEN = (HushcubeError, OSError, MemoryError)


def explain(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "out of memory: give a lower --memory, or take a part of the scene with --window"
    return str(error)


def complain(message: str) -> None:
    sys.stderr.write(f"hushcube: {' '.join(message.split())}\n")


class _ToStandardError(logging.Handler):
    # Looks the stream up each time, because a progress bar swaps it while it is drawn.
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        sys.stderr.write(f"{prefix}{record.getMessage()}\n")


def show_log() -> None:
    logger = logging.getLogger("hushcube")
    logger.handlers = [_ToStandardError()]
    logger.setLevel(logging.INFO)
    # What libraries log about a damaged file or a lost connection is also raised, as one line.
    logging.basicConfig(handlers=[logging.NullHandler()])


@contextmanager
def quiet_log() -> Iterator[None]:
    """For work that denoises one scene many times, and would repeat its notes."""
    logger = logging.getLogger("hushcube")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@cache
def _announce_compiling() -> None:
    log.info("Compiling for this processor. It takes up to a minute, and later runs reuse it.")


def _watching_the_compiler() -> AbstractContextManager[object]:
    from numba.core import event

    class Announcer(event.Listener):
        def on_start(self, started: Any) -> None:
            if str(started.data["dispatcher"].py_func.__module__).startswith("hushcube."):
                _announce_compiling()

        def on_end(self, ended: Any) -> None:
            pass

    watching: AbstractContextManager[object] = event.install_listener("numba:compile", Announcer())
    return watching


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield ``advance(stage, done, total)``, which draws a bar if a terminal is watching."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with _watching_the_compiler():
        if not sys.stderr.isatty():
            yield lambda stage, done, total: None
            return
        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("Starting", total=None)
            yield lambda stage, done, total: bar.update(
                task, description=escape(stage), completed=done, total=total
            )
