"""How much of a feature survives denoising, measured by planting it in the user's own cube."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hushcube.cube import Array, Cube, Flags, Floats
from hushcube.errors import InputError, OptionError
from hushcube.missing import read_with_nan
from hushcube.pipeline import denoise, survey
from hushcube.tiling.windows import Window

# The sides of the planted squares, in pixels.
SIZES = (1, 3, 7)
# A planted pixel's matched-filter score, in standard deviations of the background's.
STRENGTHS = (2, 5, 12)
MOST_SPECTRA = 12

# The window has about so many samples, within these sides.
_WINDOW_SAMPLES, _WINDOW_SIDES = 3_000_000, (48, 192)
# From one site to the next: at least 9 untouched pixels lie between two squares.
_PITCH = 16
# Where absorptions lie among the usable bands, and their standard deviation in bands.
_ABSORPTIONS, _ABSORPTION_WIDTH = (0.2, 0.5, 0.8), 2.0
# Planted energy of sqrt(pixels x bands) becomes a principal component (Baik et al. 2005), which
# lets every plant of that shape survive. A run's other plants may add this share of that energy.
_SHELTER = 0.5


@dataclass(frozen=True)
class Survival:
    """One feature at one size and strength."""

    feature: str
    size: int
    strength: int
    # The change in the feature's strongest band, as a share of that band's mean; None if it is 0.
    depth: float | None
    # Of the matched-filter response; None if the cube's range left no room to plant it.
    share: float | None


@dataclass(frozen=True)
class Check:
    window: Window
    runs: int
    results: tuple[Survival, ...]


class _Feature(NamedTuple):
    name: str
    # A change of strength 1, the matched filter that scores it, and its unit whitened direction.
    change: Floats
    weights: Floats
    direction: Floats
    depth: float | None


class _Plant(NamedTuple):
    feature: int
    size: int
    strength: int

    @property
    def energy(self) -> int:
        return (self.size * self.strength) ** 2


def check_survival(
    cube: Cube,
    spectra: Floats | None = None,
    *,
    repeats: int = 2,
    seed: int = 0,
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
    **settings: Any,
) -> Check:
    """Plant absorptions, or (n, bands) ``spectra``, and denoise with and without them.

    Each size and strength is planted in ``repeats`` places. ``settings`` go to ``denoise``.
    """
    if spectra is not None and len(spectra) > MOST_SPECTRA:
        raise OptionError(f"there are {len(spectra)} spectra: check {MOST_SPECTRA} at a time")
    window = _fullest_window(cube)
    values = read_with_nan(cube, window)

    def as_cube(data: Floats) -> Cube:
        return Cube(data, cube.wavelengths, cube.wavelength_units, cube.fwhm, cube.good_bands)

    def denoised(data: Floats) -> Floats:
        return np.asarray(denoise(as_cube(data), **settings).data)

    sigma = survey(as_cube(values), repair=False).sigma
    usable = np.flatnonzero(sigma > 0)
    if len(usable) < 2:
        raise InputError("fewer than two bands vary here: choose another part with --window")
    present = _present(values[..., usable])
    sites = _sites(present)
    shapes = _absorptions(cube, usable) if spectra is None else _numbered(spectra)
    pixels = values[present] - _stored_zero(cube)
    features = _features(shapes, pixels, sigma, usable, own=spectra is not None)
    kinds = list(
        itertools.starmap(_Plant, itertools.product(range(len(features)), SIZES, STRENGTHS))
    )
    shelter = _SHELTER * math.sqrt(present.sum() * len(usable))
    runs = _pack(kinds * repeats, features, len(sites), shelter)

    progress("Denoising", 0, len(runs) + 1)
    plain, rng = denoised(values), np.random.default_rng(seed)
    given, passed = dict.fromkeys(kinds, 0.0), dict.fromkeys(kinds, 0.0)
    for done, run in enumerate(runs, 1):
        progress("Denoising", done, len(runs) + 1)
        places = rng.permutation(len(sites))[: len(run)]
        squares = [
            _square(sites[place], plant.size) for plant, place in zip(run, places, strict=True)
        ]
        changes = [plant.strength * features[plant.feature].change for plant in run]
        planted = _plant(values, squares, changes, rng)
        result = denoised(planted)
        for plant, square in zip(run, squares, strict=True):
            weights = features[plant.feature].weights
            given[plant] += np.nansum((planted[square] - values[square]) * weights)
            passed[plant] += np.nansum((result[square] - plain[square]) * weights)

    def survival(plant: _Plant) -> Survival:
        name, *_, depth = features[plant.feature]
        share = float(passed[plant] / given[plant]) if given[plant] > 0 else None
        return Survival(name, plant.size, plant.strength, depth and depth * plant.strength, share)

    return Check(window, len(runs) + 1, tuple(map(survival, kinds)))


def _stored_zero(cube: Cube) -> Floats:
    """The stored value of each band that stands for no light. Depths are shares of the rest."""
    offsets = np.zeros(cube.shape[2]) if cube.offsets is None else cube.offsets
    gains = 1 if cube.gains is None else np.where(cube.gains == 0, np.inf, cube.gains)
    return -offsets / gains


def _present(values: Floats) -> Flags:
    """The pixels that have most of their bands, and are not one value of fill throughout."""
    varies = np.fmax.reduce(values, axis=2) > np.fmin.reduce(values, axis=2)
    return np.asarray(varies & (np.isfinite(values).mean(axis=2) > 0.5))


def _fullest_window(cube: Cube) -> Window:
    """Of nine windows, the one with the most of the scene in it; the central one among equals."""
    rows, cols, bands = cube.shape
    side = int(np.clip(math.sqrt(_WINDOW_SAMPLES / bands), *_WINDOW_SIDES))
    width = min(cols, side * side // min(rows, side))
    height = min(rows, side * side // width)
    corners = dict.fromkeys(
        (int(down * (rows - height)), int(right * (cols - width)))
        for down, right in itertools.product((0.5, 0.1, 0.9), repeat=2)
    )
    covered = {}
    for top, left in corners:
        window = Window(top, top + height, left, left + width)
        covered[window] = _present(read_with_nan(cube, window)).mean()
        if covered[window] == 1:
            break
    return max(covered, key=covered.__getitem__)


def _square(site: tuple[int, int], size: int) -> tuple[slice, slice]:
    (row, col), reach = site, size // 2
    return slice(row - reach, row + reach + 1), slice(col - reach, col + reach + 1)


def _sites(present: Flags) -> list[tuple[int, int]]:
    """A centred grid of places where the largest square lies on the scene."""
    largest = max(SIZES)
    down, across = (
        range(min(length, _PITCH + length % _PITCH) // 2, length - largest // 2, _PITCH)
        for length in present.shape
    )
    grid = itertools.product(down, across) if min(present.shape) >= largest else ()
    sites = [site for site in grid if present[_square(site, largest)].mean() > 0.9]
    if not sites:
        raise InputError(
            f"there is no room to plant {largest} x {largest} pixels on valid ground: "
            "give a larger cube, or choose another part with --window"
        )
    return sites


def _absorptions(cube: Cube, usable: Array) -> dict[str, Floats]:
    shapes = {}
    for place in _ABSORPTIONS:
        band = usable[int(place * len(usable))]
        name = f"absorption at band {band}"
        if (nanometres := cube.nanometres) is not None:
            name += f" ({nanometres[band]:.0f} nm)"
        shapes[name] = -np.exp(-0.5 * ((np.arange(cube.shape[2]) - band) / _ABSORPTION_WIDTH) ** 2)
    return shapes


def _numbered(spectra: Floats) -> dict[str, Floats]:
    return {f"spectrum {number}": spectrum for number, spectrum in enumerate(spectra, 1)}


def _features(
    shapes: dict[str, Floats], pixels: Floats, sigma: Floats, usable: Array, own: bool
) -> list[_Feature]:
    """Scale each shape to a strength of 1. The user's ``own`` lose their part along the mean."""
    noise = sigma[usable]
    white = np.ma.masked_invalid(pixels[:, usable] / noise)
    mean = white.mean(axis=0).filled(0)
    centred = (white - mean).filled(0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    # No direction is quieter than the noise, though with few pixels some seem so.
    whiten = axes / np.sqrt(np.maximum(variances, 1))
    features = []
    for name, given in shapes.items():
        whole = given[usable] / noise
        # Without its part along the mean, a spectrum's units and brightness do not matter.
        shape = whole - mean * (whole @ mean) / (mean @ mean or 1) if own else whole
        if not np.linalg.norm(shape) > 1e-4 * np.linalg.norm(whole):
            raise InputError(f"{name} does not differ from the scene's mean spectrum: remove it")
        shape = shape / np.linalg.norm(shape @ whiten)
        change, weights = np.zeros((2, len(sigma)))
        change[usable], weights[usable] = shape * noise, whiten @ (shape @ whiten) / noise
        strongest = np.abs(shape).argmax()
        depth = float(abs(shape[strongest] / mean[strongest])) if mean[strongest] else None
        features.append(_Feature(name, change, weights, shape @ whiten, depth))
    return features


def _pack(
    plants: list[_Plant], features: list[_Feature], sites: int, shelter: float
) -> list[list[_Plant]]:
    """Share the plants among few runs, so that none is sheltered by others of a like shape."""
    directions = np.array([feature.direction for feature in features])
    likeness = (directions @ directions.T) ** 2

    def apart(run: list[_Plant]) -> bool:
        shapes, energies = [plant.feature for plant in run], [plant.energy for plant in run]
        lent = (likeness[np.ix_(shapes, shapes)] - np.eye(len(run))) @ energies
        return len(run) <= sites and bool(lent.max() <= shelter)

    runs: list[list[_Plant]] = []
    for plant in sorted(plants, key=lambda plant: -plant.energy):
        if run := next((run for run in runs if apart([*run, plant])), None):
            run.append(plant)
        else:
            runs.append([plant])
    return runs


def _plant(
    values: Floats,
    squares: Sequence[tuple[slice, slice]],
    changes: Sequence[Floats],
    rng: np.random.Generator,
) -> Floats:
    """Counts stay whole and the range stays as it is, so that the survey sees the same sensor."""
    whole = np.array_equal(values, np.rint(values), equal_nan=True)
    planted = values.copy()
    for square, change in zip(squares, changes, strict=True):
        planted[square] += np.floor(change + rng.random(values[square].shape)) if whole else change
    return np.asarray(planted.clip(np.nanmin(values), np.nanmax(values)))
