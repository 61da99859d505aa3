"""A cube before and after denoising, read in bounded pieces whatever its size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hushcube.cube import Array, Cube, Floats
from hushcube.errors import InputError
from hushcube.missing import declared_missing
from hushcube.scene.validity import Validity
from hushcube.tiling.windows import Window, grid, strips

_PIECE_SAMPLES = 1_000_000
_MOST_PIECES = 32
_LONGEST_SIDE = 1500


@dataclass(frozen=True)
class View:
    """Every ``step``-th pixel of a window. Averaging them instead would hide the noise."""

    window: Window
    step: int = 1

    @classmethod
    def of_scene(cls, shape: tuple[int, ...], pixels: int) -> "View":
        rows, cols = shape[:2]
        step = max(math.sqrt(rows * cols / pixels), max(rows, cols) / _LONGEST_SIDE)
        return cls(Window.whole(shape), math.ceil(step))

    @property
    def rows(self) -> Array:
        return np.arange(self.window.top, self.window.bottom, self.step)

    @property
    def cols(self) -> Array:
        return np.arange(self.window.left, self.window.right, self.step)


class Change:
    """Gives samples as (2, ..., bands) float32: before and after, with NaN where missing.

    Bands are counted among the usable ones, and each is scaled so that it spanned 0 to 1 before.
    """

    def __init__(self, before: Cube, after: Cube, validity: Validity) -> None:
        if before.shape != after.shape:
            raise InputError(
                f"the cube has shape {before.shape} before and {after.shape} after: "
                "give two versions of one scene"
            )
        self.cubes, self.validity, self.shape = (before, after), validity, before.shape
        self.numbers, self.low = validity.usable, validity.low
        self.span = validity.high - validity.low

    def pieces(self) -> Iterator[Floats]:
        """Windows with data, spread over the scene; all of it unless it is large."""
        width = min(self.shape[1], max(math.isqrt(_PIECE_SAMPLES // self.shape[2]), 2))
        windows = grid(self.shape, max(_PIECE_SAMPLES // (width * self.shape[2]), 2), width)
        absent = map(self.validity.absent, windows)
        windows = [
            w for w, gone in zip(windows, absent, strict=True) if gone is None or not gone.all()
        ]
        count = min(len(windows), _MOST_PIECES)
        # Golden-ratio offsets keep the picks from lining up in one column.
        picks = (np.arange(count) + np.arange(count) * 0.618 % 1) * len(windows) / max(count, 1)
        for pick in np.unique(picks.astype(int)):
            yield self._read(windows[pick], np.arange(len(self.numbers)))

    def pictures(self, view: View, bands: Array) -> Floats:
        """(2, rows, cols, bands) of the view."""
        parts = [
            self._read(strip, bands, np.ix_(rows - strip.top, view.cols - strip.left))
            for strip in self._strips(view.window)
            if len(rows := view.rows[(view.rows >= strip.top) & (view.rows < strip.bottom)])
        ]
        return np.concatenate(parts, axis=1)

    def spectra(self, rows: Array, cols: Array) -> Floats:
        """(2, pixels, bands) at these pixels."""
        bands = np.arange(len(self.numbers))
        spectra = np.empty((2, len(rows), len(bands)), np.float32)
        for strip in self._strips(Window.whole(self.shape)):
            inside = (rows >= strip.top) & (rows < strip.bottom)
            if inside.any():
                spectra[:, inside] = self._read(
                    strip, bands, (rows[inside] - strip.top, cols[inside])
                )
        return spectra

    def profiles(self, bands: Array, row_step: int) -> tuple[Floats, Floats]:
        """The means of every ``row_step``-th row and of every column, each (2, lines, bands)."""
        by_row, by_col = [], np.zeros((2, 2, self.shape[1], len(bands)))
        for strip in self._strips(Window.whole(self.shape)):
            values = self._read(strip, bands)
            valid = ~np.isnan(values)
            values[~valid] = 0
            rows = slice(-strip.top % row_step, None, row_step)
            by_row.append([part[:, rows].sum(2, float) for part in (values, valid)])
            by_col += [part.sum(1, float) for part in (values, valid)]
        sums = (np.concatenate(by_row, axis=2), by_col)
        first, second = (total / np.where(count, count, np.nan) for total, count in sums)
        return first, second

    def _strips(self, window: Window) -> list[Window]:
        return [
            Window(window.top + part.top, window.top + part.bottom, window.left, window.right)
            for part in strips((*window.shape, self.shape[2]), 4 * _PIECE_SAMPLES)
        ]

    def _read(self, window: Window, bands: Array, pixels: tuple[Array, ...] = ()) -> Floats:
        numbers, absent, both = self.numbers[bands], self.validity.absent(window), []
        for cube in self.cubes:
            stored = np.asarray(cube.data[window.slices])
            missing = declared_missing(cube, stored, window)
            values = stored[pixels].take(numbers, -1).astype(np.result_type(stored.dtype, "f4"))
            if missing is not None:
                values[missing[pixels].take(numbers, -1)] = np.nan
            if absent is not None:
                values[absent[pixels]] = np.nan
            values -= self.low[bands].astype(values.dtype)
            values /= self.span[bands].astype(values.dtype)
            both.append(values)
        return np.stack(both, dtype=np.float32)
