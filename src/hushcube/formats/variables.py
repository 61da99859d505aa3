"""Files of named arrays (HDF5, NetCDF, Zarr, MATLAB): which is the cube, and what describes it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Georeference, as_unicode
from hushcube.errors import InputError, OptionError
from hushcube.formats import georeferencing, portable
from hushcube.formats.casting import can_hold
from hushcube.formats.rasters import BIP, Order, interleave_of, inverse, permuted

HISTORY = "hushcube_history"
_WAVELENGTHS = re.compile(
    r"wavelengths?(_?[nu]m)?|wave|waves|wavelen|wvl?s?|wls?|wav|lambda|(band_?)?cent(er|re)s|bands?"
)
_BAND_AXIS = re.compile(r".*(band|wave|spectr|channel).*|wvl|wl|lambda")
_COLUMN_AXIS = re.compile(r"x|lon(gitude)?|easting|col(umn)?s?|samples?|crosstrack")
_ROW_AXIS = re.compile(r"y|lat(itude)?|northing|rows?|lines?|downtrack")
_FILLS = ("_FillValue", "missing_value", "nodata", "Data_Ignore_Value")
_LIMITS = ("valid_range", "valid_min", "valid_max", "actual_range")
# How the container works, or what a field of the cube already says.
_NOT_ATTRIBUTES = re.compile(
    r"_.*|hushcube.*|DIMENSION_(LIST|LABELS)|scale_factor|add_offset|grid_mapping|coordinates|"
    + "|".join([*_FILLS, "wavelengths?(_units)?", "fwhm"])
)


@dataclass(frozen=True, eq=False)
class Variable:
    """One array of real numbers. ``load`` works only while the file is open."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[], Any]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    dimensions: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, values: Array, attributes: Mapping[str, Any], *axes: str) -> "Variable":
        return cls(name, values.shape, values.dtype, values.copy, attributes, axes)

    @property
    def leaf(self) -> str:
        return self.name.rpartition("/")[2].lower()


def choose(
    path: Path, variables: Sequence[Variable], wanted: str | None, fitting: Sequence[Variable]
) -> Variable:
    """The variable asked for, or else the only one of those that could be the cube."""

    def listed(some: Sequence[Variable]) -> str:
        names = [f"{one.name} ({' x '.join(map(str, one.shape))})" for one in some[:12]]
        return ", ".join(names + ["..."] * (len(some) > 12)) or "no numeric array"

    if wanted is None:
        # Previews and error bars travel with many a cube, and are never what is meant.
        main = [one for one in fitting if not re.fullmatch("rgb|.*_uncertainty", one.leaf)]
        found = main or list(fitting)
    else:
        found = [one for one in variables if one.name == wanted.strip("/")]
        found = found or [one for one in variables if one.leaf == wanted.lower()]
        if not found:
            names = listed(fitting or variables)
            raise OptionError(f"{path.name} has no variable '{wanted}': choose from {names}")
    if len(found) > 1:
        raise InputError(
            f"{path.name} holds several arrays that fit: {listed(found)}; choose with --variable"
        )
    if not found or found[0] not in fitting:
        shown = found or [one for one in variables if len(one.shape) > 1] or variables
        raise InputError(
            f"{path.name} holds no cube{' there' * bool(found)}, only {listed(shown)}: "
            "a cube needs a 3-D array of rows, columns and bands, not a 2-D image"
        )
    return found[0]


def text_of(value: Any) -> str:
    words = [
        as_unicode(word.decode("utf-8", "surrogateescape"))
        if isinstance(word, bytes)
        else str(word)
        for word in np.ravel(np.asarray(value, object)).tolist()
    ]
    return words[0] if len(words) == 1 else "{" + ", ".join(words) + "}"


def _per_band(variables: Sequence[Variable], pattern: Any, bands: int) -> Variable | None:
    found = [
        one
        for one in variables
        if re.fullmatch(pattern, one.leaf) and bands in one.shape and np.prod(one.shape) == bands
    ]
    return min(found, key=lambda one: one.leaf.startswith("band"), default=None)


def band_metadata(variables: Sequence[Variable], bands: int) -> dict[str, Any]:
    """The arguments of a Cube that arrays of one value per band give."""
    found: dict[str, Any] = {}
    if centres := _per_band(variables, _WAVELENGTHS, bands):
        values = _floats(centres.load())
        # A variable called 'band' as often holds band numbers, or nothing but zeros.
        numbered = values.min() <= 0 or (values.min() < 200 and (values == values.round()).all())
        if not (centres.leaf.startswith("band") and numbered):
            units = {key.lower(): value for key, value in centres.attributes.items()}.get("units")
            found["wavelengths"] = values
            found["wavelength_units"] = None if units is None else text_of(units)
    for argument, pattern in (("fwhm", "fwhms?"), ("good_bands", "good_(wavelengths|bands)|bbl")):
        if match := _per_band(variables, pattern, bands):
            found[argument] = _floats(match.load())
    return found


