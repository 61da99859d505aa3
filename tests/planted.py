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
    return float(np.mean(-10 * np.log10(np.mean((estimate - clean) ** 2, axis=(0, 1)))))


def repairs(cube):
    """The sentences of the survey's findings, less those on what it leaves alone."""
    return [found.sentence() for found in hc.survey(cube).findings if found.key != "left_alone"]
