"""Automatic pca-cp against the best of a grid that is searched with the clean cube in hand.

The grid takes about two minutes, and is kept in results/rank_choice.json for later runs.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
from common import best_time
from suites import cases, mpsnr

import hushcube as hc
from hushcube.tensor.cp import cp
from hushcube.tensor.pca import mode_product, principal_axes

SUITES = ("air-0.1", "air-0.2", "cave-50")
COMPONENTS = (2, 3, 4, 6, 8, 12)
PRINCIPAL_RANKS = (13, 20, 30, 45, 65, 90, 130, 180, 240)
MINOR_RANKS = (0, 2, 4, 10, 22, 40)
CACHE = Path(__file__).parent.parent / "results" / "rank_choice.json"


def best_of_grid(clean, noisy):
    """(score, components, ranks). The two groups are independent, so each rank is fitted once."""
    mean = noisy.mean(axis=(0, 1), dtype=float).astype(np.float32)
    centred = noisy - mean
    axes = principal_axes(np.cov(centred.reshape(-1, len(mean)).T))[1]

    def fit(group, rank):
        if rank == 0:
            return np.zeros_like(centred)
        return mode_product(cp(mode_product(centred, group.T, 2), rank).tensor(), group, 2)

    scores = []
    for count in COMPONENTS:
        wanted = {rank: clean - mean - fit(axes[:, count:], rank) for rank in MINOR_RANKS}
        for first in PRINCIPAL_RANKS:
            principal = fit(axes[:, :count], first)
            scores += [
                (mpsnr(principal, wanted[second]), count, (first, second)) for second in wanted
            ]
    return max(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", default="test", choices=("test", "train"))
    split = parser.parse_args().split
    cache = json.loads(CACHE.read_text()) if CACHE.exists() else {}
    CACHE.parent.mkdir(exist_ok=True)
    for name in SUITES:
        rows = []
        for scene, clean, noisy in cases(name, split=split):
            key = f"{name}/{scene} {COMPONENTS} {PRINCIPAL_RANKS} {MINOR_RANKS}"
            if key not in cache:
                cache[key] = best_of_grid(clean, noisy)
                CACHE.write_text(json.dumps(cache))
            best, components, ranks = cache[key]
            run = partial(hc.denoise, noisy, "pca-cp")
            seconds, result = best_time(run, 2)
            fixed, _ = best_time(partial(run, components=components, ranks=ranks), 2)
            rows.append((mpsnr(result, clean), best, seconds, fixed))
            print(f"  {scene:28} {rows[-1][0]:.2f} dB, grid {best:.2f} at {components}, {ranks}")
        ours, grid, seconds, fixed = np.mean(rows, axis=0)
        print(
            f"{name}: automatic {ours:.2f} dB, grid {grid:.2f} dB ({ours - grid:+.2f}); "
            f"{seconds / fixed:.2f} times the cost of one run at the grid's best ranks"
        )


if __name__ == "__main__":
    main()
