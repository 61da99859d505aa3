"""Noise that grows with the signal, evened out by a square root that is taken about a prediction.

Anscombe's transform of the samples themselves fails below a few counts. Its tangent at each
sample's prediction is linear in the sample, and so stays unbiased however few the photons are.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from hushcube.compiled import kernel
from hushcube.cube import Array, Floats
from hushcube.faults.contract import Correction, Finding, Legend
from hushcube.faults.evidence import Evidence
from hushcube.scene.tiles import Tile
from hushcube.stats.factors import FactorModel
from hushcube.stats.limits import normal_limit, quantile
from hushcube.tiling.threads import in_blocks

_FEWEST_PIXELS = 200
# With fewer bands, what the others cannot predict is too often the scene itself.
_FEWEST_BANDS = 6
# Below this standard deviation of the noise's relative variance, evening it out gains nothing.
_LEAST_CONTRAST = 0.1
# No sample counts as quieter than this share of its band's mean variance.
_LEAST_VARIANCE = 0.005
# Uneven noise is told from growth by giving each block of this side a level of its own.
_BLOCK = 16
# With fewer in a mean sample, the prediction is so noisy that smoothing it pays.
_FEW_PHOTONS = 2
# The pixels looked at; with many bands, only as many as hold so many samples.
_PIXELS, _LEAST_PIXELS, _SAMPLES = 8000, 3000, 600_000
# A level that is off by signal left out bends the result by a quarter of this share of the noise.
_UNBENT, _FEWEST_FACTORS = 0.03, 12
# The variance of counts is within this factor of their mean.
_MOST_DISPERSION = 1.25

# Per band: the mean, the growth, the steepest slope, and the least level that counts.
Curves = tuple[Floats, Floats, Floats, Floats]


@dataclass(frozen=True, eq=False)
class ShotNoise(Correction):
    """The variance is ``variance * (1 + growth * (value - model.mean))``, per band."""

    model: FactorModel
    variance: Floats
    growth: Floats
    # Below the darkest fitted level, the relative variance is at most this times the value.
    steepest: Floats
    # Whether the variance is that of counts, and so needed no fit.
    poisson: bool = field(default=False, kw_only=True)

    @property
    def sigma(self) -> Floats | None:
        # Dark places are evened out only in part, and would pull a measured level down.
        return np.sqrt(self.variance, dtype=float) if self.poisson else None

    @property
    def halo(self) -> int:
        return FactorModel.halo + 3

    @cached_property
    def _sketch(self) -> FactorModel:
        """The model with as few factors as the root's curvature allows."""
        model = self.model
        dropped = np.cumsum((model.axes**2 * model.strength)[:, ::-1], axis=1)[:, ::-1]
        bent = quantile(dropped * (self.growth * model.sigma)[:, None], 0.9)
        return model.leading(max(int(np.sum(bent > _UNBENT)), _FEWEST_FACTORS))

    def apply(self, tile: Tile) -> Tile:
        point, doubt = self._sketch.predict(tile.values)
        if np.median(self.variance * self.growth**2) > 1 / _FEW_PHOTONS:
            point, doubt = ndimage.gaussian_filter(point, (1, 1, 0), truncate=3), doubt / 2
        evened, bands = np.empty_like(point), len(self.growth)
        curves = self.model.mean, self.growth, self.steepest, np.float32(1e-6) * self.model.sigma
        arrays = [part.reshape(-1, bands) for part in (tile.values, point, doubt, evened)]
        width = 4 * np.sqrt(self.variance)
        in_blocks(lambda at: _even_out(curves, width, *(a[at] for a in arrays)), arrays[0].shape)
        shift, scale = point, doubt

        def undo(values: Floats) -> Floats:
            values = values * scale
            values += shift
            return values

        return tile.transformed(evened, undo, scale)

    def finding(self, legend: Legend) -> Finding:
        gain = self.variance * self.growth * legend.units.scale
        level = legend.units.to_stored(self.model.mean)
        offset = self.variance * legend.units.scale**2 - gain * level
        data = {"gain": legend.per_band(gain).tolist(), "offset": legend.per_band(offset).tolist()}
        what = "The noise grows with the signal"
        return Finding("signal_dependent_noise", data, what, "evened out for filtering")


@kernel(fastmath=True)
def _deviation(curve: tuple[Any, Any, Any, Any], level: Any, doubt: Any) -> Any:
    """Relative to that at the mean. A level is never taken for lower than its own error."""
    mean, growth, steepest, darkest = curve
    ratio = max(np.float32(1) + growth * (level - mean), growth * np.sqrt(doubt))
    ratio = min(ratio, max(level, darkest) * steepest)
    return np.sqrt(max(ratio, np.float32(_LEAST_VARIANCE)))


@kernel(fastmath=True)
def _even_out(
    curves: Curves, width: Floats, values: Floats, points: Floats, doubts: Floats, evened: Floats
) -> None:
    """Turn the ``points`` and their ``doubts`` into the shift and the scale of each sample."""
    (mean, growth, steepest, darkest), one, sure = curves, np.float32(1), np.float32(0)
    for pixel in range(len(values)):
        for band in range(len(width)):
            value, point = values[pixel, band], points[pixel, band]
            curve = mean[band], growth[band], steepest[band], darkest[band]
            # A prediction that the sample plainly contradicts, as at a lone dark pixel, gives way.
            reach = _deviation(curve, max(point, value), sure) * width[band]
            point = min(max(point, value - reach), value + reach)
            scale = _deviation(curve, point, doubts[pixel, band])
            # The root at that point, written so that no growth is the identity.
            shift = point - (point - mean[band]) * (scale + scale) / (scale + one)
            points[pixel, band], doubts[pixel, band] = shift, scale
            evened[pixel, band] = (value - shift) / scale


