"""The CF conventions for missing values, packing and coordinates, read and written."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Georeference, as_unicode
from hushcube.formats import georeferencing, grid_mapping, portable
from hushcube.formats.casting import can_hold, is_nodata
from hushcube.formats.contract import Request
from hushcube.formats.rasters import Flagged, interleave_of
from hushcube.formats.variables import (
    Axes,
    Variable,
    VariableRaster,
    axes_of,
    band_metadata,
    choose,
    is_cube_shaped,
    text_of,
    with_attribute_arrays,
)

HISTORY = "hushcube_history"
DIMENSIONS = ("y", "x", "band")
_FILLS = ("_FillValue", "missing_value", "nodata", "Data_Ignore_Value")
_LIMITS = ("valid_range", "valid_min", "valid_max", "actual_range")
_PACKING = {"gains": "scale_factor", "offsets": "add_offset"}
# NetCDF's own. It has none for bytes, all of whose values may be data.
DEFAULT_FILLS = {
    "int16": -32767,
    "uint16": 65535,
    "int32": -2147483647,
    "uint32": 4294967295,
    "float32": 9.969209968386869e36,
    "float64": 9.969209968386869e36,
}
# How the container works, or what a field of the cube already says. On a swath, the last two
# describe the map that it could be projected to.
RESERVED = re.compile(
    r"_.*|hushcube.*|DIMENSION_(LIST|LABELS)|grid_mapping|coordinates|wavelengths?(_units)?|fwhm|"
    + "|".join([*_FILLS, *_LIMITS, *_PACKING.values(), "geotransform", "spatial_ref"])
)


def read(request: Request, variables: Sequence[Variable], root: Mapping[str, Any]) -> Cube:
    """The cube among a file's variables, whether they follow the conventions or none."""
    chosen = choose(request, variables, [v for v in variables if is_cube_shaped(v, request.flat)])
    described = with_attribute_arrays(variables, chosen, root)
    axes, stated = axes_of(chosen, described, request.band_axis)
    data = VariableRaster(request.path, chosen, axes)
    mask = _invalid_samples(data)
    details = {
        "parts": [(data, None)],
        "order": axes.order,
        "bands assumed": not stated,
        "other arrays": any(len(one.shape) > 1 for one in variables if one is not chosen),
    }
    source = request.source(variable=chosen.name or None, mask=mask, details=details)
    return Cube(data, mask=mask, source=source, **describe(chosen, axes, described, root))


def describe(
    cube: Variable,
    axes: Axes,
    variables: Sequence[Variable],
    root: Mapping[str, Any],
    any_type: bool = False,
) -> dict[str, Any]:
    """The arguments of a Cube. With ``any_type``, our record holds for converted samples too."""
    shape, record = axes.of_cube(cube.shape), cube.text(portable.NAME)
    saved = portable.from_json(record, shape, None if any_type else cube.dtype)
    # Other programs keep the arrays and the CF attributes up to date, but copy our record blindly.
    found = dict(saved) or {"interleave": interleave_of(axes.order)}
    for argument, key in _PACKING.items():
        if len(set(found.get(argument, ()))) == 1:
            del found[argument]
        if len(stated := cube.numbers(key)) in (1, shape[2]):
            found[argument] = np.broadcast_to(stated, shape[2])
    found |= band_metadata(variables, cube, axes)
    found["nodata"] = next(iter(fills_of(cube)), None)
    place = grid_mapping.read(cube, axes, variables, cropped=bool(record) and not saved)
    if place and not _same_grid(place, saved.get("georeference")):
        found["georeference"] = place
    both = {**root, **cube.attributes}
    texts = {key: text_of(value) for key, value in both.items() if not RESERVED.fullmatch(key)}
    found["attributes"] = saved.get("attributes", {}) | texts
    if HISTORY in both:
        found["history"] = tuple(text_of(root.get(HISTORY, both[HISTORY])).splitlines())
    return found


def _same_grid(stated: Georeference, recorded: Georeference | None) -> bool:
    return bool(
        recorded
        and recorded.transform
        and stated.transform
        and georeferencing.same_transform(stated.transform, recorded.transform)
        and (stated.crs == georeferencing.crs_of(recorded) or not stated.crs)
    )


def _as_samples(variable: Variable, key: str) -> list[float]:
    """An attribute's numbers, as they compare with the stored samples."""
    values, dtype = variable.numbers(key), variable.meant_type
    if dtype.kind != variable.dtype.kind:
        low, span = np.iinfo(dtype).min, 2.0 ** (8 * dtype.itemsize)
        values = (values - low) % span + low
    # Limits belong in the packed type, but some producers give them in physical units.
    gain, offset = variable.numbers("scale_factor"), variable.numbers("add_offset")
    is_physical = np.asarray(variable.attributes.get(key, 0)).dtype.kind == "f" != dtype.kind
    if key in _LIMITS and is_physical and len(gain) == 1 and gain[0] > 0:
        values = np.rint((values - (*offset, 0)[0]) / gain[0])
    return list(values.tolist())


