"""ERDAS 7 .lan and .gis: 128 bytes of header, then bands interleaved by line. Read only."""

import struct
from pathlib import Path

import numpy as np

from hushcube.cube import Cube, Georeference
from hushcube.errors import InputError
from hushcube.formats.contract import Request
from hushcube.formats.paths import head
from hushcube.formats.rasters import BIL
from hushcube.formats.raw import Layout, RawRaster

_HEADER_BYTES = 128


def recognises(path: Path) -> bool:
    return path.suffix.lower() in (".lan", ".gis") and path.is_file()


def read(request: Request) -> Cube:
    path, header = request.path, head(request.path)
    if header[:6] not in (b"HEAD74", b"HEADER"):
        raise InputError(f"{path.name} does not begin like an ERDAS file: check its extension")
    # The byte order is not stated. The wrong one gives a size that the file is far from having.
    endian = min("<>", key=lambda order: _misfit(header, order, path.stat().st_size))
    packing, shape = _dimensions(header, endian)
    if packing not in (0, 2):
        raise InputError(
            f"{path.name} packs its samples in 4 bits or an unknown way, as class maps do: "
            "convert it with gdal_translate"
        )
    dtype = np.dtype(endian + ("i2" if packing else "u1"))
    x, y, width, height = struct.unpack_from(endian + "4f", header, 112)
    # The coordinates are those of the first pixel's centre, in a system that is not named.
    place = Georeference((width, 0.0, x - width / 2, 0.0, -height, y + height / 2))
    return Cube(
        RawRaster(path, Layout(shape, dtype, BIL, _HEADER_BYTES)),
        georeference=place if width and height else None,
        interleave="bil",
        source=request.source(),
    )


def _dimensions(header: bytes, endian: str) -> tuple[int, tuple[int, ...]]:
    packing, bands = struct.unpack_from(endian + "2H", header, 6)
    sides = struct.unpack_from(endian + ("2I" if header[:6] == b"HEAD74" else "2f"), header, 16)
    cols, rows = (int(side) if np.isfinite(side) else 0 for side in sides)
    return packing, (rows, cols, bands)


def _misfit(header: bytes, endian: str, size: int) -> tuple[bool, int]:
    packing, (rows, cols, bands) = _dimensions(header, endian)
    return packing > 2 or not rows * cols, abs(rows * cols * bands * max(packing, 1) - size)
