"""``write`` and ``open_writer``: check the destination, take windows, publish at once."""

import logging
import math
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike

from hushcube.cube import Array, Cube, Flags, Source
from hushcube.errors import InputError, OptionError, OutputError
from hushcube.formats import atomic, casting, labelled, table
from hushcube.formats.atomic import StrPath
from hushcube.formats.contract import Output, details_of
from hushcube.formats.paths import is_zarr_store
from hushcube.formats.rasters import LazyRaster
from hushcube.formats.raw import Layout, RawRaster
from hushcube.tiling.threads import thread_count
from hushcube.tiling.windows import Window, strips

log = logging.getLogger(__name__)

_WIDER = {"bool": "uint8", "int8": "int16", "float16": "float32"}


class Writer:
    """Takes the windows of one output, in any order and from any thread.

    A block of the output's ``dtype`` is stored as it is, and marks missing samples with the
    output's ``nodata``. Any other block marks them with the input's nodata, NaN or a mask, and is
    rounded and clipped here. With ``mask_to_nodata``, the input file's own mask marks them too.
    """

    def __init__(self, file: IO[bytes], layout: Layout, like: Cube, mask_to_nodata: bool) -> None:
        self.dtype: np.dtype[Any] = layout.dtype.newbyteorder("=")
        retyped = self.dtype != like.data.dtype
        self.nodata = casting.stored_nodata(like.nodata, self.dtype) if retyped else like.nodata
        self._file, self._layout, self._like = file, layout, like
        self._mask = like.source.mask if like.source and mask_to_nodata else None
        if self._mask is not None and self.nodata is None:
            self.nodata = casting.spare_value(self.dtype)
        self._masked_samples = 0
        self._lock = threading.Lock()
        self._windows: list[Window] = []
        self._spare_taken = False
        self._largest_rounded = 0.0

    def write(self, window: Window, block: Array) -> None:
        """Store a (rows, cols, bands) block at the window."""
        shape = self._layout.shape
        if block.shape != (*window.shape, shape[2]) or window != window.grown(0, shape):
            raise ValueError(f"a block of {block.shape} at {window} does not fit {shape}")
        with self._lock:
            if block.dtype != self.dtype or np.ma.is_masked(block) or self._mask is not None:
                block = self._converted(block, self._masked(window, block.shape))
            self._layout.write(self._file, (*window.slices, slice(0, shape[2])), np.asarray(block))
            self._windows.append(window)

    def written(self) -> Cube:
        """The output, from when its last window is stored until it is published."""
        data = RawRaster(Path(self._file.name), self._layout)
        return replace(self._like, data=data, nodata=self.nodata)

    def _masked(self, window: Window, shape: tuple[int, ...]) -> Flags:
        if self._mask is None or self._like.mask is None:
            return np.zeros((1, 1, 1), bool)
        masked = np.broadcast_to(self._mask[window.slices], shape)
        # Samples that have been rebuilt since are no longer in the cube's mask.
        if self._like.mask is not self._mask:
            masked = masked & np.asarray(self._like.mask[window.slices], bool)
        self._masked_samples += int(np.count_nonzero(masked))
        return masked

    def _converted(self, block: Array, masked: Flags) -> Array:
        values, marker = np.asarray(block), self._like.nodata
        if marker is not None and values.dtype == self.dtype:
            marker = self.nodata
        missing = casting.is_nodata(values, marker) | np.ma.getmask(block) | masked
        if self.dtype.kind != "f":
            missing |= ~np.isfinite(values)
            if self._like.data.dtype.kind == "f":
                largest = float(np.abs(values).max(initial=0, where=~missing))
                self._largest_rounded = max(self._largest_rounded, largest)
        spare = casting.spare_value(self.dtype)
        if missing.any() and self.nodata is None:
            if self._spare_taken:
                raise OptionError(
                    f"{self.dtype} has no value left to mark the missing samples: "
                    "name one with --nodata, or choose a wider --dtype"
                )
            self.nodata = spare
        stored = casting.to_stored(values, self.dtype, self.nodata)
        if self.nodata is None:
            self._spare_taken |= bool((stored == spare).any())
        elif missing.any():
            self.nodata = casting.stored_nodata(self.nodata, self.dtype)
            stored[missing] = self.nodata
        return stored

    def _finish(self) -> None:
        rows, cols, _ = self._layout.shape
        if sum(math.prod(window.shape) for window in set(self._windows)) < rows * cols:
            raise ValueError("the output was closed before all its windows were written")
        if self._masked_samples:
            log.warning(
                "the output has no place for the input's mask, so the %s samples under it now "
                "hold the nodata value %g",
                f"{self._masked_samples:,}",
                self.nodata,
            )
        if 0 < self._largest_rounded < 4:
            log.warning(
                "no value is above %.2g, so rounding to %s has erased the detail: use float32",
                self._largest_rounded,
                self.dtype,
            )


def check_destination(
    path: StrPath, like: Cube, *, dtype: DTypeLike | None = None, overwrite: bool = False
) -> None:
    """Raise now whatever would stop a cube like this from being written there later."""
    target = atomic.absolute(path)
    output = table.output_for(target, like)
    stored = _stored_type(output, like, dtype)
    # Any other folder of that name holds someone's files, which --overwrite must not remove.
    is_store = output.name == "Zarr" and is_zarr_store(target)
    atomic.check_free(target, overwrite=True, folder=is_store)
    inputs = [*(like.source.files if like.source else ())]
    inputs += [like.data.path] if isinstance(like.data, LazyRaster) and not like.source else []
    files = files_of(target, like)
    for file in files:
        atomic.check_not_input(file, inputs)
    for file in reversed(files):
        atomic.check_free(file, overwrite, folder=is_store)
    atomic.remove_leftovers(files[-1])
    needed = output.layout(like, stored).end * output.copies
    if (free := shutil.disk_usage(target.parent).free) < needed:
        raise OutputError(
            f"writing {target.name} needs {needed / 1e6:,.1f} MB but {target.parent} has "
            f"{free / 1e6:,.1f} MB free: free some space or choose another place"
        )