def detect(evidence: Evidence) -> Correction | None:
    """Breusch and Pagan's test: squared errors regressed on their predictions, within blocks."""
    if evidence.pixels < _FEWEST_PIXELS or evidence.bands < _FEWEST_BANDS:
        return None
    pixels = min(max(_SAMPLES // evidence.bands, _LEAST_PIXELS), _PIXELS)
    model, blocks = evidence.model, _blocks(evidence, pixels)
    errors = evidence.pick(evidence.residuals, pixels)
    read = evidence.values.clamped(evidence.pick([t.values for t in evidence.tiles], pixels))
    levels = read - errors * model.residual_sigma - model.mean
    heights = levels / (levels.std(axis=0) + 1e-30)
    slope, chance = _slope(errors, heights, blocks)
    if slope < max(chance, _LEAST_CONTRAST / 10):
        return None
    # Noise that bands share is hidden from the residuals, and must grow too.
    if model.spare_bands < 0.8 * evidence.bands:
        steps = [np.diff(tile.values, axis=0, append=tile.values[-2:-1]) for tile in evidence.tiles]
        detail, lead = evidence.pick(steps, pixels) / model.sigma, model.axes[:, :3]
        detail -= detail @ lead @ lead.T
        if _slope(detail / (detail.std(axis=0) + 1e-30), heights, blocks)[0] < slope / 2:
            return None
    if (counts := _poisson(evidence)) is not None:
        return counts
    guess = evidence.pick([model.predict(tile.values)[0] for tile in evidence.tiles], pixels)
    variance, growth = _fit(guess - model.mean, (read - guess) ** 2, blocks)
    if np.median(growth * guess.std(axis=0)) < _LEAST_CONTRAST:
        return None
    # Of what is darker than that nothing is known: take it for quiet, which filters it less.
    darkest = quantile(guess, 0.02)
    ratio = 1 + growth * (darkest - model.mean)
    lit = (darkest > 3 * np.sqrt(variance)) & (ratio > growth * darkest)
    steepest = np.where(lit, ratio / np.abs(darkest + 1e-30), 1e7 / model.sigma)
    return ShotNoise(model, *(part.astype(np.float32) for part in (variance, growth, steepest)))


def _poisson(evidence: Evidence) -> ShotNoise | None:
    """Poisson noise, if the variance is as many steps as the mean is."""
    model, values = evidence.model, evidence.values
    counted = values.counts(model.mean, model.sigma)
    if not evidence.photon_counts or not counted.any():
        return None
    height = np.maximum(model.mean - np.where(counted, values.floor, 0), 1e-3 * model.sigma)
    dispersion = np.median(model.sigma[counted] ** 2 / (values.step * height)[counted])
    if abs(np.log(dispersion)) > np.log(_MOST_DISPERSION):
        return None
    curve = model.sigma**2, 1 / height, 1e7 / model.sigma
    return ShotNoise(model, *(part.astype(np.float32) for part in curve), poisson=True)


def _slope(errors: Floats, heights: Floats, blocks: Array) -> tuple[float, float]:
    """Of the errors' relative size on the standardised level, in a typical band; and its limit."""
    # Sizes, not squares, since rare spectra fit badly whatever the noise.
    sizes = np.minimum(np.abs(errors), 6)
    sizes /= _block_means(sizes, blocks) + 1e-6
    terms = (sizes - sizes.mean(axis=0)) * heights
    chance = 1.25 * normal_limit(1) * np.sqrt(np.mean(terms**2) / terms.size)
    return float(np.median(terms.mean(axis=0))), float(chance)


def _blocks(evidence: Evidence, pixels: int) -> Array:
    """For each picked pixel, the number of its block."""
    numbers = []
    for tile in evidence.tiles:
        top, bottom, left, right = tile.window
        rows, cols = np.ogrid[top:bottom, left:right]
        numbers.append((rows // _BLOCK * evidence.scene.shape[1] + cols // _BLOCK)[..., None])
    return np.unique(evidence.pick(numbers, pixels)[:, 0], return_inverse=True)[1]


def _block_means(values: Floats, blocks: Array) -> Floats:
    means: Floats = np.bincount(blocks, values.mean(axis=1)) / np.bincount(blocks)
    return means[blocks, None].astype(np.float32)


def _fit(heights: Floats, squares: Floats, blocks: Array) -> tuple[Floats, Floats]:
    """Reweighted least squares of (pixels, bands) squared errors on heights above the mean."""
    darkest = np.minimum(quantile(heights, 0.02), -1e-30)
    # Predictions below the darkest level are mostly their own noise.
    heights = np.maximum(heights, darkest) / -darkest
    unit = squares.mean(axis=0) + 1e-30
    squares = squares / unit
    variance, growth = np.ones(len(unit), np.float32), np.full(len(unit), 0.5, np.float32)
    for iteration in range(7):
        shape = 1 + growth * heights
        level = _block_means(np.minimum(squares / (variance * shape), 50), blocks) + 1e-6
        # Growth comes first, or it would lose to the blocks wherever whole blocks are bright.
        level = level if iteration > 3 else np.ones_like(level)
        evened, weights = (
            np.minimum(squares / (level / level.mean()), 50 * variance * shape),
            shape**-2,
        )
        total = weights.sum(axis=0)
        centre, mean = ((weights * term).sum(axis=0) / total for term in (heights, evened))
        levers = heights - centre
        slope = (weights * levers * evened).sum(axis=0) / ((weights * levers**2).sum(axis=0) + 1e-9)
        slope = np.clip(slope, 0, 0.98 * mean / (1 + centre + 1e-6))
        variance = mean - slope * centre + 1e-20
        growth = slope / variance
    return variance * unit, growth / -darkest
