"""The survey: everything that is settled about a scene before its first tile is filtered."""

import logging
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hushcube.calibration.references import other_wavelengths
from hushcube.cube import Array, Cube, Floats, to_nanometres
from hushcube.errors import InputError, OptionError
from hushcube.faults.contract import Chain, Finding, Legend
from hushcube.faults.evidence import Hints
from hushcube.faults.hopeless import hopeless_bands
from hushcube.faults.references import calibration_finding
from hushcube.faults.sampling import METHOD_SAMPLES, corrected_statistics, gather_evidence
from hushcube.faults.shared_basis import fit_to_scene, repaired_moments
from hushcube.faults.table import find_faults, summarise
from hushcube.scene.naming import BandNames
from hushcube.scene.tiles import Scene
from hushcube.scene.validity import Validity, find_validity
from hushcube.scene.values import Values
from hushcube.stats.covariance import twins
from hushcube.stats.moments import Moments
from hushcube.stats.statistics import Statistics
from hushcube.survey_file import load_fields, save_fields

log = logging.getLogger(__name__)

# A survey whose noise is off by this factor is of other settings or units.
_OTHER_NOISE = 2
# However dark a capture is, it is given this share of the variance of the survey's noise.
_LEAST_VARIANCE = 0.01
_NO_REPAIRS = ("left_alone", "calibration", "saturated_bands", "shared_basis")


