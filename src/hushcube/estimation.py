"""The survey: everything that is settled about a scene before its first tile is filtered."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hushcube.cube import Array, Cube, Floats
from hushcube.errors import InputError, OptionError
from hushcube.faults.contract import Chain, Finding, Legend
from hushcube.faults.evidence import Hints
from hushcube.faults.hopeless import hopeless_bands
from hushcube.faults.sampling import METHOD_SAMPLES, corrected_statistics, gather_evidence
from hushcube.faults.table import find_faults, summarise
from hushcube.scene.naming import name_bands
from hushcube.scene.tiles import Scene
from hushcube.scene.validity import Validity, find_validity
from hushcube.scene.values import Values
from hushcube.stats.covariance import twins
from hushcube.stats.moments import Moments
from hushcube.stats.statistics import Statistics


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
        return notes + [finding.sentence() for finding in self.findings]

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
    room: int = METHOD_SAMPLES,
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
    evidence = gather_evidence(scene, room, hints or Hints())
    if repairs and len(hopeless := hopeless_bands(evidence)):
        scene = Scene(cube, scene.validity.without(hopeless, "clipped, and holding no scene"))
        evidence = gather_evidence(scene, room, evidence.hints)
    evidence = find_faults(evidence, repairs)
    counts = evidence.photon_counts
    usable, units = scene.validity.usable, scene.units
    legend = Legend(bands, usable, units)
    statistics, mean = corrected_statistics(evidence, room)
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
