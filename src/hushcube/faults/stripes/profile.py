"""From the mean steps between lines to the stripes, by a Wiener filter across the lines."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage

from hushcube.cube import Flags, Floats
from hushcube.faults.stripes.calm import Cells, fit_calm
from hushcube.faults.stripes.lines import BLOCKS, Lines

# The scene's steps are taken as related over this many lines.
_REACH = 36
# Adjacent blocks see alike ground, so their scatter shows only about this share of the error.
_SCATTER_SHOWN = 0.45
# The power of fourth over second differences: 11.7 for unrelated lines, 8 if the optics blur them.
_LEAST_ROUGHNESS = 8
# Stripes may have so many times the variance that their detail says; beyond that, their means over
# ever fewer lines are left to the scene.
_MOST_EXCESS, _BROAD_WIDTHS = 3, (16, 8, 4, 2, 1)
SCATTER_FREEDOM = BLOCKS - 1
# The power of ``detail`` for unrelated stripes of variance 1.
DETAIL_GAIN = 6


class Estimate(NamedTuple):
    # (bins, n), and the share of each one's variance that the scene hides.
    stripes: Floats
    hidden: Floats


@dataclass(frozen=True, eq=False)
class Profile:
    lines: Lines
    # (bins, n) mean steps, and (BLOCKS, bins, n) deviations whose squares add up to their error.
    steps: Floats
    scatter: Floats
    # (bins,) pixels behind each mean.
    count: Floats

    @classmethod
    def plain(cls, lines: Lines, totals: Floats, weights: Floats, count: Floats) -> "Profile":
        """From each block's weighted sum of steps, and of weights."""
        mass = np.maximum(weights.sum(axis=0), 1e-6)
        steps = totals.sum(axis=0) / mass
        scatter = (totals - weights * steps) / mass / np.sqrt(np.maximum(1 - weights / mass, 0.05))
        return cls(lines, steps, scatter, count.sum(axis=(0, 2)))

    @classmethod
    def calm(cls, lines: Lines, cells: Cells, lever: Floats) -> "Profile":
        """From the steps of the cells, regressed on (cells, k, n, bins) levers."""
        fit, scatter = fit_calm(cells, lever, lines.bins)
        scatter *= (1 - 1 / BLOCKS) / _SCATTER_SHOWN**0.5
        return cls(lines, fit, scatter, cells.pixels.sum(axis=0))

    def turned(self, matrix: Floats) -> "Profile":
        return replace(self, steps=self.steps @ matrix, scatter=self.scatter @ matrix)

    @cached_property
    def full(self) -> Flags:
        """The bins of lines that cross most of the area."""
        return np.asarray(self.count > 0.4 * np.quantile(self.count, 0.9))

    @cached_property
    def detail(self) -> tuple[Floats, Floats]:
        """Differences of adjacent steps and of their scatter, in which little scene is left."""
        bins = self.lines.bins
        both = self.full[bins:] & self.full[:-bins]
        steps = (self.steps[bins:] - self.steps[:-bins])[both]
        scatter = (self.scatter[:, bins:] - self.scatter[:, :-bins])[:, both]
        if not len(steps):
            return steps, scatter
        # A few lines on an edge would otherwise be all of the scatter.
        errors = np.einsum("bjn,bjn->j", scatter, scatter) + np.float32(1e-30)
        weights = np.minimum(1.5 * np.median(errors) / errors, 1)
        weights = np.sqrt(weights / weights.mean())[:, None]
        return steps * weights, scatter * weights

    @property
    def freedom(self) -> float:
        """How many independent values ``detail`` holds: adjacent ones share lines."""
        return len(self.detail[0]) / self.lines.bins / 1.9

    def _roughness(self) -> Floats:
        """1 where ``detail`` is about as rough as that of stripes, less for a scene's curves."""
        detail, bins = self.detail[0], self.lines.bins
        if len(detail) <= 2 * bins:
            return np.ones(detail.shape[1])
        finer = detail[2 * bins :] - 2 * detail[bins:-bins] + detail[: -2 * bins]
        ratio = np.mean(finer**2, axis=0) / (np.mean(detail**2, axis=0) + 1e-30)
        return np.asarray(np.minimum(ratio / _LEAST_ROUGHNESS, 1))

    def stripes(self, power: Floats, spared: Flags | None = None) -> Estimate:
        """The (bins, n) stripes, if they are unrelated from line to line and give ``detail`` this
        ``power``. The steps that are ``spared`` belong to the scene."""
        bins, (length, depth) = self.lines.bins, self.steps.shape
        reach = min(_REACH * bins, length - 1)
        width = bins * np.hypot(1, self.lines.slope)

        def alike(lags: Floats) -> Floats:
            return np.asarray(np.maximum(1 - np.abs(lags) / width, 0))

        lags = np.arange(reach + 1.0)
        of_steps = 2 * alike(lags) - alike(lags - bins) - alike(lags + bins)
        variance = power * self._roughness() ** 2 / (2 * (of_steps[0] - of_steps[min(bins, reach)]))
        error = np.sum(self.scatter**2, axis=0, dtype=float)
        usual = np.median(error[self.full], axis=0) + 1e-12
        rarity = np.median(self.count[self.full]) / np.maximum(self.count, 1e-6)
        error = np.maximum(0.6 * error + 0.4 * usual, usual * (rarity * ~self.full)[:, None])
        if spared is not None:
            error = error + 10 * spared * self.steps**2
        deviation = np.sqrt(error)
        spectrum = np.fft.rfft(self.scatter / deviation, length + reach, axis=1)
        related = np.fft.irfft((np.abs(spectrum) ** 2).sum(axis=0), length + reach, axis=0)
        related = related[: reach + 1] / (related[0] + 1e-30) * (1 - lags / (reach + 1))[:, None]
        related[0] = 1.01
        ahead = np.minimum(np.arange(length) + np.arange(reach + 1)[:, None], length - 1)
        weights, hidden = np.zeros((length + bins, depth)), np.ones(depth)
        # The filter's trace is the share that it finds, and a random probe measures that.
        taps = alike(np.arange(-2.0 * bins, 2 * bins + 1))
        probe = np.repeat(np.random.default_rng(0).normal(size=length // bins + 2), bins)
        probe = probe[: length + bins]
        for k in np.flatnonzero(variance > 0):
            banded = related[:, k, None] * deviation[ahead, k] * deviation[:, k]
            banded += variance[k] * of_steps[:, None]
            sides = np.column_stack([self.steps[:, k], probe[bins:] - probe[:-bins]])
            solved = variance[k] * linalg.solveh_banded(banded, sides, lower=True)
            weights[bins:, k] += solved[:, 0]
            weights[:-bins, k] -= solved[:, 0]
            hidden[k] = 1 - solved[:, 1] @ sides[:, 1] * bins / (probe @ probe)
        stripes = ndimage.convolve1d(weights, taps, axis=0, mode="constant")
        # An object as long as the lines leaves no scatter, but is far too broad for their power.
        for width in _BROAD_WIDTHS:
            broad = stripes.var(axis=0) > _MOST_EXCESS * variance
            stripes[:, broad] -= ndimage.gaussian_filter1d(stripes[:, broad], width * bins, axis=0)
        return Estimate(stripes, hidden.clip(0, 1))
