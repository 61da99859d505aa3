"""What denoising does to the tasks that follow it, on real cubes with their own noise.

    python benchmarks/downstream.py [--methods raw,hushcube] [--split train] [--each]

docs/downstream.md gives the method. FastHyDe needs `make peers`. The peers' scores are kept in the
cache folder, so later runs repeat only hushcube's; empty it after changing a task.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
import tasks
from hyde_peer import fasthyde
from scipy.ndimage import uniform_filter

import hushcube as hc
from hushcube.studies.tables import markdown_table


def spectral_mnf(cube, **cut):
    import peers

    return peers.spectral_mnf(cube.astype(float), **cut)


def scaled_fasthyde(cube):
    """Each band on 0..1, as in the suites on which its settings were chosen."""
    low, span = cube.min(axis=(0, 1)), np.maximum(np.ptp(cube, axis=(0, 1)), 1)
    return fasthyde((cube - low) / span) * span + low


PEERS = {
    "raw": lambda cube: cube,
    "MNF": spectral_mnf,
    "MNF-30": partial(spectral_mnf, num=30),
    "FastHyDe": scaled_fasthyde,
    "mean": partial(uniform_filter, size=(3, 3, 1)),
}


def scores_of(method, split, cache):
    """{row: {scene: score}}"""
    if method not in PEERS:
        return tasks.run_all(hc.denoise, split, lambda cube, target: hc.denoise(cube, keep=target))
    path = cache / f"{method}-{split}.json"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(tasks.run_all(PEERS[method], split)))
    return json.loads(path.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", default=",".join([*PEERS, "hushcube"]))
    parser.add_argument("--cache", type=Path, default=Path(__file__).parents[1] / "results/tasks")
    parser.add_argument("--split", default="test", choices=("test", "train"))
    parser.add_argument("--each", action="store_true", help="also give each scene's score")
    given = parser.parse_args()
    methods = given.methods.split(",")
    if unknown := set(methods) - {*PEERS, "hushcube"}:
        raise SystemExit(f"there is no method {min(unknown)!r}: see --help")
    columns = [scores_of(method, given.split, given.cache) for method in methods]
    lines = []
    for row, scenes in max(columns, key=len).items():
        parts = {row: list(scenes)} | {f"... {scene}": [scene] for scene in scenes if given.each}
        for label, names in parts.items():
            cells = [
                f"{np.mean([column[row][name] for name in names]):.2f}" if row in column else ""
                for column in columns
            ]
            lines.append([label, *cells])
    print(markdown_table(["Task", *methods], lines))


if __name__ == "__main__":
    main()
