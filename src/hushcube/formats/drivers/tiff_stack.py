"""A TIFF of several pages, one for each band."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube
from hushcube.errors import InputError
from hushcube.formats import originals, portable
from hushcube.formats.contract import Output, Request, waiting_in
from hushcube.formats.drivers import geotiff
from hushcube.formats.drivers.envi_header import number_text
from hushcube.formats.drivers.gdal import window_of
from hushcube.formats.georeferencing import gdal_settings
from hushcube.formats.rasters import (
    BSQ,
    Box,
    LazyRaster,
    Order,
    inverse,
    order_with_bands_at,
    permuted,
)
from hushcube.formats.raw import Layout, RawRaster
from hushcube.formats.unpacking import BlockRaster

_METADATA_TAG = 65123
# GDAL's, which each page needs.
_NODATA_TAG = 42113
_OME_TYPES = {"float32": "float", "float64": "double"}


class _PageRaster(BlockRaster):
    def __init__(self, path: Path, pages: list[Any], order: Order) -> None:
        self.offsets, self.order = [page.offset for page in pages], order
        shape = permuted((len(pages), *pages[0].shape), inverse(order))
        block = permuted((1, *pages[0].shape), inverse(order))
        super().__init__(path, shape, pages[0].dtype, order, block)

    def decode(self, box: Box) -> Array:
        import rasterio

        pages, *area = permuted(box, self.order)
        planes = []
        # GDAL has every codec built in, where tifffile needs another package even for LZW.
        with gdal_settings(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):
            for offset in self.offsets[pages]:
                with rasterio.open(f"GTIFF_DIR:off:{offset}:{self.path}", driver="GTiff") as page:
                    planes.append(page.read(1, window=window_of(*area)))
        return np.stack(planes).transpose(inverse(self.order))


def recognises(path: Path) -> bool:
    if not geotiff.recognises(path):
        return False
    import tifffile

    with tifffile.TiffFile(path) as file:
        first = file.pages.first
        return sum(page.shape == first.shape for page in _pages(file)) > 1 or _is_planes(file)


def _pages(file: Any) -> list[Any]:
    pages = (page.aspage() for page in file.pages)
    return [page for page in pages if not page.is_reduced and not page.is_mask]


def _is_planes(file: Any) -> bool:
    # ImageJ describes a stack of over 4 GB by its first page alone.
    return len(_long_sides(file.series[0].shape)) == 3 and len(file.pages.first.shape) == 2


def _long_sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape if len(shape) <= 3 else tuple(side for side in shape if side > 1)


def read(request: Request) -> Cube:
    import tifffile

    path = request.path
    with tifffile.TiffFile(path) as file:
        geotiff.check_complete(path, file)
        first, pages, series = file.pages.first, _pages(file), file.series[0]
        planes, sides = _is_planes(file), _long_sides(series.shape)
        if len(first.shape) > 2 or len(sides) > 3 or len({(p.shape, p.dtype) for p in pages}) > 1:
            raise InputError(
                f"the pages of {path.name} are not one band each, of one size and type: "
                "save each cube in a file of its own"
            )
        axes = [a for a, side in zip(series.axes, series.shape, strict=True) if side in sides]
        named = planes and {"Y", "X"} < set(axes)
        order = tuple({"Y": 0, "X": 1}.get(axis, 2) for axis in axes) if named else BSQ
        if request.band_axis is not None:
            order = order_with_bands_at(request.band_axis)
        data: LazyRaster
        if planes and series.dataoffset is not None and len(file.series) == 1:
            dtype = series.dtype.newbyteorder(file.byteorder)
            shape = permuted(sides, inverse(order))
            data = RawRaster(path, Layout(shape, dtype, order, series.dataoffset))
        else:
            data = _PageRaster(path, pages, order)
        metadata = portable.from_json(first.tags.valueof(_METADATA_TAG), data.shape, data.dtype)
        if not metadata and (first.is_geotiff or _NODATA_TAG in first.tags):
            page = geotiff.read(request)
            metadata = {"georeference": page.georeference, "nodata": page.nodata}
        details = {
            "order": order,
            # tifffile saves any bare array in this way, and calls its first axis Q.
            "bands assumed": request.band_axis is None and "Q" in axes and not metadata,
            "shape": data.shape,
            "description": first.description if len(file.series) == 1 else "",
            "compressed": first.compression != 1,
            "resolution": {"resolution": first.resolution, "resolutionunit": first.resolutionunit},
        }
    return Cube(data, source=request.source(details=details), **metadata)


def _save(path: Path, cube: Cube) -> None:
    import tifffile

    assert cube.source
    details, dtype = cube.source.details, cube.data.dtype
    order = details["order"]
    options: dict[str, Any] = dict(
        details["resolution"], metadata={"axes": "".join(permuted("YXC", order))}
    )
    # ImageJ and OME keep their own metadata in the description, along with the size and type.
    if details["description"] and details["shape"] == cube.shape:
        options |= {"description": _retyped(details["description"], dtype), "metadata": None}
    if details["compressed"]:
        options |= {"compression": "zlib", "compressionargs": {"level": 1}}
    shape = permuted(cube.shape, order)
    pages = (
        cube.data[
            permuted((slice(page, page + 1), slice(None), slice(None)), inverse(order))
        ].transpose(order)[0]
        for page in range(shape[0])
    )
    tags = {_METADATA_TAG: portable.to_json(cube)}
    if cube.nodata is not None:
        tags[_NODATA_TAG] = number_text(cube.nodata)
    tifffile.imwrite(
        path,
        pages,
        shape=shape,
        dtype=dtype,
        bigtiff=bool(np.prod(shape) * dtype.itemsize > 2**32 - 2**27),
        photometric="minisblack",
        extratags=[(code, "s", 0, text, code == _METADATA_TAG) for code, text in tags.items()],
        **options,
    )


def _retyped(description: str, dtype: np.dtype[Any]) -> bytes:
    stated = re.search(r'<(?:\w+:)?Pixels\s[^>]*?\b(?:Pixel)?Type="(\w+)"', description)
    if not stated or stated[1] == (name := _OME_TYPES.get(dtype.name, dtype.name)):
        return description.encode()
    changed = description[: stated.start(1)] + name + description[stated.end(1) :]
    return re.sub(r' SignificantBits="\d+"', "", changed).encode()


# Only the bands of a single page have a map that other programs read.
PAGES = Output(
    "TIFF",
    geotiff.SUFFIXES,
    waiting_in(originals.stored_order),
    _save,
    suits=lambda like: not like.georeference,
)
