"""The share of a planted weak signal that survives denoising, and what detection gains.

python benchmarks/weak_signals.py [METHOD] [SPLIT]
"""

import sys

import numpy as np
from suites import cases

import hushcube as hc

SIGMA = 0.02


def spectra(bands, rng):
    offset = np.arange(bands) - rng.integers(bands // 5, 4 * bands // 5)
    shapes = {f"dip, deviation {w}": -np.exp(-0.5 * (offset / w) ** 2) for w in (2, 0.7, 5, 12)}
    shapes["doublet"] = shapes["dip, deviation 2"] + np.roll(shapes["dip, deviation 2"], 11)
    shapes["edge shift"] = offset * np.exp(-0.5 * (offset / 3) ** 2)
    shapes["box, 8 bands"] = (np.abs(offset + 0.5) < 4) * 1.0
    shapes["random"] = rng.normal(size=bands)
    return {name: shape / np.linalg.norm(shape) for name, shape in shapes.items()}


def footprints(rows, cols, rng):
    pixels = np.zeros(rows * cols)
    pixels[rng.choice(rows * cols, 10, replace=False)] = 12 * SIGMA
    y, x = np.ogrid[:rows, :cols]
    distance = np.hypot(y - rng.integers(20, rows - 20), x - rng.integers(20, cols - 20))
    return pixels.reshape(rows, cols), 4 * SIGMA * np.exp(-0.5 * (distance / 6) ** 2)


def main(method="auto", split="test"):
    shares = {}
    for number, (_, _, noisy) in enumerate(cases("air-0.02", split=split)):
        rng = np.random.default_rng(number)
        plain = hc.denoise(noisy, method)
        for name, spectrum in spectra(noisy.shape[2], rng).items():
            signals = [(place[..., None] * spectrum) for place in footprints(*noisy.shape[:2], rng)]
            changes = [hc.denoise(noisy + s.astype(np.float32), method) - plain for s in signals]
            kept = [np.vdot(c, s) / np.vdot(s, s) for c, s in zip(changes, signals, strict=True)]
            shares.setdefault(name, []).append(kept)
    print(f"{'spectrum':<22}{'pixels: mean':>14}{'least':>7}{'plume: mean':>14}{'least':>7}")
    for name, kept in shares.items():
        mean, least = np.mean(kept, axis=0), np.min(kept, axis=0)
        print(f"{name:<22}{mean[0]:>14.0%}{least[0]:>7.0%}{mean[1]:>14.0%}{least[1]:>7.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
