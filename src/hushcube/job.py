"""One tile's way from stored samples to stored samples: read, filter, put the masks back."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Floats
from hushcube.faults.contract import Chain
from hushcube.filtering import Filter, Piece, filter_tile
from hushcube.flags import Flag
from hushcube.formats.casting import is_nodata, spare_value, stored_nodata, to_stored
from hushcube.scene.tiles import Scene, Tile
from hushcube.tiling.layout import Layout
from hushcube.tiling.windows import Window


@dataclass(frozen=True, eq=False)
class Job:
    """Picklable, so that the same code runs on this thread, on others, or on a cluster."""

    scene: Scene
    chain: Chain
    # None where the scene has nothing to filter.
    filter: Filter | None
    layout: Layout
    dtype: np.dtype[Any]
    fill: bool

    @property
    def nodata(self) -> float | None:
        """What marks missing samples in the result: the input's value if the type has it."""
        cube, validity = self.scene.cube, self.scene.validity
        if self.dtype == cube.data.dtype:
            return cube.nodata
        incomplete = validity.has_gaps or validity.absent_pixels > validity.fill_pixels
        loses_nan = cube.data.dtype.kind == "f" and self.dtype.kind != "f"
        if cube.nodata is None and loses_nan and (incomplete or validity.bad_bands):
            return spare_value(self.dtype)
        return stored_nodata(cube.nodata, self.dtype)

    def like(self, record: str) -> Cube:
        """The result's metadata, with ``record`` added to its history, and no samples yet."""
        cube = self.scene.cube
        mask = cube.mask
        if self.fill and mask is not None:
            absent = self.scene.validity.absent(Window.whole(cube.shape))
            mask = (np.zeros(cube.shape[:2], bool) if absent is None else absent)[..., None]
        blank = np.broadcast_to(self.dtype.type(0), cube.shape)
        history = (*cube.history, record)
        return replace(cube, data=blank, nodata=self.nodata, mask=mask, history=history)

    def __call__(
        self, window: Window, stored: Array | None = None, layers: tuple[str, ...] = ()
    ) -> Piece:
        """The result in ``window``, with the ``layers`` named. ``stored`` holds its context."""
        return self._piece(window, self.layout.context(window), stored, layers)

    def layer(self, name: str, window: Window, stored: Array | None = None) -> Array:
        """One field of the piece in ``window``, or in all its context if tiles are blended."""
        context = self.layout.context(window)
        piece = self._piece(context if self.layout.blends else window, context, stored, (name,))
        layer: Array = getattr(piece, name)
        return layer

    def _piece(
        self, window: Window, context: Window, stored: Array | None, layers: tuple[str, ...]
    ) -> Piece:
        kept, absent = window.inside(context), self.scene.validity.absent(window)
        if self.filter is None or (absent is not None and absent.all()):
            stored = self.scene.cube.data[window.slices] if stored is None else stored[kept]
            values = self._as_output(np.asarray(stored))
            blank = np.zeros(values.shape, np.uint8), np.full(values.shape, np.nan, np.float32)
            return Piece(values, *blank)
        if stored is None:
            stored = np.asarray(self.scene.cube.data[context.slices])
        read = self.scene.tile(stored, context)
        piece = filter_tile(read, kept, self.chain, self.filter, layers)
        flags = uncertainty = None
        if piece.flags is not None:
            flags = self._in_all_bands(piece.flags, Flag.FILLED if self.fill else Flag.UNFILTERED)
            if self.fill and read.gaps is not None:
                flags[..., self.scene.validity.usable] |= read.gaps[kept] * np.uint8(Flag.FILLED)
            flags[False if absent is None else absent] = 0
        if piece.uncertainty is not None:
            deviation = piece.uncertainty * self.scene.units.scale.astype(np.float32)
            if self.dtype.kind != "f":
                deviation = np.sqrt(deviation**2 + np.float32(1 / 12))
            if read.gaps is not None and not self.fill:
                deviation[read.gaps[kept]] = np.nan
            uncertainty = self._in_all_bands(deviation, np.nan)
            uncertainty[False if absent is None else absent] = np.nan
        values = self._put_masks_back(piece.values, stored, read, kept)
        return piece._replace(values=values, flags=flags, uncertainty=uncertainty)

    def _in_all_bands(self, layer: Array, in_bad_bands: float) -> Array:
        whole = np.full((*layer.shape[:2], self.scene.cube.shape[2]), in_bad_bands, layer.dtype)
        whole[..., self.scene.validity.usable] = layer
        return whole

    def mix(self, earlier: Array, later: Array, weight: Array) -> Array:
        """Fade between two results. Missing samples are equal in both, and stay as they are."""
        with np.errstate(invalid="ignore", over="ignore"):
            differs = (earlier != later) & np.isfinite(earlier)
            faded = np.where(differs, earlier * (1 - weight) + later * weight, 0)
        return np.where(differs, to_stored(faded, self.dtype, self.nodata), earlier)

    def without_data(self) -> "Job":
        """This job for callers who pass the samples in, so that it does not carry them all."""
        scene, cube = copy(self.scene), self.scene.cube
        scene.cube = replace(cube, data=_Shape(cube.shape, cube.data.dtype))
        return replace(self, scene=scene)

    def _put_masks_back(
        self, filtered: Floats, stored: Array, tile: Tile, kept: tuple[slice, slice]
    ) -> Array:
        runs, stored = self.scene.validity.runs, stored[kept]
        values = self.scene.units.to_stored(filtered)
        if self.fill:
            values, runs = self._with_bad_bands(values), [(slice(None), slice(None))]
        cleaned = to_stored(values, self.dtype, self.nodata)
        missing = tile.missing
        if self.fill:
            missing = None if tile.absent is None else tile.absent[..., None]
        if missing is None and cleaned.shape == stored.shape:
            return cleaned
        result = self._as_output(stored)
        for among_all, among_usable in runs:
            valid = True if missing is None else ~missing[kept][..., among_usable]
            np.copyto(result[..., among_all], cleaned[..., among_usable], where=valid)
        return result

    def _with_bad_bands(self, values: Floats) -> Floats:
        """Interpolate each bad band between its usable neighbours in wavelength."""
        cube, usable = self.scene.cube, self.scene.validity.usable
        places = np.arange(cube.shape[2]) if cube.wavelengths is None else cube.wavelengths
        order = np.argsort(places[usable], kind="stable")
        whole = np.empty((*values.shape[:2], cube.shape[2]), values.dtype)
        whole[..., usable] = values
        for band in self.scene.validity.bad_bands:
            place = np.interp(places[band], places[usable][order], np.arange(len(usable)))
            below, above = values[..., order[int(place)]], values[..., order[int(np.ceil(place))]]
            whole[..., band] = below + (above - below) * (place % 1)
        return whole

    def _as_output(self, stored: Array) -> Array:
        """A fresh copy of stored samples in the output's type."""
        if stored.dtype == self.dtype:
            return stored.astype(self.dtype, order="C")
        missing = is_nodata(stored, self.scene.cube.nodata)
        converted = to_stored(stored, self.dtype, self.nodata)
        if self.nodata is not None:
            converted[missing if self.dtype.kind == "f" else missing | np.isinf(stored)] = (
                self.nodata
            )
        return converted


@dataclass(frozen=True)
class _Shape:
    """Stands in for samples that are not at hand."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, key: Any) -> Array:
        return self.__array__()

    def __array__(self) -> Array:
        raise LookupError("this job holds no samples: pass them in")
