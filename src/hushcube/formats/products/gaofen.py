"""Gaofen-5 AHSI: a GeoTIFF for each of two detectors, and tables of their bands."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Cube
from hushcube.formats.checks import read_text
from hushcube.formats.contract import Request
from hushcube.formats.drivers import geotiff
from hushcube.formats.paths import beside
from hushcube.formats.products.detectors import joined

log = logging.getLogger(__name__)

_DETECTORS = {"VN": "VNIR", "SW": "SWIR"}
_TABLES = {"Spectralresponse": ("wavelengths", "fwhm"), "RadCal": ("gains", "offsets")}


def _images(path: Path) -> list[Path]:
    """Both detectors' images, if this is one of them and the other lies beside it."""
    product, _, detector = path.stem.rpartition("_")
    if detector.upper() not in _DETECTORS or path.suffix.lower() not in geotiff.SUFFIXES:
        return []
    names = _DETECTORS if detector.isupper() else map(str.lower, _DETECTORS)
    images = [path.with_stem(f"{product}_{name}") for name in names]
    return images if all(map(Path.is_file, images)) else []


def recognises(path: Path) -> bool:
    return bool(_images(path))


def scene_of(path: Path) -> Path | None:
    """The first image stands for both."""
    images = _images(path)
    return images[0] if images else None


def read(request: Request) -> Cube:
    parts = {image: _read_detector(replace(request, path=image)) for image in _images(request.path)}
    if len({part.shape[:2] for part in parts.values()}) > 1:
        log.warning("the two detectors differ in size, so only %s is read", request.path.name)
        return parts[request.path]
    name = request.path.stem.rpartition("_")[0] + request.path.suffix
    return joined(list(parts.values()), name=name)


def _read_detector(request: Request) -> Cube:
    """The tables have a line for each band: centre and width, or gain and offset."""
    cube, path = geotiff.read(request), request.path
    detector = _DETECTORS[path.stem[-2:].upper()]
    # They are named after the satellite and the camera, with which the image's name begins.
    beginnings = [path.stem[: gap.end()] for gap in re.finditer("_", path.stem)]
    for kind, names in _TABLES.items():
        tables = [
            f for start in beginnings for f in beside(path, f"{start}{kind}_{detector}", [".raw"])
        ]
        for table in tables[-1:]:
            rows = [line.replace(",", " ").split()[:2] for line in read_text(table).splitlines()]
            columns = np.array([row for row in rows if row], float).T
            found: dict[str, Any] = dict(zip(names, columns, strict=False))
            units = "Nanometers" if "wavelengths" in found else cube.wavelength_units
            assert cube.source
            source = replace(cube.source, files=(*cube.source.files, table))
            cube = replace(cube, source=source, wavelength_units=units, **found)
    return cube
