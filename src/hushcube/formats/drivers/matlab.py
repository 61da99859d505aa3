"""MATLAB files of version 5 to 7.3: a 3-D array, or a matrix of bands and pixels."""

import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Source
from hushcube.errors import InputError
from hushcube.formats import originals, portable, variables
from hushcube.formats.contract import Output, Request, details_of, waiting_in
from hushcube.formats.drivers import hdf5, matlab5
from hushcube.formats.paths import head
from hushcube.formats.rasters import (
    BSQ,
    COLUMN_MAJOR,
    Box,
    Converted,
    LazyRaster,
    Order,
    extent,
    permuted,
)
from hushcube.formats.raw import Layout, RawRaster
from hushcube.formats.unpacking import BlockRaster, DeflatedRaster, block_boxes, for_strips
from hushcube.formats.variables import Axes, Variable, VariableRaster

_BANDS_BY_PIXELS: Order = (1, 0, 2)
_SIZE_NAMES = (("nrow", "ncol"), ("nrows", "ncols"), ("rows", "cols"), ("h", "w"))
_LARGEST_BEFORE_HDF5 = 2**31 - 1024


class _MatrixRaster(BlockRaster):
    """A version 7.3 matrix whose pixels run down the columns of the scene."""

    def __init__(self, path: Path, matrix: Variable, shape: tuple[int, ...], order: Order) -> None:
        self.fetch, self.order = matrix.fetch, order
        super().__init__(path, shape, matrix.dtype, order, (shape[0], 1, shape[2]))

    def decode(self, box: Box) -> Array:
        rows = self.shape[0]
        pixels = slice(box[1].start * rows, box[1].stop * rows)
        by_band = self.order == COLUMN_MAJOR
        spectra = self.fetch((box[2], pixels)).T if by_band else self.fetch((pixels, box[2]))
        return np.asarray(spectra.reshape(-1, rows, extent(box)[2]).swapaxes(0, 1)[box[0]])


@dataclass(frozen=True)
class _Choice:
    """Where the cube is."""

    variable: Variable
    # (rows, cols, bands)
    shape: tuple[int, ...]
    order: Order
    # None for a matrix of bands and pixels.
    axes: Axes | None


def _signature(path: Path) -> bytes:
    start = head(path)
    return start[124 : matlab5.HEADER_BYTES] if start.startswith(b"MATLAB") else b""


def recognises(path: Path) -> bool:
    return _signature(path) in (b"\0\1IM", b"\1\0MI")


def is_hdf5(path: Path) -> bool:
    return _signature(path) == b"\0\2IM"


def read(request: Request) -> Cube:
    path = request.path
    endian = {b"\0\1IM": "<", b"\1\0MI": ">"}.get(head(path)[124 : matlab5.HEADER_BYTES])
    if endian is None:
        raise InputError(
            f"{path.name} is not a MATLAB file of version 5 or later: save it again with -v7"
        )
    elements = {one.name: one for one in matlab5.elements(path, endian)}
    found = [
        Variable(name, one.shape, one.dtype, partial(one.load, path))
        for name, one in elements.items()
        if name and one.dtype and one.matlab_class != matlab5.CHAR_CLASS
    ]
    choice = _choose(request, found)
    element = elements[choice.variable.name]
    layout = Layout(choice.shape, choice.variable.dtype, choice.order, element.offset)
    data: LazyRaster = (
        DeflatedRaster(path, layout, element.start + 8)
        if element.compressed
        else RawRaster(path, layout)
    )
    data = for_strips(data, layout.order)
    if element.class_type != data.dtype:
        data = Converted(data, element.class_type)
    record = elements[portable.NAME].load(path) if portable.NAME in elements else None
    return _cube(request, data, choice, found, record, version="5" if endian == "<" else None)


