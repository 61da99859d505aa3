"""HyperSpy's spectrum images: HDF5, with a group that describes each axis."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hushcube.cube import Cube
from hushcube.formats.contract import Request
from hushcube.formats.drivers import hdf5
from hushcube.formats.variables import Variable, text_of


def recognises(path: Path) -> bool:
    if not hdf5.recognises(path):
        return False
    return text_of(hdf5.group_attributes(path, "/").get("file_format")) == "HyperSpy"


def read(request: Request) -> Cube:
    found, root = hdf5.contents(request.path)
    named = {one.name: one for one in found}
    for one in found:
        if one.leaf == "data" and one.name.count("/") == 2:
            named |= {amended.name: amended for amended in _with_axes(request.path, one, named)}
    return hdf5.read_among(request, list(named.values()), root)


def _with_axes(path: Path, signal: Variable, named: dict[str, Variable]) -> list[Variable]:
    """The signal with its band axis named, and the positions of its bands."""
    groups = [f"{signal.name.removesuffix('data')}axis-{n}" for n in range(len(signal.shape))]
    axes = [hdf5.group_attributes(path, group) for group in groups]
    navigates = [bool(axis.get("navigate")) for axis in axes]
    # A map of spectra navigates by two axes, and a stack of images by one.
    odd = [at for at, kind in enumerate(navigates) if navigates.count(kind) == 1]
    if len(odd) != 1:
        return []
    (band,) = odd
    axis, listed = axes[band], named.get(f"{groups[band]}/axis")
    names = tuple("band" if at == band else "" for at in range(len(axes)))
    found = [replace(signal, dimensions=names)]
    units = text_of(axis.get("units", "_None_"))
    if units not in ("_None_", "") and (listed or "scale" in axis):
        steps = np.arange(signal.shape[band])
        centres = listed.load() if listed else axis.get("offset", 0) + axis["scale"] * steps
        found.append(Variable.of(f"{signal.name}/wavelength", centres, {"units": units}, "band"))
    return found
