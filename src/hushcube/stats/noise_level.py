"""The deviation of the noise in each band, by factor analysis of the band covariance.

Signal is what bands share; noise is what each has alone. Where a band has structure of its own,
or bands are too few to explain each other, the finest spatial detail gives a tighter bound.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hushcube.cube import Array, Flags, Floats
from hushcube.stats.moments import Moments
from hushcube.tiling.threads import in_threads

# Below this share of a band's own deviation, float32 rounding is the noise.
_FLOOR = 1e-6
# With fewer bands, texture outranks what factors can explain: look at calm places only.
_FEW_BANDS = 24


def noise_edge(bands: int, pixels: int) -> float:
    """The largest eigenvalue that white noise of unit variance gives, with a margin for chance."""
    root = np.sqrt(pixels) + np.sqrt(bands)
    spread = root * (1 / np.sqrt(pixels) + 1 / np.sqrt(bands)) ** (1 / 3)
    return float((root**2 + spread) / pixels)


def twins(covariance: Floats) -> Array:
    """For each band, the first band that it is a copy of: mostly itself."""
    deviation = np.sqrt(np.maximum(np.diag(covariance), np.finfo(float).tiny))
    alike = np.abs(covariance) >= (1 - 1e-11) * np.outer(deviation, deviation)
    own = np.arange(len(covariance))
    first = np.where(alike.any(axis=1), alike.argmax(axis=1), own)
    # All bands being copies of one or two is a noise-free mixture, not a repeated band.
    return first if len(np.unique(first)) > 2 else own


def _interpolated(covariance: Floats) -> Flags:
    """Bands patched from their two neighbours, which would seem to leave all three no noise."""
    bands = len(covariance)
    if bands < 8:
        return np.zeros(bands, bool)
    trios: Array = np.arange(bands - 2)[:, None] + np.array([0, 2, 1])
    blocks = covariance[trios[:, :, None], trios[:, None, :]]
    (a, ab, ay), (_, b, by), (_, _, y) = blocks.transpose(1, 2, 0)
    left_by_one = y - np.maximum(ay**2 / a, by**2 / b)
    left = y - (b * ay**2 - 2 * ab * ay * by + a * by**2) / np.maximum(a * b - ab**2, 1e-15 * a * b)
    nearby = sliding_window_view(np.pad(left, 8, "reflect"), 17)
    patched = left < 0.02 * np.minimum(left_by_one, np.quantile(nearby, 0.75, axis=1))
    # Without noise, most bands of a smooth spectrum follow from their neighbours.
    return np.pad(patched & (patched.mean() < 0.25), 1)


def estimate_sigma(covariance: Floats, pixels: int, max_iter: int = 40) -> Floats:
    """Noise deviations from the centred covariance of ``pixels`` spectra; always positive."""
    deviation = np.sqrt(np.maximum(np.diag(covariance), 0))
    first = twins(covariance)
    own = np.flatnonzero((first == np.arange(len(first))) & (deviation > 0))
    own = own[~_interpolated(covariance[np.ix_(own, own)])]
    share = np.zeros(len(first))
    if len(own):
        correlation = covariance[np.ix_(own, own)] / np.outer(deviation[own], deviation[own])
        share[own] = _unique_variance(correlation, max(pixels - 1, 1), max_iter)
    sigma: Floats = np.sqrt(np.maximum(share[first], _FLOOR**2)) * deviation
    if len(own) and (derived := ~np.isin(first, own) & (deviation > 0)).any():
        sigma[derived] = np.interp(first[derived], own, sigma[own])
    return np.where(sigma > 0, sigma, _FLOOR * (deviation.max() or 1.0))


def _unique_variance(correlation: Floats, pixels: int, max_iter: int) -> Floats:
    bands = len(correlation)
    # More factors than this fit any covariance exactly (Ledermann's bound).
    most = int((2 * bands + 1 - np.sqrt(8 * bands + 1)) / 2 + 1e-9)
    most = min(most, pixels // 2)
    unique = np.ones(bands)
    if pixels > 1.2 * bands:
        # Regression on the other bands reads high, so no noise is taken for a factor at first.
        inverse = np.linalg.inv(correlation + _FLOOR**2 * np.eye(bands))
        unique = np.clip(pixels / (pixels - bands + 1) / np.abs(np.diag(inverse)), _FLOOR**2, 1)
    # A factor can swallow one band whole and leave it no noise; regression is rarely so far off.
    lowest = np.maximum(unique / 25 if pixels > 1.2 * bands else 0, _FLOOR**2)
    for _ in range(max_iter):
        scale = np.sqrt(unique)
        values, vectors = np.linalg.eigh(correlation / np.outer(scale, scale))
        factors = min(int((values > noise_edge(bands, pixels)).sum()), most)
        weights = vectors[:, : bands - factors] ** 2
        left = weights @ np.maximum(values[: bands - factors], 0)
        room = weights.sum(axis=1) * (1 - factors / pixels)
        updated = np.clip(unique * (left + 1e-6) / (room + 1e-6), lowest, 1)
        change, unique = np.abs(np.log(updated / unique)), updated
        if np.mean(change) < 0.004 and change.max() < 0.05:
            break
    return unique


def finest_detail(values: Floats, absent: Flags | None, sigma: Floats | None) -> Floats:
    """Diagonal Haar coefficients of whole 2x2 blocks, as (blocks, bands); noise keeps its level.

    With a rough ``sigma``, only those of calm blocks.
    """
    rows, cols, bands = values.shape
    if min(rows, cols) == 1:
        line = values.reshape(-1, bands)[: rows * cols // 2 * 2]
        detail = (line[::2] - line[1::2]) * np.float32(np.sqrt(0.5))
        if absent is None:
            return detail
        return detail[~absent.ravel()[: len(line)].reshape(-1, 2).any(axis=1)]
    corners = [
        (slice(i, rows // 2 * 2, 2), slice(j, cols // 2 * 2, 2)) for i in (0, 1) for j in (0, 1)
    ]
    a, b, c, d = (values[corner] for corner in corners)
    keep = np.ones(a.shape[:2], bool)
    if absent is not None:
        keep = ~np.any([absent[corner] for corner in corners], axis=0)
    if sigma is not None and keep.sum() > 400 * bands:
        # The other two coefficients have noise of their own, so choosing by them biases nothing.
        busy = (((a - d) / sigma) ** 2 + ((b - c) / sigma) ** 2).sum(axis=-1)
        keep &= busy > 0
        if keep.any():
            keep &= busy <= np.quantile(busy[keep], 0.4)
    detail = ((a - b) - (c - d)) * np.float32(0.5)
    return detail.reshape(-1, bands) if keep.all() else detail[keep]


def measure_noise(moments: Moments, tiles: Sequence[tuple[Floats, Flags | None]]) -> Floats:
    """Noise per band from a scene's moments and sample tiles, each with its absent pixels."""
    bands = len(moments.mean)
    rough = estimate_sigma(moments.covariance, moments.pixels) if bands < _FEW_BANDS else None
    fine = Moments.pooled(Moments.of(finest_detail(*tile, rough)) for tile in tiles)
    if fine.pixels < max(2 * bands, 8):
        return estimate_sigma(moments.covariance, moments.pixels)
    sigma, bound = in_threads(lambda of: estimate_sigma(of.covariance, of.pixels), [moments, fine])
    bound = np.maximum(bound, _FLOOR * sigma)
    bound = np.maximum(bound, _FLOOR * np.sqrt(np.diag(moments.covariance)))
    # The bound comes from a quarter of the samples: use it only as far as it clearly differs.
    excess = np.log(sigma / bound) * np.sqrt(2 * fine.pixels)
    trust = np.clip((excess - 2) / 2, 0, 1)
    tightened: Floats = sigma ** (1 - trust) * bound**trust
    return tightened
