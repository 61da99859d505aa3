"""Stripes at any angle: they put their power on one line through an image's Fourier transform."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, sparse
from scipy.ndimage import uniform_filter1d

from hushcube.cube import Flags, Floats

# Stripes cannot be told from chance in a smaller image.
SMALLEST_SIDE = 24
# In cycles per pixel. Broader bars are taken for the scene.
_LOWEST_FREQUENCY = 0.06
# A line's mean power must pass the usual one by this many of its standard errors.
_BEYOND_CHANCE = 16
_TAPERED_PIXELS = 6
# A ninth of all directions holds this share of a striped image's power, or more.
_WEDGE, _STRIPED_SHARE = 1 / 9, 0.3
# In a larger image, stripes are not straight enough to gain from finer angles.
_LONGEST_SIDE = 120


class Stripes(NamedTuple):
    """Per band, in the units of the images."""

    # The standard deviation of the stripes that were there, and of what is left of them.
    before: Floats
    after: Floats
    # In degrees from the columns, from 0 to 90.
    slant: Floats


def measure_stripes(before: Floats, after: Floats) -> Stripes:
    """Both are (rows, cols, bands) without the scene, whose edges would pass for stripes."""
    angles, lines = _lines(*before.shape[:2])
    powers = np.array([_line_powers(images) for images in (before, after)])
    usual, bins = np.median(powers, axis=1), lines.sum(1)
    strongest = powers[0].argmax(0)
    power, count = powers[:, strongest, np.arange(len(strongest))], bins[strongest]
    clear = power > usual * (1 + _BEYOND_CHANCE / np.sqrt(count))
    was, left = np.sqrt((power - usual) * clear * clear[0] * 2 * count / before[..., 0].size)
    return Stripes(was, left, 90 - np.abs(90 - np.degrees(angles[strongest])))


def is_striped(images: Floats) -> Flags:
    """Per band: whether much of its power lies in one direction, as in stripes that waver."""
    powers = _line_powers(images)
    near = uniform_filter1d(powers, round(_WEDGE * len(powers)), axis=0, mode="wrap")
    return np.asarray(near.max(0) * _WEDGE > _STRIPED_SHARE * powers.mean(0))


def _line_powers(images: Floats) -> Floats:
    """(angle, band): the mean power on each line, which for white noise is its variance."""
    rows, cols, bands = images.shape
    # The jump between opposite borders would look like stripes along them.
    taper = np.outer(_taper(rows), _taper(cols)).astype(np.float32)
    transform = fft.rfft2((images - images.mean((0, 1))) * taper[..., None], axes=(0, 1))
    power = (transform.real**2 + transform.imag**2).reshape(-1, bands)
    lines = _lines(rows, cols)[1]
    return np.asarray(lines @ power / lines.sum(1)[:, None] / np.sum(taper**2))


def _taper(length: int) -> Floats:
    to_border = np.minimum(np.arange(length), np.arange(length)[::-1]) + 1
    return np.asarray(np.sin(np.pi / 2 * np.minimum(to_border / _TAPERED_PIXELS, 1)) ** 2)


@lru_cache(maxsize=4)
def _lines(rows: int, cols: int) -> tuple[Floats, Any]:
    """Angles from the columns, and for each a row that marks the frequencies of such stripes."""
    across, down = map(np.ravel, np.meshgrid(fft.rfftfreq(cols), fft.fftfreq(rows)))
    side = min(rows, cols, _LONGEST_SIDE)
    angles = np.linspace(0, np.pi, 2 * side, endpoint=False)
    fine = np.hypot(down, across) >= _LOWEST_FREQUENCY
    # The other half of the column at frequency 0 is a mirror of this one.
    fine &= (across > 0) | (down > 0)
    distances = (np.abs(down * np.cos(angle) - across * np.sin(angle)) for angle in angles)
    near = [np.flatnonzero(fine & (distance < 0.75 / side)) for distance in distances]
    starts = np.cumsum([0, *map(len, near)])
    marks = np.ones(starts[-1], np.float32), np.concatenate(near), starts
    return angles, sparse.csr_array(marks, (len(angles), len(down)))
