"""The cubes of a training run: found, scaled to a peak of 1, and split for validation."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hushcube import formats
from hushcube.cube import Cube, Flags, Floats
from hushcube.errors import InputError, OptionError
from hushcube.learn.settings import Settings
from hushcube.metrics import natural_peak
from hushcube.missing import declared_missing
from hushcube.quota import free_memory
from hushcube.scene.tiles import Scene as Tiles
from hushcube.scene.tiles import Units
from hushcube.scene.validity import find_validity
from hushcube.tiling.windows import Window

log = logging.getLogger(__name__)

# Cubes beyond this share of the free memory stay on disk, and crops are read from there.
_MEMORY_SHARE = 0.25
_MOST_MISSING = 0.05
_DRAWS = 50


@dataclass(frozen=True, eq=False)
class Scene:
    """The usable bands of a clean cube, and perhaps of its stored noisy version."""

    name: str
    tiles: Tiles
    peak: float
    # The part that may be used; windows are in the whole cube's coordinates.
    area: Window
    noisy: Cube | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return (*self.area.shape, self.tiles.shape[2])

    @property
    def extent(self) -> tuple[float, float]:
        """The least and the greatest value that ``read`` gives."""
        validity = self.tiles.validity
        return float(validity.low.min()) / self.peak, float(validity.high.max()) / self.peak

    def read(self, window: Window | None = None) -> Floats:
        """Finite float32 samples over the peak, with stand-ins for missing ones."""
        return self.tiles.read(window or self.area).values

    def read_noisy(self, window: Window, clean: Floats) -> Floats:
        """The noisy version's samples. Where either cube lacks one, there is nothing to learn."""
        assert self.noisy is not None
        stored = np.asarray(self.noisy.data[window.slices])
        usable = self.tiles.validity.usable
        noisy = self.tiles.units.to_working(stored[..., usable])
        lacking = declared_missing(self.noisy, stored, window)
        for missing in (None if lacking is None else lacking[..., usable], self._missing(window)):
            if missing is not None:
                noisy = np.where(missing, clean, noisy)
        return noisy

    def draw(self, rng: np.random.Generator, side: int) -> Window:
        """A random square that is nearly all data."""
        best, least = self.area, math.inf
        for _ in range(_DRAWS):
            top = int(rng.integers(self.area.top, self.area.bottom - side, endpoint=True))
            left = int(rng.integers(self.area.left, self.area.right - side, endpoint=True))
            window = Window(top, top + side, left, left + side)
            absent = self.tiles.validity.absent(window)
            share = 0.0 if absent is None else float(absent.mean())
            if share < least:
                best, least = window, share
            if least <= _MOST_MISSING:
                break
        return best

    def centre(self, side: int) -> Window:
        """The middle of the scene, or another part of that size if the middle lacks data."""
        window = self.area.centre(side)
        absent = self.tiles.validity.absent(window)
        if absent is not None and absent.mean() > 0.5:
            return self.draw(np.random.default_rng(0), min(window.shape))
        return window

    def _missing(self, window: Window) -> Flags | None:
        validity = self.tiles.validity
        complete = validity.packed_absent is None and not validity.has_gaps
        return None if complete else self.tiles.read(window).missing


def load_scenes(settings: Settings) -> tuple[list[Scene], list[Scene]]:
    """The scenes to train on, and those set aside. The split does not depend on the seed."""
    loader = _Loader(settings)
    paths = [path for place in settings.cubes for path in cube_paths(place)]
    apart = [] if settings.validation is None else cube_paths(settings.validation)
    scenes = [loader.load(path) for path in dict.fromkeys(paths) if path not in apart]
    if apart:
        training, validation = scenes, [loader.load(path) for path in apart]
    else:
        training, validation = _split(scenes, settings.holdout)
    if not training:
        raise InputError("every cube is set aside for validation: none is left to train on")
    return _large_enough(training, settings.crop), validation


