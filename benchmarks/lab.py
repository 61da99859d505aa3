"""A simulated line-scan camera with 10 dark and 10 white frames: PSNR of the reflectance.

python benchmarks/lab.py [--train] [--release FOLDER]

FOLDER is a checkout of another release, which then also denoises the cube calibrated by hand.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
from suites import clean_scenes, mpsnr

import hushcube as hc

FRAMES, SIDE = 10, 256
# The white's peak above the dark in counts of 12 bits, and the shares of hot and of weak elements.
CAMERAS = {"bright": (3000, 0.001, 0), "dim": (400, 0.001, 0), "flawed": (1500, 0.005, 0.005)}
READ_NOISE, COUNTS_PER_ELECTRON = 4.0, 0.25


def capture(reflectance, peak, hot_share, weak_share, rng):
    """Counts of the scene, the dark and the white."""
    _, cols, bands = reflectance.shape
    lamp = 0.08 + 0.92 * np.exp(-((np.linspace(-1.6, 1.4, bands)) ** 2))
    vignette = np.cos(np.linspace(-0.62, 0.55, cols)) ** 4
    slit = 1 + 0.005 * rng.normal(size=cols) - 0.15 * rng.random(cols) * (rng.random(cols) < 0.02)
    response = peak * np.outer(vignette * slit, lamp) * rng.normal(1, 0.01, (cols, bands))
    hot = rng.random((cols, bands)) < hot_share
    offset = rng.normal(100, 3, (cols, bands)) + 300 * hot
    read_noise = READ_NOISE * np.where(hot, 8, 1)
    if weak_share:
        weak = rng.random((cols, bands)) < weak_share
        response[weak] *= rng.uniform(0.15, 0.5, weak.sum())

    def counts(light):
        electrons = rng.poisson(light * response / COUNTS_PER_ELECTRON)
        signal = offset + COUNTS_PER_ELECTRON * electrons + rng.normal(0, read_noise, light.shape)
        return np.rint(signal).clip(0, 4095).astype(np.uint16)

    frames = np.ones((FRAMES, cols, bands))
    return counts(reflectance), counts(0 * frames), counts(frames)


def by_hand(scene, dark, white):
    dark, white = dark.mean(axis=0), white.mean(axis=0)
    return ((scene - dark) / (white - dark)).astype(np.float32)


def with_release(folder, cube):
    with tempfile.TemporaryDirectory() as scratch:
        np.save(path := Path(scratch, "cube.npy"), cube)
        code = "import sys, numpy, hushcube; p = sys.argv[1]; "
        code += "numpy.save(p, hushcube.denoise(numpy.load(p)))"
        environment = os.environ | {"PYTHONPATH": str(Path(folder, "src"))}
        subprocess.run([sys.executable, "-c", code, path], env=environment, check=True)
        return np.load(path)


def cases(split):
    """Three airborne and three indoor scenes, with reflectances from 0.03 to 0.9."""
    for folder in ("airborne", "cave"):
        scenes = list(clean_scenes(folder, split))
        for name, cube in scenes[:: len(scenes) // 3][:3]:
            top, left = (max(side - SIDE, 0) // 2 for side in cube.shape[:2])
            cube = cube[top : top + SIDE, left : left + SIDE]
            clean = 0.03 + 0.87 * cube / cube.max()
            for kind, camera in CAMERAS.items():
                rng = np.random.default_rng(zlib.crc32(f"{name}/{kind}".encode()))
                yield name, kind, clean, *capture(clean, *camera, rng)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--release")
    arguments, scores = parser.parse_args(), {kind: [] for kind in CAMERAS}
    print("by hand,", "then the other release," * bool(arguments.release), "then this; references")
    for name, kind, clean, scene, dark, white in cases("train" if arguments.train else "test"):
        results = [noisy := by_hand(scene, dark, white)]
        results += [with_release(arguments.release, noisy)] if arguments.release else []
        results += [hc.denoise(noisy), hc.denoise(scene, dark=dark, white=white)]
        scores[kind].append([mpsnr(result, clean) for result in results])
        print(f"{name:30}{kind:8}", np.round(scores[kind][-1], 2), flush=True)
    for kind, rows in scores.items():
        print(f"{'mean':30}{kind:8}", np.round(np.mean(rows, axis=0), 2))


if __name__ == "__main__":
    main()
