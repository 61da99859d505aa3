"""Simulated noise of real instruments: patterns, uneven levels, blinking, rays and rounding."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from hushcube.cube import Floats
from hushcube.noise.models import Direction, Effect, Level, SceneNoise, Stage, Term
from hushcube.noise.swath import Swath, cell_of

# The standard deviation of the blur that makes bands share a pattern, as a share of all bands.
_SHARED_REACH = 1 / 15
# The least and the most of the light that a speck of dust takes.
_DUST_SHADE = (0.08, 0.25)
# A smooth field is so many waves, of about one cycle over the image.
_WAVES = 6
# The mean of a level is taken on about so many of the image's rows.
_PROBED_ROWS = 64


@dataclass(frozen=True)
class Track(Term):
    """Turns the instrument's track on the image; with ``footprint``, what it misses is NaN."""

    angle: float
    footprint: bool = False
    stage = Stage.TRACK

    def start(self, scene: SceneNoise, rng: Generator) -> Effect:
        scene.swath = Swath(scene.shape[0], scene.shape[1], self.angle, self.footprint)
        return _nothing


@dataclass(frozen=True)
class Uneven(Term):
    """Gaussian and shot noise whose level varies by ``ratio``, about a geometric mean of 1."""

    ratio: float = 4.0
    shape: Literal["vignette", "mosaic", "smooth"] = "vignette"
    stage = Stage.LEVEL

    def start(self, scene: SceneNoise, rng: Generator) -> Effect:
        swath, profile = scene.swath, self._profile(rng)
        rows = slice(None, None, max(swath.rows // _PROBED_ROWS, 1))
        inside = ~swath.outside(rows)
        probed = profile(swath.places(rows))[inside if inside.any() else ...]
        low, span = probed.min(), np.ptp(probed) or 1.0

        def raised(heights: Floats) -> Floats:
            return np.asarray(1 + (self.ratio - 1) * np.clip((heights - low) / span, 0, 1))

        mean = np.exp(np.log(raised(probed)).mean())
        scene.levels.append(lambda rows: raised(profile(swath.places(rows))) / mean)
        return _nothing

    def _profile(self, rng: Generator) -> Callable[[Floats], Floats]:
        """A height for each place on the swath, on any scale."""
        if self.shape == "vignette":
            return lambda places: (places[1] - 0.5) ** 2
        waves, phases = rng.normal(0, math.pi, (_WAVES, 2)), rng.uniform(0, math.tau, _WAVES)

        def advance(places: Floats, wave: Floats) -> Floats:
            return np.asarray(wave[0] * (places[0] - 0.5) + wave[1] * (places[1] - 0.5))

        if self.shape == "mosaic":
            return lambda places: np.where(advance(places, waves[0]) > 0, 1.0, 0.0)
        return lambda places: np.sum(
            [np.cos(advance(places, waves[n]) + phases[n]) for n in range(_WAVES)], axis=0
        )


@dataclass(frozen=True)
class Pattern(Term):
    """An offset and a gain, of these standard deviations, for every detector and band.

    Of their variance, ``flat`` is the same in all bands; of the rest, nearby bands share
    ``shared``. The share ``drift`` changes along the track. ``taps`` joins the detectors into so
    many blocks, and ``dust`` is the share of them in the shade of a speck.
    """

    offset: float = 0.015
    gain: float = 0.0
    shared: float = 0.5
    flat: float = 0.0
    drift: float = 0.0
    taps: int = 0
    dust: float = 0.0
    along: Direction = "columns"
    stage = Stage.PATTERN

    def start(self, scene: SceneNoise, rng: Generator) -> Effect:
        swath, axis = scene.swath, 1 if self.along == "columns" else 0
        count = self.taps or swath.size[axis]
        gains, offsets = (self._draw(count, scene.shape[2], rng) for _ in range(2))
        light = np.ones((count, 1), np.float32)
        shaded = rng.permutation(count)[: Level((self.dust,)).draw_part(rng, count)]
        light[shaded, 0] -= rng.uniform(*_DUST_SHADE, len(shaded))

        def effect(strip: Floats, rows: slice) -> None:
            places = swath.places(rows)
            lines = cell_of(places[axis], count)
            # A quarter turn: the drifting part keeps its size, and ends unrelated to its start.
            turn = (math.pi / 2 * places[1 - axis, ..., None]).astype(np.float32)

            def spread(draws: Floats) -> Floats:
                fixed, first, last = draws
                if not self.drift:
                    return np.asarray(fixed[lines])
                moving = np.cos(turn) * first[lines] + np.sin(turn) * last[lines]
                return _mix(fixed[lines], moving, self.drift)

            strip *= light[lines] * (1 + self.gain * spread(gains))
            strip += self.offset * spread(offsets)

        return effect

    def _draw(self, count: int, bands: int, rng: Generator) -> Floats:
        """(3, count, bands) of unit variance: what stays, and both ends of what drifts."""
        own, white = rng.standard_normal((2, 3, count, bands), np.float32)
        apart = np.subtract.outer(np.arange(bands), np.arange(bands)) / (_SHARED_REACH * bands)
        blur = np.exp(-0.5 * apart**2)
        shared = white @ (blur / np.linalg.norm(blur, axis=0)).astype(np.float32)
        flat = rng.standard_normal((3, count, 1), np.float32)
        return _mix(_mix(own, shared, self.shared), flat, self.flat)


def _mix(first: Floats, second: Floats, share: float) -> Floats:
    """Of two independent draws of unit variance, one in which the second has this share of it."""
    return math.sqrt(1 - share) * first + math.sqrt(share) * second


@dataclass(frozen=True)
class Blinking(Term):
    """A share of the detector's elements, each ``height`` too high for ``duty`` of the time."""

    elements: float = 0.002
    height: float = 0.4
    duty: float = 0.3
    stage = Stage.SPIKES

    def start(self, scene: SceneNoise, rng: Generator) -> Effect:
        swath = scene.swath
        faulty = rng.random((swath.size[1], scene.shape[2])) < self.elements

        def effect(strip: Floats, rows: slice) -> None:
            seen = faulty[cell_of(swath.places(rows)[1], len(faulty))]
            strip[seen] += np.where(rng.random(seen.sum()) < self.duty, self.height, 0)

        return effect


@dataclass(frozen=True)
class Rays(Term):
    """Cosmic rays in a share of the pixels: 1 to ``width`` bands, half to all of ``height``."""

    pixels: float = 0.01
    height: float = 1.0
    width: int = 5
    stage = Stage.SPIKES

    def start(self, scene: SceneNoise, rng: Generator) -> Effect:
        bands = np.arange(scene.shape[2])

        def effect(strip: Floats, rows: slice) -> None:
            draws = rng.random((*strip.shape[:2], 4))
            hit = draws[..., 0] < self.pixels
            _, place, breadth, strength = draws[hit].T[..., None]
            first = cell_of(place, len(bands))
            covered = (bands >= first) & (bands <= first + cell_of(breadth, self.width))
            strip[hit] += np.where(covered, self.height * (1 + strength) / 2, 0)

        return effect


@dataclass(frozen=True)
class Round(Term):
    """Every sample rounded to a multiple of ``step``, as by a sensor's converter."""

    step: float = 1 / 255
    stage = Stage.ROUNDING

    def start(self, scene: SceneNoise, rng: Generator) -> Effect:
        def effect(strip: Floats, rows: slice) -> None:
            strip[...] = np.rint(strip / self.step) * self.step

        return effect


def _nothing(strip: Floats, rows: slice) -> None:
    """The effect of a term that acts through the others."""
