"""HDF5 and NetCDF-4, which includes EMIT."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Raster, Source, as_unicode
from hushcube.errors import InputError
from hushcube.formats import variables
from hushcube.formats.casting import can_hold
from hushcube.formats.rasters import BIP, Box, Order, inverse, permuted
from hushcube.formats.unpacking import BlockRaster, block_boxes
from hushcube.formats.variables import Variable

log = logging.getLogger(__name__)

FORMATS = ("HDF5", "EMIT")


class DatasetRaster(BlockRaster):
    """A dataset of three axes, or of two as one band."""

    def __init__(self, path: Path, dataset: Any, order: Order) -> None:
        refuse_outside_storage(path, dataset)
        self.name, self.order, self.flat = dataset.name, order, dataset.ndim == 2
        shape = permuted((*dataset.shape, 1), inverse(order))
        block = permuted((*dataset.chunks, 1), inverse(order)) if dataset.compression else None
        super().__init__(path, shape, dataset.dtype, order, block)

    def decode(self, box: Box) -> Array:
        import h5py

        with h5py.File(self.path, "r") as file:
            block = file[self.name][permuted(box, self.order)[: 3 - self.flat]]
        return np.atleast_3d(block).transpose(inverse(self.order))


def refuse_outside_storage(path: Path, dataset: Any) -> None:
    # Writing to a copy of such a file would change the other files that it points to.
    if dataset.external or dataset.is_virtual or Path(dataset.file.filename) != path:
        raise InputError(
            f"'{dataset.name}' in {path.name} points to other files: make it whole with h5repack"
        )


def attributes_of(node: Any) -> dict[str, Any]:
    found = {}
    for key in node.attrs:
        # A type that h5py cannot show describes nothing that is used here.
        with suppress(OSError, TypeError):
            if not key.endswith("_LIST") and np.size(value := node.attrs[key]):
                found[key] = value
    return {key: value for key, value in found.items() if type(value).__name__ != "Empty"}


def list_variables(file: Any) -> list[Variable]:
    import h5py

    found = []

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.dtype.kind in "buif" and node.shape is not None:
            attributes = attributes_of(node)
            if "not a netCDF variable" not in variables.text_of(attributes.get("NAME", "")):
                names = [axis[0].name if len(axis) else axis.label for axis in node.dims]
                dimensions = tuple(name.rpartition("/")[2] for name in names)
                found.append(
                    Variable(
                        name,
                        node.shape,
                        node.dtype,
                        partial(node.__getitem__, ()),
                        attributes,
                        dimensions,
                    )
                )

    file.visititems(visit)
    return found


def read(path: Path, file: Any, variable: str | None, flat: bool) -> Cube:
    is_emit = "sensor_band_parameters" in file
    if is_emit and variable is None:
        variable = next((name for name in ("reflectance", "radiance") if name in file), None)
        if variable is None and "wavelengths" not in file["sensor_band_parameters"]:
            raise InputError(
                f"{path.name} is an EMIT companion file (masks or viewing geometry) with no "
                "reflectance or radiance cube: give the RFL or RAD file"
            )
    chosen, order, metadata = variables.describe(
        path, list_variables(file), attributes_of(file), variable, flat
    )
    source = Source(path, FORMATS[is_emit], (path,), chosen.name, details={"order": order})
    data = DatasetRaster(path, file[chosen.name], order)
    return variables.with_fingerprint(Cube(data, source=source, **metadata))


def store(dataset: Any, data: Raster, order: Order) -> None:
    """Fill a dataset by whole chunks, so that each is compressed once."""
    block = permuted(dataset.chunks or (1, *dataset.shape[1:]), inverse(order))
    for box in block_boxes(data.shape, data.dtype, block):
        dataset[permuted(box, order)] = data[box].transpose(order)


def set_attributes(node: Any, attributes: Mapping[str, Any]) -> None:
    for key, value in attributes.items():
        if isinstance(value, str):
            encoded = as_unicode(value).encode()
            # NetCDF's own kind of text, where it fits in an object header.
            value = np.bytes_(encoded) if len(encoded) < 60_000 else encoded.decode()
        node.attrs[key] = value


@contextmanager
def writable(path: Path, mode: str, **options: Any) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(path, mode, **options) as file:
            yield file
    except RuntimeError as error:
        # How h5py reports a disk that fills while the file closes.
        raise OSError(str(error)) from error


@contextmanager
def copy_of_input(path: Path, cube: Cube) -> Iterator[Any]:
    assert cube.source
    shutil.copyfile(cube.source.path, path)
    with writable(path, "r+") as file:
        yield file
        _record_history(file, cube)


def retyped(dataset: Any, cube: Cube) -> Any:
    """The dataset itself if it has the cube's type; else an empty one that has, in its place."""
    import h5py

    if dataset.dtype.name == cube.data.dtype.name:
        return dataset
    file = dataset.file
    changes = variables.restated(attributes_of(dataset), cube)
    kept = {
        key: (dataset.attrs[key], dataset.attrs.get_id(key).dtype)
        for key in dataset.attrs
        if key not in changes and key != "DIMENSION_LIST"
    }
    scales = [(axis, scale) for axis, dim in enumerate(dataset.dims) for scale in dim.values()]
    for axis, scale in scales:
        dataset.dims[axis].detach_scale(scale)
    # NeXus files show one dataset under several names.
    names: list[str] = []
    file.visititems_links(
        lambda name, link: (
            names.append(name)
            if isinstance(link, h5py.HardLink) and file[name] == dataset
            else None
        )
    )
    form = ("shape", "chunks", "compression", "compression_opts", "shuffle", "fletcher32")
    options = {key: getattr(dataset, key) for key in form}
    if dataset.maxshape != dataset.shape:
        options["maxshape"] = dataset.maxshape
    for name in names:
        del file[name]
    # Closing the old dataset frees its room in the file for the new one.
    dataset.id.close()
    fill = changes.get("_FillValue")
    new = file.create_dataset(
        names[0], dtype=cube.data.dtype, fillvalue=fill, track_order=True, **options
    )
    for name in names[1:]:
        file[name] = new
    for key, (value, dtype) in kept.items():
        new.attrs.create(key, value, dtype=dtype)
    set_attributes(new, {key: value for key, value in changes.items() if value is not None})
    for axis, scale in scales:
        new.dims[axis].attach_scale(scale)
    return new


