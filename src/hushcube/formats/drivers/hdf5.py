"""HDF5, and NetCDF-4, which is HDF5 underneath."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Cube, as_unicode
from hushcube.errors import InputError
from hushcube.formats import cf, originals, variables
from hushcube.formats.contract import Output, Request, waiting_in
from hushcube.formats.paths import head
from hushcube.formats.rasters import permuted
from hushcube.formats.variables import Axes, Variable

SUFFIXES = (".nc", ".nc4", ".h5", ".hdf5", ".he5", ".hdf")
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HDF4_SIGNATURE = b"\x0e\x03\x13\x01"
# How NetCDF marks a dimension that has no coordinates.
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."


def recognises(path: Path) -> bool:
    start = head(path)
    return _SIGNATURE in (start[:8], start[512:520])


def holds(path: Path, *names: str) -> bool:
    """Whether this is an HDF5 file with any of these groups or datasets."""
    if not recognises(path):
        return False
    import h5py

    with h5py.File(path, "r") as file:
        return any(name in file for name in names)


def read(request: Request) -> Cube:
    if head(request.path).startswith(_HDF4_SIGNATURE):
        raise InputError(f"{request.path.name} is HDF4: convert it with h4toh5 or gdal_translate")
    return read_among(request, *contents(request.path))


def read_among(request: Request, found: Sequence[Variable], root: Mapping[str, Any]) -> Cube:
    """``found`` and ``root`` are the file's ``contents``, which a product may have amended."""
    cube = cf.read(request, found, root)
    assert cube.source
    for part, _ in cube.source.details["parts"]:
        check_storage(part.variable)
    return cube


def contents(path: Path) -> tuple[list[Variable], dict[str, Any]]:
    """Every dataset, and the attributes of the file."""
    import h5py

    found = []

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            found.append(_variable(path, name, node))

    with h5py.File(path, "r") as file:
        file.visititems(visit)
        root = attributes_of(file)
    return [one for one in found if not one.text("NAME").startswith(_BARE_DIMENSION)], root


def _variable(path: Path, name: str, dataset: Any) -> Variable:
    attributes = attributes_of(dataset)
    scales = [axis[0].name.lstrip("/") if len(axis) else None for axis in dataset.dims]
    scales = [name] if dataset.is_scale and dataset.ndim == 1 else scales
    labels = list(map(variables.text_of, np.ravel(attributes.get("DIMENSION_LABELS", ()))))
    labels = labels if len(labels) == dataset.ndim else [""] * dataset.ndim
    default = cf.DEFAULT_FILLS.get(dataset.dtype.name)
    return Variable(
        name,
        dataset.shape,
        dataset.dtype,
        partial(_fetch, path, name),
        attributes,
        tuple(a or (b or "").rpartition("/")[2] for a, b in zip(labels, scales, strict=True)),
        dataset.chunks if dataset.id.get_create_plist().get_nfilters() else None,
        tuple(scales),
        prefilled=default is not None and bool(dataset.fillvalue == default),
        is_preview=variables.text_of(attributes.get("IMAGE_SUBCLASS")) == "IMAGE_TRUECOLOR",
    )


def _fetch(path: Path, name: str, index: Any) -> Any:
    import h5py

    with h5py.File(path, "r") as file:
        dataset = file[name]
        # Writing to a copy of such a file would change the other files that it points to.
        if dataset.external or dataset.is_virtual:
            raise InputError(
                f"'{name}' in {path.name} points to other files: make it whole with h5repack"
            )
        return dataset[index]


def check_storage(variable: Variable) -> None:
    """Raise now what reading the samples would raise for where they are kept."""
    variable.fetch(slice(0))


def attributes_of(node: Any) -> dict[str, Any]:
    found = {}
    for key in node.attrs:
        # A type that h5py cannot show describes nothing that is used here.
        with suppress(OSError, TypeError):
            if not key.endswith("_LIST") and np.size(value := node.attrs[key]):
                found[key] = value
    return {key: value for key, value in found.items() if type(value).__name__ != "Empty"}


def group_attributes(path: Path, name: str) -> dict[str, Any]:
    import h5py

    with h5py.File(path, "r") as file:
        return attributes_of(file[name]) if name in file else {}


def set_attributes(node: Any, attributes: Mapping[str, Any]) -> None:
    for key, value in attributes.items():
        if isinstance(value, str):
            encoded = as_unicode(value).encode()
            # NetCDF's own kind of text, where it fits in an object header.
            value = np.bytes_(encoded) if len(encoded) < 60_000 else encoded.decode()
        node.attrs[key] = np.atleast_1d(value) if isinstance(value, np.number) else value


