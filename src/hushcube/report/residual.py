"""What was taken out of each band, and whether it looks like noise."""

from dataclasses import dataclass

import numpy as np

from hushcube.cube import Array, Floats
from hushcube.report.change import Change
from hushcube.scene.naming import name_bands

# The histogram of the residual, in deviations of its own band.
BINS, REACH = 41, 4.1

# White noise has no correlation between neighbours; the edges of a scene give 0.3 and more.
PATTERN_LIMIT = 0.2
# A perfect denoiser removes exactly the noise, and the noise level is itself an estimate.
_TOO_MUCH, _TOO_LITTLE = 1.3, 0.3


@dataclass(frozen=True, eq=False)
class Residual:
    """Per usable band, in the units of ``Change``."""

    size: Floats
    # The deviation of the band before.
    contrast: Floats
    # The correlation of each sample with the next one down, and with the next one across.
    neighbours: Floats
    samples: Array
    # The density over all bands.
    histogram: Floats

    def by_change(self) -> Array:
        """The bands, beginning with the one that changed most for its contrast."""
        return np.argsort(-_ratio(self.size, self.contrast), kind="stable")


def measure_residual(change: Change) -> Residual:
    bands = len(change.numbers)
    sums, counts = np.zeros((5, bands)), np.zeros((3, bands))
    histogram = np.zeros(BINS + 2)
    # Whole numbers would fall into some bins and miss others, so they are spread out first.
    rng = np.random.default_rng(0)
    rounding = all(cube.data.dtype.kind != "f" for cube in change.cubes) / change.span
    for before, after in change.pieces():
        residual = before - after
        valid = ~np.isnan(residual)
        residual[~valid] = before[~valid] = 0
        own_sums = [*_neighbour_products(residual), _dot(before, before), before.sum((0, 1), float)]
        own_counts = _neighbour_products(valid.astype(np.float32))
        sums, counts = sums + own_sums, counts + own_counts
        size = np.sqrt(_ratio(own_sums[0], own_counts[0]))
        thinned = (slice(None, None, 2), slice(None, None, 2))
        sample = residual[thinned]
        sample = sample + rng.uniform(-0.5, 0.5, sample.shape) * rounding
        scaled = _ratio(sample, np.sqrt(size**2 + rounding**2 / 12))[valid[thinned] & (size > 0)]
        places = np.clip((scaled + REACH) * (BINS / 2 / REACH) + 1, 0, BINS + 1)
        histogram += np.bincount(places.astype(int), minlength=BINS + 2)
    power, mean = _ratio(sums[0], counts[0]), _ratio(sums[4], counts[0])
    return Residual(
        size=np.sqrt(power),
        contrast=np.sqrt(np.maximum(_ratio(sums[3], counts[0]) - mean**2, 0)),
        neighbours=_ratio(_ratio(sums[1:3], counts[1:]), power),
        samples=counts[0],
        histogram=histogram[1:-1] / max(histogram.sum(), 1) * BINS / (2 * REACH),
    )


def _neighbour_products(values: Floats) -> list[Floats]:
    return [
        _dot(values, values),
        _dot(values[1:], values[:-1]),
        _dot(values[:, 1:], values[:, :-1]),
    ]


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("ijb,ijb->ib", first, second).sum(0, float))


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))


@dataclass(frozen=True)
class Verdict:
    headline: str
    details: list[str]


def judge(residual: Residual, change: Change, sigma: Floats) -> Verdict:
    """Hold the residual against white noise of deviation ``sigma``, given per usable band."""
    share = _ratio(residual.size * change.span, sigma)
    chance = 3 / np.sqrt(np.maximum(residual.samples, 1))
    large, small = share > _TOO_MUCH + chance, share < _TOO_LITTLE
    # A trace of the scene far below the noise is harmless, whatever its shape.
    down, across = (residual.neighbours > np.maximum(PATTERN_LIMIT, chance)) & ~small
    doubtful = (down & across) | large
    findings = {
        "The residual forms patches in {}. Noise that was resampled does too, but outlines of the "
        "scene there mean that detail was lost.": down & across,
        "The residual runs down the columns in {}, as a sensor's stripes do.": down & ~across,
        "The residual runs along the rows in {}, as stripes and a scanner's own noise do.": across
        & ~down,
        "More than the estimated noise was taken from {}. That is right where faults were mended "
        "or bright areas are noisier than the rest; elsewhere it is lost signal.": large,
        "Less than a third of the estimated noise was taken from {}.": small,
    }
    details = [
        text.format(name_bands(change.numbers[bands]))
        for text, bands in findings.items()
        if bands.any()
    ]
    good, total = int((~doubtful).sum()), len(doubtful)
    if not residual.size.any():
        headline = "Nothing was removed."
    elif good == total:
        headline = "What was removed looks like noise in every band."
    elif good >= total / 2:
        headline = f"What was removed looks like noise in {good} of {total} bands."
    else:
        headline = f"What was removed is more than plain noise in {total - good} of {total} bands."
    return Verdict(headline, details)
