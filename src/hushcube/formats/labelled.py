"""A cube as an xarray ``DataArray``, and back, by the conventions that NetCDF files follow."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, as_unicode
from hushcube.errors import InputError, MissingExtraError
from hushcube.formats import cf, grid_mapping, portable
from hushcube.formats.casting import spare_value, to_stored
from hushcube.formats.variables import Variable, axes_of, name_for, with_attribute_arrays
from hushcube.tiling.windows import strips

log = logging.getLogger(__name__)

_BAND_NAMES = "band_name"
_BAND_TAG = "tag_"
# How rioxarray lists what differs from band to band.
_RIOXARRAY_LISTS = {"scales": "gains", "offsets": "offsets", "long_name": "band_names"}


def to_xarray(cube: Cube) -> Any:
    try:
        import xarray
    except ImportError:
        raise MissingExtraError("Cube.to_xarray", "xarray") from None
    import dask.array as da

    data = _in_strips(cube.data)
    if cube.mask is not None:
        if cube.nodata is None:
            cube = replace(cube, nodata=spare_value(cube.data.dtype))
            data = data.map_blocks(to_stored, data.dtype, cube.nodata, meta=data._meta)
        data = da.where(_in_strips(cube.mask), data.dtype.type(cube.nodata), data)
    # The record holds only what has no other place, since xarray does not keep it up to date.
    reserved = {key: text for key, text in cube.attributes.items() if cf.RESERVED.fullmatch(key)}
    rest = Cube(
        cube.data, georeference=cube.georeference, interleave=cube.interleave, attributes=reserved
    )
    own, small = cf.companions(cube, rest)
    own.pop("coordinates", None)
    coordinates: dict[str, Any] = {
        one.name: (one.dimensions, one.load(), one.attributes) for one in small
    }
    texts = {_BAND_TAG + key: values for key, values in cube.band_attributes.items()}
    for name, values in (
        texts | ({_BAND_NAMES: cube.band_names} if cube.band_names else {})
    ).items():
        coordinates[name] = (("band",), np.array([as_unicode(text) for text in values]), {})
    transform = cube.georeference and cube.georeference.transform
    if transform and grid_mapping.is_rotated(transform):
        row, col = da.arange(cube.shape[0])[:, None], da.arange(cube.shape[1])
        x, y = grid_mapping.centres(transform, row, col)
        coordinates |= {"xc": (("y", "x"), x), "yc": (("y", "x"), y)}
    words = {k: as_unicode(text) for k, text in cube.attributes.items() if k not in reserved}
    array = xarray.DataArray(data, coordinates, cf.DIMENSIONS, name_for(cube), words | own)
    if cube.source:
        array.encoding["source"] = str(cube.source.path)
    return with_history(array, cube)


def _in_strips(raster: Any) -> Any:
    import dask.array as da

    if isinstance(raster, da.Array):
        return raster
    chunks = (strips(raster.shape)[0].bottom, -1, -1)
    return da.from_array(raster, chunks, name=False, meta=np.empty((0, 0, 0), raster.dtype))


def with_history(array: Any, cube: Cube) -> Any:
    """An array that came from a cube also carries its history."""
    if cube.history and portable.NAME in array.attrs:
        array.attrs[cf.HISTORY] = as_unicode("\n".join(cube.history))
    return array


def from_xarray(array: Any, band_axis: int | None = None) -> tuple[Any, dict[str, Any]]:
    """The array as (rows, cols, bands), and the arguments of a Cube that its labels give."""
    if getattr(array, "ndim", None) != 3:
        found = list(array.data_vars) if hasattr(array, "data_vars") else array.dims
        raise InputError(f"pass one variable of rows, columns and bands: this has {found}")
    attributes = {str(key): value for key, value in array.attrs.items()}
    lists = {
        argument: attributes.pop(key)
        for key, argument in _RIOXARRAY_LISTS.items()
        if isinstance(attributes.get(key), tuple)
    }
    if "grid_mapping" in array.encoding:
        attributes.setdefault("grid_mapping", array.encoding["grid_mapping"])
    cube = replace(_variable("", array), attributes=attributes)
    coordinates = [_variable(str(name), values) for name, values in array.coords.items()]
    variables = with_attribute_arrays(coordinates, cube, {})
    axes, stated = axes_of(cube, variables, band_axis)
    if not stated:
        raise InputError(
            f"cannot tell which of the dimensions {array.dims} holds the bands: "
            "rename it to 'band' or 'wavelength'"
        )
    ordered = array.transpose(*axes.of_cube(array.dims))
    found = cf.describe(cube, axes, variables, {}, any_type=True)
    # xarray has turned the fill into NaN.
    decoded = array.dtype.kind == "f" and array.encoding.get("_FillValue") is not None
    if found["nodata"] is None and decoded:
        found["nodata"] = np.nan
    texts = {
        one.name: tuple(map(str, one.load().tolist()))
        for one in coordinates
        if one.dtype.kind in "UO" and one.dimensions == (ordered.dims[2],)
    }
    for name, values in lists.items():
        if picked := _of_these_bands(values, ordered, name):
            found[name] = picked
    if names := texts.pop(_BAND_NAMES, None) or found.get("band_names"):
        found["band_names"] = [str(name or "") for name in names]
    found["band_attributes"] = {name.removeprefix(_BAND_TAG): tags for name, tags in texts.items()}
    # rioxarray states a scale also where the file has none.
    if (set(found.get("gains", ())), set(found.get("offsets", ()))) == ({1}, {0}):
        del found["gains"], found["offsets"]
    return ordered, found


def _of_these_bands(values: tuple[Any, ...], ordered: Any, what: str) -> list[Any] | None:
    """rioxarray leaves its lists whole when bands are picked, but the band numbers say which."""
    numbers = ordered[ordered.dims[2]].to_numpy()
    if numbers.dtype.kind in "iu" and 1 <= numbers.min() <= numbers.max() <= len(values):
        return [values[number - 1] for number in numbers]
    if len(values) == len(numbers):
        return list(values)
    log.warning(
        "the array's %s are left out: it lists %d for %d bands", what, len(values), len(numbers)
    )
    return None


def _variable(name: str, array: Any) -> Variable:
    dimensions = tuple(map(str, array.dims))
    return Variable(
        name, array.shape, array.dtype, partial(_values, array), array.attrs, dimensions
    )


def _values(array: Any, index: Any) -> Array:
    return np.asarray(array.variable[index])
