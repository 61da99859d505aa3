"""How large a statistic must be before chance cannot explain it, and robust scales."""

import math

import numpy as np
from scipy import special

from hushcube.cube import Array, Floats

# The chance that one test fires anywhere in a scene that lacks its fault, whatever its size.
FALSE_ALARM = 5e-4


def normal_limit(tests: float, false_alarm: float = FALSE_ALARM) -> float:
    """Bonferroni's limit for the largest magnitude among so many standard normal values."""
    return float(-special.ndtri(false_alarm / (2 * max(tests, 1))))


def ratio_limit(tests: float, above: float, below: float) -> float:
    """The same for ratios of two variances with these degrees of freedom (Fisher's F)."""
    return float(special.fdtri(max(above, 1), max(below, 1), 1 - FALSE_ALARM / max(tests, 1)))


def too_many(counts: Array, trials: Array | int, chance: Floats | float, tests: float) -> Array:
    """Whether binomial counts exceed what ``chance`` per trial gives in any of so many tests."""
    tail = special.betainc(np.maximum(counts, 1), np.maximum(trials - counts, 0) + 1, chance)
    return np.asarray((counts > 0) & (tail < FALSE_ALARM / max(tests, 1)))


def quantile(values: Floats, share: float, axis: int | None = 0) -> Floats:
    """As NumPy's, for values without NaN. Its vectorised sort beats its selection several times."""
    ordered = values.flatten() if axis is None else np.moveaxis(values, axis, -1).copy()
    ordered.sort()
    place = share * (ordered.shape[-1] - 1)
    below, above = ordered[..., math.floor(place)], ordered[..., math.ceil(place)]
    between: Floats = below + (above - below) * float(place % 1)
    return between


def spread(values: Floats, axis: int | None = 0) -> Floats:
    """The standard deviation of zero-mean Gaussian values, whatever outliers lie among them."""
    deviation: Floats = 1.4826 * quantile(np.abs(values), 0.5, axis)
    return deviation


def spaced(items: Array, most: int) -> Array:
    """At most so many of the items, evenly spread but in step with no row or column."""
    if len(items) <= most:
        return items
    places = (np.arange(most) + np.arange(most) * 0.618034 % 1) * (len(items) / most)
    chosen: Array = items[places.astype(np.intp)]
    return chosen
