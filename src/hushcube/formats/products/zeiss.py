"""Zeiss LSM: a TIFF whose private tag has the range of wavelengths of each channel."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hushcube.cube import Cube
from hushcube.formats.contract import Request
from hushcube.formats.drivers import geotiff


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".lsm" and geotiff.recognises(path)


def read(request: Request) -> Cube:
    import tifffile

    cube = geotiff.read(request)
    with tifffile.TiffFile(request.path) as file:
        metres = np.asarray((file.lsm_metadata or {}).get("ChannelWavelength", ()), float)
    if metres.shape != (cube.shape[2], 2) or not metres.all():
        return cube
    low, high = (metres.T * 1e9).round(6)
    return replace(cube, wavelengths=(low + high) / 2, fwhm=high - low, wavelength_units="nm")