def _floats(values: Any) -> Array:
    return np.asarray(values, float).ravel()


def with_attribute_arrays(
    variables: Sequence[Variable], *owners: Mapping[str, Any]
) -> list[Variable]:
    """Some programs keep wavelengths in an attribute instead of an array."""
    found = list(variables)
    for attributes in owners:
        units = (
            {"units": attributes["wavelength_units"]} if "wavelength_units" in attributes else {}
        )
        for name, value in attributes.items():
            if isinstance(value, np.ndarray | list) and all(
                isinstance(item, int | float | np.number) for item in value
            ):
                found.append(Variable.of(name, np.array(value), units))
    return found


def axis_order(
    shape: tuple[int, ...], dimensions: Sequence[str], variables: Sequence[Variable]
) -> Order:
    """By the dimensions' names, else by the count of wavelengths, else bands last."""
    names = [str(name).lower() for name in dimensions]
    named = [axis for axis, name in enumerate(names) if _BAND_AXIS.fullmatch(name)]
    other = [
        a for a, n in enumerate(names) if not (_ROW_AXIS.fullmatch(n) or _COLUMN_AXIS.fullmatch(n))
    ]
    counted = [axis for axis in (2, 0, 1) if _per_band(variables, _WAVELENGTHS, shape[axis])]
    band = (named or (other if len(other) == 1 else counted) or [2])[0]
    row, col = (axis for axis in range(3) if axis != band)
    if names and _COLUMN_AXIS.fullmatch(names[row]) and _ROW_AXIS.fullmatch(names[col]):
        row, col = col, row
    return inverse((row, col, band))


def describe(
    path: Path,
    variables: Sequence[Variable],
    root: Mapping[str, Any],
    wanted: str | None,
    flat: bool,
) -> tuple[Variable, Order, dict[str, Any]]:
    """The cube of a file that follows the CF conventions or none: its variable, order, metadata."""
    ranks = (2, 3) if flat else (3,)
    cube = choose(path, variables, wanted, [one for one in variables if len(one.shape) in ranks])
    if len(cube.shape) == 2:
        return cube, BIP, {}
    variables = with_attribute_arrays(variables, cube.attributes, root)
    order = axis_order(cube.shape, cube.dimensions, variables)
    bands = cube.shape[order.index(2)]
    own = cube.attributes
    found = band_metadata(variables, bands) | {"interleave": interleave_of(order)}
    fill = next((own[key] for key in _FILLS if own.get(key) is not None), None)
    found["nodata"] = None if fill is None else float(np.ravel(fill)[0])
    for argument, key in (("gains", "scale_factor"), ("offsets", "add_offset")):
        if key in own:
            found[argument] = np.broadcast_to(_floats(own[key]), bands)
    found["georeference"] = _georeference(cube, order, variables)
    found["attributes"] = {
        key: text_of(value)
        for key, value in {**root, **own}.items()
        # On a swath, these two describe the map that it could be projected to.
        if not _NOT_ATTRIBUTES.fullmatch(key) and key not in ("geotransform", "spatial_ref")
    }
    shape = permuted(cube.shape, inverse(order))
    if saved := portable.from_json(text_of(own.get(portable.NAME, "")), shape, cube.dtype):
        # Other programs keep the arrays up to date, but copy our record blindly.
        stated: Any = found["georeference"]
        recorded = saved.get("georeference")
        if stated and not (
            recorded
            and recorded.transform
            and georeferencing.same_transform(stated.transform, recorded.transform)
        ):
            saved["georeference"] = stated
        found = saved | band_metadata(variables, bands) | {"nodata": found["nodata"]}
    if HISTORY in root:
        found["history"] = tuple(text_of(root[HISTORY]).splitlines())
    return cube, order, found


