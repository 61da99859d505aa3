"""What the survey reads: a sample in which to seek faults, and the corrected scene's statistics."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hushcube.cube import Flags, Floats
from hushcube.faults.evidence import Evidence, Hints
from hushcube.scene.gaps import noise_with_gaps
from hushcube.scene.tiles import Scene, Tile
from hushcube.scene.values import Values
from hushcube.stats.covariance import diagonal
from hushcube.stats.moments import Moments
from hushcube.stats.noise_level import measure_noise
from hushcube.stats.statistics import Statistics
from hushcube.tiling.threads import in_threads
from hushcube.tiling.windows import Window

# The samples in which faults are sought, and those that the methods get, if memory allows.
_EVIDENCE_SAMPLES, METHOD_SAMPLES = 5_000_000, 16_000_000
# The search for faults holds so many times the memory of a method's sample, for its size.
_EVIDENCE_COST = 2
# After the search's pass, the moments come from strips of so many rows, with this many samples in
# all, and pixels for each band. The axes' error then adds about a hundredth to the result's.
_STRIP_ROWS, _MOMENT_SAMPLES, _PIXELS_PER_BAND = 8, 40_000_000, 800


def gather_evidence(scene: Scene, room: int, hints: Hints) -> Evidence:
    tiles = scene.sample(min(room // _EVIDENCE_COST, _EVIDENCE_SAMPLES))
    ends = (scene.units.to_working(end) for end in (scene.validity.low, scene.validity.high))
    return Evidence(scene, Values.of(tiles, *ends), tiles, room, hints)


def corrected_statistics(evidence: Evidence, room: int) -> tuple[Statistics, Floats]:
    """Of the corrected scene; and each band's mean in the units of the scene itself."""
    scene, sample, room = evidence.scene, evidence.tiles, min(room, METHOD_SAMPLES)
    whole = Window.whole(scene.shape)
    pixels = math.prod(whole.shape) - scene.validity.absent_pixels
    rows = _rows_for_moments(scene.shape, pixels) if evidence.searched else None
    if (windows := scene.sample_windows(room)) != [tile.window for tile in sample]:
        sample = in_threads(lambda window: _lean(evidence.chain.apply(scene.read(window))), windows)
    moments, gaps, total = Moments.of(np.zeros((0, evidence.bands))), 0, 0
    parts = map(_sums, sample) if windows == [whole] else evidence.over(whole, _sums, rows)
    for part in parts:
        moments, gaps, total = Moments.pooled([moments, part[0]]), gaps + part[1], total + part[2]
    share = gaps / np.full(evidence.bands, moments.pixels)
    patches, values = [(tile.values, tile.absent) for tile in sample], evidence.values
    gaussian = ~values.coarse(np.sqrt(diagonal(moments.scatter)) / 2) & (not evidence.photon_counts)
    if (noise := evidence.chain.sigma) is None:
        noise = noise_with_gaps(measure_noise(moments, patches, gaussian), share)
    covariance, wavelengths = moments.covariance, scene.cube.wavelengths
    covariance.flat[:: len(noise) + 1] += share * noise**2
    statistics = Statistics(
        shape=scene.shape,
        scene_pixels=pixels,
        pixels=moments.pixels,
        mean=moments.mean,
        covariance=covariance,
        sigma=noise,
        sample=tuple(tile.values for tile in sample),
        absent=tuple(tile.absent for tile in sample),
        wavelengths=None if wavelengths is None else wavelengths[scene.validity.usable],
    )
    return statistics, np.asarray(total) / moments.pixels


def _rows_for_moments(shape: tuple[int, int, int], pixels: int) -> Flags:
    """Evenly spread strips; all the rows of a scene with few ``pixels``."""
    share = max(_MOMENT_SAMPLES / shape[2], _PIXELS_PER_BAND * shape[2]) / pixels
    strip = np.arange(shape[0]) // _STRIP_ROWS
    return np.asarray((strip + 0.5) * share % 1 < share)


def _lean(tile: Tile) -> Tile:
    return replace(tile, flags=None, inverses=(), scales=())


def _sums(tile: Tile) -> tuple[Moments, Any, Any]:
    """The corrected spectra's moments; per band, the count of gaps and the sum as measured."""
    moments = Moments.of(tile.spectra(tile.values))
    gaps = 0 if tile.gaps is None else tile.gaps.sum(axis=(0, 1))
    if tile.measured is tile.values:
        return moments, gaps, moments.mean * moments.pixels
    return moments, gaps, tile.spectra(tile.measured).sum(axis=0, dtype=float)
