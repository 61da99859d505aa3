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


def mirrored_scene(shape, noise=8):
    """A real AVIRIS cube mirrored out to any shape, with fresh noise in counts, as lazy int16."""
    import dask.array as da
    import numpy as np
    import tifffile

    planes = tifffile.imread(data_folder() / "airborne/train/abu_airport_1.tif")
    cube = np.moveaxis(planes, 0, -1).astype(np.float32)
    rows, cols, bands = (
        np.pad(np.arange(have), (0, max(want - have, 0)), "symmetric")[:want]
        for have, want in zip(cube.shape, shape, strict=True)
    )

    def block(block_info):
        top, bottom = block_info[None]["array-location"][0]
        clean = cube[rows[top:bottom]][..., bands][:, cols]
        drawn = np.random.default_rng(top).standard_normal(clean.shape, np.float32) if noise else 0
        return np.rint(clean + noise * drawn).astype(np.int16)

    chunks = da.core.normalize_chunks((50, -1, -1), shape)
    return da.map_blocks(block, chunks=chunks, meta=np.empty((0, 0, 0), np.int16))
