"""EnMAP. Level 1B has an image for each detector."""

from pathlib import Path

from hushcube.cube import Cube
from hushcube.formats.contract import Request
from hushcube.formats.paths import head
from hushcube.formats.products import dlr

_TAGS = {
    "wavelengths": "wavelengthCenterOfBand",
    "fwhm": "FWHMOfBand",
    "gains": "GainOfBand",
    "offsets": "OffsetOfBand",
}


def recognises(path: Path) -> bool:
    # Other missions have a METADATA.XML too, but no SPECTRAL_IMAGE.
    xml = dlr.xml_of(path)
    return bool(xml and (dlr.images_of(xml) or b"<level_X" in head(xml)))


def scene_of(path: Path) -> Path | None:
    """The XML stands for both detectors."""
    xml = dlr.xml_of(path) if dlr.detector_of(path) else None
    return xml if xml and tuple(map(dlr.detector_of, dlr.images_of(xml))) == dlr.DETECTORS else None


def read(request: Request) -> Cube:
    return dlr.read(request, "bandID", _TAGS)
