"""``read``: open any format, then apply the caller's window, nodata and mask."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
from numpy.typing import ArrayLike

from hushcube.cube import Cube, Raster, checked_band_axis
from hushcube.errors import InputError, OptionError
from hushcube.formats import finding, georeferencing, table
from hushcube.formats.atomic import StrPath, absolute
from hushcube.formats.casting import can_hold
from hushcube.formats.checks import unreadable_as_error
from hushcube.formats.contract import Request
from hushcube.formats.drivers import envi
from hushcube.formats.paths import address_in
from hushcube.formats.rasters import Cropped, Flagged, non_zero
from hushcube.tiling.windows import Window

WindowLike = str | tuple[int, int, int, int] | tuple[slice, slice]


class NeedlessOptionError(OptionError):
    """An option that means something only for files of other formats."""

    def __init__(self, cause: str, option: str) -> None:
        super().__init__(cause, option)
        self.cause, self.option = cause, option

    def __str__(self) -> str:
        return f"{self.cause}: leave out --{self.option.replace('_', '-')}"


def read(
    path: StrPath,
    *,
    variable: str | None = None,
    band_axis: int | None = None,
    window: WindowLike | None = None,
    nodata: float | None = None,
    mask: StrPath | ArrayLike | None = None,
) -> Cube:
    """Open a cube. Its samples are read when ``cube.data`` is sliced.

    Args:
        path: A file in any supported format, a Zarr store, a folder of one image per band or of
            one product, or the ``https`` address of a GeoTIFF.
        variable: The array to take from a MATLAB, HDF5, NetCDF or Zarr file that holds several.
        band_axis: Which axis of the stored array holds the bands: 0, 1 or 2, not counting further
            axes of length 1. For files that do not say; an output of their kind keeps the order.
        window: The part to read: ``"top:bottom,left:right"``, two slices, or those four numbers.
            The georeferencing follows it.
        nodata: The stored value that marks missing samples, in place of the file's own.
        mask: An image's path or an array, non-zero where samples are missing. It has one band
            or the cube's, and the size of the whole scene or of the window.
    """
    cube = _open(path, variable=variable, band_axis=checked_band_axis(band_axis))
    scene = cube.shape
    area = Window.whole(scene) if window is None else parse_window(window, scene)
    if area != Window.whole(scene):
        cube = _cropped(cube, area)
    if nodata is not None:
        if not can_hold(cube.data.dtype, nodata):
            raise OptionError(
                f"nodata {nodata:g} cannot occur in {cube.data.dtype} samples: "
                "give the value as it is stored, before any scaling"
            )
        cube = replace(cube, nodata=float(nodata))
    return cube if mask is None else _masked(cube, mask, area, scene)


def read_frames(path: StrPath, band_axis: int | None, window: WindowLike | None) -> Cube:
    """A reference: a cube, or a single frame as an image of one band."""
    cube = _open(path, band_axis=band_axis, flat=True)
    return cube if window is None else _cropped(cube, parse_window(window, cube.shape))


def _open(given: StrPath, **options: Any) -> Cube:
    address = address_in(given)
    path = absolute(_name_at(address) if address else given)
    with unreadable_as_error(path):
        request = Request(path if address else _file_meant_by(path), address=address, **options)
        cube = table.open_cube(request)
    assert cube.source
    if request.variable is not None and cube.source.variable is None:
        raise NeedlessOptionError(f"{path.name} has no named variables", "variable")
    if request.band_axis is not None and "bands assumed" not in cube.source.details:
        raise NeedlessOptionError(f"{path.name} says where its bands are", "band_axis")
    return replace(cube, source=replace(cube.source, band_axis=request.band_axis))


def _name_at(address: str) -> str:
    name = Path(unquote(urlsplit(address).path)).name
    return name if name.strip(".~") else "image"


def _file_meant_by(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path} does not exist: check the path")
    if path.is_dir():
        return path if finding.is_cube_folder(path) else finding.only_scene(path)
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"{path.name} is empty or not a regular file: copy it again")
    return envi.image_of(path)


def read_back(output: StrPath, like: Cube) -> Cube:
    """Open what was written for a cube. A file of its input's kind holds it in the same place."""
    source = like.source
    if source is None or table.output_for(Path(output), like) not in table.own_outputs(like):
        return read(output)
    is_copy = table.output_for(Path(output), like).is_copy
    return read(output, variable=source.variable if is_copy else None, band_axis=source.band_axis)


def parse_window(window: WindowLike, shape: tuple[int, ...]) -> Window:
    """A window within a scene of this shape. An end that is left out is the scene's edge."""
    ends: list[int | None] = []
    if isinstance(window, str):
        if match := re.fullmatch(
            ",".join([r"(\d{0,12}):(\d{0,12})"] * 2),
            re.sub(r"\s*([:,])\s*", r"\1", window.strip(" []()")),
        ):
            ends = [int(end) if end else None for end in match.groups()]
    else:
        for part in window:
            whole_steps = isinstance(part, slice) and part.step in (None, 1)
            ends += [part.start, part.stop] if whole_steps else np.ravel(part).tolist()  # type: ignore
    if len(ends) != 4 or not all(end is None or isinstance(end, int | np.integer) for end in ends):
        raise OptionError(
            f"cannot read the window {window!r}: give rows, then columns, as 0:256,0:256"
        )
    whole = Window.whole(shape)
    area = Window(
        *(edge if end is None else int(end) for end, edge in zip(ends, whole, strict=True))
    )
    if not (0 <= area.top < area.bottom <= shape[0] and 0 <= area.left < area.right <= shape[1]):
        raise OptionError(
            f"the window {area.top}:{area.bottom},{area.left}:{area.right} is empty or leaves the "
            f"scene: keep it within 0:{shape[0]},0:{shape[1]}"
        )
    return area


def _cropped(cube: Cube, window: Window) -> Cube:
    assert cube.source
    path = cube.source.path
    mask = None if cube.mask is None else Cropped(path, cube.mask, window)
    attributes = dict(cube.attributes)
    for key, shift in (("x start", window.left), ("y start", window.top)):
        if re.fullmatch(r"-?[0-9]{1,12}(\.[0-9]*)?", attributes.get(key, "")):
            attributes[key] = f"{float(attributes[key]) + shift:.15g}"
    place = cube.georeference
    return replace(
        cube,
        data=Cropped(path, cube.data, window),
        mask=mask,
        georeference=place and georeferencing.shifted(place, window.top, window.left),
        attributes=attributes,
        source=replace(cube.source, cropped=True, corner=(window.top, window.left), mask=mask),
    )


def _masked(cube: Cube, mask: StrPath | ArrayLike, window: Window, scene: tuple[int, ...]) -> Cube:
    source = cube.source
    assert source
    flags: Raster
    if isinstance(mask, str | os.PathLike):
        image = _open(mask, flat=True)
        assert image.source
        flags, source = image.data, replace(source, files=source.files + image.source.files)
    else:
        flags = np.atleast_3d(np.asarray(mask) != 0)
    if flags.shape[:2] not in (scene[:2], window.shape) or flags.shape[2:] not in ((1,), scene[2:]):
        raise InputError(
            f"the mask is {' x '.join(map(str, flags.shape))} but the cube is "
            f"{' x '.join(map(str, scene))}: give a one-band image with the same rows and columns"
        )
    if flags.shape[:2] != window.shape:
        flags = Cropped(source.path, flags, window)
    tests = [(raster, non_zero) for raster in (flags, cube.mask) if raster is not None]
    return replace(cube, mask=Flagged(source.path, tests), source=source)
