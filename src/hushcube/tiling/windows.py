"""Rectangles of pixels, and the one way to cut a scene into them."""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[Any]

# 16 MB as float32: large enough for BLAS and the disk, small beside any memory budget.
STRIP_SAMPLES = 4_000_000
# So many stay in the cache from one step to the next.
CACHE_SAMPLES = 130_000


class Window(NamedTuple):
    """Rows ``top:bottom`` and columns ``left:right``."""

    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Window":
        return cls(0, shape[0], 0, shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, halo: int, shape: tuple[int, ...]) -> "Window":
        """This window with a margin, as far as the scene reaches."""
        return Window(
            max(self.top - halo, 0),
            min(self.bottom + halo, shape[0]),
            max(self.left - halo, 0),
            min(self.right + halo, shape[1]),
        )

    def centre(self, side: int) -> "Window":
        """The middle square of this window, as far as it reaches."""
        rows, cols = (min(side, length) for length in self.shape)
        top, left = (self.top + self.bottom - rows) // 2, (self.left + self.right - cols) // 2
        return Window(top, top + rows, left, left + cols)

    def inside(self, outer: "Window") -> tuple[slice, slice]:
        """Where this window lies in an array that holds ``outer``."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )


def mirrored(places: Indices, length: int) -> Indices:
    """Places past either end of an axis, reflected back into it."""
    return np.asarray(np.clip(length - 1 - np.abs(length - 1 - np.abs(places)), 0, None))


def neighbours(row: Indices, col: Indices, shape: tuple[int, ...]) -> tuple[Indices, Indices]:
    """The rows and columns of the eight pixels around each of n, as (8, n)."""
    down, across = np.array([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]).T[..., None]
    return mirrored(row + down, shape[0]), mirrored(col + across, shape[1])


def spans(length: int, size: int) -> list[slice]:
    """Cover an axis with runs of this size; the last may be shorter."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def even_size(length: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest about equal runs of at most ``most``, itself such a multiple."""
    return round_up(math.ceil(length / math.ceil(length / most)), multiple)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def grid(shape: tuple[int, ...], height: int, width: int) -> list[Window]:
    """Cover the scene in reading order with windows of at most this size."""
    return [
        Window(down.start, down.stop, across.start, across.stop)
        for down, across in product(spans(shape[0], height), spans(shape[1], width))
    ]


def strips(shape: tuple[int, ...], samples: int = STRIP_SAMPLES, multiple: int = 1) -> list[Window]:
    """Full-width runs of rows, which every interleave reads well, of about ``samples`` each."""
    _, cols, bands = shape
    return grid(shape, max(samples // (cols * bands * multiple), 1) * multiple, cols)
