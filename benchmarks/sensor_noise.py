"""Quality and time under sensor noise: mixed, signal-dependent and correlated.

python benchmarks/sensor_noise.py [time] [mixed] [models]
"""

import sys
import zlib

import numpy as np
from common import best_time
from suites import cases, mpsnr

import hushcube as hc
from hushcube.noise import parse_noise

LEVELS = "bandwise:10/255,30/255,50/255,70/255"
RANDOM_IMPULSES = f"{LEVELS}+stripes+deadlines+impulses:0.1,0.2,0.3:values=random"
MODELS = (
    "poisson:30+gaussian:0.02",
    "poisson:300",
    "gaussian:0.1:spatial=1",
    "gaussian:0.1:spectral=1",
)


def simulated(clean, name, notation):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    return parse_noise(notation).apply(clean, rng).data


def score(noisy, clean, **options):
    return mpsnr(hc.denoise(noisy, **options), clean)


def disguised_score(noisy, clean):
    """With dead and impulse values jittered, and the cube transposed, rescaled and shifted."""
    jitter = np.random.default_rng(0).normal(0, 0.003, noisy.shape) * np.isin(noisy, (0, 1))
    disguised = ((noisy + jitter) * 3700 + 512).astype(np.float32).transpose(1, 0, 2)
    return mpsnr((hc.denoise(disguised).transpose(1, 0, 2) - 512) / 3700, clean)


def time_ratio():
    for name in ("cave-mixed", "air-mixed"):
        seconds = np.zeros(2)
        for scene, clean, noisy in cases(name):
            for place, cube in enumerate((simulated(clean, scene, LEVELS), noisy)):
                seconds[place] += best_time(lambda cube=cube: hc.denoise(cube), 2)[0]
        gaussian, mixed = seconds / 6
        print(f"{name}: Gaussian {gaussian:.2f} s, mixed {mixed:.2f} s, {mixed / gaussian:.2f}x")


def mixed():
    for name in ("cave-mixed", "air-mixed"):
        scores = [
            (
                score(noisy, clean),
                disguised_score(noisy, clean),
                score(simulated(clean, scene, RANDOM_IMPULSES), clean),
            )
            for scene, clean, noisy in cases(name)
        ]
        plain, disguised, random = np.mean(scores, axis=0)
        print(f"{name}: {plain:.2f} dB, disguised {disguised:.2f}, random impulses {random:.2f}")


def models():
    for name in ("cave-mixed", "air-mixed"):
        for notation in MODELS:
            pairs = [(simulated(clean, scene, notation), clean) for scene, clean, _ in cases(name)]
            found, white = (
                np.mean([score(*pair, repair=repair) for pair in pairs]) for repair in (True, False)
            )
            print(f"{name.split('-')[0]} {notation}: {found:.2f} dB, taken as white {white:.2f}")


if __name__ == "__main__":
    parts = {"time": time_ratio, "mixed": mixed, "models": models}
    for part in sys.argv[1:] or ["time", "mixed"]:
        parts[part]()
