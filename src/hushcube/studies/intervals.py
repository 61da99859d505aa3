"""The mean of repeated measurements, and how well it is known."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from hushcube.cube import Floats


class Spread(NamedTuple):
    """``margin`` is half of Student's 95 % interval for the mean. One value has no spread: NaN."""

    mean: float
    deviation: float
    margin: float

    @classmethod
    def of(cls, values: Floats | Sequence[float]) -> "Spread":
        count = len(values)
        if not count or not np.isfinite(values).all():
            return cls(math.nan, math.nan, math.nan)
        deviation = float(np.std(values, ddof=1)) if count > 1 else math.nan
        margin = float(stdtrit(max(count - 1, 1), 0.975)) * deviation / math.sqrt(count)
        return cls(float(np.mean(values)), deviation, margin)

    def as_score(self, digits: int) -> str:
        """The mean ± the standard deviation."""
        spread = "" if math.isnan(self.deviation) else f" ± {self.deviation:.{digits}f}"
        return "" if math.isnan(self.mean) else f"{self.mean:.{digits}f}{spread}"

    def as_difference(self, digits: int) -> str:
        """The signed mean, and its interval in brackets."""
        mean, low, high = (f"{self.mean + side * self.margin:+.{digits}f}" for side in (0, -1, 1))
        if math.isnan(self.margin):
            return "" if math.isnan(self.mean) else f"{self.mean:+.{digits}f}"
        return f"{mean} ({low} to {high})"
