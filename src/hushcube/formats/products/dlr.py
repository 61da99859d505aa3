"""What EnMAP and DESIS share: SPECTRAL_IMAGE files, beside a METADATA.XML that lists the bands."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Cube
from hushcube.errors import InputError
from hushcube.formats.checks import read_text, unreadable_as_error
from hushcube.formats.contract import Request, details_of
from hushcube.formats.drivers import envi, gdal, geotiff
from hushcube.formats.paths import beside
from hushcube.formats.products.detectors import joined

_IMAGE_SUFFIXES = (".tif", ".tiff", ".bsq", ".bil", ".bip", ".jp2", ".jpeg2000")
_NAME = re.compile(r"(.*-|)(?:METADATA|SPECTRAL_IMAGE(?:_(VNIR|SWIR))?(?:_COG)?)", re.IGNORECASE)
_SIGNED_FILL = -32768.0
DETECTORS = ("VNIR", "SWIR")


def xml_of(path: Path) -> Path | None:
    """The metadata of the product that this file belongs to."""
    if path.suffix.lower() not in (".xml", ".hdr", *_IMAGE_SUFFIXES):
        return None
    return next(iter(_members(path, ["METADATA"], (".xml",))), None)


def images_of(xml: Path) -> list[Path]:
    kinds = ("", *(f"_{detector}" for detector in DETECTORS))
    names = [f"SPECTRAL_IMAGE{kind}{form}" for kind in kinds for form in ("", "_COG")]
    return _members(xml, names, _IMAGE_SUFFIXES)


def _members(path: Path, names: list[str], suffixes: tuple[str, ...]) -> list[Path]:
    if not (own := _NAME.fullmatch(path.stem)):
        return []
    return [
        file
        for name in names
        for file in beside(path, own[1] + name, suffixes)
        or beside(path, own[1] + name.lower(), suffixes)
    ]


def detector_of(path: Path) -> str:
    match = _NAME.fullmatch(path.stem)
    return (match[2] or "").upper() if match else ""


def read(request: Request, band: str, tags: Mapping[str, str]) -> Cube:
    """``band`` is the element for each band, and ``tags`` its children by argument of a Cube."""
    from xml.etree import ElementTree

    xml = xml_of(request.path)
    assert xml
    images = images_of(xml) if request.path.suffix.lower() == ".xml" else [request.path]
    detectors = tuple(map(detector_of, images))
    if len(images) != 1 and detectors != DETECTORS:
        names = ", ".join(image.name for image in images) or "no SPECTRAL_IMAGE file"
        raise InputError(f"{xml.name} lies beside {names}: give the path of one image")
    cube, *others = (_read_image(replace(request, path=image)) for image in images)
    if others:
        name = details_of(cube).get("name", images[0].name)
        cube = joined([cube, *others], name=re.sub("(?i)_VNIR(_COG)?(?=[.][^.]*$)", "", name))
    assert cube.source
    with unreadable_as_error(xml):
        root = ElementTree.fromstring(read_text(xml))
    bands, count = root.findall(f".//{{*}}bandCharacterisation/{{*}}{band}"), cube.shape[2]
    bands.sort(key=lambda one: int(one.get("number") or one.findtext("{*}bandNumber") or 0))
    # The list runs through the VNIR detector and then the SWIR one.
    bands = {"VNIR": bands[:count], "SWIR": bands[-count:]}.get("".join(detectors), bands)
    if len(bands) != count:
        raise InputError(
            f"{xml.name} describes {len(bands)} bands but the image has {count}: "
            "use the image and the XML of the same product"
        )
    found: dict[str, Any] = {"wavelength_units": "Nanometers"}
    for argument, tag in tags.items():
        texts = [one.findtext(f"{{*}}{tag}") for one in bands]
        if all(texts):
            found[argument] = np.array(texts, float)
    if cube.nodata is None:
        found["nodata"] = _fill_of(cube, root.findtext(".//{*}backgroundValue"))
    return replace(cube, source=replace(cube.source, files=(*cube.source.files, xml)), **found)


def _fill_of(cube: Cube, stated: str | None) -> float | None:
    """The XML may state 0 for an image that is padded otherwise, so its corner counts first."""
    if cube.data.dtype == np.int16 and (not stated or cube.data[0, 0, 0] == _SIGNED_FILL):
        return _SIGNED_FILL
    return float(stated) if stated else None


def _read_image(request: Request) -> Cube:
    if envi.recognises(request.path):
        return envi.read(request)
    is_tiff = request.path.suffix.lower() in geotiff.SUFFIXES
    return geotiff.read(request) if is_tiff else gdal.read(request)
