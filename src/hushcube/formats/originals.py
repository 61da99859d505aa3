"""New samples for a copy of the file of named arrays that a cube came from.

The reader lists the cube's ``parts``: each array of the file, with the bands that the cube has of
it in the cube's order, or None for all.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Raster
from hushcube.formats import cf, portable
from hushcube.formats.casting import is_nodata, to_stored
from hushcube.formats.contract import Output, details_of
from hushcube.formats.rasters import BIP, Box, LazyRaster, Order, extent, permuted
from hushcube.formats.unpacking import block_boxes
from hushcube.formats.variables import Axes, VariableRaster


def with_fingerprint(cube: Cube) -> Cube:
    assert cube.source
    if "parts" not in cube.source.details:
        return cube
    details = {**cube.source.details, "fingerprint": _fingerprint(cube)}
    return replace(cube, source=replace(cube.source, details=details))


def _fingerprint(cube: Cube) -> str:
    untyped = np.broadcast_to(False, cube.shape)
    return portable.to_json(replace(cube, data=untyped, history=(), nodata=None))


def fits(cube: Cube) -> bool:
    """Whether only the samples or their type changed, so a copy of the input can take them."""
    source = cube.source
    if not source or source.cropped or not source.path.exists():
        return False
    return bool(source.details.get("fingerprint") == _fingerprint(cube))


def keeps_fills(like: Cube) -> bool:
    """Whether the cube's type has all the values by which the file marks missing samples."""
    dtype = like.data.dtype
    parts = details_of(like)["parts"]
    return dtype.kind == "f" or all(np.can_cast(part.dtype, dtype) for part, _ in parts)


def derived(cube: Cube) -> Cube:
    """The cube as a model for one that holds another quantity, such as its residual or flags.

    That output protects the input and takes its form, but not its other arrays or its mask.
    """
    if cube.source is None:
        return cube
    details = {**cube.source.details, "fingerprint": None, "other arrays": False}
    return replace(cube, source=replace(cube.source, mask=None, details=details))


def stored_order(like: Cube) -> Order:
    order: Order = details_of(like).get("order", BIP)
    return order


def order_when_new(cube: Cube, *formats: str) -> Order:
    """Bands last, unless the input of the same kind needed to be told where they are."""
    source = cube.source
    told = source and source.band_axis is not None and source.format in formats
    return stored_order(cube) if told else BIP


def new_samples(cube: Cube) -> Iterator[tuple[VariableRaster, Raster]]:
    """Each array of the input that holds bands of the cube, and what it is to hold now."""
    first = 0
    for part, bands in details_of(cube)["parts"]:
        yield part, _NewSamples(part, bands, cube, first)
        first += part.shape[2] if bands is None else len(bands)


class _NewSamples(LazyRaster):
    def __init__(self, part: VariableRaster, bands: Array | None, cube: Cube, first: int) -> None:
        super().__init__(part.path, part.shape, cube.data.dtype)
        self.part, self.bands, self.cube, self.first = part, bands, cube, first

    def fill(self, box: Box, out: Array) -> None:
        rows, cols, bands = box
        if self.bands is None:
            out[...] = self.cube.data[
                rows, cols, self.first + bands.start : self.first + bands.stop
            ]
        else:
            wanted = np.flatnonzero((self.bands >= bands.start) & (self.bands < bands.stop))
            if len(wanted) < extent(box)[2]:
                out[...] = to_stored(self.part[box], self.dtype, None)
            new = self.cube.data[rows, cols, self.first + wanted]
            out[..., self.bands[wanted] - bands.start] = new
        if limits := cf.valid_range_of(self.part.variable):
            # A valid sample that the filter moved past a limit would be missing to any CF reader.
            low, high = limits
            old = self.part[box]
            with np.errstate(over="ignore"):
                valid = (old >= low) & (old <= high) & ~is_nodata(out, self.cube.nodata)
                for limit, past in ((low, out < low), (high, out > high)):
                    out[valid & past] = to_stored(np.array([limit]), self.dtype, None)


def store(array: Any, samples: Raster, axes: Axes, chunks: Sequence[int] | None) -> None:
    """Fill an array by whole chunks, so that each is compressed once."""
    slowest = axes.order[0]
    planes = tuple(1 if axis == slowest else side for axis, side in enumerate(samples.shape))
    block = axes.of_cube(chunks) if chunks else planes
    for box in block_boxes(samples.shape, samples.dtype, block):
        stored = samples[box].transpose(axes.order)
        array[axes.index(box)] = stored.reshape(permuted(extent(box), axes.order)[: array.ndim])


def copying(new: Output, save: Callable[[Path, Cube], None]) -> Output:
    """The output that is a copy of the input, from the one that makes a new file."""
    return new._replace(
        save=save, suits=fits, is_copy=True, leaves_masked=keeps_fills, losses=lambda cube: []
    )
