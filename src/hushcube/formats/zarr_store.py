"""Zarr, versions 2 and 3: one array, or a group as xarray writes it."""

import base64
import json
import os
import shutil
import struct
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Source
from hushcube.errors import InputError
from hushcube.formats import variables
from hushcube.formats.casting import can_hold
from hushcube.formats.rasters import BIP, Box, Order, inverse, permuted
from hushcube.formats.unpacking import BlockRaster, block_boxes
from hushcube.formats.variables import Variable
from hushcube.host import ignoring_warnings

_CHUNK_BYTES = 4_000_000


def is_store(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def _open(path: Path, mode: Any = "r") -> Any:
    import zarr

    if (path / ".zarray").exists() or _manifest(path).get("node_type") == "array":
        return zarr.open_array(path, mode=mode)
    # Each array is opened by its own metadata later, so that is the copy to check and to change.
    return zarr.open_group(path, mode=mode, use_consolidated=False)


def _manifest(path: Path) -> Any:
    return json.loads((path / "zarr.json").read_bytes()) if (path / "zarr.json").exists() else {}


class ZarrRaster(BlockRaster):
    def __init__(self, path: Path, name: str, array: Any, order: Order) -> None:
        self.name, self.order = name, order
        shape, block = (
            permuted((*sizes, 1), inverse(order)) for sizes in (array.shape, array.chunks)
        )
        super().__init__(path, shape, array.dtype, order, block)

    def decode(self, box: Box) -> Array:
        array = _open(self.path / self.name)
        block = array[permuted(box, self.order)[: array.ndim]]
        return np.atleast_3d(block).transpose(inverse(self.order))


def read(path: Path, variable: str | None, flat: bool) -> Cube:
    import zarr

    root = _open(path)
    grouped = isinstance(root, zarr.Group)
    with ignoring_warnings("Object at .* is not recognized"):
        members = dict(sorted(root.members(max_depth=None))) if grouped else {"": root}
    arrays = {
        k: v for k, v in members.items() if isinstance(v, zarr.Array) and v.dtype.kind in "buif"
    }
    found = [_variable(path, name, array) for name, array in arrays.items()]
    chosen, order, metadata = variables.describe(path, found, dict(root.attrs), variable, flat)
    source = Source(path, "Zarr", (path,), chosen.name or None, details={"order": order})
    data = ZarrRaster(path, chosen.name, arrays[chosen.name], order)
    return variables.with_fingerprint(Cube(data, source=source, **metadata))


def _variable(path: Path, name: str, array: Any) -> Variable:
    codecs = {key: value for key, value in array.metadata.to_dict().items() if key != "attributes"}
    if "pickle" in str([codecs.get(key) for key in ("codecs", "filters", "compressor")]).lower():
        raise InputError(
            f"{path.name} holds pickled data, which could run code: save it with another codec"
        )
    attributes = dict(array.attrs)
    names = attributes.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    # xarray keeps the missing value as the array's fill in version 2, and in base64 in version 3.
    if "_ARRAY_DIMENSIONS" in attributes:
        attributes.setdefault("_FillValue", array.metadata.fill_value)
    if (
        isinstance(fill := attributes.get("_FillValue"), str)
        and len(fill) == 12
        and fill[-1] == "="
    ):
        attributes["_FillValue"] = struct.unpack("<d", base64.b64decode(fill))[0]
    dimensions = tuple(axis or "" for axis in names or ())
    return Variable(
        name, array.shape, array.dtype, partial(array.__getitem__, ...), attributes, dimensions
    )


def save(path: Path, cube: Cube) -> None:
    import zarr

    source = cube.source
    if source and variables.fits_original(cube, ("Zarr",)):
        # Links are followed, so that no chunk of the copy is the input's own file.
        for folder, _, names in os.walk(source.path, followlinks=True):
            copy = path / Path(folder).relative_to(source.path)
            copy.mkdir()
            for name in names:
                shutil.copyfile(Path(folder, name), copy / name)
        array, order = _retyped(path / (source.variable or ""), cube), source.details["order"]
    else:
        array, order = _create(path, cube), BIP
    block = permuted(array.shards or array.chunks, inverse(order))
    for box in block_boxes(cube.shape, cube.data.dtype, block):
        array[permuted(box, order)] = cube.data[box].transpose(order)
    root = _open(path, "r+")
    if cube.history:
        root.attrs[variables.HISTORY] = "\n".join(cube.history)
    if isinstance(root, zarr.Group):
        with ignoring_warnings("Consolidated metadata"):
            zarr.consolidate_metadata(path)


def _retyped(path: Path, cube: Cube) -> Any:
    """The array itself if it has the cube's type; else an empty one that has, in its place."""
    import zarr

    old, dtype = _open(path, "r+"), cube.data.dtype
    if old.dtype.name == dtype.name:
        return old
    attributes = dict(old.attrs)
    for key, value in variables.restated(_variable(path, "", old).attributes, cube).items():
        if value is None:
            attributes.pop(key, None)
        else:
            attributes[key] = np.squeeze(value).tolist()
    fill, version = attributes.pop("_FillValue", None), old.metadata.zarr_format
    if fill is not None and "_ARRAY_DIMENSIONS" not in attributes:
        attributes["_FillValue"] = _fill_attribute(fill, dtype)
    return zarr.create_array(
        path,
        shape=old.shape,
        dtype=dtype,
        chunks=old.chunks,
        shards=old.shards,
        compressors=old.compressors or None,
        fill_value=fill,
        attributes=attributes,
        chunk_key_encoding=old.metadata.chunk_key_encoding
        if version == 3
        else {"name": "v2", "separator": old.metadata.dimension_separator},
        dimension_names=old.metadata.dimension_names if version == 3 else None,
        zarr_format=version,
        overwrite=True,
    )


def _fill_attribute(fill: float, dtype: np.dtype[Any]) -> float | str:
    return base64.b64encode(struct.pack("<d", fill)).decode() if dtype.kind == "f" else fill


def _create(path: Path, cube: Cube) -> Any:
    import zarr
    from zarr.codecs import BloscCodec

    group = zarr.open_group(path, mode="w")
    own, small = variables.companions(cube)
    for one in small:
        group.create_array(
            one.name,
            data=one.load(),
            attributes=dict(one.attributes),
            dimension_names=one.dimensions,
        )
    dtype, fill = cube.data.dtype, 0
    if cube.nodata is not None and can_hold(dtype, cube.nodata):
        fill = dtype.type(cube.nodata).item()
        own["_FillValue"] = _fill_attribute(fill, dtype)
    rows, cols, bands = cube.shape
    side = max(int((_CHUNK_BYTES / (bands * dtype.itemsize)) ** 0.5), 1)
    return group.create_array(
        variables.name_for(cube),
        shape=cube.shape,
        dtype=dtype,
        chunks=(min(side, rows), min(side, cols), bands),
        compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
        fill_value=fill,
        attributes=own,
        dimension_names=("y", "x", "band"),
    )
