"""Files of named arrays (HDF5, NetCDF, Zarr, MATLAB): which is the cube, and which way it lies."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, as_unicode, is_spectral_unit, to_nanometres
from hushcube.errors import InputError, OptionError
from hushcube.formats import portable
from hushcube.formats.contract import Request
from hushcube.formats.rasters import Box, Order, inverse
from hushcube.formats.unpacking import BlockRaster

log = logging.getLogger(__name__)

_WAVELENGTHS = re.compile(
    r"wavelengths?(_?[nu]m|_3d)?|wave|waves|wavelen|wvl?s?|wls?|wav|lambda|"
    r"(band_?)?cent(er|re)s|bands?"
)
_BAND_AXIS = re.compile(r".*(band|wave|spectr|channel).*|(wvl|wl|lambda).*")
_COLUMN_AXIS = re.compile(r"x|lon(gitude)?|easting|col(umn)?s?|samples?|crosstrack|pixels.*")
_ROW_AXIS = re.compile(r"y|lat(itude)?|northing|rows?|(number_of_)?lines?|downtrack|scans")
_LONGEST_NANOMETRES = 1e5
# These travel with many a cube, and are never what is meant.
_NEVER_THE_CUBE = re.compile(
    r"(.*/)?((rgb|previews?|thumbnails?|quicklooks?|browse)(/.*)?|.*_(unc|uncertainty))"
)
# These yield to any other array.
_SELDOM_THE_CUBE = re.compile(
    r"(?<![a-z])(rgb|preview|thumbnail|quicklook|qual|quality|masks?|flags?|labels|errors?|"
    r"variance|ancillary)(?![a-z])"
)


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    # Reads the part at an index. It is picklable, and keeps no file open.
    fetch: Callable[[Any], Any]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    dimensions: tuple[str, ...] = ()
    # The blocks that are decoded whole, if any are.
    chunks: tuple[int, ...] | None = None
    # For each axis, the name of the variable that is attached to it as its scale, if any.
    scales: tuple[str | None, ...] = ()
    # Whether parts that were never written hold NetCDF's default fill value.
    prefilled: bool = False
    # A picture or a smaller copy of another array, by the file's own account.
    is_preview: bool = False

    @classmethod
    def of(cls, name: str, values: Array, attributes: Mapping[str, Any], *axes: str) -> "Variable":
        return cls(name, values.shape, values.dtype, values.__getitem__, attributes, axes)

    @property
    def leaf(self) -> str:
        return self.name.rpartition("/")[2].lower()

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "buif"

    @property
    def long_axes(self) -> int:
        return sum(side != 1 for side in self.shape)

    @property
    def meant_type(self) -> np.dtype[Any]:
        """Classic NetCDF has no unsigned types, so an attribute says how to take the bits."""
        kind = {"true": "u", "false": "i"}.get(self.text("_Unsigned").lower())
        is_whole = self.dtype.kind in "iu"
        return np.dtype(f"{kind}{self.dtype.itemsize}" if kind and is_whole else self.dtype.name)

    def load(self) -> Array:
        return np.asarray(self.fetch(...))

    def text(self, key: str) -> str:
        return text_of(self.attributes.get(key, ""))

    def numbers(self, key: str) -> Array:
        """Of an attribute: none if it is absent or not numbers."""
        value = self.attributes.get(key)
        try:
            return np.asarray(() if value is None else value, float).ravel()
        except (TypeError, ValueError):
            return np.empty(0)

    def unpacked(self) -> Array:
        """The values of a small variable, with its scale and offset applied."""
        gain, offset = (*self.numbers("scale_factor"), 1)[0], (*self.numbers("add_offset"), 0)[0]
        return np.asarray(self.load().astype(self.meant_type).astype(float) * gain + offset)


def text_of(value: Any) -> str:
    words = [
        as_unicode(word.decode("utf-8", "surrogateescape"))
        if isinstance(word, bytes)
        else str(word)
        for word in np.ravel(np.asarray(value, object)).tolist()
    ]
    return words[0] if len(words) == 1 else "{" + ", ".join(words) + "}"


def is_cube_shaped(variable: Variable, flat: bool = False) -> bool:
    least = 2 if flat else 3
    return variable.is_numeric and len(variable.shape) >= least and variable.long_axes <= 3


def is_preview(variable: Variable) -> bool:
    return variable.is_preview or bool(_NEVER_THE_CUBE.fullmatch(variable.name.lower()))


def choose(
    request: Request, variables: Sequence[Variable], fitting: Sequence[Variable]
) -> Variable:
    """The variable asked for, or else the likeliest of those that could be the cube."""
    name, wanted = request.path.name, request.variable
    variables = [one for one in variables if one.is_numeric]
    if wanted is None:
        found = _likeliest([one for one in fitting if request.flat or not is_preview(one)])
        if fitting and not found:
            raise InputError(
                f"{name} holds no scene, only the preview or uncertainty {_listed(fitting)}: "
                "give the scene's file, or choose this array with --variable"
            )
    else:
        found = [one for one in variables if one.name == wanted.strip("/")]
        found = found or [one for one in variables if one.leaf == wanted.lower()]
        if not found:
            names = _listed(fitting or variables)
            raise OptionError(f"{name} has no variable '{wanted}': choose from {names}")
    if len(found) > 1:
        raise InputError(
            f"{name} holds several arrays that fit: {_listed(found)}; choose with --variable"
        )
    if not found or found[0] not in fitting:
        shown = found or [one for one in variables if len(one.shape) > 1] or variables
        too_many = any(one.long_axes > 3 for one in shown)
        raise InputError(
            f"{name} holds no cube{' there' if found else ''}, only {_listed(shown)}: "
            "a cube needs a 3-D array of rows, columns and bands, "
            + ("so save each time or depth apart" if too_many else "not a 2-D image")
        )
    if wanted is None and len(fitting) > 1:
        log.info("Reading %s from %s; --variable chooses another.", _listed(found), name)
    return found[0]


def _likeliest(variables: Sequence[Variable]) -> list[Variable]:
    def doubts(one: Variable) -> tuple[bool, bool]:
        is_image = len(one.shape) > 2 and one.long_axes < 3
        return is_image, bool(_SELDOM_THE_CUBE.search(one.name.lower()) or is_preview(one))

    least = min(map(doubts, variables), default=None)
    return [one for one in variables if doubts(one) == least]


def _listed(variables: Sequence[Variable]) -> str:
    names = [f"{one.name} ({' x '.join(map(str, one.shape))})" for one in variables[:12]]
    return ", ".join([*names, "..."] if len(variables) > 12 else names) or "no numeric array"


@dataclass(frozen=True)
class Axes:
    """For each axis of a stored array: 0 for rows, 1 for columns, 2 for bands, None if dropped."""

    roles: tuple[int | None, ...]

    @property
    def order(self) -> Order:
        kept = [role for role in self.roles if role is not None]
        return (*kept, 2)[:3]

    def of_cube(self, values: Sequence[Any], absent: Any = 1) -> tuple[Any, ...]:
        """From a value for each stored axis, those of the rows, columns and bands."""
        by_role = dict(zip(self.roles, values, strict=False))
        return tuple(by_role.get(role, absent) for role in range(3))

    def index(self, box: Box) -> tuple[slice | int, ...]:
        return tuple(0 if role is None else box[role] for role in self.roles)


def axes_of(
    cube: Variable, variables: Sequence[Variable], band_axis: int | None
) -> tuple[Axes, bool]:
    """Which way an array lies, and whether anything says so. If nothing does, bands are last."""
    if len(cube.shape) == 2:
        return Axes((0, 1)), True
    names = [name.lower() for name in cube.dimensions] or [""] * len(cube.shape)
    is_row, is_column, is_band = (
        [bool(pattern.fullmatch(name)) for name in names]
        for pattern in (_ROW_AXIS, _COLUMN_AXIS, _BAND_AXIS)
    )
    by_claim = sorted(
        range(len(names)), key=lambda a: (cube.shape[a] > 1, is_row[a] or is_column[a], is_band[a])
    )
    kept = sorted(by_claim[-3:])
    not_spatial = [axis for axis in kept if not is_row[axis] and not is_column[axis]]
    said = (
        ([] if band_axis is None else [kept[band_axis]])
        or [axis for axis in kept if is_band[axis]]
        or (not_spatial if len(not_spatial) == 1 else [])
        or [a for a in np.roll(kept, 1) if per_band(variables, _WAVELENGTHS, cube.shape[a], cube)]
    )
    band = (*said, kept[2])[0]
    row, col = (axis for axis in kept if axis != band)
    if is_column[row] and is_row[col]:
        row, col = col, row
    roles = {row: 0, col: 1, int(band): 2}
    return Axes(tuple(map(roles.get, range(len(names))))), bool(said)


class VariableRaster(BlockRaster):
    def __init__(self, path: Path, variable: Variable, axes: Axes) -> None:
        self.variable, self.axes = variable, axes
        block = variable.chunks and axes.of_cube(variable.chunks)
        super().__init__(
            path, axes.of_cube(variable.shape), variable.meant_type, axes.order, block or None
        )

    def decode(self, box: Box) -> Array:
        block = np.atleast_3d(self.variable.fetch(self.axes.index(box)))
        return block.astype(self.dtype, copy=False).transpose(inverse(self.axes.order))


def per_band(
    variables: Sequence[Variable], pattern: Any, bands: int, cube: Variable
) -> Variable | None:
    """The list of such a name that belongs to the cube: along its axis, and nearest in the file."""

    def distance(one: Variable) -> tuple[bool, bool, int]:
        shared = set(PurePosixPath(one.name).parents) & set(PurePosixPath(cube.name, "-").parents)
        along = not set(filter(None, one.dimensions)).isdisjoint(cube.dimensions)
        return one.leaf.startswith("band"), not along, -len(shared)

    found = [
        one
        for one in variables
        if one.is_numeric and re.fullmatch(pattern, one.leaf)
        if bands in one.shape and np.prod(one.shape) == bands
    ]
    return min(found, key=distance, default=None)


def band_metadata(variables: Sequence[Variable], cube: Variable, axes: Axes) -> dict[str, Any]:
    """The arguments of a Cube that arrays of one value per band give."""
    found: dict[str, Any] = {}
    bands, scale = axes.of_cube(cube.shape)[2], axes.of_cube(cube.scales, None)[2]
    measured = [one for one in variables if one.name == scale and _measures_light(one)]
    for centres in filter(None, [per_band(variables, _WAVELENGTHS, bands, cube), *measured]):
        values = centres.unpacked().ravel()
        # A variable called 'band' as often holds band numbers, or nothing but zeros.
        numbered = values.min() <= 0 or (values.min() < 200 and (values == values.round()).all())
        if len(values) == bands and not (centres.leaf.startswith("band") and numbered):
            units = _units(centres) or _wavelength_units(cube.attributes)
            found = {"wavelengths": values, "wavelength_units": units}
            break
    for argument, pattern in (
        ("fwhm", "fwhms?"),
        ("good_bands", "good_(wavelengths|bands)|bbl"),
        ("gains", "band_gain"),
        ("offsets", "band_offset"),
    ):
        if match := per_band(variables, pattern, bands, cube):
            found[argument] = match.unpacked().ravel()
    return found


def _measures_light(scale: Variable) -> bool:
    """A time or a depth can be the third axis too."""
    if not scale.is_numeric or not is_spectral_unit(units := _units(scale)):
        return False
    nanometres = to_nanometres(scale.unpacked().ravel(), units)
    return nanometres is not None and bool(nanometres.max() < _LONGEST_NANOMETRES)


def _units(variable: Variable) -> str | None:
    return next(
        (variable.text(k) for k in variable.attributes if k.lower() in ("units", "unit")), None
    )


def _wavelength_units(attributes: Mapping[str, Any]) -> str | None:
    keys = ("wavelength_units", "wavelengths_units")
    return next((text_of(attributes[key]) for key in keys if key in attributes), None)


def with_attribute_arrays(
    variables: Sequence[Variable], cube: Variable, root: Mapping[str, Any]
) -> list[Variable]:
    """Some programs keep wavelengths in an attribute instead of an array."""
    found = list(variables)
    for owner, attributes in ((f"{cube.name}/", cube.attributes), ("", root)):
        units = {"units": text} if (text := _wavelength_units(attributes)) else {}
        for name, value in attributes.items():
            items = np.ravel(value) if isinstance(value, np.ndarray) else value
            if isinstance(items, np.ndarray | list | tuple) and all(
                isinstance(item, int | float | np.number) for item in items
            ):
                found.append(Variable.of(owner + name, np.array(items), units))
    return found


def name_for(cube: Cube) -> str:
    """The name that the input gave its cube, if any format can take it."""
    name = ((cube.source and cube.source.variable) or "").rpartition("/")[2]
    reserved = name in ("x", "y", "fwhm", "good_bands", "spatial_ref", portable.NAME)
    taken = reserved or _WAVELENGTHS.fullmatch(name) or _NEVER_THE_CUBE.fullmatch(name.lower())
    return name if re.fullmatch(r"[A-Za-z]\w{0,62}", name, re.ASCII) and not taken else "cube"
