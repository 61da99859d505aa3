"""The order in which a fixed set of crops is visited."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hushcube.cube import Array, Flags

# Keeps this stream apart from those that the trainer draws for each step.
_SHUFFLE = 100


@dataclass(frozen=True)
class Epochs:
    """Shuffled passes over ``crops`` crops and over second copies of a share of them.

    The passes follow each other without a gap, so every batch is full.
    """

    crops: int
    added_share: float
    batch: int
    seed: int

    @property
    def size(self) -> int:
        return self.crops + round(self.added_share * self.crops)

    def steps(self, epochs: int) -> int:
        return math.ceil(epochs * self.size / self.batch)

    def at(self, step: int) -> tuple[Array, Flags]:
        """The crops of a step's batch, and which of them are added samples."""
        places = (divmod(step * self.batch + i, self.size) for i in range(self.batch))
        samples = np.array([_order(self.seed, epoch, self.size)[i] for epoch, i in places])
        # The crops lie at random, so the first few are a random share of them.
        return samples % self.crops, samples >= self.crops


@lru_cache(maxsize=4)
def _order(seed: int, epoch: int, size: int) -> Array:
    return np.random.default_rng([seed, epoch, 0, _SHUFFLE]).permutation(size)
