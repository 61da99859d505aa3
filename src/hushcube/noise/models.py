"""Simulated sensor noise, for cubes on a scale of 0 to 1. Nothing is clipped unless asked.

Each term first draws what holds for the whole scene (levels, faulty bands and lines) and then
corrupts it strip by strip from a random stream of its own, so the result does not depend on how
the scene is cut.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from hushcube.cube import Array, Floats
from hushcube.errors import InputError, OptionError
from hushcube.noise.swath import Swath
from hushcube.options import read_number

# Changes a full-width strip in place, given the rows of the scene that it holds.
Effect = Callable[[Floats, slice], None]
Direction = Literal["columns", "rows"]

# Keeps a share such as 1/3 of 30 from rounding to the wrong side of 10.
_SLACK = 1e-9
# NumPy refuses Poisson means near the largest integer.
_MOST_PHOTONS = 1e18


class Stage(IntEnum):
    """Terms act in the order of a sensor, however they were written: light, electronics, faults."""

    TRACK = auto()
    LEVEL = auto()
    PATTERN = auto()
    SHOT = auto()
    READ = auto()
    STRIPES = auto()
    SPIKES = auto()
    DEAD = auto()
    IMPULSES = auto()
    ROUNDING = auto()
    CLIPPING = auto()


@dataclass(frozen=True)
class Level:
    """A number, a set to choose from, or (``span``) the two ends of a uniform range."""

    values: tuple[float, ...]
    span: bool = False
    described: ClassVar[str] = "a number such as 0.1 or 50/255, a set a,b,c or a range a..b"

    @classmethod
    def from_text(cls, text: str) -> "Level":
        # Read as a set, the decimal comma of 0,1 would give no noise or ten times too much.
        if re.fullmatch(r"0,\d+", text):
            raise OptionError(f"write decimals with a point, as in {text.replace(',', '.')[:40]}")
        span = ".." in text
        values = tuple(map(read_number, text.split("..", 1) if span else text.split(",")))
        if span and values[0] > values[1]:
            raise OptionError("a range runs backwards: write each end in full, like 10/255..50/255")
        return cls(values, span)

    def draw(self, rng: Generator, count: int) -> Floats:
        if self.span:
            return rng.uniform(self.values[0], self.values[1], count)
        return np.array(self.values)[rng.integers(len(self.values), size=count)]

    def draw_part(self, rng: Generator, total: int) -> int:
        """This share of ``total`` things, rounded up."""
        parts = [math.ceil(value * total - _SLACK) for value in self.values]
        if self.span:
            return int(rng.integers(parts[0], parts[1] + 1))
        return parts[rng.integers(len(parts))]


class SceneNoise:
    """One draw of a model for one scene. Give it the scene's strips from top to bottom."""

    def __init__(self, terms: tuple["Term", ...], shape: tuple[int, ...], rng: Generator) -> None:
        self.shape = shape
        # Of the Gaussian terms together.
        self.variance = np.zeros(shape[2])
        self.swath = Swath(shape[0], shape[1])
        # Each gives a factor of the noise's level for the pixels of some rows.
        self.levels: list[Callable[[slice], Floats]] = []
        self._band_order = rng.permutation(shape[2])
        self._top = 0
        self._effects = [
            term.start(self, np.random.default_rng(rng.integers(2**63)))
            for term in sorted(terms, key=lambda term: term.stage)
        ]

    def take_bands(self, share: float) -> Array:
        """Bands for a fault. None gets a second fault until every band has one."""
        count = max(int(share * len(self._band_order) + _SLACK), 1) if share else 0
        taken = self._band_order[:count]
        self._band_order = np.roll(self._band_order, -count)
        return taken

    def level(self, rows: slice) -> Floats | float:
        """What the standard deviation of Gaussian and shot noise is multiplied by in these rows."""
        return math.prod((level(rows)[..., None] for level in self.levels), start=1.0)

    def __call__(self, clean: Array) -> Floats:
        """The next strip with its noise, as a new float32 array."""
        noisy = np.array(clean, np.float32, order="C")
        rows = slice(self._top, self._top + len(noisy))
        self._top = rows.stop
        for effect in self._effects:
            effect(noisy, rows)
        if self.swath.inscribed:
            noisy[self.swath.outside(rows)] = np.nan
        return noisy


