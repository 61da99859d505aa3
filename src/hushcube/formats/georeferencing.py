"""Georeferencing between ENVI's words and GDAL's numbers, and under a crop."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from hushcube.cube import Georeference, as_unicode
from hushcube.errors import InputError
from hushcube.formats.drivers import envi_header
from hushcube.host import ignoring_warnings

log = logging.getLogger(__name__)

PROJECTION_KEYS = ("map info", "projection info", "coordinate system string")
KEYS = (*PROJECTION_KEYS, "geo points", "rpc info")
_PER_DEGREE = {"minutes": 60, "seconds": 3600}
_GDAL_SETTINGS = {
    "GDAL_CACHEMAX": 32 * 2**20,
    # It then asks for each sidecar by name, instead of listing the whole folder.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    # A VRT can hold code, which the environment may have allowed for other programs.
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    # Seconds, after which a server that has fallen silent is given up.
    "GDAL_HTTP_CONNECTTIMEOUT": 30,
    "GDAL_HTTP_LOW_SPEED_TIME": 60,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
}
_ONE_PIXEL = {"samples": "2", "lines": "1", "bands": "1", "data type": "1", "interleave": "bsq"}


def shifted(place: Georeference, top: int, left: int) -> Georeference:
    """The same ground, seen from a crop that starts at this row and column."""
    if place.transform:
        a, b, c, d, e, f = place.transform
        place = replace(
            place, transform=(a, b, c + a * left + b * top, d, e, f + d * left + e * top)
        )
    if place.rpc:
        place = replace(place, rpc=(place.rpc[0] - top, place.rpc[1] - left, *place.rpc[2:]))
    points = tuple((col - left, row - top, *rest) for col, row, *rest in place.control_points)
    return replace(place, control_points=points)


def from_envi(fields: Mapping[str, str], name: str) -> Georeference | None:
    words = {key: fields[key] for key in KEYS if envi_header.unbraced(fields.get(key, ""))}
    if not words:
        return None
    points = envi_header.numbers(words.pop("geo points", ""), f"'geo points' in {name}")
    rpc = envi_header.numbers(words.pop("rpc info", ""), f"'rpc info' in {name}")
    if len(points) % 4 or 0 < len(rpc) < 90:
        raise InputError(
            f"'geo points' or 'rpc info' in {name} is incomplete: correct or remove it"
        )
    if len(rpc) >= 92:
        # A subset keeps its parent's polynomials, followed by its own first row and column.
        rpc[:2] -= rpc[90:92]
    return Georeference(
        transform=_transform_of(words.get("map info", "")),
        crs=envi_header.unbraced(words.get("coordinate system string", "")) or None,
        control_points=tuple(
            (col - 1, row - 1, lon, lat, 0.0)
            for col, row, lat, lon in points.reshape(-1, 4).tolist()
        ),
        rpc=tuple(rpc[:90].tolist()),
        envi=words,
    )


def _transform_of(map_info: str) -> tuple[float, ...] | None:
    """As GDAL reads it, so that both agree on where a rotated scene lies."""
    words = envi_header.items(map_info)
    try:
        col, row = map(float, words[1:3])
        x, y, width, height = (float(word) / _per_unit(words) for word in words[3:7])
        degrees = float(_options(words).get("rotation", 0))
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    except ValueError:
        return None
    x, y = x - (col - 1) * width, y + (row - 1) * height
    if abs(degrees) == 180:
        return width, 0.0, x, 0.0, height, y
    return cos * width, sin * width, x, sin * height, -cos * height, y


def _options(words: list[str]) -> dict[str, str]:
    return dict(word.lower().replace(" ", "").split("=", 1) for word in words if "=" in word)


def _per_unit(words: list[str]) -> int:
    """How many of the numbers in ``map info`` make a unit of the projection."""
    return _PER_DEGREE.get(_options(words).get("units", ""), 1)


def to_envi(place: Georeference) -> dict[str, str]:
    fields = dict(place.envi)
    stated = _transform_of(fields.get("map info", ""))
    if place.transform and not (stated and same_transform(stated, place.transform)):
        a, b, x, d, e, y = place.transform
        if stated and same_transform((*stated[:2], x, *stated[3:5], y), place.transform):
            words = envi_header.items(fields["map info"])
            words[1:5] = "1", "1", repr(x * _per_unit(words)), repr(y * _per_unit(words))
            fields["map info"] = "{" + ", ".join(words) + "}"
        else:
            fields = _words_from_gdal(place)
            stated = _transform_of(fields.get("map info", ""))
            if not stated or not same_transform(stated, (a, b, x, d, e, y)):
                log.warning(
                    "ENVI cannot state this skewed grid exactly: write a GeoTIFF to keep it"
                )
    if place.control_points:
        col, row, lon, lat, _ = np.array(place.control_points).T
        if place.crs and not place.envi:
            from rasterio.warp import transform

            lon, lat = transform(place.crs, "EPSG:4326", lon, lat)
        fields["geo points"] = envi_header.braced(np.array([col + 1, row + 1, lat, lon]).T.ravel())
    if place.rpc:
        fields["rpc info"] = envi_header.braced([*place.rpc, 0, 0, 1])
    return fields


def same_transform(one: tuple[float, ...], other: tuple[float, ...]) -> bool:
    pixel = math.hypot(one[0], one[3])
    return bool(np.allclose(one, other, rtol=1e-13, atol=1e-9 * pixel))


def crs_of(place: Georeference) -> str | None:
    """Well-known text, also where only ``map info`` names the projection."""
    if "map info" not in place.envi:
        return place.crs or ("EPSG:4326" if place.control_points else None)
    from rasterio.io import MemoryFile

    header = as_unicode(envi_header.render(_ONE_PIXEL | dict(place.envi))).encode()
    with gdal_settings(), MemoryFile(b"\0\0", filename="map.img") as data:
        folder = data.name.split("/")[2]
        with MemoryFile(header, dirname=folder, filename="map.hdr"), data.open("ENVI") as image:
            return with_code(image.crs.to_wkt()) if image.crs else None


def with_code(crs: str) -> str:
    """Well-known text, with the EPSG code that programs need to see two grids as one."""
    from rasterio.crs import CRS

    with gdal_settings():
        given = CRS.from_user_input(crs)
        code = given.to_epsg(confidence_threshold=70)
        return str((CRS.from_epsg(code) if code else given).to_wkt())


def _words_from_gdal(place: Georeference) -> dict[str, str]:
    import tempfile
    from pathlib import Path

    import rasterio

    assert place.transform
    grid = {"crs": place.crs, "transform": rasterio.Affine(*place.transform)}
    with gdal_settings(), tempfile.TemporaryDirectory() as folder:
        rasterio.open(Path(folder, "map.img"), "w", "ENVI", 2, 1, 1, dtype="uint8", **grid).close()
        fields = envi_header.parse(Path(folder, "map.hdr").read_text("utf-8"), "map.hdr")
    return {key: fields[key] for key in PROJECTION_KEYS if key in fields}


@contextmanager
def gdal_settings(**options: Any) -> Iterator[None]:
    """GDAL with our settings, and no complaint about images that have no map."""
    import rasterio
    from rasterio.errors import NotGeoreferencedWarning

    with (
        ignoring_warnings(category=NotGeoreferencedWarning),
        rasterio.Env(**_GDAL_SETTINGS | options),
    ):
        yield
