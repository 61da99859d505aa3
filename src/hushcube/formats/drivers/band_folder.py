"""A folder with one image for each band. Read only."""

import logging
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube
from hushcube.errors import InputError
from hushcube.formats.checks import unreadable_as_error
from hushcube.formats.contract import Request
from hushcube.formats.drivers import envi, gdal, geotiff, picture, tiff_stack
from hushcube.formats.rasters import BSQ, Box
from hushcube.formats.stamp import Stamp
from hushcube.formats.unpacking import BlockRaster

log = logging.getLogger(__name__)

_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")


def _plane(path: Path) -> Array:
    """One image at its real depth. Equal colour channels are one band."""
    if path.suffix.lower() in geotiff.SUFFIXES:
        data = _read_tiff(path).data
        channels = np.asarray(data) if data.shape[2] <= 4 else np.empty((1, 1, data.shape[2]))
    else:
        channels = picture.channels_of(path)
    if channels.shape[2] > 4 or (
        channels.shape[2] > 2 and (channels[..., 1:3] != channels[..., :1]).any()
    ):
        raise InputError(
            f"{path.name} has several bands, so it is not one band of a cube: "
            "give the files one by one, or save each band as a grey image"
        )
    return channels[..., 0]


def _read_tiff(path: Path) -> Cube:
    read_tiff = tiff_stack.read if tiff_stack.recognises(path) else geotiff.read
    return read_tiff(Request(path))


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
        is_image = file.suffix.lower() in (*picture.SUFFIXES, *geotiff.SUFFIXES)
        if is_image and not file.name.startswith(".") and _NUMBER.search(file.stem):
            groups[_NUMBER.sub("#", file.stem.lower()), file.suffix.lower()].append(file)
    series = [sorted(files, key=_numbers) for files in groups.values() if len(files) > 1]
    return sorted(series, key=len, reverse=True)


def _numbers(file: Path) -> list[float]:
    return [float(number) for number in _NUMBER.findall(file.stem)]


def is_cube(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    series = _series(folder)
    # A few numbered figures must not hide the cubes that lie beside them.
    cubes = [f for f in folder.glob("[!.]*") if f.suffix.lower() in (".hdr", ".mat", ".npy", ".nc")]
    if not series or len(series[0]) < 10 * len(cubes):
        return False
    try:
        with unreadable_as_error(folder):
            _plane(series[0][0])
    except InputError:
        return False
    return True


def read(request: Request) -> Cube:
    folder = request.path
    files, *others = _series(folder)
    if others and len(others[0]) * 2 > len(files):
        raise InputError(
            f"{folder.name} holds two series, from {files[0].name} and {others[0][0].name}: "
            "move each to a folder of its own"
        )
    for series in others:
        log.warning("%d images like %s are not taken for bands", len(series), series[0].name)
    numbers = np.array([_numbers(file) for file in files])
    counter = numbers[:, np.ptp(numbers, axis=0).argmax()]
    if np.median(np.diff(counter)) == 1 and (gaps := np.flatnonzero(np.diff(counter) > 1)).size:
        log.warning("the numbers in %s skip after %s", folder.name, files[gaps[0]].name)
    names = [file.stem for file in files]
    metadata: dict[str, Any] = {"band_names": names, **envi.wavelengths_in(names)}
    data = _FolderRaster(folder, files)
    if files[0].suffix.lower() in geotiff.SUFFIXES:
        metadata |= _tiff_metadata(data)
    details = {"name": f"{folder.name}.tif"}
    source = request.source(files, mask=metadata.get("mask"), details=details)
    return Cube(data, source=source, **metadata)


def _tiff_metadata(data: _FolderRaster) -> dict[str, Any]:
    """The arguments of a Cube: the first image's map, and what each says of its own band."""
    images = []
    for file in data.files:
        with unreadable_as_error(file):
            images.append(_read_tiff(file))
    first = images[0]
    found: dict[str, Any] = {"georeference": first.georeference}
    for name, neutral in (("wavelengths", None), ("fwhm", None), ("gains", 1), ("offsets", 0)):
        stated = [getattr(image, name) for image in images]
        values = [neutral if own is None else own[0] for own in stated]
        if None not in values and set(values) != {neutral}:
            found[name] = values
    if "wavelengths" in found:
        found["wavelength_units"] = first.wavelength_units
    fills = [image.nodata for image in images]
    return found | {"nodata": gdal.common_nodata(fills), "mask": gdal.fill_mask(data, fills)}
