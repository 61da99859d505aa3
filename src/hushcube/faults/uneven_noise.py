"""Noise whose level changes across the image, as after flat-fielding or in a mosaic."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from hushcube.cube import Floats
from hushcube.faults.contract import Correction, Finding, Legend
from hushcube.faults.evidence import Evidence
from hushcube.scene.tiles import Tile
from hushcube.stats.factors import FactorModel
from hushcube.stats.limits import normal_limit

# The sides of the windows over which the level is measured, each correcting the one before.
_SIDES = (25, 11, 5, 3, 1)
# A smaller patch that seems noisier than its surroundings is a rare material.
_NARROWEST = 7
# The least jump in the level's logarithm, within such a patch, that is no slope.
_SEAM = 0.5
# Below this standard deviation of the level's logarithm, evening it out gains nothing.
_LEAST_CONTRAST = 0.06
# Where photons are rare, a lower level would only make single ones taller.
_LEAST_LEVEL, _LEAST_COUNTS_LEVEL = 0.02, 0.5
_FEWEST_SPARE_BANDS = 5
_FEWEST_PIXELS = 900


@dataclass(frozen=True, eq=False)
class UnevenNoise(Correction):
    """Each pixel is divided by the size of what the factors leave of it and of those around it."""

    model: FactorModel
    # How much the logarithm of that size varies by chance in one pixel.
    scatter: float
    least: float
    # The size at which the level is 1, and the levels that a twentieth of the pixels pass.
    usual: float = 1.0
    ends: tuple[float, float] = (1.0, 1.0)

    @property
    def halo(self) -> int:
        return _SIDES[0] // 2 + _NARROWEST

    def level(self, tile: Tile, residuals: Floats) -> Floats:
        logs, present = _log_sizes(tile, residuals), tile.present.astype(np.float32)
        level = None
        for side in _SIDES:
            count = np.maximum(ndimage.uniform_filter(present, side), 1 / side**2)
            mean = ndimage.uniform_filter(logs * present, side) / count
            if level is None:
                level = mean
                continue
            # Where a smaller window plainly differs, there is an edge: follow it.
            change, limit = mean - level, (3.5 * self.scatter / side) ** 2 / count
            level = level + change * (1 - limit / np.maximum(change**2, limit))
        assert level is not None
        level = ndimage.grey_opening(np.where(tile.present, level, level.max()), _NARROWEST)
        # At a seam, each pixel belongs to one side or the other.
        low, high = (
            end(level, _NARROWEST) for end in (ndimage.grey_erosion, ndimage.grey_dilation)
        )
        nearer = np.where(logs > (low + high) / 2, high, low)
        level = np.where(high - low > max(4 * self.scatter, _SEAM), nearer, level)
        level = np.where(tile.present, np.exp(level) / self.usual, 1)
        return np.maximum(level, self.least, dtype=np.float32)

    def apply(self, tile: Tile) -> Tile:
        level, mean = self.level(tile, self.model.residual(tile.values))[..., None], self.model.mean
        return tile.transformed(
            (tile.values - mean) / level, lambda values: values * level + mean, level
        )

    def finding(self, legend: Legend) -> Finding:
        low, high = self.ends
        what = f"The noise changes across the image ({low:.2f} to {high:.2f} times its usual level)"
        return Finding("uneven_noise", [low, high], what, "evened out for filtering")


def _log_sizes(tile: Tile, residuals: Floats) -> Floats:
    sizes = np.abs(residuals)
    if tile.gaps is None:
        return np.asarray(np.log(sizes.mean(axis=2) + 1e-6))
    real = np.maximum(np.sum(~tile.gaps, axis=2), 1)
    return np.asarray(np.log(np.sum(sizes * ~tile.gaps, axis=2) / real + 1e-6), np.float32)


def detect(evidence: Evidence) -> Correction | None:
    """An analysis of variance: the level of whole areas against that between adjacent pixels."""
    model = evidence.model
    if model.spare_bands < _FEWEST_SPARE_BANDS or evidence.pixels < _FEWEST_PIXELS:
        return None
    # Rare photons would give a level that follows their own noise.
    if evidence.chain.sigma is not None:
        return None
    pairs = list(zip(evidence.tiles, evidence.residuals, strict=True))
    steps = [
        np.diff(_log_sizes(tile, residuals), axis=1)[tile.present[:, 1:] & tile.present[:, :-1]]
        for tile, residuals in pairs
    ]
    if sum(map(len, steps)) < _FEWEST_PIXELS // 2:
        return None
    # Filled gaps disturb the residuals of the other bands, by chance more in some places.
    contrast = _LEAST_CONTRAST + evidence.gap_share.mean() / 4
    least = _LEAST_COUNTS_LEVEL if evidence.photon_counts else _LEAST_LEVEL
    uneven = UnevenNoise(
        model, float(np.sqrt(np.mean(np.concatenate(steps) ** 2) / 2)) + 1e-3, least
    )
    levels = np.concatenate([uneven.level(tile, part)[tile.present] for tile, part in pairs])
    chance = normal_limit(1) * uneven.scatter / _SIDES[0]
    if np.diff(np.log(np.quantile(levels, [0.02, 0.98]))) / 4 < max(contrast, chance):
        return None
    usual = float(np.sqrt(np.mean(levels**2)))
    low, high = np.quantile(levels / usual, [0.05, 0.95])
    return replace(uneven, usual=usual, ends=(float(low), float(high)))
