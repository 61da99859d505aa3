"""PACE OCI. Level 1B has a variable for each of three detectors; level 2 is plain CF."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hushcube.cube import Cube
from hushcube.formats.contract import Request, details_of
from hushcube.formats.drivers import hdf5
from hushcube.formats.products.detectors import joined
from hushcube.formats.variables import Variable

_DETECTORS = [f"observation_data/rhot_{name}" for name in ("blue", "red", "SWIR")]
_LISTS = {"wavelength": "wavelength", "bandpass": "fwhm"}


def recognises(path: Path) -> bool:
    return hdf5.holds(path, *_DETECTORS)


def read(request: Request) -> Cube:
    found, root = hdf5.contents(request.path)
    found += _band_lists(found)
    if request.variable is not None:
        return hdf5.read_among(request, found, root)
    names = [name for name in _DETECTORS if any(one.name == name for one in found)]
    cubes = [hdf5.read_among(replace(request, variable=name), found, root) for name in names]
    cube = joined(cubes, parts=[part for one in cubes for part in details_of(one)["parts"]])
    assert cube.source
    return replace(cube, source=replace(cube.source, variable=None))


def _band_lists(found: Sequence[Variable]) -> list[Variable]:
    """Each detector's lists under the usual names, below its own variable."""
    return [
        replace(one, name=f"{cube}/{usual}")
        for cube in _DETECTORS
        for own, usual in _LISTS.items()
        for one in found
        if one.name == f"sensor_band_parameters/{cube.rpartition('_')[2]}_{own}"
    ]