@dataclass(frozen=True, eq=False)
class Survey:
    """The diagnosis of a scene, in plain data. Bands count from 0; values are in the cube's units.

    Attributes:
        sigma: The standard deviation of the noise in each band; 0 in bad bands.
        measured_sigma: The same as estimated from the scene, even where the caller gave ``sigma``.
        mean: The mean of each band, in a large scene of strips of it; NaN in bad bands.
        growth: In each band, the variance that one unit of signal adds to the noise; None if the
            noise does not grow with the signal.
        basis: In a shared survey, the (components, bands) spectra that every result is made of,
            besides ``mean``; NaN in bad bands. Else None.
    """

    sigma: Floats
    measured_sigma: Floats
    mean: Floats
    validity: Validity = field(repr=False)
    findings: tuple[Finding, ...] = field(default=(), repr=False)
    # Of the usable bands in the cube's units; None where the noise had to be transformed.
    moments: Moments | None = field(default=None, repr=False)
    names: BandNames = field(default_factory=BandNames, repr=False)
    growth: Floats | None = field(default=None, repr=False)
    basis: Floats | None = field(default=None, repr=False)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a small file that holds statistics of the bands, and no pixels."""
        save_fields(path, vars(self), overwrite)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Survey":
        """Read what ``save`` wrote. No code in the file is ever run."""
        return cls(**load_fields(path))

    @property
    def bad_bands(self) -> list[int]:
        """The bands that are declared bad or hold no scene, and so come back as they were."""
        return sorted(self.validity.bad_bands)

    @property
    def snr(self) -> Floats:
        """Mean over the noise's standard deviation, for each band; NaN in bad bands."""
        snr: Floats = np.abs(self.mean) / np.where(self.sigma > 0, self.sigma, np.nan)
        return snr

    @property
    def typical(self) -> tuple[float, float] | None:
        """The median noise and the median SNR of the bands; None if all are bad."""
        if not (usable := self.sigma > 0).any():
            return None
        return float(np.median(self.sigma[usable])), float(np.median(self.snr[usable]))

    @property
    def repairs(self) -> list[str]:
        """The keys of ``as_dict`` for the faults that ``denoise`` repairs."""
        keys = (found.key for found in self.findings if found.key not in _NO_REPAIRS)
        return list(dict.fromkeys(key.replace("_share", "s") for key in keys))

    def notes(
        self, filled: bool = False, *, actions: bool = True, in_full: bool = False
    ) -> list[str]:
        """What was found besides white noise, in plain words.

        Args:
            filled: Whether bad bands are rebuilt, as with ``fill``.
            actions: Also say what ``denoise`` does about each.
            in_full: Name every band, where a long list is otherwise only counted.
        """
        validity, notes, name = self.validity, [], replace(self.names, in_full=in_full)
        fate = "Rebuilt from other bands" if filled else "Left unchanged"
        for reason in sorted(set(validity.bad_bands.values())):
            bands = [band for band, why in validity.bad_bands.items() if why == reason]
            notes.append(f"{fate if actions else 'Of no use'} ({reason}): {name(bands)}.")
        if validity.fill_pixels:
            fill = f"{validity.fill_pixels:,} pixels of undeclared fill at the border."
            notes.append("Left unchanged: " * actions + fill)
        for value in validity.fill_values:
            notes.append(f"Taken for missing, though not declared: samples of {value:g}.")
        # What is left alone comes with the way to remove it.
        return notes + [
            found.sentence(name, actions or found.key == "left_alone") for found in self.findings
        ]

    def as_dict(self) -> dict[str, Any]:
        """The diagnosis in plain lists and numbers, ready for JSON."""
        return {
            "sigma": self.sigma.tolist(),
            "snr": [float(snr) if np.isfinite(snr) else None for snr in self.snr],
            "bad_bands": self.bad_bands,
            "missing_pixels": self.validity.absent_pixels,
            "undeclared_fill_pixels": self.validity.fill_pixels,
            "undeclared_fill_values": list(self.validity.fill_values),
            **dict.fromkeys(("calibration", "reference_error", "divided_noise", "shared_basis")),
            "saturated_bands": [],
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
    # The ``repaired_moments``, if they were asked for.
    spectra: tuple[Moments, ...] = ()


def estimate(
    cube: Cube,
    room: int = METHOD_SAMPLES,
    repairs: frozenset[str] = frozenset(),
    hints: Hints | None = None,
    sigma: ArrayLike | None = None,
    like: Survey | None = None,
    spectra: bool = False,
) -> Estimate:
    """``room`` is how many samples may be held at once. ``like`` lends its noise and spectra."""
    bands, names, hints = cube.shape[2], BandNames.of(cube), hints or Hints()
    if like is not None:
        check_same_bands(like, bands, names, "the survey")
    findings: tuple[Finding, ...] = (
        () if hints.camera is None else (calibration_finding(hints.camera),)
    )
    scene = Scene(cube, find_validity(cube))
    if not len(scene.validity.usable):
        blank = np.zeros(bands)
        survey = Survey(blank, blank, blank * np.nan, scene.validity, findings, names=names)
        return Estimate(survey, scene)
    evidence = gather_evidence(scene, room, hints)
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
    means = np.full(bands, np.nan)
    means[usable] = units.to_stored(mean)
    if sigma is not None:
        levels = legend.per_band(_given_sigma(sigma, names, bands, usable))
    elif like is not None:
        levels = _lent_sigma(like, measured, means, findings)
    moments = None
    if units.plain and not evidence.tiles[0].inverses:
        moments = Moments(statistics.pixels, statistics.mean, statistics.covariance)
    chain = evidence.chain
    if like is not None and like.basis is not None:
        chain = Chain((*chain.corrections, fit_to_scene(evidence, like.basis, like.mean, measured)))
    findings += tuple(filter(None, (step.finding(legend) for step in chain.corrections)))
    growth = _data(findings, "signal_dependent_noise").get("gain")
    growth = None if growth is None else np.asarray(growth)
    survey = Survey(levels, measured, means, scene.validity, findings, moments, names, growth)
    # Copies of a band share their noise: at this level, whitening makes their sum's noise 1.
    first = twins(statistics.covariance)
    noise = levels[usable] / scale * np.sqrt(np.bincount(first)[first])
    statistics = _joined(replace(statistics, sigma=noise), survey, like)
    repaired = tuple(repaired_moments(evidence)) if spectra else ()
    return Estimate(survey, scene, chain, evidence.values, statistics, counts, repaired)


def check_same_bands(survey: Survey, bands: int, names: BandNames, whose: str) -> None:
    remedy = "use cubes from the same sensor and settings"
    if len(survey.sigma) != bands:
        raise InputError(
            f"{whose} is of {len(survey.sigma)} bands but this cube has {bands}: {remedy}"
        )
    theirs, ours = (
        None if one.wavelengths is None else to_nanometres(one.wavelengths, one.units)
        for one in (survey.names, names)
    )
    if theirs is not None and ours is not None and other_wavelengths(theirs, ours):
        raise InputError(
            f"{whose} has bands from {theirs[0]:g} to {theirs[-1]:g} nm but this cube from "
            f"{ours[0]:g} to {ours[-1]:g} nm: {remedy}"
        )


def _data(findings: tuple[Finding, ...], key: str) -> dict[str, Any]:
    return next((found.data for found in findings if found.key == key), {})


def _lent_sigma(like: Survey, measured: Floats, mean: Floats, own: tuple[Finding, ...]) -> Floats:
    """The survey's noise at this scene's brightness; the scene's own in bands that it lacks."""
    variance, both = like.sigma**2, (like.sigma > 0) & (measured > 0)
    if like.growth is not None:
        grown = variance + like.growth * (mean - like.mean)
        variance = np.fmax(grown, _LEAST_VARIANCE * variance)
    levels: Floats = np.where(both, np.sqrt(variance), measured)
    ratio = np.median(levels[both] / measured[both]) if both.any() else 1
    if max(ratio, 1 / ratio) > _OTHER_NOISE:
        theirs, ours = (
            _data(one, "calibration").get("reflectance") for one in (like.findings, own)
        )
        if bool(theirs) != bool(ours):
            raise InputError(
                f"only the {'survey' if theirs else 'cube'} was calibrated with a white "
                "reference, so their units differ: give both the references, or neither"
            )
        log.warning(
            "The survey gives %.3g times the noise that this cube shows. If their settings or "
            "units differ, leave the survey out.",
            ratio,
        )
    return levels


def _given_sigma(sigma: ArrayLike, names: BandNames, bands: int, usable: Array) -> Floats:
    try:
        levels: Floats = np.broadcast_to(np.asarray(sigma, float), bands)[usable]
    except (TypeError, ValueError):
        raise OptionError(f"sigma must be one number, or one for each of {bands} bands") from None
    if (wrong := ~(np.isfinite(levels) & (levels > 0))).any():
        where = "" if wrong.all() else f" in {names(usable[wrong])}"
        raise OptionError(
            f"sigma must be above 0{where}: give the noise's standard deviation in the cube's units"
        )
    return levels


def _joined(statistics: Statistics, own: Survey, like: Survey | None) -> Statistics:
    """Both scenes as one, since a basis from the first alone would erase what is new in this."""
    if like is None or like.moments is None or own.moments is None:
        return statistics
    if like.bad_bands != own.bad_bands or np.array_equal(like.moments.mean, own.moments.mean):
        return statistics
    both = Moments.pooled([like.moments, own.moments])
    return replace(statistics, pixels=both.pixels, mean=both.mean, covariance=both.covariance)
