"""Where each pixel of an image lies on the track of a push-broom instrument."""

import math
from dataclasses import dataclass

import numpy as np

from hushcube.cube import Array, Flags, Floats

# Keeps a right angle's cosine, which is not quite 0, from adding a line or losing an edge.
_SLACK = 1e-6


@dataclass(frozen=True)
class Swath:
    """A rectangle about the image's centre, turned anticlockwise from the columns.

    It covers the image or, if ``inscribed``, is the image's own shape shrunk until it fits.
    """

    rows: int
    cols: int
    degrees: float = 0.0
    inscribed: bool = False

    @property
    def _turn(self) -> tuple[float, float]:
        return math.cos(math.radians(self.degrees)), math.sin(math.radians(self.degrees))

    @property
    def size(self) -> tuple[int, int]:
        """The number of lines along the track, and of detectors across it."""
        cos, sin = map(abs, self._turn)
        length, width = self.rows * cos + self.cols * sin, self.rows * sin + self.cols * cos
        if self.inscribed:
            shrink = min(self.rows / length, self.cols / width)
            length, width = shrink * self.rows, shrink * self.cols
        return max(math.ceil(length - _SLACK), 1), max(math.ceil(width - _SLACK), 1)

    def places(self, rows: slice) -> Floats:
        """(2, rows, cols): how far along and across each pixel's centre lies; 0 to 1 inside."""
        (cos, sin), (length, width) = self._turn, self.size
        down = np.arange(self.rows)[rows, None] - (self.rows - 1) / 2
        right = np.arange(self.cols) - (self.cols - 1) / 2
        along, across = down * cos + right * sin, right * cos - down * sin
        return np.stack([along / length + 0.5, across / width + 0.5])

    def outside(self, rows: slice) -> Flags:
        return np.asarray((np.abs(self.places(rows) - 0.5) > 0.5).any(axis=0))


def cell_of(places: Floats, count: int) -> Array:
    """Which of ``count`` equal cells holds each place; the nearest for a place outside."""
    return np.asarray(np.clip(np.floor(places * count), 0, count - 1), np.intp)
