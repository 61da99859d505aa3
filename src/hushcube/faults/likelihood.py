"""Readings of bands whose samples are clipped, or hit by impulses, or both.

Such a band does not get the best guess at each sample, which would be smooth in some places and
noisy in others. It gets the prediction plus the score of its likelihood over the Fisher information
(Fisher scoring): an unbiased reading of the scene whose noise is white and independent of the other
bands', which is what a filter expects.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Array, Floats
from hushcube.faults.contract import Correction
from hushcube.faults.evidence import Evidence
from hushcube.scene.tiles import Tile
from hushcube.stats.factors import FactorModel
from hushcube.tiling.threads import in_threads
from hushcube.tiling.windows import Window, strips

BINS = 256
MOST_SHARE = 0.9
# No error is stretched past this many standard deviations, or a filter would keep it as signal.
_WIDEST = 2.5
# Deep in saturation a sample says nothing, and its reading is the prediction.
_LEAST_INFORMATION = 0.4
# In standard deviations past a limit: a mean below this is not clipped.
_CLEAR = -3
_FIT_SAMPLES = 600_000
# Of all the samples.
_FEW_HITS = 0.002

Predictor = Callable[[Floats, Array], tuple[Floats, Floats]]


class Mixture(NamedTuple):
    """A sample is an impulse, or else ``intercept + slope * prediction`` with noise, clipped.

    Each field has a row for each band.
    """

    intercept: Floats
    slope: Floats
    variance: Floats
    floor: Floats
    ceiling: Floats
    # The chance of an impulse in each of BINS steps of value from ``low``: at single values, and
    # spread evenly over a range.
    low: Floats
    step: Floats
    peaks: Floats
    flat: Floats
    # The Fisher information of a sample, relative to one that cannot be an impulse.
    efficiency: Floats

    @property
    def share(self) -> Floats:
        share: Floats = (self.peaks + self.flat).sum(axis=1)
        return share

    def only(self, rows: Array) -> "Mixture":
        return Mixture(*(field[rows] for field in self))


class Samples(NamedTuple):
    """As (bands, pixels): what was read, and its prediction with that one's variance."""

    read: Floats
    guess: Floats
    doubt: Floats

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        later: Evidence,
        bands: Array,
        pixels: int,
        predict: Predictor | None = None,
    ) -> "Samples":
        """The samples of ``evidence``, as ``later``, which has corrected them, predicts them."""
        predict = predict or later.model.predict
        guesses = [predict(later.values.clamped(t.values), bands) for t in later.tiles]
        parts = [tile.values[..., bands] for tile in evidence.tiles], *zip(*guesses, strict=True)
        return cls(*(np.ascontiguousarray(evidence.pick(list(p), pixels).T) for p in parts))


def start(samples: Samples, floor: Floats, ceiling: Floats) -> Mixture:
    """A mixture without impulses, from which ``improve`` can set out."""
    count = len(floor)
    low, high = np.quantile(samples.read.astype(float), [0.0005, 0.9995], axis=1)
    low, high = np.where(floor > -np.inf, floor, low), np.where(ceiling < np.inf, ceiling, high)
    step = np.maximum((high - low) / (BINS - 16), 1e-6 * np.maximum(np.abs(high), 1e-12))
    variance = np.mean(np.square(samples.read - samples.guess, dtype=float), axis=1) + step**2
    # Off the bins' edges, so that a peak at either end stays in one bin.
    table = low - 7.5 * step, step, np.zeros((count, BINS)), np.zeros((count, BINS))
    ends = floor.astype(float), ceiling.astype(float)
    return Mixture(np.zeros(count), np.ones(count), variance, *ends, *table, np.ones(count))


def improve(mixture: Mixture, samples: Samples, iterations: int) -> tuple[Mixture, Floats]:
    """Expectation-maximisation. Also returns each band's log-likelihood before the last step."""
    mixture = Mixture(*(field.copy() for field in mixture))
    read, guess, doubt = samples
    likelihoods = in_threads(
        lambda band: _improve(mixture, band, read[band], guess[band], doubt[band], iterations),
        range(len(mixture.low)),
    )
    return mixture, np.array(likelihoods)


