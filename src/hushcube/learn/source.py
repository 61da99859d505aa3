"""What the trainer asks of its data."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from hushcube.learn.batch import Batch

# Runs the network being trained on CPU tensors, in evaluation mode, and answers in float32.
Predictor = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Calibration:
    """What a network saw in training, in its own units, so that other cubes can be made alike."""

    # Least and greatest standard deviation of the noise in a band.
    sigma_low: float
    sigma_high: float
    # Least and greatest clean value.
    floor: float = 0.0
    ceiling: float = 1.0
    # Whether the noise of an image was Gaussian, of one level in all its bands.
    white: bool = True

    def __post_init__(self) -> None:
        sound = 0 <= self.sigma_low <= self.sigma_high < math.inf
        if not (sound and -math.inf < self.floor < self.ceiling < math.inf):
            raise ValueError(f"impossible {self}")


class Source(ABC):
    """Training batches and a validation score. A network may bring its own."""

    # The band count that the network is built for.
    bands: int
    calibration: Calibration | None = None

    @abstractmethod
    def batch(self, rng: np.random.Generator, size: int) -> Batch:
        """CPU tensors that depend on ``rng`` alone. Several threads may call this at once."""

    @abstractmethod
    def validate(self, predict: Predictor) -> dict[str, float]:
        """Scores on data set aside. The greatest ``psnr`` decides which checkpoint is best."""
