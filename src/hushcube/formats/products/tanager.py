"""Planet's Tanager: an HDF-EOS swath or grid, with the bands first."""

import re
from dataclasses import replace
from pathlib import Path

from hushcube.cube import Cube, Georeference
from hushcube.formats import georeferencing
from hushcube.formats.contract import Request
from hushcube.formats.drivers import hdf5
from hushcube.formats.variables import text_of

_GRID, _SWATH = "HDFEOS/GRIDS/HYP", "HDFEOS/SWATHS/HYP"


def recognises(path: Path) -> bool:
    return hdf5.holds(path, _GRID, _SWATH)


def read(request: Request) -> Cube:
    found, root = hdf5.contents(request.path)
    found = [
        replace(one, dimensions=("band", "y", "x")) if len(one.shape) == 3 else one for one in found
    ]
    cube = hdf5.read_among(request, found, root)
    structure = "".join(text_of(one.load()) for one in found if one.leaf == "structmetadata.0")
    corners = [
        re.search(rf"{name}\s*=\s*\(([^,]+),([^)]+)\)", structure)
        for name in ("UpperLeftPointMtrs", "LowerRightMtrs")
    ]
    code = text_of(hdf5.group_attributes(request.path, _GRID).get("epsg_code", ""))
    if not code or not all(corners):
        return cube
    (left, top), (right, bottom) = (map(float, corner.groups()) for corner in corners if corner)
    rows, cols, _ = cube.shape
    transform = ((right - left) / cols, 0.0, left, 0.0, (bottom - top) / rows, top)
    crs = georeferencing.with_code(f"EPSG:{code}")
    return replace(cube, georeference=Georeference(transform, crs))
