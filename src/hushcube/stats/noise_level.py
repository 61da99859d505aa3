"""The deviation of the noise in each band, by factor analysis of the band covariance.

Signal is what bands share; noise is what each has alone. Where a band has structure of its own,
or bands are too few to explain each other, the finest spatial detail gives a tighter bound.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hushcube.cube import Flags, Floats
from hushcube.stats.covariance import diagonal, in_units, of_bands, square, strong_axes, twins
from hushcube.stats.limits import spaced
from hushcube.stats.moments import Moments
from hushcube.tiling.threads import in_threads

# Below this share of a band's own deviation, float32 rounding is the noise.
_FLOOR = 1e-6
# With fewer bands, texture outranks what factors can explain: look at calm places only.
_FEW_BANDS = 24
# How far the noise that bands leave may exceed what the finest detail allows, by chance and tails.
_SLACK = 1.25
_BOUND_PIXELS = 3000
# The mean of the middle half of a standard normal variable's magnitudes.
_MIDDLE_SIZE = 0.693
# In samples: a cube of this size has its estimate halved.
_SMALL_CUBE = 200
# Up to five bands cannot explain each other, and texture passes for this share more noise.
_FEW_BANDS_DOUBT = 0.15

Patch = tuple[Floats, Flags | None]


def noise_edge(bands: int, pixels: int, margins: float = 1) -> float:
    """The largest eigenvalue that white noise of unit variance gives, with a margin for chance.

    By Tracy and Widom's law, noise passes one margin in 5 % of scenes, and three in 0.2 %.
    """
    root = np.sqrt(pixels) + np.sqrt(bands)
    margin = root * (1 / np.sqrt(pixels) + 1 / np.sqrt(bands)) ** (1 / 3)
    return float((root**2 + margins * margin) / pixels)


def _interpolated(covariance: Floats) -> Flags:
    """Bands patched from their two neighbours, which would seem to leave all three no noise."""
    bands = covariance.shape[1]
    if bands < 8:
        return np.zeros(bands, bool)
    own, beside, ab = (diagonal(covariance, offset) for offset in range(3))
    a, y, b, ay, by = own[:-2], own[1:-1], own[2:], beside[:-1], beside[1:]
    left_by_one = y - np.maximum(ay**2 / a, by**2 / b)
    left = y - (b * ay**2 - 2 * ab * ay * by + a * by**2) / np.maximum(a * b - ab**2, 1e-15 * a * b)
    nearby = sliding_window_view(np.pad(left, 8, "reflect"), 17)
    patched = left < 0.02 * np.minimum(left_by_one, np.quantile(nearby, 0.75, axis=1))
    # Without noise, most bands of a smooth spectrum follow from their neighbours.
    return np.pad(patched & (patched.mean() < 0.25), 1)


def estimate_sigma(covariance: Floats, pixels: int, max_iter: int = 40) -> Floats:
    """Noise deviations from the centred covariance of ``pixels`` spectra; always positive."""
    deviation = np.sqrt(np.maximum(diagonal(covariance), 0))
    first = twins(covariance)
    own = np.flatnonzero((first == np.arange(len(first))) & (deviation > 0))
    own = own[~_interpolated(of_bands(covariance, own))]
    share = np.zeros(len(first))
    if len(own):
        correlation = in_units(of_bands(covariance, own), deviation[own])
        share[own] = _unique_variance(correlation, max(pixels - 1, 1), max_iter)
    sigma: Floats = np.sqrt(np.maximum(share[first], _FLOOR**2)) * deviation
    if len(own) and (derived := ~np.isin(first, own) & (deviation > 0)).any():
        sigma[derived] = np.interp(first[derived], own, sigma[own])
    return np.where(sigma > 0, sigma, _FLOOR * (deviation.max() or 1.0))


def _unique_variance(correlation: Floats, pixels: int, max_iter: int) -> Floats:
    bands = correlation.shape[1]
    # More factors than this fit any covariance exactly (Ledermann's bound).
    most = int((2 * bands + 1 - np.sqrt(8 * bands + 1)) / 2 + 1e-9)
    most = min(most, pixels // 2)
    unique = np.ones(bands)
    if pixels > 1.2 * bands:
        # Regression on the other bands reads high, so no noise is taken for a factor at first.
        inverse = np.linalg.inv(square(correlation) + _FLOOR**2 * np.eye(bands))
        unique = np.clip(pixels / (pixels - bands + 1) / np.abs(np.diag(inverse)), _FLOOR**2, 1)
    # A factor can swallow one band whole and leave it no noise; regression is rarely so far off.
    lowest = np.maximum(unique / 25 if pixels > 1.2 * bands else 0, _FLOOR**2)
    for _ in range(max_iter):
        whitened = in_units(correlation, np.sqrt(unique))
        values, vectors = strong_axes(whitened, noise_edge(bands, pixels))
        values, weights = values[:most], vectors[:, :most] ** 2
        left = np.maximum(diagonal(whitened) - weights @ values, 0)
        room = np.maximum(1 - weights.sum(axis=1), 0) * (1 - len(values) / pixels)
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


def measure_noise(moments: Moments, tiles: Sequence[Patch], gaussian: Flags) -> Floats:
    """Noise per band from a scene's moments and sample tiles, each with its absent pixels.

    Where it cannot be told from the scene, this errs low. ``gaussian`` marks the bands whose noise
    has the tails that medians assume.
    """
    sigma = _by_factors(moments, tiles)
    if len(sigma) < _FEW_BANDS:
        # Texture, unlike noise, grows when pixels are summed: take out what the growth shows.
        binned = [bin_pixels(*tile) for tile in tiles]
        coarse = Moments.pooled(Moments.of(present_spectra(*tile)) for tile in binned)
        if coarse.pixels > 1:
            growth = _by_factors(coarse, binned) / sigma
            sigma = sigma * np.minimum(1.1 / growth, 1) ** 2
    bound = _curvature_spread(tiles)
    excess = np.clip((sigma / np.maximum(bound, _FLOOR * sigma) - _SLACK) * 4, 0, 1) * gaussian
    sigma = sigma ** (1 - excess) * np.maximum(bound, 1e-3 * sigma) ** excess
    # A small cube's estimate may be far too high by chance.
    doubt = _SMALL_CUBE / moments.pixels / len(sigma) + _FEW_BANDS_DOUBT * (len(sigma) < 6)
    return np.asarray(sigma / (1 + doubt))


def _curvature_spread(tiles: Sequence[Patch]) -> Floats:
    """Of second differences both ways, in which smooth ground and sparse objects vanish."""
    parts = []
    for values, absent in tiles:
        rows, cols = np.indices(values.shape[:2])[:, 1:-1, 1:-1].reshape(2, -1)
        row, col = (spaced(part, _BOUND_PIXELS // len(tiles)) for part in (rows, cols))
        detail, whole = np.zeros((len(row), values.shape[2]), np.float32), np.ones(len(row), bool)
        for (i, down), (j, across) in product(enumerate((1, -2, 1), -1), repeat=2):
            detail += np.float32(down * across / 6) * values[row + i, col + j]
            whole &= True if absent is None else ~absent[row + i, col + j]
        parts.append(detail[whole])
    detail = np.concatenate(parts)
    if len(detail) < 9:
        return np.full(detail.shape[1], np.finfo("f4").max)
    # The middle half's mean, which unlike a median does not hang on the rounding of one sample.
    middle = np.sort(np.abs(detail.T, order="C"))[:, len(detail) // 4 : -(len(detail) // 4)]
    return np.asarray(middle.mean(axis=1, dtype=float) / _MIDDLE_SIZE)


def bin_pixels(tile: Floats, absent: Flags | None) -> Patch:
    """Sums of 2x2 pixels over 2, in which noise keeps its level and smooth signal doubles."""
    rows, cols = tile.shape[0] // 2 * 2, tile.shape[1] // 2 * 2
    pairs = tile[0:rows:2] + tile[1:rows:2]
    binned = (pairs[:, 0:cols:2] + pairs[:, 1:cols:2]) * np.float32(0.5)
    if absent is None:
        return binned, None
    blocks = absent[:rows, :cols].reshape(rows // 2, 2, cols // 2, 2)
    return binned, np.asarray(blocks.any(axis=(1, 3)))


def present_spectra(tile: Floats, absent: Flags | None) -> Floats:
    return tile.reshape(-1, tile.shape[2]) if absent is None else tile[~absent]


def _by_factors(moments: Moments, tiles: Sequence[Patch]) -> Floats:
    bands = len(moments.mean)
    rough = estimate_sigma(moments.scatter, moments.pixels) if bands < _FEW_BANDS else None
    fine = Moments.pooled(Moments.of(finest_detail(*tile, rough)) for tile in tiles)
    if fine.pixels < max(2 * bands, 8):
        return estimate_sigma(moments.scatter, moments.pixels)
    sigma, bound = in_threads(lambda of: estimate_sigma(of.scatter, of.pixels), [moments, fine])
    bound = np.maximum(bound, _FLOOR * sigma)
    bound = np.maximum(bound, _FLOOR * np.sqrt(diagonal(moments.scatter)))
    # The bound comes from a quarter of the samples: use it only as far as it clearly differs.
    excess = np.log(sigma / bound) * np.sqrt(2 * fine.pixels)
    trust = np.clip((excess - 2) / 2, 0, 1)
    tightened: Floats = sigma ** (1 - trust) * bound**trust
    return tightened
