"""EMIT: a NetCDF granule in sensor geometry."""

from dataclasses import replace
from pathlib import Path

from hushcube.cube import Cube
from hushcube.errors import InputError
from hushcube.formats.contract import Request
from hushcube.formats.drivers import hdf5


def recognises(path: Path) -> bool:
    return hdf5.holds(path, "downtrack") and hdf5.holds(path, "sensor_band_parameters")


def read(request: Request) -> Cube:
    found, root = hdf5.contents(request.path)
    scenes = [one.name for one in found if one.name in ("reflectance", "radiance")]
    if request.variable is None and not scenes:
        raise InputError(
            f"{request.path.name} is an EMIT companion file (masks, uncertainty or viewing "
            "geometry) with no reflectance or radiance cube: give the RFL or RAD file"
        )
    return hdf5.read_among(replace(request, variable=request.variable or scenes[0]), found, root)
