"""A folder with one image for each band. Read only."""

import logging
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Source
from hushcube.errors import InputError
from hushcube.formats import geotiff, tiff_stack
from hushcube.formats.checks import flat_image_error, unreadable_as_error
from hushcube.formats.rasters import BSQ, Box
from hushcube.formats.stamp import Stamp
from hushcube.formats.unpacking import BlockRaster

log = logging.getLogger(__name__)

PICTURES = (".png", ".bmp", ".pgm", ".jpg", ".jpeg")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")


def _plane(path: Path) -> Array:
    """One image at its real depth. Equal colour channels are one band."""
    if path.suffix.lower() in geotiff.SUFFIXES:
        data = tiff_stack.read(path).data
        channels = np.asarray(data) if data.shape[2] <= 4 else np.empty((1, 1, data.shape[2]))
    else:
        channels = _picture(path)
    if channels.shape[2] > 4 or (
        channels.shape[2] > 2 and (channels[..., 1:3] != channels[..., :1]).any()
    ):
        raise InputError(
            f"{path.name} has several bands, so it is not one band of a cube: "
            "give the files one by one, or save each band as a grey image"
        )
    return channels[..., 0]


def _picture(path: Path) -> Array:
    from PIL import Image

    with Image.open(path, formats=("PNG", "BMP", "PPM", "JPEG")) as image:
        # Pillow would cut colour channels of 16 bits down to 8.
        if image.format == "PNG" and image.tile[0][3] in ("RGB;16B", "RGBA;16B", "LA;16B"):
            return np.asarray(geotiff.read(path, "PNG").data)
        return np.atleast_3d(np.asarray(image.convert("RGB") if image.mode == "P" else image))


class _FolderRaster(BlockRaster):
    def __init__(self, path: Path, files: list[Path]) -> None:
        first = _plane(files[0])
        self.files = files
        super().__init__(path, (*first.shape, len(files)), first.dtype, BSQ, (*first.shape, 1), 0)
        self.stamp = Stamp(files)

    def decode(self, box: Box) -> Array:
        planes = []
        for file in self.files[box[2]]:
            with unreadable_as_error(file):
                plane = _plane(file)
            if plane.shape != self.shape[:2] or plane.dtype.name != self.dtype.name:
                raise InputError(
                    f"{file.name} is {plane.shape} {plane.dtype} but {self.files[0].name} is "
                    f"{self.shape[:2]} {self.dtype}: all bands need one size and type"
                )
            planes.append(plane[box[:2]])
        return np.stack(planes).transpose(1, 2, 0)


def _series(folder: Path) -> list[list[Path]]:
    """Images whose names differ only in numbers, longest series first. Previews stand alone."""
    groups = defaultdict(list)
    for file in sorted(folder.iterdir()):
        is_image = file.suffix.lower() in (*PICTURES, *geotiff.SUFFIXES)
        if is_image and not file.name.startswith(".") and _NUMBER.search(file.stem):
            groups[_NUMBER.sub("#", file.stem.lower()), file.suffix.lower()].append(file)
    series = [sorted(files, key=_numbers) for files in groups.values() if len(files) > 1]
    return sorted(series, key=len, reverse=True)


def _numbers(file: Path) -> list[float]:
    return [float(number) for number in _NUMBER.findall(file.stem)]


def is_cube(folder: Path) -> bool:
    series = _series(folder)
    # A few numbered figures must not hide the cubes that lie beside them.
    cubes = [f for f in folder.iterdir() if f.suffix.lower() in (".hdr", ".mat", ".npy", ".nc")]
    if not series or len(series[0]) < 10 * len(cubes):
        return False
    try:
        with unreadable_as_error(folder):
            _plane(series[0][0])
    except InputError:
        return False
    return True


def read(folder: Path) -> Cube:
    series = _series(folder)
    if not series:
        raise InputError(
            f"{folder.name} holds no numbered images such as band_01.png: give a cube's file"
        )
    files, *others = series
    if others and len(others[0]) * 2 > len(files):
        raise InputError(
            f"{folder.name} holds two series, from {files[0].name} and {others[0][0].name}: "
            "move each to a folder of its own"
        )
    numbers = np.array([_numbers(file) for file in files])
    counter = numbers[:, np.ptp(numbers, axis=0).argmax()]
    if np.median(np.diff(counter)) == 1 and (gaps := np.flatnonzero(np.diff(counter) > 1)).size:
        log.warning("the numbers in %s skip after %s", folder.name, files[gaps[0]].name)
    metadata: dict[str, Any] = {"band_names": [file.stem for file in files]}
    centres = [re.search(f"({_NUMBER.pattern}) ?nm", file.stem.lower()) for file in files]
    if all(centres):
        metadata["wavelengths"] = [float(centre[1]) for centre in centres if centre]
        metadata["wavelength_units"] = "Nanometers"
    if files[0].suffix.lower() in geotiff.SUFFIXES:
        first = geotiff.read(files[0])
        metadata |= {"georeference": first.georeference, "nodata": first.nodata}
    return Cube(
        _FolderRaster(folder, files), source=Source(folder, "band folder", tuple(files)), **metadata
    )


def read_picture(path: Path, flat: bool) -> Cube:
    """A single picture can only be a mask."""
    channels = _picture(path)
    if not flat:
        raise flat_image_error(path, channels.shape)
    colours = channels[..., : 3 if channels.shape[2] > 2 else 1]
    return Cube(colours.max(2, keepdims=True), source=Source(path, "picture", (path,)))
