"""The ``hushcube`` program: the one place where errors and signals become messages.

It imports next to nothing before it handles signals.
"""

import atexit
import gc
import io
import signal
import sys

from hushcube.cli.console import FORESEEN, complain, explain

# Windows has Ctrl-Break and no hangup.
_STOPS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


def main() -> None:
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        # A second signal must not cut short the removal of unfinished outputs.
        if not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt

    for number in _STOPS:
        # Under nohup, a hangup stays ignored.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Sweeping the libraries' objects at exit would take a seventh of a small cube's run.
    atexit.register(gc.freeze)
    try:
        from hushcube.cli.commands import app

        app()
    except BaseException as error:
        # An import that is interrupted may raise an error of any kind.
        if received:
            sys.exit(128 + received[0])
        if not isinstance(error, FORESEEN):
            raise
        complain(explain(error))
        sys.exit(1)
