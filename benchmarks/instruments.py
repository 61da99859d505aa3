"""The noise of the field suites. Each function takes a clean flight line and a RandomState.

These are fixed draws that share no code with the package's simulator, so they test it too.
"""

import numpy as np
from common import data_folder
from scipy.ndimage import gaussian_filter1d

SIGMA = 0.03


def grain(clean, rng, sigma=SIGMA):
    return rng.normal(0, sigma, clean.shape)


def element_errors(cols, bands, rng):
    """Of unit variance: half is the element's own, and half is shared with nearby bands."""
    own = rng.normal(size=(cols, bands))
    smooth = gaussian_filter1d(rng.normal(size=(cols, bands)), bands / 15, mode="wrap")
    return (own + smooth / smooth.std()) / np.sqrt(2)


def through_detector(light, rng):
    gain = 1 + 0.02 * element_errors(*light.shape[1:], rng)
    offset = 0.015 * element_errors(*light.shape[1:], rng)
    return light * gain + offset


def through_slit(light, rng):
    cols = light.shape[1]
    passed = 1 + rng.normal(0, 0.02, cols)
    specks = rng.choice(cols, 4, replace=False)
    passed[specks] *= rng.uniform(0.75, 0.92, specks.size)
    return light * passed[:, None]


def edge_boost(cols):
    """Four times as high at the edges as in the middle, with a geometric mean of 1."""
    parabola = 1 + 3 * np.linspace(-1, 1, cols)[:, None] ** 2
    return parabola / np.exp(np.log(parabola).mean())


def white(clean, rng):
    """What would remain of most other cases if their faults were undone perfectly."""
    return clean + grain(clean, rng)


def pattern(clean, rng):
    """A gain and an offset on every element of the detector."""
    return white(through_detector(clean, rng), rng)


def slit(clean, rng):
    """A gain on every column, alike in all bands, and four specks of dust."""
    return white(through_slit(clean, rng), rng)


def hypso(clean, rng):
    """The gain errors measured on HYPSO-1 (NTNU SmallSat Lab), scaled to 4 %."""
    _, cols, bands = clean.shape
    corrections = np.load(data_folder() / "patterns" / "hypso1_destriping.npy")
    left = rng.randint(20, 250)
    channels = np.rint(np.linspace(4, corrections.shape[1] - 1, bands)).astype(int)
    errors = 1 / corrections[left : left + cols, channels] - 1
    errors = errors - errors.mean(axis=0)
    return white(clean * (1 + 0.04 * errors / errors.std()), rng)


def taps(clean, rng):
    """Four amplifiers, each with a quarter of the columns and an offset in each band."""
    _, cols, bands = clean.shape
    offsets = rng.normal(0, 0.015, (4, bands))
    offsets -= offsets.mean(axis=0)
    return white(clean + offsets[4 * np.arange(cols) // cols], rng)


def vignette(clean, rng):
    """Noise that flat-fielding has raised towards the edges."""
    return clean + grain(clean, rng) * edge_boost(clean.shape[1])


def mosaic(clean, rng):
    """Three times the noise beyond a slanted seam."""
    rows, cols, _ = clean.shape
    row, col, _ = np.ogrid[:rows, :cols, :1]
    beyond = row + 0.7 * col > (rows + 0.7 * cols) / 2
    return clean + grain(clean, rng) * np.where(beyond, 3**0.5, 3**-0.5)


def clipped(clean, rng):
    """Three times the noise, held within 0..1."""
    return (clean + grain(clean, rng, 3 * SIGMA)).clip(0, 1)


def photons(clean, rng):
    """Counts whose mean is a half."""
    per_unit = 0.5 / clean.mean()
    return rng.poisson(clean * per_unit) / per_unit


def camera(clean, rng):
    """Slit, pattern, read and shot noise, vignetting, blinking elements, and 1000 steps."""
    signal = through_detector(through_slit(clean, rng), rng)
    sigma = SIGMA * np.sqrt(0.3 + 0.7 * clean / clean.mean()) * edge_boost(clean.shape[1])
    unstable = rng.random_sample(clean.shape[1:]) < 0.002
    lit = rng.random_sample(clean.shape) < 0.3
    stored = signal + sigma * grain(clean, rng, 1) + np.where(unstable & lit, 0.4, 0)
    return np.rint(stored * 1000) / 1000
