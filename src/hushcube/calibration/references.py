"""A reference as people have it, turned into frames that fit the scene, or refused."""

import logging
import re
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hushcube.containers import unwrap
from hushcube.cube import Cube, Floats
from hushcube.errors import InputError
from hushcube.formats.rasters import Cropped
from hushcube.formats.reading import NeedlessOptionError, WindowLike, read_frames
from hushcube.missing import read_with_nan
from hushcube.scene.lines import LINES
from hushcube.tiling.windows import Window

log = logging.getLogger(__name__)

# The side of the piece in which the direction of the pattern is sought.
_PROBED = 64
# The pattern must be so much stronger along the rows to overrule the usual columns.
_ROWS_MARGIN = 2
_EXPOSURE = re.compile(r"tint\d?|shutter|(exposure|integration)([ _]?time)?( ?\(.*\))?")

_NUMBER = re.compile(r"\d*\.?\d+(e[-+]?\d+)?", re.IGNORECASE)


class Reference(NamedTuple):
    """``axis`` is the one along which the frames repeat: 0 if each column has a detector."""

    name: str
    cube: Cube
    axis: int
    # The detectors that the scene has.
    part: slice

    @property
    def length(self) -> int:
        return self.cube.shape[self.axis]

    def frames(self, start: int, stop: int) -> Floats:
        """As (frames, detectors, bands), with NaN where samples are missing."""
        along, across = (start, min(stop, self.length)), (self.part.start, self.part.stop)
        window = Window(*across, *along) if self.axis else Window(*along, *across)
        return np.moveaxis(read_with_nan(self.cube, window, float), self.axis, 0)


def open_reference(
    given: Any, scene: Cube, band_axis: int | None = None, window: WindowLike | None = None
) -> Cube:
    """From a path, a cube in any container, or one frame as (detectors, bands)."""
    if isinstance(given, str | PathLike):
        try:
            return read_frames(given, scene.source.band_axis if scene.source else None, window)
        except NeedlessOptionError:
            return read_frames(given, None, window)
    if isinstance(given, Cube):
        return given
    if np.ndim(given) == 2:
        return unwrap(np.asanyarray(given)[..., None])[0]
    return unwrap(given, band_axis)[0]


def fit_references(cubes: dict[str, Cube], scene: Cube) -> dict[str, Reference]:
    """The first one settles whether the scene's columns or its rows are the detectors."""
    fitted: dict[str, Reference] = {}
    for name, given in cubes.items():
        cube = _as_frames(given, scene)
        parts = {axis: part for axis in (0, 1) if (part := _detectors(cube, scene, axis))}
        axis = next((one.axis for one in fitted.values()), None)
        if axis is None:
            axis = int(1 in parts and _repeats_along_rows(cube, only_way=0 not in parts))
        if axis not in parts or cube.shape[2] != scene.shape[2]:
            shape = given.shape[:2] if given.shape[2] == 1 else given.shape
            raise InputError(
                f"the {name} reference is {' x '.join(map(str, shape))} but the scene is "
                f"{' x '.join(map(str, scene.shape))}: give frames with the scene's "
                f"{scene.shape[1 - axis]} {LINES[axis]} and {scene.shape[2]} bands, "
                "binned and cropped as it was"
            )
        _check_settings(name, cube, scene)
        fitted[name] = Reference(name, cube, axis, parts[axis])
    return fitted


def files_of(cube: Cube) -> tuple[Path, ...]:
    return cube.source.files if cube.source else ()


def _as_frames(cube: Cube, scene: Cube) -> Cube:
    """An image of one band is a single frame, with its bands down or across."""
    if cube.shape[2] != 1 or scene.shape[2] not in cube.shape[:2]:
        return cube
    frame = read_with_nan(cube, Window.whole(cube.shape), float)[..., 0]
    frame = frame if frame.shape[1] == scene.shape[2] else frame.T
    frames = Cube(frame[None], source=cube.source)
    return frames if _detectors(frames, scene, 0) else replace(frames, data=frame[:, None])


def _detectors(cube: Cube, scene: Cube, axis: int) -> slice | None:
    """Those of the reference that the scene has. A window of a file takes its part of them."""
    across, data = 1 - axis, scene.data
    if cube.shape[across] == scene.shape[across]:
        return slice(0, scene.shape[across])
    if isinstance(data, Cropped) and cube.shape[across] == data.whole.shape[across]:
        return data.window.slices[across]
    return None


def _repeats_along_rows(cube: Cube, only_way: bool) -> bool:
    """Whether the detectors' own pattern holds along the rows, as in a scan that was turned."""
    if 1 in cube.shape[:2]:
        return only_way and cube.shape[1] == 1
    rows, cols = (min(side, _PROBED) for side in cube.shape[:2])
    top, left = (cube.shape[0] - rows) // 2, (cube.shape[1] - cols) // 2
    values = read_with_nan(cube, Window(top, top + rows, left, left + cols), float)
    # A lamp's flicker and a tile's texture are alike in adjacent bands; the pattern is not.
    fine = np.nan_to_num(np.diff(values, axis=2))
    # Scaled so that noise alone gives both the same power.
    along_columns, along_rows = (
        np.mean(np.diff(fine.mean(axis=axis), axis=0) ** 2) * fine.shape[axis] for axis in (0, 1)
    )
    return bool(along_rows > _ROWS_MARGIN * along_columns)


def _check_settings(name: str, cube: Cube, scene: Cube) -> None:
    own, wanted = cube.nanometres, scene.nanometres
    if own is not None and wanted is not None and other_wavelengths(own, wanted):
        raise InputError(
            f"the {name} reference has bands from {own[0]:g} to {own[-1]:g} nm but the scene "
            f"from {wanted[0]:g} to {wanted[-1]:g} nm: give one from the same camera and settings"
        )
    theirs, ours = _exposures(cube), _exposures(scene)
    for key in sorted(key for key in theirs.keys() & ours.keys() if theirs[key] != ours[key]):
        log.warning(
            "The %s reference has %s = %g and the scene %g. Exposures are not rescaled, so the "
            "result's level is off: record the references with the scene's settings.",
            *(name, key, theirs[key], ours[key]),
        )


def other_wavelengths(own: Floats, wanted: Floats) -> bool:
    """Whether a band lies further from its place than the bands lie from one another."""
    return bool(np.abs(own - wanted).max() > np.ptp(wanted) / len(wanted))


def _exposures(cube: Cube) -> dict[str, float]:
    found = {key.lower(): _NUMBER.search(text) for key, text in cube.attributes.items()}
    return {key: float(at[0]) for key, at in found.items() if at and _EXPOSURE.fullmatch(key)}
