"""A cube as the mathematics sees it: finite float32 tiles of the usable bands."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Flags, Floats
from hushcube.flags import Flag
from hushcube.scene.gaps import GapModel, fit_gap_model
from hushcube.scene.impute import fill_from_neighbours
from hushcube.scene.validity import Validity
from hushcube.tiling.threads import in_threads
from hushcube.tiling.windows import Window, grid

_GAP_SAMPLES = 4_500_000
_SAMPLE_SIDE = 64


@dataclass(frozen=True, eq=False)
class Tile:
    window: Window
    # Finite float32 (rows, cols, usable bands), with stand-ins where samples are missing. Read-only
    # by convention: it may be the user's own array.
    values: Floats
    # Pixels without any valid sample, as (rows, cols); None if there are none.
    absent: Flags | None
    # Missing samples of the other pixels, shaped like ``values``; None if there are none.
    gaps: Flags | None
    # The samples as read, less their stripes: what is left of ``values`` if no noise is removed.
    measured: Floats
    # The bits of ``Flag``, shaped like ``values``; None until one is set.
    flags: Array | None = None
    # The ways back from the transforms that ``values`` went through, last first.
    inverses: tuple[Callable[[Floats], Floats], ...] = ()
    # What each divided each sample's noise by.
    scales: tuple[Floats | float, ...] = ()

    def holding(self, values: Floats) -> "Tile":
        """As if these values had been read."""
        return replace(self, values=values, measured=values)

    def replaced(self, values: Floats, where: Any) -> "Tile":
        """With new values, of which those at the index ``where`` owe nothing to the old."""
        flags = np.zeros(values.shape, np.uint8) if self.flags is None else self.flags.copy()
        flags[where] |= np.uint8(Flag.REPLACED)
        return replace(self, values=values, flags=flags)

    def destriped(self, stripes: Floats, bands: Flags) -> "Tile":
        """Less ``stripes``, which is overwritten."""
        measured = None if self.measured is self.values else self.measured - stripes
        values = np.subtract(self.values, stripes, out=stripes)
        flags = np.broadcast_to(bands * np.uint8(Flag.DESTRIPED), values.shape)
        flags = flags.copy() if self.flags is None else flags | self.flags
        return replace(
            self, values=values, measured=values if measured is None else measured, flags=flags
        )

    def transformed(
        self, values: Floats, inverse: Callable[[Floats], Floats], scale: Floats | float = 1
    ) -> "Tile":
        inverses = (inverse, *self.inverses)
        return replace(self, values=values, inverses=inverses, scales=(*self.scales, scale))

    def undo(self, values: Floats) -> Floats:
        """Take a filtered version of ``values`` back to the units of ``measured``."""
        for inverse in self.inverses:
            values = inverse(values)
        return values

    def has(self, flag: Flag) -> Flags | None:
        return None if self.flags is None else (self.flags & np.uint8(flag)).astype(bool)

    @property
    def scale(self) -> Floats | float:
        """What all the transforms together divided each sample's noise by."""
        return math.prod(self.scales)

    @property
    def present(self) -> Flags:
        """The pixels that have data, as (rows, cols)."""
        return np.ones(self.window.shape, bool) if self.absent is None else ~self.absent

    @property
    def pixels(self) -> int:
        return int(np.count_nonzero(self.present))

    @property
    def missing(self) -> Flags | None:
        """Every stand-in, shaped like ``values``."""
        if self.absent is None:
            return self.gaps
        absent = np.broadcast_to(self.absent[..., None], self.values.shape)
        return absent if self.gaps is None else absent | self.gaps

    def spectra(self, of: Array) -> Array:
        """The rows of ``of``, an array shaped like ``values``, at pixels that have data."""
        return of.reshape(-1, of.shape[2]) if self.absent is None else of[~self.absent]