@dataclass(frozen=True, eq=False)
class Readings(Correction):
    """Iterations of predicting the bands and weighing their samples, each from the last."""

    bands: Array
    iterations: tuple[tuple[FactorModel, Mixture], ...]
    clamp: tuple[Floats, Floats] | None

    @property
    def mixture(self) -> Mixture:
        return self.iterations[-1][1]

    @property
    def halo(self) -> int:
        return len(self.iterations) * FactorModel.halo if self._by_neighbours else 0

    def apply(self, tile: Tile) -> Tile:
        current = tile.values.copy() if self.clamp is None else np.clip(tile.values, *self.clamp)
        for model, mixture in self.iterations:
            readings, hit = self.weigh(tile.values, current, model, mixture)
            current[..., self.bands] = readings
        if self.clamp is not None:
            current = tile.values.copy()
            current[..., self.bands] = readings
        row, col, band = np.unravel_index(np.flatnonzero(hit), hit.shape)
        return tile.replaced(current, (row, col, self.bands[band]))

    def weigh(
        self, read: Floats, current: Floats, model: FactorModel, mixture: Mixture
    ) -> tuple[Floats, Array]:
        guess, doubt = self._predictor(model)(current, self.bands)
        hit, shares = np.empty(guess.shape, bool), mixture.share

        def work(window: Window) -> None:
            parts = (part[window.slices] for part in (read, guess, doubt, hit))
            _read(mixture, shares, self.bands, *parts)

        in_threads(work, strips(guess.shape, 100_000))
        return guess, hit

    @property
    def _by_neighbours(self) -> bool:
        """Adjacent pixels make a prediction surer and far dearer, which few hits do not repay."""
        model, mixture = self.iterations[0]
        return not 0 < mixture.share.sum() <= _FEW_HITS * len(model.mean)

    def _predictor(self, model: FactorModel) -> Predictor:
        return model.predict if self._by_neighbours else model.regressed

    def refined(self, evidence: Evidence, count: int) -> "Readings":
        """With ``count`` more iterations, each fitted to what those before it leave."""
        found, later = self, evidence
        for _ in range(count):
            tiles = []
            for tile, last in zip(evidence.tiles, later.tiles, strict=True):
                values = evidence.values.clamped(last.values).copy()
                values[..., self.bands] = found.weigh(tile.values, values, *found.iterations[-1])[0]
                tiles.append(replace(tile, values=values))
            later = replace(evidence, tiles=tiles)
            pixels = _FIT_SAMPLES // len(self.bands)
            samples = Samples.of(evidence, later, self.bands, pixels, self._predictor(later.model))
            ones = np.ones(len(self.bands))
            mixture, _ = improve(found.mixture._replace(intercept=0 * ones, slope=ones), samples, 3)
            found = replace(found, iterations=(*found.iterations, (later.model, mixture)))
        return found


@kernel(inline="always")
def _bin(value: float, low: float, step: float) -> int:
    return int(min(max((value - low) / step, 0), BINS - 1))


@kernel(inline="always")
def _weigh(
    mixture: Mixture, band: int, share: float, value: float, mean: float, deviation: float
) -> tuple[float, float, float, float, int]:
    """A sample's chance of being good; its expected standardised error, and square of that; its
    likelihood; and its bin."""
    place = _bin(value, mixture.low[band], mixture.step[band])
    side = (value >= mixture.ceiling[band]) - (value <= mixture.floor[band])
    error = (value - mean) / deviation
    density = math.exp(-0.5 * min(error * error, 200)) * 0.3989423
    if side:
        beyond = side * error
        chance = 0.5 * math.erfc(min(beyond, 14) * 0.7071068)
        # The mean of a Gaussian's tail (the inverse Mills ratio), and its second moment.
        tail = density / chance if beyond < 6 else beyond + 1 / beyond
        error, square = side * tail, 1 + beyond * tail
    else:
        chance, square = density * mixture.step[band] / deviation, error * error
    good = chance * (1 - share)
    likelihood = good + mixture.peaks[band, place] + mixture.flat[band, place]
    return good / likelihood, error, square, likelihood, place


