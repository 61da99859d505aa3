import logging
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from planted import scene, with_noise

import hushcube as hc

# Some tests import ONNX Runtime before the package can say so.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real cubes, which is not part of the project."""
    folder = os.environ.get("HUSHCUBE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HUSHCUBE_DATA does not name the folder of real cubes")
    return Path(folder)


@pytest.fixture
def tile_side(monkeypatch):
    """Call it with a side, and later runs cut scenes into tiles of about that size."""
    from hushcube.tiling import layout

    def force(side):
        def lay_out(shape, *, budget, pixel_bytes, halo, align):
            margin = -(-(layout.BLEND_HALO if halo is None else halo) // align) * align
            return layout.Layout(shape, side, side, margin, halo is None, 1 if halo is None else 2)

        monkeypatch.setattr("hushcube.run.lay_out", lay_out)

    return force


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder; return its exit status and what it said."""
    from hushcube.cli.app import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("hushcube"), "handlers", [])
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}

    def run(line):
        monkeypatch.setattr(sys, "argv", ["hushcube", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    yield run
    for number, handler in handlers.items():
        if signal.getsignal(number) != handler:
            signal.signal(number, handler)


@pytest.fixture
def run_examples(tmp_path, monkeypatch):
    """Runs a page's Python among the names that the manual assumes; gives them, and the input."""
    monkeypatch.chdir(tmp_path)

    def run(page, blocks):
        clean = scene()
        noisy = with_noise(clean)
        hc.write("scene.hdr", hc.Cube(noisy, np.arange(400, 710, 10), "nm"))
        names = {"np": np, "hc": hc, "clean": clean, "noisy": noisy.copy(), "__name__": "__main__"}
        for block in blocks:
            exec(compile(block, str(page), "exec"), names)
        return names, noisy

    return run