@dataclass(frozen=True, eq=False)
class Units:
    """Stored = working * scale + offset: the identity, unless float32 could not hold the data."""

    offset: Floats
    scale: Floats

    @classmethod
    def suiting(cls, validity: Validity, dtype: np.dtype[Any]) -> "Units":
        low, high = validity.low, validity.high
        span, middle = high / 2 - low / 2, low / 2 + high / 2
        far = (np.abs(middle) / 32 > span) & (dtype.itemsize > 2)
        # One scale for all bands where that will do, since smooth spectra should stay smooth.
        powers = np.log2(span)
        common = np.round(np.median(powers)) if len(span) and abs(np.median(powers)) > 16 else 0
        scale = 2.0 ** np.where(np.abs(powers - common) > 30, np.round(powers), common)
        return cls(np.where(far, middle, 0), scale)

    @property
    def plain(self) -> bool:
        return not self.offset.any() and bool((self.scale == 1).all())

    def to_working(self, stored: Array) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):  # Only hidden values can overflow.
            values = stored if self.plain else (stored - self.offset) / self.scale
            return np.ascontiguousarray(values, dtype=np.float32)

    def to_stored(self, values: Floats) -> Floats:
        return values if self.plain else values * self.scale + self.offset


class Scene:
    """Reads tiles of a cube. Picklable, and safe to share between threads."""

    def __init__(self, cube: Cube, validity: Validity, units: Units | None = None) -> None:
        self.cube, self.validity = cube, validity
        self.units = units or Units.suiting(validity, cube.data.dtype)
        self.shape = (cube.shape[0], cube.shape[1], len(validity.usable))
        self._gap_model: GapModel | None = None
        if validity.has_gaps:
            tiles = self.sample(_GAP_SAMPLES)
            gaps = [
                t.spectra(np.zeros(t.values.shape, bool) if t.gaps is None else t.gaps)
                for t in tiles
            ]
            spectra = [tile.spectra(tile.values) for tile in tiles]
            self._gap_model = fit_gap_model(np.concatenate(spectra), np.concatenate(gaps))

    def sample(self, samples: int) -> list[Tile]:
        """The whole scene if it has at most so many samples; else tiles from all over its data."""
        return in_threads(self.read, self.sample_windows(samples))

    def read(self, window: Window) -> Tile:
        return self.tile(np.asarray(self.cube.data[window.slices]), window)

    def tile(self, stored: Array, window: Window) -> Tile:
        """The tile for samples that the caller has read already."""
        absent = self.validity.absent(window)
        values = self.units.to_working(self.validity.of_usable(stored))
        gaps = self.validity.missing(self.cube, stored, window) if self.validity.has_gaps else None
        if gaps is not None:
            gaps = self.validity.of_usable(gaps)
            if absent is not None:
                gaps[absent] = False
            gaps = gaps if gaps.any() else None
        if (gaps is not None or absent is not None) and np.may_share_memory(values, stored):
            values = values.copy()
        if gaps is not None and self._gap_model is not None:
            self._gap_model.fill(values, gaps)
        if absent is not None and absent.all():
            values[:] = self.units.to_working(self.validity.low)
        elif absent is not None:
            fill_from_neighbours(values, absent)
        return Tile(window, values, absent, gaps, values)

    def sample_windows(self, samples: int) -> list[Window]:
        if np.prod(self.shape) <= samples:
            return [Window.whole(self.shape)]
        rows, cols, bands = self.shape
        height = min(max(_SAMPLE_SIDE, _SAMPLE_SIDE**2 // cols), rows)
        windows = grid(self.shape, height, _SAMPLE_SIDE**2 // height)
        valid = np.array([self._valid_pixels(window) for window in windows])
        full = np.flatnonzero(valid >= valid.max() / 2)
        count = min(max(int(0.625 * samples) // (_SAMPLE_SIDE**2 * bands), 2), len(full))
        # One from each stretch of the scene, at golden-ratio offsets so that columns vary too.
        picks = (np.arange(count) + (np.arange(count) * 0.618 + 0.5) % 1) * len(full) / count
        return [windows[index] for index in np.unique(full[picks.astype(int)])]

    def _valid_pixels(self, window: Window) -> int:
        absent = self.validity.absent(window)
        return window.shape[0] * window.shape[1] - (0 if absent is None else int(absent.sum()))
