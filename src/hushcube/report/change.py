"""A cube before and after denoising, read in bounded pieces whatever its size."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hushcube.cube import Array, Cube, Floats
from hushcube.errors import InputError
from hushcube.scene.validity import Validity
from hushcube.tiling.windows import Window

PIECE_SAMPLES = 1_500_000
# Far past any signal, and small enough for float32 to sum its squares.
_FARTHEST = 1e9
# The bits of a sample's state: why it is in no statistic. A masked one has a value all the same.
MASKED, NONE_BEFORE, NONE_AFTER = 1, 2, 4


class Samples(NamedTuple):
    """Stored values and their states, each (rows, cols, bands)."""

    before: Array
    after: Array
    state: Array

    def cut(self, *where: slice | Array) -> "Samples":
        return Samples(*(layer[where] for layer in self))

    def scaled(self, bands: Array, origin: Floats, unit: Floats) -> tuple[Floats, Floats]:
        """Before and after in these bands as float32, with NaN where either is not data."""
        *stored, state = (
            self if len(bands) == self.state.shape[2] else (layer.take(bands, 2) for layer in self)
        )
        before, after = (in_units(values, origin, unit, _FARTHEST) for values in stored)
        if state.any():
            before[state > 0] = after[state > 0] = np.nan
        return before.astype(np.float32, copy=False), after.astype(np.float32, copy=False)


def in_units(stored: Array, origin: Floats, unit: Floats, limit: float) -> Floats:
    """How many units each sample lies from its band's origin, up to a limit either way."""
    exact = np.result_type(stored.dtype, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        values: Floats = np.subtract(stored, origin.astype(exact), dtype=exact, order="C")
        values /= unit.astype(exact)
    return values.clip(-limit, limit, out=values)


@dataclass(frozen=True)
class View:
    """Every ``step``-th pixel of a window. Averaging them instead would hide the noise."""

    window: Window
    step: int = 1

    @classmethod
    def of_scene(cls, shape: tuple[int, ...], pixels: int) -> "View":
        """The finest view of the whole scene that has at most this many pixels."""
        rows, cols = shape[:2]
        step = max(math.isqrt(rows * cols // pixels), 1)
        while math.ceil(rows / step) * math.ceil(cols / step) > pixels:
            step += 1
        return cls(Window.whole(shape), step)


class Change:
    """``numbers`` are the usable bands, which before denoising spanned ``span`` from ``low``."""

    def __init__(self, before: Cube, after: Cube, validity: Validity) -> None:
        if before.shape != after.shape:
            raise InputError(
                f"the cube has shape {before.shape} before and {after.shape} after: "
                "give two versions of one scene"
            )
        self.before, self.after, self.validity, self.shape = before, after, validity, before.shape
        self.numbers, self.low = validity.usable, validity.low
        self.span = validity.high - validity.low
        # A file's own mask marks where it has no data. Any other says what to leave alone.
        self._own_mask = before.source.mask if before.source else None
        self.corner = before.source.corner if before.source else (0, 0)
        self.caller_masked = before.mask is not None and before.mask is not self._own_mask

    def pieces(self) -> list[Window]:
        """The scene in nearly equal and square parts, less those without data."""
        rows, cols, bands = self.shape
        pixels = max(PIECE_SAMPLES // bands, 1)
        across = _split(cols, max(math.isqrt(pixels), pixels // rows))
        down = _split(rows, pixels // max(right - left for left, right in across))
        windows = [Window(*vertical, *horizontal) for vertical in down for horizontal in across]
        absent = self.validity.absent
        return [window for window in windows if (gone := absent(window)) is None or not gone.all()]

    def read(self, view: View, bands: list[int] | slice = slice(None)) -> Samples:
        (top, bottom, left, right), step = view.window, view.step
        if step == 1 and bands == slice(None):
            return self._read(view.window)
        # Row by row, so that neither the rows between nor the other bands are held.
        rows = (self._read(Window(row, row + 1, left, right)) for row in range(top, bottom, step))
        kept = [[layer[:, ::step, bands].copy() for layer in row] for row in rows]
        return Samples(*map(np.concatenate, zip(*kept, strict=True)))

    def _read(self, window: Window) -> Samples:
        before, after = (np.asarray(cube.data[window.slices]) for cube in (self.before, self.after))
        state = np.zeros(before.shape, np.uint8)
        unmasked, absent = replace(self.before, mask=self._own_mask), self.validity.absent(window)
        if (missing := self.validity.missing(unmasked, before, window)) is not None:
            state[missing] = NONE_BEFORE
        if self.before.mask is not None:
            masked = np.asarray(self.before.mask[window.slices], bool)
            state[masked & (state == 0)] = MASKED
        if absent is not None:
            state[absent[..., None] & (state == 0)] = NONE_BEFORE
        if state.any():
            state[(state == NONE_BEFORE) & (before == after)] |= NONE_AFTER
        missing = self.validity.missing(replace(self.after, mask=None), after, window)
        if missing is not None:
            state[missing] |= NONE_AFTER
        return Samples(before, after, state)


def _split(length: int, longest: int) -> list[tuple[int, int]]:
    count = math.ceil(length / longest)
    return list(pairwise(part * length // count for part in range(count + 1)))
