import logging
import signal
import sys

import pytest

from hushcube.cli.app import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder; return its exit status and what it said."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("hushcube"), "handlers", [])
    handlers = {number: signal.getsignal(number) for number in signal.Signals}

    def run(line):
        monkeypatch.setattr(sys, "argv", ["hushcube", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    yield run
    for number, handler in handlers.items():
        if signal.getsignal(number) != handler:
            signal.signal(number, handler)