def read_hdf5(request: Request) -> Cube:
    stored = {one.name: one for one in hdf5.contents(request.path)[0]}
    found = [
        replace(one, shape=one.shape[::-1], dimensions=())
        for one in stored.values()
        if not one.name.startswith("#") and one.text("MATLAB_class") != "char"
    ]
    choice = _choose(request, found)
    hdf5.check_storage(dataset := stored[choice.variable.name])
    data = (
        VariableRaster(request.path, dataset, Axes(choice.axes.roles[::-1]))
        if choice.axes
        else _MatrixRaster(request.path, dataset, choice.shape, choice.order)
    )
    record = stored[portable.NAME].load() if portable.NAME in stored else None
    return _cube(request, data, choice, found, record, version="7.3")


def _choose(request: Request, found: Sequence[Variable]) -> _Choice:
    scalars = {one.leaf: one for one in found if math.prod(one.shape) == 1}
    names = next((pair for pair in _SIZE_NAMES if set(pair) <= set(scalars)), ())
    size = tuple(int(np.ravel(scalars[name].load())[0]) for name in names)
    planes = [one for one in found if len(one.shape) == 2 and min(one.shape) > 1]
    matrices = [one for one in planes if size and math.prod(size) in one.shape]
    cubes = [one for one in found if variables.is_cube_shaped(one)]
    no_cube = all(map(variables.is_preview, cubes))
    if request.flat:
        fitting = planes + cubes
    elif no_cube and not matrices and any(max(m.shape) > 20 * min(m.shape) for m in planes):
        raise InputError(
            f"{request.path.name} seems to hold bands x pixels, but not the size of the scene: "
            "save the numbers of rows and columns beside it as nRow and nCol"
        )
    else:
        fitting = cubes + matrices if request.variable or no_cube else cubes
    chosen = variables.choose(request, found, fitting)
    if request.flat or chosen in cubes:
        axes, _ = variables.axes_of(chosen, (), request.band_axis)
        return _Choice(chosen, axes.of_cube(chosen.shape), axes.order[::-1], axes)
    if chosen.shape[1] == math.prod(size):
        return _Choice(chosen, (*size, chosen.shape[0]), _BANDS_BY_PIXELS, None)
    return _Choice(chosen, (*size, chosen.shape[1]), COLUMN_MAJOR, None)


def _cube(
    request: Request,
    data: LazyRaster,
    choice: _Choice,
    found: Sequence[Variable],
    record: Array | None,
    version: str | None,
) -> Cube:
    """``version`` is None where the file's other variables cannot be copied as they are."""
    chosen = choice.variable
    as_cube = replace(chosen, shape=choice.shape)
    metadata = variables.band_metadata(found, as_cube, Axes((0, 1, 2)))
    if record is not None:
        saved = portable.from_json(record.astype("u1").tobytes().decode(), data.shape, chosen.dtype)
        metadata = saved | metadata | {"wavelength_units": saved.get("wavelength_units")}
    details = {
        "matlab": version,
        "stored": (chosen.shape, choice.order),
        "shape": data.shape,
        "other arrays": any(min(one.shape, default=1) > 1 for one in found if one is not chosen),
    }
    if choice.axes:
        assumed = request.band_axis is None and record is None and "wavelengths" not in metadata
        details |= {"order": choice.axes.order, "bands assumed": assumed}
    return Cube(data, source=request.source(variable=chosen.name, details=details), **metadata)


def _version_for(cube: Cube) -> str:
    large = math.prod(cube.shape) * cube.data.dtype.itemsize > _LARGEST_BEFORE_HDF5
    return "7.3" if large or details_of(cube).get("matlab") == "7.3" else "5"


def _is_whole(like: Cube) -> bool:
    """The other variables describe the whole scene, so a part of it goes without them."""
    details = details_of(like)
    same = (details.get("matlab"), details.get("shape")) == (_version_for(like), like.shape)
    return same and like.source is not None and like.source.path.exists()


