"""What the benchmark scripts share: the data folder and a fair stopwatch."""

import os
import subprocess
import sys
import time
from pathlib import Path


def data_folder():
    folder = os.environ.get("HUSHCUBE_DATA")
    if not folder:
        raise SystemExit("set HUSHCUBE_DATA to the folder of benchmark cubes (docs/benchmarks.md)")
    return Path(folder).resolve()


def best_time(work, repeats=3):
    """The least wall time of several calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def run_measured(command, folder=None):
    """Wall seconds, peak resident bytes and standard output of a command in its own process."""
    # A child's peak starts from its parent's, so a small go-between starts it and reads the peak.
    starter = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    words = [sys.executable, "-c", starter, *map(str, command)]
    printed = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=True).stdout
    output, _, figures = printed.rstrip().rpartition("\n")
    seconds, kibibytes = figures.split()
    return float(seconds), 1024 * int(kibibytes), output


def mirrored_scene(shape, noise=8, faults=False):
    """A real AVIRIS cube mirrored out to any shape, with fresh noise in counts, as lazy int16.

    ``faults`` adds column gains of 2 %, makes the noise's variance grow with the signal, and puts
    1 % of impulses, at the ends of the band's range, into 11 bands.
    """
    import dask.array as da
    import numpy as np
    import tifffile

    planes = tifffile.imread(data_folder() / "airborne/train/abu_airport_1.tif")
    cube = np.moveaxis(planes, 0, -1).astype(np.float32)
    cube = cube[..., np.pad(np.arange(len(planes)), (0, shape[2]), "symmetric")[: shape[2]]]
    side, plane = len(cube), np.pad(cube, ((0, len(cube)), (0, len(cube)), (0, 0)), "symmetric")
    gains = 1 + 0.02 * np.random.default_rng(0).standard_normal(shape[1:], np.float32)
    blinking = np.linspace(0, shape[2] - 1, 11).astype(int)
    ends = np.array([cube.min(axis=(0, 1)), cube.max(axis=(0, 1))])[:, blinking]

    def block(block_info):
        top, bottom = block_info[None]["array-location"][0]
        rng = np.random.default_rng(top)
        # Copies that lined up would repeat the cube's own noise along whole lines: that is stripes.
        corners = rng.integers(0, side, (-(-shape[1] // side), 2))
        copies = [plane[row : row + bottom - top, col : col + side] for row, col in corners]
        values = np.hstack(copies)[:, : shape[1]]
        level = noise * np.sqrt(0.2 + 0.8 * np.abs(values) / cube.mean()) if faults else noise
        values = values * gains if faults else values
        if noise:
            values = values + level * rng.standard_normal(values.shape, np.float32)
        if faults:
            row, col, band = np.nonzero(rng.random((*values.shape[:2], len(blinking))) < 0.01)
            values[row, col, blinking[band]] = ends[rng.integers(0, 2, len(row)), band]
        return np.rint(values).astype(np.int16)

    chunks = da.core.normalize_chunks((side, -1, -1), shape)
    return da.map_blocks(block, chunks=chunks, meta=np.empty((0, 0, 0), np.int16))