def _record_history(file: Any, cube: Cube) -> None:
    if cube.history:
        set_attributes(file, {variables.HISTORY: "\n".join(cube.history)})


def save(path: Path, cube: Cube) -> None:
    source = cube.source
    if source and variables.fits_original(cube, FORMATS):
        with copy_of_input(path, cube) as file:
            store(retyped(file[source.variable], cube), cube.data, source.details["order"])
        return
    if source and source.format in (*FORMATS, "PRISMA"):
        log.warning(
            "the cube's size or metadata changed, so the output holds the cube "
            "but not the other arrays of %s",
            source.path.name,
        )
    own, small = variables.companions(cube)
    dtype, fill = cube.data.dtype, None
    if cube.nodata is not None and can_hold(dtype, cube.nodata):
        fill = own["_FillValue"] = np.array([cube.nodata], dtype)
    with writable(path, "w", track_order=True) as file:
        arrays = {one.name: file.create_dataset(one.name, data=one.load()) for one in small}
        dataset = file.create_dataset(variables.name_for(cube), cube.shape, dtype, fillvalue=fill)
        for axis, name in enumerate(("y", "x", "band")):
            arrays[name].make_scale(name)
            dataset.dims[axis].attach_scale(arrays[name])
        for one in small:
            set_attributes(arrays[one.name], one.attributes)
            if one.dimensions not in ((), (one.name,)):
                arrays[one.name].dims[0].attach_scale(arrays["band"])
        set_attributes(dataset, own)
        _record_history(file, cube)
        store(dataset, cube.data, BIP)
