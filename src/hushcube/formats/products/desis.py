"""DESIS, whose files are named as EnMAP's are."""

from pathlib import Path

from hushcube.cube import Cube
from hushcube.formats.contract import Request
from hushcube.formats.paths import head
from hushcube.formats.products import dlr

_TAGS = {
    "wavelengths": "wavelengthCenterOfBand",
    "fwhm": "wavelengthWidthOfBand",
    "gains": "gainOfBand",
    "offsets": "offsetOfBand",
}


def recognises(path: Path) -> bool:
    xml = dlr.xml_of(path)
    return bool(xml and (xml.name.upper().startswith("DESIS") or b"<hsi_doc" in head(xml)))


def read(request: Request) -> Cube:
    return dlr.read(request, "band", _TAGS)
