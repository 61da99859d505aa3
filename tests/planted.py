"""Scenes with a known clean version."""

import numpy as np
from scipy.ndimage import gaussian_filter

import hushcube as hc


def scene(rows=48, cols=40, bands=31, materials=4, seed=0):
    """Patches of a few smooth spectra under gentle shading, on a scale of about 0 to 1."""
    rng = np.random.default_rng(seed)
    fields = gaussian_filter(rng.normal(size=(rows, cols, materials + 1)), (4, 4, 0), mode="wrap")
    fields /= fields.std() or 1
    shares = np.exp(4 * fields[..., 1:])
    shares /= shares.sum(axis=2, keepdims=True)
    spectra = gaussian_filter(rng.normal(size=(materials, bands)), (0, bands / 12), mode="wrap")
    spectra = 0.5 + 0.15 * spectra / spectra.std()
    return ((shares * (1 + 0.1 * fields[..., :1])) @ spectra).astype(np.float32)


def with_noise(clean, sigma=0.1, seed=1):
    noise = np.random.default_rng(seed).normal(size=clean.shape) * sigma
    return (clean + noise).astype(np.float32)


def psnr(estimate, clean):
    return float(np.mean(-10 * np.log10(np.mean((estimate - clean) ** 2, axis=(0, 1)) + 1e-30)))


def repairs(cube):
    """The sentences of the survey's findings, less those on what it leaves alone."""
    return [found.sentence() for found in hc.survey(cube).findings if found.key != "left_alone"]


class LineCamera:
    """12 bits, with read noise of 4 counts, shot noise, vignetting and a fixed pattern."""

    def __init__(self, cols=40, bands=31, peak=1500, pattern=0.01, seed=0):
        self.rng = np.random.default_rng(seed)
        light = np.outer(np.cos(np.linspace(-0.8, 0.6, cols)) ** 4, np.linspace(0.3, 1, bands))
        self.response = peak * light * self.rng.normal(1, pattern, light.shape)
        self.offset = self.rng.normal(100, 300 * pattern, light.shape)
        self.read_noise = np.full(light.shape, 4.0)

    def record(self, reflectance):
        light = 0.5 * self.rng.poisson(2 * reflectance.clip(0) * self.response)
        counts = self.offset + light + self.read_noise * self.rng.normal(size=light.shape)
        return np.rint(counts).clip(0, 4095).astype(np.uint16)

    def references(self, frames=10):
        lines = np.ones((frames, 1, 1))
        return {"dark": self.record(0 * lines), "white": self.record(lines)}