@kernel(inline="always")
def _information(beyond: float) -> float:
    """The Fisher information of a Gaussian whose mean lies so far past the limit that clips it."""
    # A logistic curve through the exact values, which it follows to 0.02.
    return 1.0 if beyond < _CLEAR else 1 / (1 + math.exp(min(1.62 * beyond - 1.5, 30)))


@kernel()
def _read(
    mixture: Mixture,
    shares: Floats,
    bands: Array,
    read: Floats,
    guess: Floats,
    doubt: Floats,
    hit: Array,
) -> None:
    """Turn ``guess`` into the readings, and mark the impulses in ``hit``."""
    for row in range(guess.shape[0]):
        for band in range(len(bands)):
            intercept, slope = mixture.intercept[band], mixture.slope[band]
            floor, ceiling = mixture.floor[band], mixture.ceiling[band]
            low, step, own = mixture.low[band], mixture.step[band], np.uint64(bands[band])
            variance, usual = mixture.variance[band], mixture.efficiency[band]
            chances = mixture.peaks[band] + mixture.flat[band]
            for col in range(guess.shape[1]):
                mean, value = intercept + slope * guess[row, col, band], read[row, col, own]
                deviation = math.sqrt(variance + doubt[row, col, band])
                beyond = max(mean - ceiling, floor - mean) / deviation
                # Most samples have a value that neither an impulse nor a limit gives.
                if floor < value < ceiling and chances[_bin(value, low, step)] == 0:
                    belief, error = 1.0, (value - mean) / deviation
                else:
                    belief, error, _, _, _ = _weigh(
                        mixture, band, shares[band], value, mean, deviation
                    )
                efficiency = usual * max(_information(beyond), _LEAST_INFORMATION)
                # A good sample is never pulled towards its prediction: it may be right.
                limit = max(_WIDEST / math.sqrt(efficiency), abs(error))
                error = min(max(belief * error / efficiency, -limit), limit)
                guess[row, col, band], hit[row, col, band] = mean + deviation * error, belief < 0.5


@kernel()
def _improve(
    mixture: Mixture, band: int, read: Floats, guess: Floats, doubt: Floats, iterations: int
) -> float:
    count, centre, total = len(read), guess.astype(np.float64).mean(), 0.0
    for _ in range(iterations):
        share = mixture.peaks[band].sum() + mixture.flat[band].sum()
        inverses = np.zeros(BINS)
        total = mass = lever = levers = pull = tilt = excess = scores = possible = 0.0
        for pixel in range(count):
            mean = mixture.intercept[band] + mixture.slope[band] * guess[pixel]
            deviation = math.sqrt(mixture.variance[band] + doubt[pixel])
            belief, error, square, likelihood, place = _weigh(
                mixture, band, share, read[pixel], mean, deviation
            )
            total += math.log(likelihood)
            inverses[place] += 1 / likelihood
            # Errors past six standard deviations are the scene's or an outlier's, not the noise's.
            weight = belief * mixture.variance[band] / deviation**2 * 36 / max(square, 36)
            arm = guess[pixel] - centre
            mass, lever, levers = mass + weight, lever + weight * arm, levers + weight * arm * arm
            pull, tilt = pull + weight * error * deviation, tilt + weight * error * deviation * arm
            excess += weight * (square - 1)
            scores += min((belief * error) ** 2, 36)
            beyond = max(mean - mixture.ceiling[band], mixture.floor[band] - mean) / deviation
            possible += _information(beyond)
        mass += 1e-9
        turn = (tilt - pull * lever / mass) / (levers - lever**2 / mass + mixture.variance[band])
        shift = (pull - turn * lever) / mass
        mixture.slope[band] += turn
        mixture.intercept[band] += shift - turn * centre
        explained = (shift * pull + turn * tilt) / mixture.variance[band]
        mixture.variance[band] *= max(1 + (excess - explained) / mass, 0.1)
        mixture.peaks[band] *= inverses / count
        before = mixture.flat[band].sum()
        if before > 0:
            room = max(MOST_SHARE - mixture.peaks[band].sum(), 0)
            mixture.flat[band] *= min((mixture.flat[band] * inverses).sum() / count, room) / before
        if share > 0:
            mixture.efficiency[band] = min(max(scores / possible, 0.05), 1 - share)
    return total
