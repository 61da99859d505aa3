"""Zarr, versions 2 and 3: one array, a group as xarray writes it, or an OME-Zarr image."""

import base64
import json
import shutil
import struct
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Raster
from hushcube.errors import InputError
from hushcube.formats import cf, originals, variables
from hushcube.formats.contract import Output, Request, waiting_in
from hushcube.formats.paths import files_under
from hushcube.formats.rasters import Box, LazyRaster, permuted
from hushcube.formats.variables import Axes, Variable
from hushcube.host import ignoring_warnings

_CHUNK_BYTES = 4_000_000


def _open(path: Path, mode: Any = "r") -> Any:
    import zarr

    if (path / ".zarray").exists() or _manifest(path).get("node_type") == "array":
        return zarr.open_array(path, mode=mode)
    # Each array is opened by its own metadata later, so that is the copy to check and to change.
    return zarr.open_group(path, mode=mode, use_consolidated=False)


def _manifest(path: Path) -> Any:
    return json.loads((path / "zarr.json").read_bytes()) if (path / "zarr.json").exists() else {}


def _fetch(path: Path, index: Any) -> Any:
    return _open(path)[index]


def read(request: Request) -> Cube:
    import zarr

    path, root = request.path, _open(request.path)
    members = {"": root}
    if isinstance(root, zarr.Group):
        with ignoring_warnings("Object at .* is not recognized"):
            members |= dict(sorted(root.members(max_depth=None)))
    found = {
        name: _variable(path, name, node)
        for name, node in members.items()
        if isinstance(node, zarr.Array)
    }
    levels: dict[str | None, list[Variable]] = {}
    for name, node in members.items():
        for pyramid in _pyramids(name, dict(node.attrs), found):
            found |= {one.name: one for one in pyramid}
            levels[pyramid[0].name] = pyramid[1:]
    cube = cf.read(request, list(found.values()), dict(root.attrs))
    assert cube.source
    details = {**cube.source.details, "levels": levels.get(cube.source.variable, [])}
    return replace(cube, source=replace(cube.source, details=details))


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
    fill = attributes.get("_FillValue")
    if isinstance(fill, str) and len(fill) == 12 and fill[-1] == "=":
        attributes["_FillValue"] = struct.unpack("<d", base64.b64decode(fill))[0]
    dimensions = tuple(axis or "" for axis in names or ())
    fetch = partial(_fetch, path / name)
    return Variable(name, array.shape, array.dtype, fetch, attributes, dimensions, array.chunks)


def _pyramids(
    group: str, attributes: Mapping[str, Any], found: Mapping[str, Variable]
) -> list[list[Variable]]:
    """The levels of each OME-Zarr image in a group, largest first, with their axes named."""
    pyramids = []
    images = attributes.get("ome", attributes).get("multiscales", ())
    for image in images if isinstance(images, list) else ():
        # Before version 0.4 an axis was a bare name, and before 0.3 there were always these five.
        axes = [
            axis if isinstance(axis, dict) else {"name": axis}
            for axis in image.get("axes", "tczyx")
        ]
        names = tuple("channel" if axis.get("type") == "channel" else axis["name"] for axis in axes)
        paths = [f"{group}/{level['path']}".strip("/") for level in image.get("datasets", ())]
        levels = [found[path] for path in paths if path in found]
        levels = [one for one in levels if len(one.shape) == len(names)]
        pyramids.append(
            [replace(one, dimensions=names, is_preview=one is not levels[0]) for one in levels]
        )
    return list(filter(None, pyramids))


class _Thinned(LazyRaster):
    """Every so many samples of a raster."""

    def __init__(self, path: Path, whole: Raster, shape: tuple[int, ...]) -> None:
        super().__init__(path, shape, whole.dtype)
        self.whole = whole

    def fill(self, box: Box, out: Array) -> None:
        rows, cols, bands = (
            np.arange(part.start, part.stop) * full // side
            for part, full, side in zip(box, self.whole.shape, self.shape, strict=True)
        )
        out[...] = self.whole[rows, cols[0] : cols[-1] + 1][:, cols - cols[0]][..., bands]


def _save_copy(path: Path, cube: Cube) -> None:
    source = cube.source
    assert source
    # Links are followed, so that no chunk of the copy is the input's own file.
    for file in files_under(source.path):
        copy = path / file.relative_to(source.path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    ((part, samples),) = originals.new_samples(cube)
    # A viewer shows the smaller levels first, so they must not stay noisy.
    smaller = {
        level: _Thinned(source.path, samples, part.axes.of_cube(level.shape))
        for level in source.details["levels"]
    }
    for variable, values in {part.variable: samples, **smaller}.items():
        array = _open(path / variable.name, "r+")
        if array.dtype.name != values.dtype.name:
            array = _retyped(path / variable.name, array, values.dtype, cf.restated(variable, cube))
        originals.store(array, values, part.axes, array.shards or array.chunks)
    _finish(path, cube)


def _retyped(path: Path, old: Any, dtype: np.dtype[Any], changes: Mapping[str, Any]) -> Any:
    """An empty array of another type, in the place of the old one."""
    import zarr

    attributes = {key: value for key, value in old.attrs.items() if key not in changes}
    attributes |= {k: np.squeeze(v).tolist() for k, v in changes.items() if v is not None}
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


def _save_new(path: Path, cube: Cube) -> None:
    import zarr
    from zarr.codecs import BloscCodec

    group = zarr.open_group(path, mode="w")
    own, small = cf.companions(cube)
    for one in small:
        group.create_array(
            one.name,
            shape=one.shape,
            dtype=one.dtype,
            attributes=dict(one.attributes),
            dimension_names=one.dimensions,
        )[...] = one.load()
    dtype, fill = cube.data.dtype, 0
    if "_FillValue" in own:
        fill = own["_FillValue"].item()
        own["_FillValue"] = _fill_attribute(fill, dtype)
    rows, cols, bands = cube.shape
    side = max(int((_CHUNK_BYTES / (bands * dtype.itemsize)) ** 0.5), 1)
    order = originals.order_when_new(cube, "Zarr")
    array = group.create_array(
        variables.name_for(cube),
        shape=permuted(cube.shape, order),
        dtype=dtype,
        chunks=permuted((min(side, rows), min(side, cols), bands), order),
        compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
        fill_value=fill,
        attributes=own,
        dimension_names=permuted(cf.DIMENSIONS, order),
    )
    originals.store(array, cube.data, Axes(order), array.chunks)
    _finish(path, cube)


def _finish(path: Path, cube: Cube) -> None:
    import zarr

    root = _open(path, "r+")
    if cube.history:
        root.attrs[cf.HISTORY] = "\n".join(cube.history)
    if isinstance(root, zarr.Group):
        with ignoring_warnings("Consolidated metadata|Object at .* is not recognized"):
            zarr.consolidate_metadata(path)


NEW = Output(
    "Zarr", (".zarr",), waiting_in(originals.stored_order), _save_new, lacks=(), losses=cf.losses
)
COPY = originals.copying(NEW, _save_copy)
