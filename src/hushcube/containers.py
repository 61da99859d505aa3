"""The kinds of object that hold a cube in Python, to ``Cube`` and back."""

import sys
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from hushcube.cube import Cube, checked_band_axis
from hushcube.errors import InputError, OptionError

Dress = Callable[[Cube], Any]


def as_cube(source: Any) -> Cube:
    """View an array, a masked array, a Dask array or an xarray ``DataArray`` as a ``Cube``."""
    return unwrap(source)[0]


def unwrap(source: Any, band_axis: int | None = None) -> tuple[Cube, Dress]:
    """The cube in ``source``, and a function that dresses a result as ``source`` is.

    ``band_axis`` says which axis of an array holds the bands, if not the last.
    """
    band_axis = checked_band_axis(band_axis)
    if isinstance(source, Cube):
        if band_axis is not None:
            raise OptionError("a Cube has its bands last: give band_axis to hushcube.read instead")
        return source, lambda result: result
    if isinstance(source, str | PathLike):
        raise InputError(f"expected a cube, not a file name: pass hushcube.read({str(source)!r})")
    if _is(source, "xarray", "Dataset"):
        raise InputError(f"pass one variable of the Dataset: it has {list(source.data_vars)}")
    if _is(source, "xarray", "DataArray"):
        return _unwrap_xarray(source, band_axis)
    if band_axis is not None:
        array = _checked(source if is_lazy(source) else np.asanyarray(source))
        cube, dress = unwrap(np.moveaxis(array, band_axis, 2))
        cube = replace(cube, interleave=("bsq", "bil", "bip")[band_axis])
        return cube, lambda result: np.moveaxis(dress(result), 2, band_axis)
    if is_lazy(source):
        return _unwrap_dask(source)
    if isinstance(source, np.ma.MaskedArray):
        mask = np.ma.getmaskarray(source)
        return Cube(_checked(source.data), mask=mask), lambda result: np.ma.MaskedArray(
            np.asarray(result.data),
            np.broadcast_to(np.asarray(result.mask), source.shape).copy(),
            fill_value=source.fill_value,
        )
    return Cube(_checked(np.asarray(source))), lambda result: result.data


def is_lazy(data: Any) -> bool:
    return _is(data, "dask.array", "Array")


def _is(thing: Any, module: str, name: str) -> bool:
    # Whoever holds such an object has imported its library; we need not.
    return module in sys.modules and isinstance(thing, getattr(sys.modules[module], name))


def _checked(array: Any) -> Any:
    if array.ndim != 3 or 0 in array.shape:
        raise InputError(
            f"a cube has shape (rows, cols, bands), but this array has shape {array.shape}"
        )
    if array.dtype.kind not in "iuf":
        raise InputError(f"a cube holds real numbers, but this array holds {array.dtype}")
    return array


def _unwrap_dask(source: Any) -> tuple[Cube, Dress]:
    if np.isnan(source.shape).any():
        raise InputError("the Dask array's shape is unknown: call compute_chunk_sizes() first")
    if not isinstance(source._meta, np.ma.MaskedArray):
        return Cube(_checked(source)), lambda result: result.data
    import dask.array as da

    def masked(result: Cube) -> Any:
        mask = da.broadcast_to(result.mask, source.shape).rechunk(da.asarray(result.data).chunks)
        return da.ma.masked_array(result.data, mask)

    return Cube(_checked(da.ma.getdata(source)), mask=da.ma.getmaskarray(source)), masked


def _unwrap_xarray(source: Any, band_axis: int | None) -> tuple[Cube, Dress]:
    from hushcube.formats.labelled import from_xarray, with_history

    ordered, metadata = from_xarray(_checked(source), band_axis)
    bare, dress = unwrap(ordered.data)
    cube = replace(bare, **metadata)

    def labelled(result: Cube) -> Any:
        array = ordered.copy(data=dress(result)).transpose(*source.dims)
        if result.data.dtype.kind != "f" and result.nodata != cube.nodata:
            array.attrs["_FillValue"] = result.nodata
        return with_history(array, result)

    return cube, labelled