@contextmanager
def writable(path: Path, mode: str, **options: Any) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(path, mode, **options) as file:
            yield file
    except RuntimeError as error:
        # How h5py reports a disk that fills while the file closes.
        raise OSError(str(error)) from error


def _save_copy(path: Path, cube: Cube) -> None:
    assert cube.source
    shutil.copyfile(cube.source.path, path)
    with writable(path, "r+") as file:
        replace_samples(file, cube)


def replace_samples(file: Any, cube: Cube) -> None:
    """Put the cube into a file that has the arrays of its input."""
    for part, samples in originals.new_samples(cube):
        dataset = file[part.variable.name]
        if dataset.dtype.name != samples.dtype.name:
            dataset = _retyped(dataset, samples.dtype, cf.restated(part.variable, cube))
        originals.store(dataset, samples, part.axes, dataset.chunks)
    _record_history(file, cube)


def _retyped(dataset: Any, dtype: np.dtype[Any], changes: Mapping[str, Any]) -> Any:
    """An empty dataset of another type, in the place of this one."""
    import h5py

    file = dataset.file
    kept = {
        key: (dataset.attrs[key], dataset.attrs.get_id(key).dtype)
        for key in dataset.attrs
        if key not in changes and key != "DIMENSION_LIST"
    }
    scales = [(axis, scale) for axis, dim in enumerate(dataset.dims) for scale in dim.values()]
    for axis, scale in scales:
        dataset.dims[axis].detach_scale(scale)
    # NeXus files show one dataset under several names.
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    hard = [name for name, link in links.items() if isinstance(link, h5py.HardLink)]
    names = [name for name in hard if file[name] == dataset]
    form = ("shape", "chunks", "compression", "compression_opts", "shuffle", "fletcher32")
    options = {key: getattr(dataset, key) for key in form}
    if dataset.maxshape != dataset.shape:
        options["maxshape"] = dataset.maxshape
    for name in names:
        del file[name]
    # Closing the old dataset frees its room in the file for the new one.
    dataset.id.close()
    fill = changes.get("_FillValue")
    new = file.create_dataset(names[0], dtype=dtype, fillvalue=fill, track_order=True, **options)
    for name in names[1:]:
        file[name] = new
    # First, because HDF5 attaches no scale to a dataset whose attributes call it an image.
    for axis, scale in scales:
        new.dims[axis].attach_scale(scale)
    for key, (value, kind) in kept.items():
        new.attrs.create(key, value, dtype=kind)
    set_attributes(new, {key: value for key, value in changes.items() if value is not None})
    return new


def _record_history(file: Any, cube: Cube) -> None:
    if cube.history:
        set_attributes(file, {cf.HISTORY: "\n".join(cube.history)})


def declare(file: Any, found: Sequence[Variable]) -> None:
    """Create these variables, still empty, and their dimensions, as NetCDF-4 lays them out."""
    for one in found:
        dtype = one.dtype.newbyteorder("=")
        fill = one.attributes.get("_FillValue") if one.is_numeric else None
        if fill is None and one.prefilled:
            fill = cf.DEFAULT_FILLS.get(dtype.name)
        set_attributes(
            file.create_dataset(one.name, one.shape, dtype, fillvalue=fill), one.attributes
        )
    sizes = {n: side for one in found for n, side in zip(one.dimensions, one.shape, strict=True)}
    for name, size in sizes.items():
        if name in file:
            file[name].make_scale(name)
        else:
            file.create_dataset(name, (size,), "f4").make_scale(f"{_BARE_DIMENSION}{size:10}")
    for one in found:
        for axis, name in enumerate(one.dimensions if one.name not in sizes else ()):
            file[one.name].dims[axis].attach_scale(file[name])


def _save_new(path: Path, cube: Cube) -> None:
    own, small = cf.companions(cube)
    order = originals.order_when_new(cube, "HDF5", "NetCDF")
    name, shape = variables.name_for(cube), permuted(cube.shape, order)
    blank = np.broadcast_to(cube.data.dtype.type(0), shape)
    with writable(path, "w", track_order=True) as file:
        declare(file, [*small, Variable.of(name, blank, own, *permuted(cf.DIMENSIONS, order))])
        for one in small:
            file[one.name][...] = one.load()
        originals.store(file[name], cube.data, Axes(order), None)
        _record_history(file, cube)


NEW = Output("NetCDF-4", SUFFIXES, waiting_in(originals.stored_order), _save_new, losses=cf.losses)
COPY = originals.copying(NEW, _save_copy)
