"""The survey: everything that is settled about a scene before its first tile is filtered."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hushcube.cube import Array, Cube, Floats
from hushcube.errors import InputError, OptionError
from hushcube.faults.contract import Chain, Finding, Legend
from hushcube.faults.evidence import Evidence, Hints
from hushcube.faults.hopeless import hopeless_bands
from hushcube.faults.table import find_faults, summarise
from hushcube.scene.gaps import noise_with_gaps
from hushcube.scene.naming import name_bands
from hushcube.scene.tiles import Scene, Tile
from hushcube.scene.validity import Validity, find_validity
from hushcube.scene.values import Values
from hushcube.stats.moments import Moments
from hushcube.stats.noise_level import measure_noise, twins
from hushcube.stats.statistics import Statistics
from hushcube.tiling.threads import in_threads
from hushcube.tiling.windows import Window

# The samples in which faults are sought, and those that the methods get, if memory allows.
_EVIDENCE_SAMPLES, _METHOD_SAMPLES = 5_000_000, 16_000_000
# The search for faults holds so many times the memory of a method's sample, for its size.
_EVIDENCE_COST = 2


@dataclass(frozen=True, eq=False)
class Survey:
    """The diagnosis of a scene, in plain data. Bands count from 0; values are in the cube's units.

    Attributes:
        sigma: The standard deviation of the noise in each band; 0 in bad bands.
        measured_sigma: The same as estimated from the scene, even where the caller gave ``sigma``.
        mean: The mean of the valid samples of each band; NaN in bad bands.
    """

    sigma: Floats
    measured_sigma: Floats
    mean: Floats
    validity: Validity = field(repr=False)
    findings: tuple[Finding, ...] = field(default=(), repr=False)
    # Of the usable bands in the cube's units; None where the noise had to be transformed.
    moments: Moments | None = field(default=None, repr=False)

    @property
    def bad_bands(self) -> list[int]:
        """The bands that are declared bad or hold no scene, and so come back as they were."""
        return sorted(self.validity.bad_bands)

    @property
    def snr(self) -> Floats:
        """Mean over the noise's standard deviation, for each band; NaN in bad bands."""
        snr: Floats = np.abs(self.mean) / np.where(self.sigma > 0, self.sigma, np.nan)
        return snr

    def notes(self, filled: bool = False) -> list[str]:
        """What was found besides white noise, and what is done about it, in plain words."""
        validity, notes = self.validity, []
        fate = "Rebuilt from other bands" if filled else "Left unchanged"
        for reason in sorted(set(validity.bad_bands.values())):
            bands = [band for band, why in validity.bad_bands.items() if why == reason]
            notes.append(f"{fate} ({reason}): {name_bands(bands)}.")
        if validity.fill_pixels:
            notes.append(
                f"Left unchanged: {validity.fill_pixels:,} pixels of undeclared fill at the border."
            )
        for value in validity.fill_values:
            notes.append(f"Taken for missing, though not declared: samples of {value:g}.")
        return notes + [finding.sentence for finding in self.findings]

    def as_dict(self) -> dict[str, Any]:
        """The diagnosis in plain lists and numbers, ready for JSON."""
        return {
            "sigma": self.sigma.tolist(),
            "snr": [float(snr) if np.isfinite(snr) else None for snr in self.snr],
            "bad_bands": self.bad_bands,
            "missing_pixels": self.validity.absent_pixels,
            "undeclared_fill_pixels": self.validity.fill_pixels,
            "undeclared_fill_values": list(self.validity.fill_values),
            **summarise(self.findings, len(self.sigma)),
            "notes": self.notes(),
        }


class Estimate(NamedTuple):
    """A survey, with what the tiles of its own scene need."""

    survey: Survey
    scene: Scene
    chain: Chain = Chain()
    # None where the scene has no usable band.
    values: Values | None = None
    statistics: Statistics | None = None
    photon_counts: bool = False