def _georeference(
    cube: Variable, order: Order, variables: Sequence[Variable]
) -> Georeference | None:
    named = {one.leaf: one for one in variables}
    axes = [
        named.get(name.lower()) for name in permuted(cube.dimensions or ("",) * 3, inverse(order))
    ]
    mapping = named.get(text_of(cube.attributes.get("grid_mapping", "spatial_ref")).lower())
    words = mapping.attributes if mapping else {}
    crs = next((text_of(words[key]) for key in ("crs_wkt", "spatial_ref") if key in words), None)
    row, col, _ = axes
    if not row or not col or (row.shape + col.shape) != permuted(cube.shape, inverse(order))[:2]:
        return None
    if crs is None and row.leaf.startswith("lat"):
        crs = "EPSG:4326"
    steps = []
    for centres in (_floats(col.load()), _floats(row.load())):
        step = (centres[-1] - centres[0]) / max(len(centres) - 1, 1)
        if not crs or not step or not np.allclose(np.diff(centres), step, rtol=0.02, atol=0):
            return None
        steps.append((float(step), float(centres[0] - step / 2)))
    (width, left), (height, top) = steps
    return Georeference((width, 0.0, left, 0.0, height, top), crs)


def companions(cube: Cube) -> tuple[dict[str, Any], list[Variable]]:
    """What ``describe`` and other CF readers need beside a (y, x, band) array.

    The array's attributes, and the small variables.
    """
    rows, cols, bands = cube.shape
    own: dict[str, Any] = {portable.NAME: portable.to_json(cube)}
    for key, values in (("scale_factor", cube.gains), ("add_offset", cube.offsets)):
        if values is not None and len(set(values)) == 1:
            own[key] = float(values[0])
    if "units" in cube.attributes:
        own["units"] = as_unicode(cube.attributes["units"])
    units = {"units": as_unicode(cube.wavelength_units)} if cube.wavelength_units else {}
    lists = {"wavelength": cube.wavelengths, "fwhm": cube.fwhm}
    small = [
        Variable.of(name, values, units, "band")
        for name, values in lists.items()
        if values is not None
    ]
    if cube.good_bands is not None:
        small.append(Variable.of("good_bands", cube.good_bands.astype("u1"), {}, "band"))
    axes: dict[str, Array] = {
        "y": np.arange(rows),
        "x": np.arange(cols),
        "band": np.arange(1, bands + 1),
    }
    words: dict[str, dict[str, str]] = {name: {} for name in axes}
    place = cube.georeference
    if place and place.transform and not any(place.transform[1:4:2]):
        width, _, left, _, height, top = place.transform
        axes |= {"x": left + (axes["x"] + 0.5) * width, "y": top + (axes["y"] + 0.5) * height}
        words |= {
            n: {"axis": n.upper(), "standard_name": f"projection_{n}_coordinate"} for n in "xy"
        }
        if crs := georeferencing.crs_of(place):
            own["grid_mapping"] = "spatial_ref"
            small.append(Variable.of("spatial_ref", np.zeros((), "i4"), {"crs_wkt": crs}))
    if small:
        own["coordinates"] = " ".join(one.name for one in small)
    return own, small + [Variable.of(name, axes[name], words[name], name) for name in axes]


def fits_original(cube: Cube, formats: tuple[str, ...]) -> bool:
    """Whether only the samples or their type changed, so a copy of the input can take them."""
    source = cube.source
    if not source or source.format not in formats or source.cropped or not source.path.exists():
        return False
    return bool(source.details.get("fingerprint") == _fingerprint(cube))


def with_fingerprint(cube: Cube) -> Cube:
    assert cube.source
    details = {**cube.source.details, "fingerprint": _fingerprint(cube)}
    return replace(cube, source=replace(cube.source, details=details))


def _fingerprint(cube: Cube) -> str:
    untyped = np.broadcast_to(False, cube.shape)
    return portable.to_json(replace(cube, data=untyped, history=(), nodata=None))


def restated(attributes: Mapping[str, Any], cube: Cube) -> dict[str, Any]:
    """The attributes that must change when an array takes the cube's type. None removes one."""
    dtype = cube.data.dtype

    def cast(values: Any) -> Array | None:
        return np.array(values, dtype) if all(can_hold(dtype, one) for one in values) else None

    changes = {key: cast(_floats(attributes[key])) for key in _LIMITS if key in attributes}
    fills = [key for key in _FILLS if attributes.get(key) is not None] or ["_FillValue"]
    changes |= {key: cast(_floats(attributes[key])) for key in fills[1:]}
    changes[fills[0]] = None if cube.nodata is None else cast([cube.nodata])
    record = portable.to_json(cube) if portable.NAME in attributes else None
    return changes | {portable.NAME: record}


def name_for(cube: Cube) -> str:
    """The name that the input gave its cube, if any format can take it."""
    name = ((cube.source and cube.source.variable) or "").rpartition("/")[2]
    taken = _WAVELENGTHS.fullmatch(name) or name in ("x", "y", "fwhm", portable.NAME)
    return name if re.fullmatch(r"[A-Za-z]\w{0,62}", name, re.ASCII) and not taken else "cube"
