"""A TIFF of several pages, one for each band."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Source
from hushcube.errors import InputError
from hushcube.formats import geotiff, portable
from hushcube.formats.checks import check_length
from hushcube.formats.georeferencing import gdal
from hushcube.formats.rasters import BSQ, Box, LazyRaster, Order, inverse, permuted
from hushcube.formats.raw import Layout, RawRaster
from hushcube.formats.unpacking import BlockRaster

FORMAT = "TIFF stack"
_METADATA_TAG = 65123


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
        with gdal(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):
            for offset in self.offsets[pages]:
                with rasterio.open(f"GTIFF_DIR:off:{offset}:{self.path}", driver="GTiff") as page:
                    planes.append(page.read(1, window=geotiff.gdal_window(*area)))
        return np.stack(planes).transpose(inverse(self.order))


def read(path: Path) -> Cube:
    """Any TIFF: a single page goes on to GDAL."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        first = file.pages.first
        everything = [page.aspage() for page in file.pages]
        _check_complete(path, file, everything)
        pages = [page for page in everything if not page.is_reduced and not page.is_mask]
        # ImageJ describes a stack of over 4 GB by its first page alone.
        series = file.series[0]
        planes = len(series.shape) == 3 and len(first.shape) == 2
        if sum(page.shape == first.shape for page in pages) < 2 and not planes:
            return geotiff.read(path)
        if (
            len(first.shape) > 2
            or len(series.shape) > 3
            or len({(p.shape, p.dtype) for p in pages}) > 1
        ):
            raise InputError(
                f"the pages of {path.name} are not one band each, of one size and type: "
                "save each cube in a file of its own"
            )
        named = planes and {"Y", "X"} < set(series.axes)
        order = tuple({"Y": 0, "X": 1}.get(axis, 2) for axis in series.axes) if named else BSQ
        data: LazyRaster
        if planes and series.dataoffset is not None and len(file.series) == 1:
            dtype = series.dtype.newbyteorder(file.byteorder)
            shape = permuted(series.shape, inverse(order))
            data = RawRaster(path, Layout(shape, dtype, order, series.dataoffset))
        else:
            data = _PageRaster(path, pages, order)
        metadata = portable.from_json(first.tags.valueof(_METADATA_TAG), data.shape, data.dtype)
        if not metadata and (first.is_geotiff or "GDAL_NODATA" in first.tags):
            page = geotiff.read(path)
            metadata = {"georeference": page.georeference, "nodata": page.nodata}
        details = {
            "order": order,
            "form": (data.shape, data.dtype),
            "description": first.description if len(file.series) == 1 else "",
            "compressed": first.compression != 1,
            "resolution": {"resolution": first.resolution, "resolutionunit": first.resolutionunit},
        }
    return Cube(data, source=Source(path, FORMAT, (path,), details=details), **metadata)


def _check_complete(path: Path, file: Any, pages: list[Any]) -> None:
    """Both tifffile and GDAL take a stack that is cut off for a shorter one."""
    size = path.stat().st_size
    ends = [np.add(page.dataoffsets, page.databytecounts).max(initial=0) for page in pages]
    file.filehandle.seek(file.pages.next_page_offset)
    following = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))[0]
    check_length(path, size, int(max(*ends, following + 2 if following else 0)))
    if following:
        raise ValueError("its list of pages breaks off")


def save(path: Path, cube: Cube) -> None:
    import tifffile

    assert cube.source
    details, dtype = cube.source.details, cube.data.dtype
    order = details["order"]
    options: dict[str, Any] = dict(
        details["resolution"], metadata={"axes": "".join(permuted("YXC", order))}
    )
    # ImageJ and OME keep their own metadata in the description, along with the size and type.
    if details["description"] and details["form"] == (cube.shape, dtype):
        options |= {"description": details["description"].encode(), "metadata": None}
    if details["compressed"]:
        options |= {"compression": "zlib", "compressionargs": {"level": 1}}
    shape = permuted(cube.shape, order)
    pages = (
        cube.data[
            permuted((slice(page, page + 1), slice(None), slice(None)), inverse(order))
        ].transpose(order)[0]
        for page in range(shape[0])
    )
    tifffile.imwrite(
        path,
        pages,
        shape=shape,
        dtype=dtype,
        bigtiff=bool(np.prod(shape) * dtype.itemsize > 2**32 - 2**27),
        photometric="minisblack",
        extratags=[(_METADATA_TAG, "s", 0, portable.to_json(cube), True)],
        **options,
    )
