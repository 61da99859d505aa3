"""Blind MPSNR and seconds per cube on the reference suites.

    python benchmarks/quality.py [--methods auto,fasthyde] [--suites cave-50] [--split train]

`--suites` takes the names in suites.py, `papers` (the default) for the six of Gaussian and mixed
noise, and `field` for the twelve of real instruments' noise.
The method `fasthyde` is the peer from hyde-images, and needs `make peers`.
"""

import argparse
from functools import partial

import numpy as np
import suites
from common import best_time
from hyde_peer import fasthyde

import hushcube as hc


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", default="auto,nonlocal,eigennet")
    parser.add_argument("--suites", default="papers")
    parser.add_argument("--split", default="test")
    parser.add_argument("--repair", action=argparse.BooleanOptionalAction)
    given = parser.parse_args()
    names = [name for word in given.suites.split(",") for name in suites.GROUPS.get(word, [word])]
    known = [*suites.GROUPS, *suites.PAPERS, *suites.FIELD]
    if unknown := [name for name in names if name not in known]:
        raise SystemExit(f"there is no suite {unknown[0]!r}: choose from {', '.join(known)}")
    print(f"{'':10}" + "".join(f"{name:>18}" for name in names))
    for method in given.methods.split(","):
        ours = partial(hc.denoise, method=method, repair=given.repair)
        denoise = fasthyde if method == "fasthyde" else ours
        print(f"{method:10}", end="")
        for name in names:
            cases = list(suites.cases(name, given.split))
            # Once on a corner, so that loading and compiling are not timed.
            denoise(cases[0][2][:64, :64].copy())
            figures = []
            for _, clean, noisy in cases:
                seconds, result = best_time(partial(denoise, noisy), repeats=1)
                figures.append((suites.mpsnr(result, clean), seconds))
            print("{:9.2f} {:6.3f} s".format(*np.mean(figures, axis=0)), end="", flush=True)
        print()


if __name__ == "__main__":
    main()
