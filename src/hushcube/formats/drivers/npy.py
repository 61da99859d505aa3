"""NumPy's .npy: an array and no metadata."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Cube
from hushcube.errors import InputError
from hushcube.formats.checks import flat_image_error
from hushcube.formats.contract import Output, Request
from hushcube.formats.paths import head
from hushcube.formats.rasters import BIP, Order, inverse, order_with_bands_at, permuted
from hushcube.formats.raw import Layout, RawRaster
from hushcube.formats.unpacking import for_strips


def recognises(path: Path) -> bool:
    return head(path).startswith(b"\x93NUMPY")


def read(request: Request) -> Cube:
    path = request.path
    with path.open("rb") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, by_columns, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, by_columns, dtype = np.lib.format.read_array_header_2_0(file)
        offset = file.tell()
    if len(shape) == 2:
        if not request.flat:
            raise flat_image_error(path, shape)
        shape = (*shape, 1)
    if len(kept := [side for side in shape if side != 1 or len(shape) == 3]) != 3:
        raise InputError(f"{path.name} has shape {shape}: save it as (rows, cols, bands)")
    order = BIP if request.band_axis is None else order_with_bands_at(request.band_axis)
    layout = Layout(
        permuted(kept, inverse(order)), dtype, order[::-1] if by_columns else order, offset
    )
    details = {"order": order, "bands assumed": request.band_axis is None}
    data = for_strips(RawRaster(path, layout), layout.order)
    return Cube(data, source=request.source(details=details))


def _order_for(like: Cube) -> Order:
    """The file cannot say where its bands are, so it has them where its input does."""
    source = like.source
    return source.details["order"] if source and source.format == "NumPy" else BIP


def _preamble(like: Cube, dtype: np.dtype[Any]) -> bytes:
    text = io.BytesIO()
    shape = tuple(map(int, permuted(like.shape, _order_for(like))))
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(text, header)
    return text.getvalue()


def _layout_for(like: Cube, dtype: np.dtype[Any]) -> Layout:
    return Layout(like.shape, dtype, _order_for(like), len(_preamble(like, dtype)))


def _save_header(path: Path, cube: Cube) -> None:
    with path.open("r+b") as file:
        file.write(_preamble(cube, cube.data.dtype))


def _losses(cube: Cube) -> list[str]:
    held = {
        "wavelengths": cube.wavelengths,
        "scale": cube.gains,
        "nodata": cube.nodata,
        "mask": cube.source and cube.source.mask,
        "map": cube.georeference,
    }
    lost = ", ".join(name for name, value in held.items() if value is not None)
    return [f"NumPy files have no place for the {lost}: a GeoTIFF has"] if lost else []


NEW = Output(
    "NumPy",
    (".npy",),
    _layout_for,
    _save_header,
    copies=1,
    lacks=(),
    leaves_masked=lambda like: True,
    losses=_losses,
)
