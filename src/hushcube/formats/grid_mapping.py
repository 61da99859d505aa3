"""A map as CF states it: coordinates along the axes, and a variable that names the projection."""

import logging
from collections.abc import Sequence

import numpy as np

from hushcube.cube import Array, Cube, Georeference
from hushcube.formats import georeferencing
from hushcube.formats.variables import Axes, Variable
from hushcube.host import ignoring_warnings

log = logging.getLogger(__name__)

NAME = "spatial_ref"
# How far a coordinate may lie off the grid, in pixels. Those stored as float32 need some room.
_SLACK = 0.05

Transform = tuple[float, ...]


def read(
    cube: Variable, axes: Axes, variables: Sequence[Variable], cropped: bool
) -> Georeference | None:
    """``cropped``: another program has cut the array, and may have left GDAL's transform stale."""
    # Where a name repeats, the one in the array's own group counts.
    group = cube.name.rpartition("/")[0]
    by_nearness = sorted(variables, key=lambda one: one.name.rpartition("/")[0] == group)
    named = {one.leaf: one for one in by_nearness}
    # The long form is 'crs: x y'.
    wanted = (cube.text("grid_mapping") or NAME).partition(":")[0].rpartition("/")[2]
    mapping = named.get(wanted.strip().lower())
    rows, cols, _ = axes.of_cube(cube.shape)
    row, col, _ = (named.get(name.lower()) for name in axes.of_cube(cube.dimensions, ""))
    crs = _crs_of(mapping) if mapping else None
    if crs is None and row and row.leaf.startswith("lat"):
        crs = "EPSG:4326"
    stated = _geotransform(mapping) if mapping else None
    if crs is None and stated is None:
        return None
    if "xc" in named and "yc" in named and set(named["xc"].dimensions) < set(cube.dimensions):
        across = named["xc"].dimensions[0] != axes.of_cube(cube.dimensions, "")[0]
        x, y = (named[name].unpacked() for name in ("xc", "yc"))
        transform = _fitted(*((x.T, y.T) if across else (x, y)), stated)
    elif row and col and row.shape + col.shape == (rows, cols):
        transform = _fitted(col.unpacked()[None], row.unpacked()[:, None], stated)
    else:
        transform = None if cropped else stated
    if transform is None:
        log.warning(
            "'%s' has a projection but no even grid, so it is read without a map", cube.name
        )
        return None
    return Georeference(transform, crs)


def _crs_of(mapping: Variable) -> str | None:
    if words := mapping.text("crs_wkt") or mapping.text("spatial_ref"):
        return words
    if "grid_mapping_name" not in mapping.attributes:
        return None
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    numbers = {key: mapping.numbers(key).squeeze().tolist() for key in mapping.attributes}
    try:
        crs = CRS.from_cf({k: mapping.text(k) if v == [] else v for k, v in numbers.items()})
    except (CRSError, KeyError) as error:
        log.warning("the projection in '%s' is left out: %s", mapping.name, error)
        return None
    return georeferencing.with_code(crs.to_wkt())


def _geotransform(mapping: Variable) -> Transform | None:
    words = mapping.text("GeoTransform").strip("{}").replace(",", " ").split()
    if len(words) != 6:
        return None
    c, a, b, f, d, e = map(float, words)
    return None if (a, b, c, d, e, f) == (1, 0, 0, 0, 1, 0) else (a, b, c, d, e, f)


def _fitted(x: Array, y: Array, stated: Transform | None) -> Transform | None:
    """The transform that puts the pixels' centres at x and y: the stated one, if that does."""
    x, y = np.broadcast_arrays(x, y)
    rows, cols = x.shape
    # One row or column has no step of its own.
    a, b, _, d, e, _ = stated or (0,) * 6
    if cols > 1:
        a, d = ((values[0, -1] - values[0, 0]) / (cols - 1) for values in (x, y))
    if rows > 1:
        b, e = ((values[-1, 0] - values[0, 0]) / (rows - 1) for values in (x, y))
    through_ends = (a, b, x[0, 0] - (a + b) / 2, d, e, y[0, 0] - (d + e) / 2)
    # The first row and the first column show whether the steps are even.
    row = np.r_[np.zeros(cols, int), np.arange(rows)]
    col = np.r_[np.arange(cols), np.zeros(rows, int)]
    for transform in filter(None, [stated, through_ends]):
        east, north = centres(transform, row, col)
        off = np.hypot(east - x[row, col], north - y[row, col]).max()
        if off < _SLACK * np.sqrt(abs(transform[0] * transform[4] - transform[1] * transform[3])):
            return tuple(map(float, transform))
    return None


def centres(transform: Transform, row: Array, col: Array) -> tuple[Array, Array]:
    a, b, c, d, e, f = transform
    return a * (col + 0.5) + b * (row + 0.5) + c, d * (col + 0.5) + e * (row + 0.5) + f


def is_rotated(transform: Transform) -> bool:
    return bool(transform[1] or transform[3])


def variables_for(cube: Cube) -> list[Variable]:
    """The projection, and x and y unless the grid is rotated."""
    place = cube.georeference
    if not place or not place.transform:
        return []
    from pyproj import CRS

    a, b, c, d, e, f = place.transform
    words = {"GeoTransform": " ".join(repr(float(value)) for value in (c, a, b, f, d, e))}
    axes = {name: {"axis": name.upper()} for name in "xy"}
    if text := georeferencing.crs_of(place):
        crs = CRS(text)
        # What the CF parameters cannot say is in the well-known text beside them.
        with ignoring_warnings(".*(lost|not supported)", UserWarning):
            words |= crs.to_cf() | {"crs_wkt": text}
        axes |= {axis["axis"].lower(): axis for axis in crs.cs_to_cf() if "axis" in axis}
    found = [Variable.of(NAME, np.zeros((), "i4"), words)]
    if not is_rotated(place.transform):
        x, _ = centres(place.transform, np.zeros(1), np.arange(cube.shape[1]))
        _, y = centres(place.transform, np.arange(cube.shape[0]), np.zeros(1))
        found += [Variable.of("y", y, axes["y"], "y"), Variable.of("x", x, axes["x"], "x")]
    return found