def estimate(
    cube: Cube,
    room: int = _METHOD_SAMPLES,
    repairs: frozenset[str] = frozenset(),
    hints: Hints | None = None,
    sigma: ArrayLike | None = None,
    like: Survey | None = None,
) -> Estimate:
    """``room`` is how many samples may be held at once. ``like`` lends its noise and spectra."""
    bands = cube.shape[2]
    if like is not None and len(like.sigma) != bands:
        raise InputError(
            f"the survey is of {len(like.sigma)} bands but this cube has {bands}: "
            "survey a cube from the same sensor, or leave survey= out"
        )
    scene = Scene(cube, find_validity(cube))
    if not len(scene.validity.usable):
        blank = np.zeros(bands)
        return Estimate(Survey(blank, blank, blank * np.nan, scene.validity), scene)
    evidence = _evidence(scene, room, hints or Hints())
    if repairs and len(hopeless := hopeless_bands(evidence)):
        scene = Scene(cube, scene.validity.without(hopeless, "clipped, and holding no scene"))
        evidence = _evidence(scene, room, evidence.hints)
    evidence = find_faults(evidence, repairs)
    counts = evidence.photon_counts
    usable, units = scene.validity.usable, scene.units
    legend = Legend(bands, usable, units)
    statistics, mean = _statistics(evidence, min(room, _METHOD_SAMPLES))
    scale: Floats = units.scale * np.ones(len(usable))
    for correction in evidence.chain.corrections:
        scale = correction.own_noise(scale)
    levels = measured = legend.per_band(statistics.sigma * scale)
    if sigma is not None:
        levels = legend.per_band(_given_sigma(sigma, bands, usable))
    elif like is not None:
        levels = np.where((like.sigma > 0) & (measured > 0), like.sigma, measured)
    means = np.full(bands, np.nan)
    means[usable] = units.to_stored(mean)
    moments = None
    if units.plain and not evidence.tiles[0].inverses:
        moments = Moments(statistics.pixels, statistics.mean, statistics.covariance)
    findings = tuple(filter(None, (step.finding(legend) for step in evidence.chain.corrections)))
    survey = Survey(levels, measured, means, scene.validity, findings, moments)
    # Copies of a band share their noise: at this level, whitening makes their sum's noise 1.
    first = twins(statistics.covariance)
    noise = levels[usable] / scale * np.sqrt(np.bincount(first)[first])
    statistics = _joined(replace(statistics, sigma=noise), survey, like)
    return Estimate(survey, scene, evidence.chain, evidence.values, statistics, counts)


def _evidence(scene: Scene, room: int, hints: Hints) -> Evidence:
    tiles = scene.sample(min(room // _EVIDENCE_COST, _EVIDENCE_SAMPLES))
    ends = (scene.units.to_working(end) for end in (scene.validity.low, scene.validity.high))
    return Evidence(scene, Values.of(tiles, *ends), tiles, hints)


def _statistics(evidence: Evidence, room: int) -> tuple[Statistics, Floats]:
    """Of the corrected scene; and each band's mean in the units of the scene itself."""
    scene, sample = evidence.scene, evidence.tiles
    whole = Window.whole(scene.shape)
    if (windows := scene.sample_windows(room)) != [tile.window for tile in sample]:
        sample = in_threads(lambda window: _lean(evidence.chain.apply(scene.read(window))), windows)
    moments, gaps, total = Moments.of(np.zeros((0, evidence.bands))), 0, 0
    parts = map(_sums, sample) if windows == [whole] else evidence.over(whole, _sums)
    for part in parts:
        moments, gaps, total = Moments.pooled([moments, part[0]]), gaps + part[1], total + part[2]
    share = gaps / np.full(evidence.bands, moments.pixels)
    patches, values = [(tile.values, tile.absent) for tile in sample], evidence.values
    gaussian = ~values.coarse(np.sqrt(np.diag(moments.covariance)) / 2) & (
        not evidence.photon_counts
    )
    known = [step.sigma for step in evidence.chain.corrections if step.sigma is not None]
    noise = (
        known[-1] if known else noise_with_gaps(measure_noise(moments, patches, gaussian), share)
    )
    wavelengths = scene.cube.wavelengths
    statistics = Statistics(
        shape=scene.shape,
        pixels=moments.pixels,
        mean=moments.mean,
        covariance=moments.covariance + np.diag(share * noise**2),
        sigma=noise,
        sample=tuple(tile.values for tile in sample),
        absent=tuple(tile.absent for tile in sample),
        wavelengths=None if wavelengths is None else wavelengths[scene.validity.usable],
    )
    return statistics, np.asarray(total) / moments.pixels


def _lean(tile: Tile) -> Tile:
    return replace(tile, flags=None, inverses=(), scale=1)


def _sums(tile: Tile) -> tuple[Moments, Any, Any]:
    """The corrected spectra's moments; per band, the count of gaps and the sum as measured."""
    moments = Moments.of(tile.spectra(tile.values))
    gaps = 0 if tile.gaps is None else tile.gaps.sum(axis=(0, 1))
    if tile.measured is tile.values:
        return moments, gaps, moments.mean * moments.pixels
    return moments, gaps, tile.spectra(tile.measured).sum(axis=0, dtype=float)


def _given_sigma(sigma: ArrayLike, bands: int, usable: Array) -> Floats:
    try:
        levels: Floats = np.broadcast_to(np.asarray(sigma, float), bands)[usable]
    except (TypeError, ValueError):
        raise OptionError(f"sigma must be one number, or one for each of {bands} bands") from None
    if not (np.isfinite(levels) & (levels > 0)).all():
        raise OptionError("sigma must be above 0: give the noise's deviation in the cube's units")
    return levels


def _joined(statistics: Statistics, own: Survey, like: Survey | None) -> Statistics:
    """Both scenes as one, since a basis from the first alone would erase what is new in this."""
    if like is None or like.moments is None or own.moments is None:
        return statistics
    if like.bad_bands != own.bad_bands or np.array_equal(like.moments.mean, own.moments.mean):
        return statistics
    both = Moments.pooled([like.moments, own.moments])
    return replace(statistics, pixels=both.pixels, mean=both.mean, covariance=both.covariance)
