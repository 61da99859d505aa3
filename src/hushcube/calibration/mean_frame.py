"""Denoising a mean frame, whose own noise would otherwise be printed along every line.

The frame holds smooth light, dust, and each element's own offset or gain, which is as rough as
noise and must stay. So it is a Wiener filter, scale by scale, that knows how much is noise.
"""

from itertools import pairwise

import numpy as np
from scipy import fft, ndimage

from hushcube.cube import Floats
from hushcube.scene.lines import live_neighbours

_SCALES = 5
# A power is judged from about so many coefficients.
_POOLED = 60
# In standard deviations of the noise: an element that would change by more is hot or weak.
_OWN = 3.5


def denoised_mean(mean: Floats, variance: Floats) -> Floats:
    """``mean`` is (detectors, bands), and ``variance`` that of its noise in each band."""
    known = np.isfinite(mean)
    noisy = (variance > 0) & known.any(axis=0)
    if len(mean) < 4 or not noisy.any():
        return mean
    sigma, known = np.sqrt(variance[noisy]), known[:, noisy]
    values = bridged(mean[:, noisy]) / sigma
    values -= values.mean(axis=0)
    # A few hot elements would make every scale look like pattern.
    rough = values - ndimage.median_filter(values, (5, 1), mode="mirror")
    outliers = np.abs(rough) > 2 * _OWN * np.maximum(np.median(np.abs(rough), axis=0), 1)
    noise = _noise_in(values - rough * outliers)
    result = mean.copy()
    result[:, noisy] -= np.where(known & ~outliers & (np.abs(noise) < _OWN), noise, 0) * sigma
    return result


def bridged(frame: Floats) -> Floats:
    """With the mean of the nearest detectors on each side in place of NaN."""
    before, after = (np.take_along_axis(frame, at, 0) for at in live_neighbours(np.isnan(frame)))
    return np.asarray((before + after) / 2)


def _noise_in(values: Floats) -> Floats:
    """The expected white noise of variance 1, by octaves across the detectors and the bands."""
    waves = fft.dct(values, axis=0, norm="ortho")
    edges = np.unique(np.geomspace(1, len(waves), int(np.log2(len(waves))) + 1).round()).astype(int)
    # Each scale's response to an impulse says how much of the noise it passes.
    impulse = np.eye(1, 257, 128)[0]
    noise, finer, response = np.zeros_like(waves), waves, impulse
    for scale in range(_SCALES + 1):
        width, last = 0.8 * 2**scale, scale == _SCALES or 2**scale > waves.shape[1] / 2
        coarser, blurred = (
            np.zeros_like(part) if last else ndimage.gaussian_filter1d(part, width)
            for part in (waves, impulse)
        )
        detail, expected = finer - coarser, np.sum((response - blurred) ** 2)
        for low, high in pairwise(edges):
            power = np.mean(detail[low:high] ** 2, axis=0)
            power = ndimage.gaussian_filter1d(power, width * max(_POOLED / 3 / (high - low), 2))
            noise[low:high] += detail[low:high] * expected / np.maximum(power, expected)
        if last:
            break
        finer, response = coarser, blurred
    return np.asarray(fft.idct(noise, axis=0, norm="ortho"))
