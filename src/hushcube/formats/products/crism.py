"""CRISM: little-endian floats beside a PDS label, which does not mention their fill value."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from hushcube.cube import Cube
from hushcube.errors import InputError
from hushcube.formats.checks import read_text
from hushcube.formats.contract import Request
from hushcube.formats.drivers import gdal
from hushcube.formats.paths import beside
from hushcube.formats.rasters import BIL, BSQ, interleave_of
from hushcube.formats.raw import Layout, RawRaster

_FILL = 65535.0


def _says(label: str, key: str, value: str) -> bool:
    return bool(re.search(rf'^\s*{key}\s*=\s*"?{value}\b', label, re.MULTILINE))


def recognises(path: Path) -> bool:
    label = gdal.label_of(path)
    text = read_text(label) if label else ""
    return _says(text, "INSTRUMENT_ID", "CRISM") and _says(text, "SAMPLE_TYPE", "PC_REAL")


def scene_of(path: Path) -> Path | None:
    """An image that has an ENVI header as well is listed by that."""
    is_image = path.suffix.lower() == ".img" and not beside(path, path.stem, [".hdr"])
    return path if is_image and recognises(path) else None


def read(request: Request) -> Cube:
    label = gdal.label_of(request.path)
    assert label
    if not (images := beside(label, label.stem, [".img"])):
        raise InputError(f"{label.name} has no data file: put {label.stem}.img beside it")
    cube = gdal.read_image(replace(request, path=label), "PDS")
    # Not GDAL's samples: it misses the image if the label was saved again by ISIS, without quotes.
    order = BIL if _says(read_text(label), "BAND_STORAGE_TYPE", "LINE_INTERLEAVED") else BSQ
    return replace(
        cube,
        data=RawRaster(images[0], Layout(cube.shape, np.dtype("<f4"), order)),
        nodata=_FILL,
        interleave=interleave_of(order),
        source=request.source([images[0], label], details={"name": f"{label.stem}.hdr"}),
    )
