"""The non-local form of ``tsvd``, after the comparison code of Peng et al. (2014)."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hushcube.cube import Array, Floats
from hushcube.tensor.ranks import noise_edge
from hushcube.tensor.tsvd import filter_tsvd, soft_threshold
from hushcube.tiling.threads import in_threads

# How far from a key patch to look for others, in pixels.
SEARCH = 25
PASSES = 2
# The share of what a pass removed that the next one starts with again.
FEEDBACK = 0.1
# The thresholds tabled for data on 0..1 are about this times sigma * patch * stack**0.5.
STRENGTH = 0.655


def filter_patches(patch: int, count: int, noisy: Floats) -> Floats:
    """Filter a cube whose noise has a standard deviation of 1."""
    rows, cols, _ = noisy.shape
    patch = min(patch, rows, cols)
    estimate = noisy
    for _ in range(PASSES):
        guide = estimate + FEEDBACK * (noisy - estimate)
        removed = np.mean(np.square(guide - noisy), axis=2)
        filter_stack = partial(_filter_stack, guide, removed, patch, count)
        estimate, covered = np.zeros_like(noisy), np.zeros((rows, cols, 1), np.float32)
        keys = [
            (top, left) for top in _key_starts(rows, patch) for left in _key_starts(cols, patch)
        ]
        # A few at a time: each stack holds thousands of spectra.
        for start in range(0, len(keys), 8):
            for corners, patches in in_threads(filter_stack, keys[start : start + 8]):
                for (top, left), values in zip(corners, patches, strict=True):
                    estimate[top : top + patch, left : left + patch] += values
                    covered[top : top + patch, left : left + patch] += 1
        estimate /= covered
    return estimate


def _key_starts(length: int, patch: int) -> list[int]:
    starts = range(0, length - patch + 1, max(patch - 1, 1))
    return [*starts, *range(starts[-1] + 1, length - patch + 1)]


def _filter_stack(
    guide: Floats, removed: Floats, patch: int, count: int, key: tuple[int, int]
) -> tuple[Array, Floats]:
    """The corners of the patches most like the one at ``key``, and those patches filtered."""
    corners = nearest_patches(guide, patch, count, key)
    stack = np.stack([guide[top : top + patch, left : left + patch] for top, left in corners], -1)
    bands, depth = stack.shape[2:]
    top, left = key
    noise_left = np.sqrt(abs(1 - removed[top : top + patch, left : left + patch].mean()))
    # The threshold grows as the noise left vanishes; past the noise edge it would erase signal.
    edge = noise_edge(patch**2, bands)
    threshold = np.sqrt(depth) * STRENGTH * patch / max(noise_left, STRENGTH * patch / edge)
    filtered = filter_tsvd(stack.reshape(-1, bands, depth), partial(soft_threshold, threshold))
    return corners, np.moveaxis(filtered, 2, 0).reshape(depth, patch, patch, bands)


def nearest_patches(cube: Floats, patch: int, count: int, key: tuple[int, int]) -> Array:
    """The corners of the ``count`` patches nearest to the one at ``key``, itself first."""
    origin = np.maximum(np.subtract(key, SEARCH), 0)
    top, left = key
    own = cube[top : top + patch, left : left + patch]
    # Measured from the key's mean spectrum, so that float32 holds the small differences.
    centre = own.mean(axis=(0, 1))
    area = cube[origin[0] : top + SEARCH + patch, origin[1] : left + SEARCH + patch] - centre
    spectra = area.reshape(-1, area.shape[2])
    # The squared distance of each pixel from each of the key's, up to a constant.
    terms = (
        np.einsum("nb,nb->n", spectra, spectra)
        - 2 * (own - centre).reshape(patch**2, -1) @ spectra.T
    )
    windows = sliding_window_view(
        terms.reshape(patch, patch, *area.shape[:2]), (patch, patch), (2, 3)
    )
    distances = np.einsum("pqijpq->ij", windows)
    distances[top - origin[0], left - origin[1]] = -np.inf
    nearest = np.argsort(distances, axis=None, kind="stable")[:count]
    corners: Array = np.column_stack(np.unravel_index(nearest, distances.shape)) + origin
    return corners
