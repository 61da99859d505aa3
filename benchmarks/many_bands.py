"""How time and memory grow with the bands, on a small map of six materials under white noise.

    python benchmarks/many_bands.py [SIDExBANDS ...]

The time is that of ``hushcube.denoise``; the peak is of the whole process.
"""

import sys

import numpy as np
from common import best_time, run_measured

import hushcube as hc

SIGMA = 0.05


def materials(side, bands):
    rng, places = np.random.default_rng(0), np.linspace(0, 1, bands)
    down, across = np.mgrid[:side, :side] / side
    cube = np.zeros((side, side, bands), np.float32)
    for _ in range(6):
        amount = 1 + np.sin(rng.uniform(2, 9) * across + rng.uniform(0, 6)) * np.cos(
            rng.uniform(2, 9) * down
        )
        spectrum = np.exp(-(((places - rng.random()) / rng.uniform(0.02, 0.2)) ** 2))
        cube += amount[..., None].astype(np.float32) * spectrum.astype(np.float32)
    return cube


def time_size(side, bands):
    clean = materials(side, bands)
    noisy = clean + SIGMA * np.random.default_rng(1).standard_normal(clean.shape, np.float32)
    hc.denoise(noisy[:30, :30, :: bands // 50])
    seconds, result = best_time(lambda: hc.denoise(noisy), 3 if noisy.size < 2e6 else 1)
    print(seconds, 20 * np.log10(SIGMA / np.std(result - clean)))


def main(sizes):
    first = None
    for size in sizes:
        _, peak, printed = run_measured([sys.executable, __file__, "--one", size])
        seconds, gain = map(float, printed.split())
        first = first or seconds
        print(
            f"{size:>9} {seconds:6.2f} s {peak / 1e6:6.0f} MB, {seconds / first:5.1f} times the "
            f"first, {gain:.2f} dB gained",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        time_size(*map(int, sys.argv[2].split("x")))
    else:
        main(sys.argv[1:] or ["30x200", "30x2000", "30x4000"])
