"""Blind MPSNR and seconds per cube on the reference suites.

    python benchmarks/quality.py [--methods auto,fasthyde] [--suites cave-50] [--split train]

The method `fasthyde` is the peer from hyde-images, and needs `make peers`.
"""

import argparse
from functools import partial

import numpy as np
from common import best_time, suite

import hushcube as hc


def fasthyde(noisy):
    import hyde
    import torch

    options = {"noise_type": "additive", "iid": True, "k_subspace": 10, "normalize": False}
    return hyde.FastHyDe()(torch.tensor(noisy), **options).numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", default="auto,nonlocal,eigennet")
    parser.add_argument("--suites", default=",".join(suite().SUITES))
    parser.add_argument("--split", default="test")
    parser.add_argument("--repair", action=argparse.BooleanOptionalAction)
    given = parser.parse_args()
    names = given.suites.split(",")
    cases = {name: list(suite().cases(name, split=given.split)) for name in names}
    print(f"{'':10}" + "".join(f"{name:>18}" for name in names))
    for method in given.methods.split(","):
        ours = partial(hc.denoise, method=method, repair=given.repair)
        denoise = fasthyde if method == "fasthyde" else ours
        print(f"{method:10}", end="")
        for name in names:
            # Once on a corner, so that loading and compiling are not timed.
            denoise(cases[name][0][2][:64, :64].copy())
            figures = []
            for _, clean, noisy in cases[name]:
                seconds, result = best_time(partial(denoise, noisy), repeats=1)
                figures.append((suite().mpsnr(result, clean), seconds))
            print("{:9.2f} {:6.3f} s".format(*np.mean(figures, axis=0)), end="", flush=True)
        print()


if __name__ == "__main__":
    main()