class Term(ABC):
    """One kind of noise. Its first field is the value that follows its name in the notation."""

    stage: ClassVar[Stage]

    @abstractmethod
    def start(self, scene: SceneNoise, rng: Generator) -> Effect: ...


@dataclass(frozen=True)
class Poisson(Term):
    """Shot noise, where a value of 1 stands for this many photons."""

    photons: Level
    stage = Stage.SHOT

    def start(self, scene: SceneNoise, rng: Generator) -> Effect:
        typical = self.photons.draw(rng, 1)[0]

        def effect(strip: Floats, rows: slice) -> None:
            photons = typical / scene.level(rows) ** 2
            expected = np.clip(np.nan_to_num(strip * photons), 0, _MOST_PHOTONS)
            strip += (rng.poisson(expected) - expected) / photons

        return effect


@dataclass(frozen=True)
class Gaussian(Term):
    """Additive noise of one level, blurred over ``spatial`` pixels and ``spectral`` bands."""

    sigma: Level
    spatial: float = 0.0
    spectral: float = 0.0
    stage = Stage.READ
    per_band: ClassVar[bool] = False

    def start(self, scene: SceneNoise, rng: Generator) -> Effect:
        bands = scene.shape[2]
        sigma = self.sigma.draw(rng, bands if self.per_band else 1)
        scene.variance += sigma**2
        field = _GaussianField(scene.shape, (self.spatial, self.spatial, self.spectral), rng)

        def effect(strip: Floats, rows: slice) -> None:
            noise = field.next_rows(len(strip))
            noise *= sigma.astype(np.float32)
            if scene.levels:
                noise *= scene.level(rows)
            strip += noise

        return effect


@dataclass(frozen=True)
class Bandwise(Gaussian):
    """Gaussian noise whose standard deviation is drawn afresh for each band."""

    per_band = True


class _GaussianField:
    """Stationary noise of unit variance: white noise under a Gaussian blur, row after row."""

    def __init__(self, shape: tuple[int, ...], widths: tuple[float, ...], rng: Generator) -> None:
        self._rng = rng
        self._kernels = [_unit_kernel(width) for width in widths]
        down, across, along = (len(kernel) - 1 for kernel in self._kernels)
        self._row_shape = (shape[1] + across, shape[2] + along)
        self._overlap = self._white(down)

    def _white(self, rows: int) -> Floats:
        return self._rng.standard_normal((rows, *self._row_shape), np.float32)

    def next_rows(self, rows: int) -> Floats:
        field = self._white(rows)
        if len(self._overlap):
            field = np.concatenate([self._overlap, field])
            self._overlap = field[rows:].copy()
        for axis, kernel in enumerate(self._kernels):
            if len(kernel) > 1:
                windows = np.lib.stride_tricks.sliding_window_view(field, len(kernel), axis)
                field = np.einsum("ijbt,t->ijb", windows, kernel)
        return field


def _unit_kernel(width: float) -> Floats:
    radius = round(3.5 * width)
    if not radius:
        return np.ones(1, np.float32)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2)
    return np.asarray(kernel / np.linalg.norm(kernel), np.float32)


_USUAL_LINES = Level((0.05, 0.15), span=True)


def _faulty_lines(
    scene: SceneNoise, rng: Generator, lines: Level, bands: float, along: Direction
) -> Array:
    """Flags (1, cols, bands) for columns or (rows, 1, bands) for rows, afresh in each band."""
    total = scene.shape[1 if along == "columns" else 0]
    faulty = np.zeros((total, scene.shape[2]), bool)
    for band in scene.take_bands(bands):
        faulty[rng.permutation(total)[: lines.draw_part(rng, total)], band] = True
    return faulty[None] if along == "columns" else faulty[:, None]


def _within(pattern: Array, rows: slice) -> Array:
    return pattern if len(pattern) == 1 else pattern[rows]