def cube_paths(place: str) -> list[Path]:
    path = Path(place)
    if not path.exists():
        raise InputError(f"{path} does not exist: give a folder of cubes")
    found = formats.find_cubes(path) if path.is_dir() else [path]
    if not found:
        raise InputError(f"{path} holds no cube in a format that hushcube reads")
    return found


class _Loader:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.room = free_memory() * _MEMORY_SHARE
        self.noisy_paths = None if settings.noisy is None else cube_paths(settings.noisy)

    def load(self, path: Path) -> Scene:
        cube = self._open(path)
        validity = find_validity(cube)
        if not len(validity.usable):
            raise InputError(f"{path} has no band with valid, varying samples: remove it")
        if validity.bad_bands:
            log.info("%s: %d bad or constant bands left out", path.name, len(validity.bad_bands))
        peak = self.settings.peak or natural_peak(cube)
        units = Units(np.zeros(1, np.float32), np.full(1, peak, np.float32))
        area = Window.whole(cube.shape)
        return Scene(
            path.name, Tiles(cube, validity, units), peak, area, self._noisy_version(path, cube)
        )

    def _noisy_version(self, path: Path, clean: Cube) -> Cube | None:
        if self.noisy_paths is None:
            return None
        matches = [other for other in self.noisy_paths if other.name == path.name] or [
            other for other in self.noisy_paths if other.stem in (path.stem, f"{path.stem}_noisy")
        ]
        if len(matches) != 1 or matches[0] == path:
            raise InputError(
                f"{self.settings.noisy} must hold exactly one noisy version of {path.name}, "
                f"named {path.stem} or {path.stem}_noisy, apart from the clean cubes"
            )
        noisy = self._open(matches[0])
        if noisy.shape != clean.shape:
            raise InputError(
                f"{matches[0]} is {noisy.shape} but its clean version is {clean.shape}"
            )
        return noisy

    def _open(self, path: Path) -> Cube:
        cube = formats.read(path, variable=self.settings.variable)
        size = math.prod(cube.shape) * cube.data.dtype.itemsize
        if size > self.room:
            return cube
        self.room -= size
        mask = None if cube.mask is None else np.asarray(cube.mask)
        return replace(cube, data=np.ascontiguousarray(cube.data), mask=mask)


def _split(scenes: list[Scene], holdout: int | None) -> tuple[list[Scene], list[Scene]]:
    if len(scenes) == 1 and holdout is None:
        return _split_one(scenes[0])
    count = holdout or max(round(len(scenes) / 10), 1)
    if count >= len(scenes):
        raise OptionError(f"holdout={count} leaves none of the {len(scenes)} cubes to train on")
    apart = {int((index + 0.5) * len(scenes) / count) for index in range(count)}
    training = [scene for index, scene in enumerate(scenes) if index not in apart]
    return training, [scenes[index] for index in sorted(apart)]


def _split_one(scene: Scene) -> tuple[list[Scene], list[Scene]]:
    """Set aside the last fifth of the only scene's longer side."""
    rows, cols, _ = scene.shape
    cut = max(rows, cols) * 4 // 5
    first, last = Window(0, cut, 0, cols), Window(cut, rows, 0, cols)
    if cols > rows:
        first, last = Window(0, rows, 0, cut), Window(0, rows, cut, cols)
    apart = replace(scene, name=f"the last fifth of {scene.name}", area=last)
    return [replace(scene, area=first)], [apart]


def _large_enough(scenes: list[Scene], crop: int) -> list[Scene]:
    largest = max(min(scene.area.shape) for scene in scenes)
    if largest < crop:
        raise OptionError(
            f"crops of {crop}x{crop} fit in none of the training scenes: "
            f"set crop to {largest} or less"
        )
    small = [scene for scene in scenes if min(scene.area.shape) < crop]
    for scene in small:
        log.warning("%s is left out: it is smaller than a %dx%d crop", scene.name, crop, crop)
    return [scene for scene in scenes if scene not in small]
