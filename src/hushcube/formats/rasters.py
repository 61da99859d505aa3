"""Handles that read a box of samples when sliced, and views that combine them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Raster
from hushcube.formats.checks import check_size, unreadable_as_error
from hushcube.formats.stamp import Stamp
from hushcube.tiling.windows import Window, strips

# Slices of rows, columns and bands, each with a start, a stop and no step.
Box = tuple[slice, ...]
# Which axes of the cube a file stores, slowest first.
Order = tuple[int, ...]
INTERLEAVES: dict[str, Order] = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
BSQ, BIL, BIP = INTERLEAVES.values()
COLUMN_MAJOR: Order = (2, 1, 0)


def extent(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def permuted(values: Sequence[Any], order: Order) -> tuple[Any, ...]:
    return tuple(values[axis] for axis in order)


def inverse(order: Order) -> Order:
    return tuple(order.index(axis) for axis in range(3))


def order_with_bands_at(axis: int) -> Order:
    order = [0, 1]
    order.insert(axis, 2)
    return tuple(order)


def interleave_of(order: Order) -> str:
    return list(INTERLEAVES)[order.index(2)]


def copy_by_rows(target: Array, source: Array) -> None:
    """Copy between two (rows, cols, bands) layouts in pieces that stay in the processor's cache."""
    height = max(2**16 // math.prod(source.shape[1:]), 1)
    for top in range(0, len(source), height):
        target[top : top + height] = source[top : top + height]


class LazyRaster(ABC):
    """Slices like a (rows, cols, bands) array. Holds no open input between calls."""

    ndim = 3

    def __init__(self, path: Path, shape: Sequence[int], dtype: Any) -> None:
        self.path = path
        self.shape = tuple(int(side) for side in shape)
        self.dtype: np.dtype[Any] = np.dtype(dtype).newbyteorder("=")
        self.stamp = Stamp([path], chunks=False)
        check_size(path, self.shape, self.dtype)

    @abstractmethod
    def fill(self, box: Box, out: Array) -> None:
        """Read the box into ``out``, which has its extent and any strides."""

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<samples of {self.path.name}: {self.shape} {self.dtype}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any, /) -> Any:
        keys = list(key) if isinstance(key, tuple) else [key]
        gap = next((at for at, part in enumerate(keys) if part is Ellipsis), len(keys))
        keys[gap : gap + 1] = [slice(None)] * (3 - len(keys) + (gap < len(keys)))
        if len(keys) != 3 or any(part is None or np.ndim(part) > 1 for part in keys):
            raise IndexError("index rows, columns and bands with numbers, slices or lists")
        picks = [np.arange(side)[part] for side, part in zip(self.shape, keys, strict=True)]
        block = self._gather([np.atleast_1d(pick) for pick in picks])
        # What is left is NumPy's own treatment of numbers and lists.
        rest = [
            slice(None) if isinstance(part, slice) else np.arange(pick.size) if pick.ndim else 0
            for part, pick in zip(keys, picks, strict=True)
        ]
        return block[tuple(rest)]

    def _gather(self, picks: list[Array]) -> Array:
        out = np.empty([len(pick) for pick in picks], self.dtype)
        if not out.size:
            return out
        box = tuple(slice(int(pick.min()), int(pick.max()) + 1) for pick in picks)
        if all((np.diff(pick) == 1).all() for pick in picks):
            with unreadable_as_error(self.path):
                try:
                    self.fill(box, out)
                finally:
                    self.stamp.check()
            return out
        rows, cols, bands = (pick - side.start for pick, side in zip(picks, box, strict=True))
        # A thumbnail of a huge scene should not read the rows between its own.
        sparse = len(rows) * 16 < extent(box)[0]
        for strip in strips(extent(box), 1) if sparse else strips(extent(box)):
            wanted = (rows >= strip.top) & (rows < strip.bottom)
            if wanted.any():
                top = box[0].start
                block = self[top + strip.top : top + strip.bottom, box[1], box[2]]
                out[wanted] = block[np.ix_(rows[wanted] - strip.top, cols, bands)]
        return out


class Cropped(LazyRaster):
    def __init__(self, path: Path, whole: Raster, window: Window) -> None:
        super().__init__(path, (*window.shape, whole.shape[2]), whole.dtype)
        self.whole, self.window = whole, window

    def fill(self, box: Box, out: Array) -> None:
        rows, cols, bands = box
        top, left = self.window.top, self.window.left
        out[...] = self.whole[
            top + rows.start : top + rows.stop, left + cols.start : left + cols.stop, bands
        ]


class Converted(LazyRaster):
    """Samples that a file stores in a narrower type than the one it means."""

    def __init__(self, stored: LazyRaster, dtype: np.dtype[Any]) -> None:
        super().__init__(stored.path, stored.shape, dtype)
        self.stored = stored

    def fill(self, box: Box, out: Array) -> None:
        out[...] = self.stored[box]


class Joined(LazyRaster):
    """The bands of several detectors as one cube. ``bands`` picks and orders those of each."""

    def __init__(
        self, path: Path, parts: Sequence[Raster], bands: Sequence[Array] | None = None
    ) -> None:
        self.parts = parts
        self.bands = bands or [np.arange(part.shape[2]) for part in parts]
        dtype = np.result_type(*(part.dtype for part in parts))
        super().__init__(path, (*parts[0].shape[:2], sum(map(len, self.bands))), dtype)

    def fill(self, box: Box, out: Array) -> None:
        first = done = 0
        for part, bands in zip(self.parts, self.bands, strict=True):
            wanted = bands[max(box[2].start - first, 0) : max(box[2].stop - first, 0)]
            if len(wanted):
                block = part[box[0], box[1], wanted.min() : wanted.max() + 1]
                out[..., done : done + len(wanted)] = block.take(wanted - wanted.min(), 2)
            first, done = first + len(bands), done + len(wanted)


def non_zero(block: Array) -> Array:
    return np.asarray(block != 0)


class Flagged(LazyRaster):
    """A mask: true where any of the rasters fails its test.

    A test maps a block to flags per sample or per pixel. It has to be picklable.
    """

    def __init__(self, path: Path, tests: Sequence[tuple[Raster, Callable[[Array], Array]]]):
        depth = max(test(np.zeros((1, 1, raster.shape[2]))).shape[2] for raster, test in tests)
        super().__init__(path, (*tests[0][0].shape[:2], depth), bool)
        self.tests = tests

    def fill(self, box: Box, out: Array) -> None:
        out[...] = False
        for raster, test in self.tests:
            flags = test(np.asarray(raster[box[0], box[1]]))
            out |= flags if flags.shape[2] == 1 else flags[..., box[2]]