def _save(path: Path, cube: Cube) -> None:
    original = cube.source if _is_whole(cube) else None
    small = {portable.NAME: np.frombuffer(portable.to_json(cube).encode(), "u1").astype("u2")}
    lists = {} if original else {"wavelengths": cube.wavelengths, "fwhm": cube.fwhm}
    small |= {name: values for name, values in lists.items() if values is not None}
    (_save_hdf5 if _version_for(cube) == "7.3" else _save_elements)(path, cube, original, small)


def _stored_form(cube: Cube, original: Source | None) -> tuple[str, tuple[int, ...], Order]:
    if original and original.variable:
        shape, order = original.details["stored"]
        return original.variable, shape, order
    axes = originals.order_when_new(cube, "MATLAB", "MATLAB 7.3")
    return variables.name_for(cube), permuted(cube.shape, axes), axes[::-1]


def _order_for(like: Cube) -> Order:
    """Samples wait in an order from which the pieces below are quick to read."""
    slowest = _stored_form(like, like.source if _is_whole(like) else None)[2][0]
    return BSQ if slowest == 2 else (0, 1, 2)


def _pieces(cube: Cube, order: Order) -> Iterator[Array]:
    block = [1 if axis == order[0] else side for axis, side in enumerate(cube.shape)]
    for box in block_boxes(cube.shape, cube.data.dtype, tuple(block)):
        yield cube.data[box].transpose(order)


def _save_elements(
    path: Path, cube: Cube, original: Source | None, small: dict[str, Array]
) -> None:
    name, shape, order = _stored_form(cube, original)
    with path.open("wb") as file:
        file.write(matlab5.file_header("5.0"))
        matlab5.write_element(file, name, shape, cube.data.dtype, _pieces(cube, order))
        for key, values in small.items():
            text = matlab5.CHAR_CLASS if key == portable.NAME else None
            matlab5.write_element(file, key, (1, len(values)), values.dtype, iter([values]), text)
        if original:
            for element in matlab5.elements(original.path, "<"):
                start = file.tell()
                if element.name not in (name, *small):
                    matlab5.copy_element(original.path, element, file)
                # The nameless element holds the file's objects, and the header says where it is.
                if not element.name:
                    file.seek(116)
                    file.write(start.to_bytes(8, "little"))
                    file.seek(0, 2)


def _save_hdf5(path: Path, cube: Cube, original: Source | None, small: dict[str, Array]) -> None:
    name, shape, order = _stored_form(cube, original)
    if original:
        shutil.copyfile(original.path, path)
    options = {"mode": "r+"} if original else {"mode": "w", "userblock_size": 512}
    with hdf5.writable(path, **options) as file:

        def create(key: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
            if key in file:
                del file[key]
            dataset = file.create_dataset(key, shape[::-1], dtype)
            is_text = key == portable.NAME
            _set_class(dataset, "char" if is_text else matlab5.TYPES[dtype.str[1:]][0])
            if is_text:
                dataset.attrs["MATLAB_int_decode"] = np.int32(2)
            return dataset

        dataset, done = create(name, shape, cube.data.dtype), 0
        # The pieces follow each other along the first axis that is longer than 1.
        outer = (0,) * int(np.argmax(np.array(dataset.shape) > 1))
        for piece in _pieces(cube, order):
            slab = piece.reshape(-1, *dataset.shape[len(outer) + 1 :])
            dataset[*outer, done : done + len(slab)] = slab
            done += len(slab)
        for key, values in small.items():
            create(key, (1, len(values)), values.dtype)[:, 0] = values
    with path.open("r+b") as file:
        file.write(matlab5.file_header("7.3"))


def _set_class(dataset: Any, name: str) -> None:
    """As null-terminated text, which is the only kind that matio reads."""
    from h5py import h5a, h5s, h5t

    text = h5t.C_S1.copy()
    text.set_size(len(name))
    attribute = h5a.create(dataset.id, b"MATLAB_class", text, h5s.create(h5s.SCALAR))
    attribute.write(np.array(name, "S"), text)


NEW = Output("MATLAB", (".mat",), waiting_in(_order_for), _save)
COPY = NEW._replace(suits=_is_whole, is_copy=True)
