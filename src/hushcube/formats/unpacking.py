"""Compressed and column-major inputs are decoded once, into a nameless temporary file.

A run reads its input several times, in strips and squares that cut across the compressed blocks.
Decoding the blocks for each of those would multiply the work, and keeping them would break the
memory budget. The system reclaims a nameless file however the process ends.
"""

import itertools
import math
import shutil
import tempfile
import threading
import weakref
import zlib
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from hushcube.cube import Array
from hushcube.errors import InputError
from hushcube.formats.checks import check_length
from hushcube.formats.rasters import BIP, Box, LazyRaster, Order, copy_by_rows
from hushcube.formats.raw import Layout

# Up to this size, decoding again costs less than a temporary file.
_SMALL_BYTES = 32_000_000
_UNIT_BYTES = 16_000_000


class _Scratch:
    """A temporary file made on first use. A copy in another process starts empty."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.done: set[tuple[int, ...]] = set()
        self._file: IO[bytes] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Scratch, ()

    def file(self, path: Path, size: int) -> IO[bytes]:
        if self._file is None:
            if shutil.disk_usage(tempfile.gettempdir()).free < size:
                raise InputError(
                    f"unpacking {path.name} needs {size / 1e6:,.0f} MB of free space in "
                    f"{tempfile.gettempdir()}: set TMPDIR to a folder that has it"
                )
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.truncate(size)
        return self._file


def block_boxes(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    block: tuple[int, ...],
    within: Box | None = None,
    unit_bytes: int | None = None,
) -> Iterator[Box]:
    """Cover a cube with boxes of whole blocks, each worth a call into a library."""
    unit = [min(sides) for sides in zip(block, shape, strict=True)]
    for axis in (2, 1, 0):
        times = max((unit_bytes or _UNIT_BYTES) // (math.prod(unit) * dtype.itemsize), 1)
        unit[axis] = min(unit[axis] * times, shape[axis])
    starts = [
        range(side.start - side.start % size, side.stop, size)
        for side, size in zip(within or [slice(0, side) for side in shape], unit, strict=True)
    ]
    for corner in itertools.product(*starts):
        yield tuple(map(slice, corner, np.minimum(np.add(corner, unit), shape).tolist()))


class BlockRaster(LazyRaster):
    """A file that a library decodes in blocks. ``block`` is None if any box is cheap to read."""

    def __init__(
        self,
        path: Path,
        shape: tuple[int, ...],
        dtype: Any,
        order: Order,
        block: tuple[int, ...] | None,
        keep_above: int | None = None,
        unit_bytes: int | None = None,
    ) -> None:
        super().__init__(path, shape, dtype)
        # Where the rows run fastest, each strip of them would cost a pass over the whole file.
        if order[2] == 0:
            order, block = BIP, block or (self.shape[0], 1, self.shape[2])
        self._layout = Layout(self.shape, self.dtype, order)
        self._block, self._unit_bytes = block or (1, 1, 1), unit_bytes
        keep_above = _SMALL_BYTES if keep_above is None else keep_above
        self._scratch = _Scratch() if block and self._layout.end > keep_above else None

    @abstractmethod
    def decode(self, box: Box) -> Array:
        """The box as (rows, cols, bands), with any strides."""

    def fill(self, box: Box, out: Array) -> None:
        units = block_boxes(self.shape, self.dtype, self._block, box, self._unit_bytes)
        if self._scratch is None:
            for unit in units:
                pairs = list(zip(unit, box, strict=True))
                shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
                within = (slice(max(a.start - b.start, 0), a.stop - b.start) for a, b in pairs)
                copy_by_rows(out[tuple(within)], self.decode(shared))
            return
        with self._scratch.lock:
            file = self._scratch.file(self.path, self._layout.end)
            for unit in units:
                corner = tuple(side.start for side in unit)
                if corner not in self._scratch.done:
                    self._layout.write(file, unit, self.decode(unit))
                    self._scratch.done.add(corner)
            self._layout.read(file, box, out)


class _ColumnMajor(BlockRaster):
    def __init__(self, stored: LazyRaster, order: Order) -> None:
        self.stored = stored
        super().__init__(stored.path, stored.shape, stored.dtype, order, None)

    def decode(self, box: Box) -> Array:
        return np.asarray(self.stored[box])

    def fill(self, box: Box, out: Array) -> None:
        # A box of whole columns reads well as it is.
        direct = self._scratch is None or len(out) == self.shape[0]
        (self.stored.fill if direct else super().fill)(box, out)


def for_strips(stored: LazyRaster, order: Order) -> LazyRaster:
    """Raw samples in this order, such that a strip of rows costs no more than its size."""
    return _ColumnMajor(stored, order) if order[2] == 0 else stored


def inflate(file: IO[bytes], piece: int = 2**20) -> Iterator[bytes]:
    """The zlib or gzip stream at the file's position, in pieces of bounded size."""
    stream = zlib.decompressobj(wbits=47)
    while not stream.eof:
        packed = stream.unconsumed_tail or file.read(piece)
        unpacked = stream.decompress(packed, piece)
        if not packed and not unpacked:
            raise EOFError("the compressed data ends early")
        yield unpacked


class DeflatedRaster(LazyRaster):
    """Raw samples inside one zlib or gzip stream that begins at ``start``."""

    def __init__(self, path: Path, layout: Layout, start: int = 0) -> None:
        super().__init__(path, layout.shape, layout.dtype)
        self.layout, self.start, self._scratch = layout, start, _Scratch()

    def fill(self, box: Box, out: Array) -> None:
        with self._scratch.lock:
            file = self._scratch.file(self.path, self.layout.end)
            if not self._scratch.done:
                self._unpack(file)
                self._scratch.done.add(())
            self.layout.read(file, box, out)

    def _unpack(self, file: IO[bytes]) -> None:
        file.seek(0)
        with self.path.open("rb") as packed:
            packed.seek(self.start)
            for piece in inflate(packed):
                if file.tell() > self.layout.end:
                    break
                file.write(piece)
        check_length(self.path, file.tell(), self.layout.end)
