"""Bring a cube into the units that a network was trained in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter

from hushcube.cube import Floats
from hushcube.learn.source import Calibration
from hushcube.stats.statistics import Statistics

# Estimates of one level of noise scatter over the bands by up to this factor.
_SAME_LEVEL = 1.25
_BLOCK = 8
# A cube whose greatest value lies here is taken to be on a scale of 0 to 1 already.
_UNIT_SCALE = (0.1, 1.5)
# Rows, columns and bands over which risk is estimated, and the leeway that chance needs there.
_RISK_WINDOW = (5, 5, 9)
_LEEWAY = 1.2
# The size of the probe, in standard deviations of the noise.
_PROBE = 0.2


@dataclass(frozen=True, eq=False)
class Scaling:
    """The network sees ``(cube - offset) * gain``, with one value of each for each band."""

    offset: Floats
    gain: Floats
    # The scaled noise, given only where the scaled signal is stronger than any seen in training.
    probed_sigma: Floats | None = None

    def apply(self, denoise: Callable[[Floats], Floats], tile: Floats) -> Floats:
        scaled = (tile - self.offset) * self.gain
        removed = scaled - denoise(scaled)
        if self.probed_sigma is not None:
            removed *= _safe_share(denoise, scaled, removed, self.probed_sigma)
        return tile - removed / self.gain


def _safe_share(
    denoise: Callable[[Floats], Floats], noisy: Floats, removed: Floats, sigma: Floats
) -> Floats:
    """How much of the removed part to remove, place by place, by Stein's estimate of the risk.

    A cube much cleaner than the training data, once scaled to their noise, has stronger edges
    than the network ever saw, and it would wear them down. A second pass with a little more
    noise shows how much of what it removes really is noise.
    """
    probe = np.random.default_rng(0).integers(0, 2, noisy.shape, np.int8) * 2 - 1
    probe = probe * (_PROBE * sigma)
    probed = noisy + probe
    probed -= denoise(probed)
    followed = uniform_filter((probed - removed) / probe, _RISK_WINDOW)
    energy = uniform_filter(np.square(removed / sigma), _RISK_WINDOW)
    share: Floats = np.clip(_LEEWAY * followed / np.maximum(energy, 1e-6), 0, 1)
    return share


def find_scaling(statistics: Statistics, calibration: Calibration | None) -> Scaling:
    """Match the noise first, and then the range of values as far as a shift can."""
    seen = calibration or Calibration(0.0, 0.0)
    sigma = statistics.sigma.astype(float)
    if sigma.max() < _SAME_LEVEL * sigma.min():
        sigma = np.full_like(sigma, np.sqrt(np.mean(sigma**2)))
    low, high = _extent(statistics)
    unit = _UNIT_SCALE[0] <= high.max() <= _UNIT_SCALE[1]
    span = max(high.max() - low.min(), sigma.max())
    gain = np.full_like(sigma, 1.0 if unit else (seen.ceiling - seen.floor) / span)
    if seen.sigma_high:
        level = np.median(sigma * gain) if seen.white else sigma * gain
        gain = np.clip(level, seen.sigma_low, seen.sigma_high) / sigma
    offset = _offset(low - seen.floor / gain, high - seen.ceiling / gain, sigma)
    too_strong = ((high - offset) * gain > seen.ceiling + (seen.ceiling - seen.floor) / 2).any()
    probed_sigma = (
        (sigma * gain).astype(np.float32) if too_strong and seen.white and seen.sigma_high else None
    )
    return Scaling(offset.astype(np.float32), gain.astype(np.float32), probed_sigma)


def _offset(above_floor: Floats, above_ceiling: Floats, sigma: Floats) -> Floats:
    """Remove a dark level that all bands share, and a band's own if it stays out of range."""
    # Block means still carry noise, which is no reason to shift.
    shared = above_floor.min() if (above_floor > 0).all() or (above_floor < -sigma).all() else 0.0
    outside = (above_ceiling - shared > sigma) | (above_floor - shared < -sigma)
    return np.where(outside & (np.abs(above_floor) > sigma), above_floor, shared)


def _extent(statistics: Statistics) -> tuple[Floats, Floats]:
    """Nearly the least and the greatest signal in each band, from means of small blocks."""
    means = []
    for tile in statistics.sample:
        down, across = (min(_BLOCK, length) for length in tile.shape[:2])
        rows, cols = len(tile) // down, tile.shape[1] // across
        blocks = tile[: rows * down, : cols * across].reshape(rows, down, cols, across, -1)
        means.append(blocks.mean((1, 3)).reshape(rows * cols, -1))
    low, high = np.quantile(np.concatenate(means), (0.005, 0.995), axis=0).astype(float)
    return low, high