def files_of(path: StrPath, like: Cube) -> list[Path]:
    """The files that make up such an output."""
    target = atomic.absolute(path)
    return table.output_for(target, like).files(target, like)


def _stored_type(output: Output, like: Cube, dtype: DTypeLike | None) -> np.dtype[Any]:
    if dtype is None:
        own = like.data.dtype.name
        return np.dtype(_WIDER[own] if own in ("bool", *output.lacks) else own)
    asked = casting.parse_dtype(dtype)
    if asked.name in output.lacks:
        raise OptionError(f"{output.name} files cannot store {asked}: use {_WIDER[asked.name]}")
    return asked


@contextmanager
def open_writer(
    path: StrPath, like: Cube, *, dtype: DTypeLike | None = None, overwrite: bool = False
) -> Iterator[Writer]:
    """Write a cube with the shape and metadata of ``like``, whose samples are not read.

    The output appears when the block ends without an error, and otherwise leaves no trace.
    """
    with (
        atomic.Publication(overwrite) as publication,
        draft_writer(publication, path, like, dtype) as writer,
    ):
        yield writer


@contextmanager
def draft_writer(
    publication: atomic.Publication, path: StrPath, like: Cube, dtype: DTypeLike | None = None
) -> Iterator[Writer]:
    """As ``open_writer``, for an output that appears along with the rest of the publication."""
    check_destination(path, like, dtype=dtype, overwrite=publication.overwrite)
    target = atomic.absolute(path)
    output = table.output_for(target, like)
    layout = output.layout(like, _stored_type(output, like, dtype))
    drafts = publication.drafts(files_of(target, like))
    samples = drafts[0].with_name("samples.partial") if output.copies > 1 else drafts[0]
    with samples.open("w+b") as file:
        file.truncate(layout.end)
        writer = Writer(file, layout, like, _has_mask_without_place(output, like, layout.dtype))
        yield writer
        writer._finish()
    with atomic.failure_as_error(target, anything=True):
        output.save(drafts[-1], writer.written())
    _warn_of_losses(output, writer.written())


def _has_mask_without_place(output: Output, like: Cube, dtype: np.dtype[Any]) -> bool:
    mask = like.source.mask if like.source else None
    if mask is None or like.mask is None or mask.shape not in (like.shape, (*like.shape[:2], 1)):
        return False
    return not output.leaves_masked(replace(like, data=np.broadcast_to(dtype.type(0), like.shape)))


def _warn_of_losses(output: Output, cube: Cube) -> None:
    for loss in output.losses(cube):
        log.warning(loss)
    if cube.source and details_of(cube).get("other arrays") and not output.is_copy:
        log.warning(
            "the output holds the cube but not the other arrays of %s: only a copy in the same "
            "format keeps those, with the size and metadata unchanged",
            cube.source.path.name,
        )


def write(
    path: StrPath, cube: Any, *, overwrite: bool = False, dtype: DTypeLike | None = None
) -> None:
    """Save a cube in the format that the name's extension says.

    Args:
        path: Ends in .hdr (or .img, .dat, .bil ...), .tif, .mat, .npy, .nc, .h5 or .zarr.
        cube: A Cube, a (rows, cols, bands) array, or an xarray ``DataArray`` with its map and
            metadata. Lazy and Dask data are streamed.
        overwrite: Replace an existing output. The cube's own input is never replaced.
        dtype: The type to store, if not the cube's. Integers are rounded and clipped.
    """
    if hasattr(cube, "dims"):
        cube = _from_xarray(cube)
    if not isinstance(cube, Cube):
        cube = Cube(cube if hasattr(cube, "dtype") else np.asarray(cube))
    with open_writer(path, cube, dtype=dtype, overwrite=overwrite) as writer:
        for window, block in _blocks(cube.data):
            writer.write(window, np.asanyarray(block))


def _from_xarray(array: Any) -> Cube:
    ordered, metadata = labelled.from_xarray(array)
    source = None
    # Where xarray and rioxarray note the file that they read.
    if isinstance(name := array.encoding.get("source"), str):
        file = Path(name).absolute()
        source = Source(file, "xarray", (file,), str(array.name or "") or None)
    return Cube(ordered.data, source=source, **metadata)


def _blocks(data: Any) -> Iterator[tuple[Window, Any]]:
    """Strips; or a Dask array's own chunks, so that none is computed twice, a few at a time."""
    if not hasattr(data, "dask"):
        yield from ((window, data[window.slices]) for window in strips(data.shape))
        return
    from dask.base import compute

    rows, cols = (np.unique(np.cumsum((0, *sizes))).tolist() for sizes in data.chunks[:2])
    windows = [Window(*down, *across) for down in pairwise(rows) for across in pairwise(cols)]
    for first in range(0, len(windows), count := thread_count()):
        some = windows[first : first + count]
        yield from zip(some, compute(*(data[window.slices] for window in some)), strict=True)


def default_output(cube: Cube, tag: str = "denoised") -> Path:
    """A name beside the cube's file, in the same format where that can be written."""
    if cube.source is None:
        raise InputError("the cube came from no file: name the output")
    return cube.source.path.with_name(table.output_name(cube, tag))
