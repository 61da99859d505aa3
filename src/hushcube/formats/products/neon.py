"""NEON's airborne reflectance: HDF5, with the map in ENVI's words and a scale to divide by."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hushcube.cube import Cube
from hushcube.formats import cf, georeferencing
from hushcube.formats.contract import Request, details_of
from hushcube.formats.drivers import hdf5
from hushcube.formats.variables import text_of

_CUBE = "Reflectance/Reflectance_Data"


def recognises(path: Path) -> bool:
    if not hdf5.recognises(path):
        return False
    import h5py

    # The one group at the top is named after the site.
    with h5py.File(path, "r") as file:
        return len(file) == 1 and f"{next(iter(file))}/{_CUBE}" in file


def read(request: Request) -> Cube:
    found, root = hdf5.contents(request.path)
    cube = hdf5.read_among(
        replace(request, variable=request.variable or _CUBE.rpartition("/")[2]), found, root
    )
    words = {
        one.leaf: text_of(one.load()).strip() for one in found if "/Coordinate_System/" in one.name
    }
    place = georeferencing.from_envi({"map info": f"{{{words.get('map_info', '')}}}"}, "Map_Info")
    if place and words.get("epsg code", "").isdecimal():
        place = replace(place, crs=georeferencing.with_code(f"EPSG:{words['epsg code']}"), envi={})
    ((part, _),) = details_of(cube)["parts"]
    divisor = part.variable.numbers("Scale_Factor")
    return replace(
        cf.without_attributes(cube, "Scale_Factor"),
        gains=np.full(cube.shape[2], 1 / divisor[0]) if divisor.any() else None,
        wavelength_units=None if cube.wavelengths is None else cube.wavelength_units or "nm",
        georeference=place,
    )
