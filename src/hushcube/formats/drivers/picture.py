"""PNG, BMP, PGM and JPEG: one band of a folder, or a mask."""

from pathlib import Path

import numpy as np

from hushcube.cube import Array, Cube
from hushcube.formats.checks import flat_image_error
from hushcube.formats.contract import Request
from hushcube.formats.drivers import gdal

SUFFIXES = (".png", ".bmp", ".pgm", ".jpg", ".jpeg")


def recognises(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def channels_of(path: Path) -> Array:
    from PIL import Image

    with Image.open(path, formats=("PNG", "BMP", "PPM", "JPEG")) as image:
        # Pillow would cut colour channels of 16 bits down to 8.
        if image.format == "PNG" and image.tile[0][3] in ("RGB;16B", "RGBA;16B", "LA;16B"):
            return np.asarray(gdal.read_image(Request(path), "PNG").data)
        return np.atleast_3d(np.asarray(image.convert("RGB") if image.mode == "P" else image))


def read(request: Request) -> Cube:
    channels = channels_of(request.path)
    if not request.flat:
        raise flat_image_error(request.path, channels.shape)
    colours = channels[..., : 3 if channels.shape[2] > 2 else 1]
    return Cube(colours.max(2, keepdims=True), source=request.source())