@dataclass(frozen=True)
class Stripes(Term):
    """Lines shifted by up to ``offset`` and scaled by up to 1 ± ``gain``."""

    offset: float = 0.25
    gain: float = 0.0
    lines: Level = _USUAL_LINES
    bands: float = 1 / 3
    along: Direction = "columns"
    stage = Stage.STRIPES

    def start(self, scene: SceneNoise, rng: Generator) -> Effect:
        faulty = _faulty_lines(scene, rng, self.lines, self.bands, self.along)
        offset, gain = np.zeros((2, *faulty.shape), np.float32)
        offset[faulty] = rng.uniform(-self.offset, self.offset, faulty.sum())
        gain[faulty] = rng.uniform(-self.gain, self.gain, faulty.sum())

        def effect(strip: Floats, rows: slice) -> None:
            if self.gain:
                strip *= 1 + _within(gain, rows)
            strip += _within(offset, rows)

        return effect


@dataclass(frozen=True)
class DeadLines(Term):
    """Lines that read 0."""

    lines: Level = _USUAL_LINES
    bands: float = 1 / 3
    along: Direction = "columns"
    stage = Stage.DEAD

    def start(self, scene: SceneNoise, rng: Generator) -> Effect:
        faulty = _faulty_lines(scene, rng, self.lines, self.bands, self.along)
        return lambda strip, rows: np.copyto(strip, 0, where=_within(faulty, rows))


@dataclass(frozen=True)
class Impulses(Term):
    """Samples replaced by 0 or 1, or by any value between; each band draws its density.

    ``clip`` holds the other samples of those bands within 0 to 1, as MATLAB's ``imnoise`` does.
    """

    density: Level = Level((0.1, 0.3, 0.5, 0.7))
    bands: float = 1 / 3
    values: Literal["saturated", "random"] = "saturated"
    clip: bool = False
    stage = Stage.IMPULSES

    def start(self, scene: SceneNoise, rng: Generator) -> Effect:
        bands = scene.take_bands(self.bands)
        density = self.density.draw(rng, len(bands)).astype(np.float32)

        def effect(strip: Floats, rows: slice) -> None:
            chance = rng.random((*strip.shape[:2], len(bands)), np.float32)
            # A draw that falls below the density is uniform below it, so it gives the value too.
            value = chance / np.maximum(density, np.float32(1e-30))
            if self.values == "saturated":
                value = value.round()
            rest = strip[..., bands].clip(0, 1) if self.clip else strip[..., bands]
            strip[..., bands] = np.where(chance < density, value, rest)

        return effect


@dataclass(frozen=True)
class Clip(Term):
    """Every sample held between ``low`` and ``high``, as by a sensor's converter."""

    high: float = 1.0
    low: float = 0.0
    stage = Stage.CLIPPING

    def __post_init__(self) -> None:
        if self.low >= self.high:
            raise OptionError(f"clip needs low below high, not {self.low:g} and {self.high:g}")

    def start(self, scene: SceneNoise, rng: Generator) -> Effect:
        def effect(strip: Floats, rows: slice) -> None:
            strip.clip(self.low, self.high, out=strip)

        return effect


class Noisy(NamedTuple):
    """A cube with noise, and the standard deviation ``sigma`` of each band's Gaussian part.

    ``sigma`` is None without such a part, or where the level varies over the image.
    """

    data: Floats
    sigma: Floats | None


@dataclass(frozen=True)
class NoiseModel:
    """A sum of noise terms. ``str`` gives its notation."""

    notation: str
    terms: tuple[Term, ...]

    def __str__(self) -> str:
        return self.notation

    def draw(self, shape: tuple[int, ...], rng: Generator) -> SceneNoise:
        """Fix the levels and faults of a scene, to corrupt it in strips."""
        if len(shape) != 3 or 0 in shape:
            raise InputError(f"noise is added to a (rows, cols, bands) cube, not to shape {shape}")
        return SceneNoise(self.terms, shape, rng)

    def apply(self, clean: Array, rng: Generator) -> Noisy:
        """A noisy float32 copy of a (rows, cols, bands) cube."""
        scene = self.draw(clean.shape, rng)
        gaussian = any(isinstance(term, Gaussian) for term in self.terms)
        varies = scene.levels or any(isinstance(term, Poisson) for term in self.terms)
        sigma = np.sqrt(scene.variance).astype(np.float32) if gaussian and not varies else None
        return Noisy(scene(clean), sigma)