def fills_of(variable: Variable) -> list[float]:
    """Every value that marks a missing sample. The first is the cube's nodata."""
    fills = [value for key in _FILLS for value in _as_samples(variable, key)]
    default = DEFAULT_FILLS.get(variable.dtype.name)
    if default and variable.prefilled and "_FillValue" not in variable.attributes:
        fills.append(np.array(default, variable.dtype).astype(variable.meant_type).item())
    return list(dict.fromkeys(map(float, fills)))


def valid_range_of(variable: Variable) -> tuple[float, float] | None:
    both, low, high = (_as_samples(variable, key) for key in _LIMITS[:3])
    if len(both) == 2:
        return both[0], both[1]
    return ((*low, -np.inf)[0], (*high, np.inf)[0]) if low or high else None


def _invalid_samples(data: VariableRaster) -> Flagged | None:
    """Those that are missing without being nodata."""
    fills, limits = fills_of(data.variable), valid_range_of(data.variable)
    if limits is None and not np.isfinite(fills[1:]).any():
        return None
    return Flagged(data.path, [(data, partial(_is_invalid, fills, limits))])


def _is_invalid(fills: list[float], limits: tuple[float, float] | None, block: Array) -> Array:
    invalid = np.zeros(block.shape, bool)
    if limits:
        with np.errstate(over="ignore"):
            invalid |= (block < limits[0]) | (block > limits[1])
    for fill in fills[1:]:
        invalid |= is_nodata(block, fill)
    return invalid & ~is_nodata(block, fills[0]) if fills else invalid


def restated(variable: Variable, cube: Cube) -> dict[str, Any]:
    """The attributes that must change when an array takes the cube's type. None removes one."""
    dtype = cube.data.dtype

    def cast(values: Sequence[float]) -> Array | None:
        fits = values and all(can_hold(dtype, value) for value in values)
        return np.array(values, dtype) if fits else None

    changes: dict[str, Any] = {
        key: cast(_as_samples(variable, key))
        for key in (*_FILLS, *_LIMITS)
        if variable.attributes.get(key) is not None
    }
    nodata = cast([] if cube.nodata is None else [cube.nodata])
    main = next((key for key in _FILLS if key in changes), "_FillValue")
    if len(variable.numbers(main)) < 2 or changes[main] is None:
        changes[main] = nodata
    record = portable.to_json(cube) if portable.NAME in variable.attributes else None
    return changes | {"_Unsigned": None, portable.NAME: record}


def companions(cube: Cube, recorded: Cube | None = None) -> tuple[dict[str, Any], list[Variable]]:
    """What ``describe`` and other CF readers need beside an array of ``DIMENSIONS``.

    The array's attributes, with our record of ``recorded`` or the cube, and the small variables.
    """
    own: dict[str, Any] = {portable.NAME: portable.to_json(recorded or cube)}
    if cube.nodata is not None and can_hold(cube.data.dtype, cube.nodata):
        own["_FillValue"] = cube.data.dtype.type(cube.nodata)
    if "units" in cube.attributes:
        own["units"] = as_unicode(cube.attributes["units"])
    units = {"units": as_unicode(cube.wavelength_units)} if cube.wavelength_units else {}
    good = None if cube.good_bands is None else cube.good_bands.astype("u1")
    lists = [("wavelength", cube.wavelengths, units), ("fwhm", cube.fwhm, units)]
    lists.append(("good_bands", good, {}))
    if _has_one_scale(cube):
        scales = {key: getattr(cube, argument) for argument, key in _PACKING.items()}
        own |= {key: float(values[0]) for key, values in scales.items() if values is not None}
    else:
        rule = {"comment": "physical value = stored value * band_gain + band_offset"}
        lists += [("band_gain", cube.gains, rule), ("band_offset", cube.offsets, rule)]
    small = [
        Variable.of(name, values, notes, "band")
        for name, values, notes in lists
        if values is not None
    ]
    mapping = grid_mapping.variables_for(cube)
    if mapping:
        own["grid_mapping"] = grid_mapping.NAME
    small += [*mapping, Variable.of("band", np.arange(1, cube.shape[2] + 1), {}, "band")]
    if labels := [one.name for one in small if one.name not in DIMENSIONS]:
        own["coordinates"] = " ".join(labels)
    return own, small


def _has_one_scale(cube: Cube) -> bool:
    return all(values is None or len(set(values)) == 1 for values in (cube.gains, cube.offsets))


def losses(cube: Cube) -> list[str]:
    if _has_one_scale(cube):
        return []
    return [
        "other programs apply one scale to all bands, so they will show stored values: "
        "the scale of each band is in the variables band_gain and band_offset"
    ]


def without_attributes(cube: Cube, *keys: str) -> Cube:
    """For a product's own words for what the cube's fields now say."""
    return replace(cube, attributes={k: v for k, v in cube.attributes.items() if k not in keys})
