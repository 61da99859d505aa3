"""The survey: everything that is settled about a scene before its first tile is filtered."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hushcube.cube import Floats
from hushcube.diagnosis.fault_notes import fault_findings, fault_notes
from hushcube.diagnosis.faults import Faults
from hushcube.diagnosis.inspection import find_faults
from hushcube.errors import OptionError
from hushcube.scene.gaps import noise_with_gaps
from hushcube.scene.naming import name_bands
from hushcube.scene.tiles import WHOLE_SAMPLES, Scene, Tile
from hushcube.scene.validity import Validity
from hushcube.stats.moments import Moments
from hushcube.stats.noise_level import measure_noise, twins
from hushcube.stats.statistics import Statistics
from hushcube.tiling.threads import in_threads
from hushcube.tiling.windows import Window, strips

_ENOUGH_PIXELS = 250_000


@dataclass(frozen=True, eq=False)
class Survey:
    """The diagnosis of a scene. Bands count from 0, and values are in the cube's own units.

    Attributes:
        sigma: The deviation of the noise in each band; 0 in bad bands.
        measured_sigma: The same as estimated from the scene, even where the caller gave ``sigma``.
        mean: The mean of the valid samples of each band; NaN in bad bands.
    """

    sigma: Floats
    measured_sigma: Floats
    mean: Floats
    scene: Scene = field(repr=False)
    faults: Faults = field(repr=False)
    # None where the scene has no usable band.
    statistics: Statistics | None = field(repr=False)

    @property
    def validity(self) -> Validity:
        return self.scene.validity

    @property
    def bad_bands(self) -> list[int]:
        """The bands that are declared bad, constant or empty, and so come back as they were."""
        return sorted(self.scene.validity.bad_bands)

    @property
    def snr(self) -> Floats:
        """Mean over noise deviation, for each band; NaN in bad bands."""
        snr: Floats = np.abs(self.mean) / np.where(self.sigma > 0, self.sigma, np.nan)
        return snr

    def notes(self, filled: bool = False) -> list[str]:
        """What was found besides white noise, and what is done about it, in plain words."""
        validity, notes = self.scene.validity, []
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
        return notes + fault_notes(self.faults, self.scene)

    def as_dict(self) -> dict[str, Any]:
        """The diagnosis in plain lists and numbers, ready for JSON."""
        validity = self.scene.validity
        return {
            "sigma": self.sigma.tolist(),
            "snr": [float(snr) if np.isfinite(snr) else None for snr in self.snr],
            "bad_bands": self.bad_bands,
            "missing_pixels": validity.absent_pixels,
            "undeclared_fill_pixels": validity.fill_pixels,
            "undeclared_fill_values": list(validity.fill_values),
            **fault_findings(self.faults, self.scene),
            "notes": self.notes(),
        }


def survey_scene(scene: Scene, *, repair: bool, sigma: ArrayLike | None = None) -> Survey:
    bands, usable = scene.cube.shape[2], scene.validity.usable
    given = None if sigma is None else _given_sigma(sigma, bands, usable)
    return measure_scene(scene, find_faults(scene) if repair and len(usable) else Faults(), given)


def measure_scene(scene: Scene, faults: Faults, given: Floats | None) -> Survey:
    """The statistics of the mended scene. ``given`` replaces the noise in the usable bands."""
    bands, usable, units = scene.cube.shape[2], scene.validity.usable, scene.units
    levels, means = np.zeros(bands), np.full(bands, np.nan)
    if not len(usable):
        return Survey(levels, levels, means, scene, faults, None)
    sample, mended = _mended_sample(scene, faults)
    if sample[0].values.shape == scene.shape:
        parts = [_sums(sample[0], mended[0])]
    else:
        parts = in_threads(partial(_strip_sums, scene, faults), _runs_of_strips(scene, faults))
    moments, gaps, totals = _pooled(parts)
    share = gaps / moments.pixels
    tiles = [(values, tile.absent) for values, tile in zip(mended, sample, strict=True)]
    noise, measured = noise_with_gaps(measure_noise(moments, tiles), share), np.zeros(bands)
    measured[usable] = faults.restore_sigma(noise) * units.scale
    if given is not None:
        noise = given / units.scale / faults.restore_sigma(np.ones(len(usable)))
    levels[usable] = faults.restore_sigma(noise) * units.scale
    means[usable] = units.to_stored(totals / moments.pixels)
    # Copies of a band share their noise: at this level, whitening makes their sum's noise 1.
    first = twins(moments.covariance)
    wavelengths = scene.cube.wavelengths
    statistics = Statistics(
        shape=scene.shape,
        pixels=moments.pixels,
        mean=moments.mean,
        covariance=moments.covariance + np.diag(share * noise**2),
        sigma=noise * np.sqrt(np.bincount(first)[first]),
        sample=tuple(mended),
        wavelengths=None if wavelengths is None else np.asarray(wavelengths)[usable],
        absent=tuple(tile.absent for tile in sample),
    )
    return Survey(levels, measured, means, scene, faults, statistics)


def _mended_sample(scene: Scene, faults: Faults) -> tuple[list[Tile], list[Floats]]:
    if scene.is_small or np.prod(scene.shape) > WHOLE_SAMPLES:
        return scene.sample, in_threads(faults.mend, scene.sample)
    # With more memory the scene would be its own sample. Mended in parts, it still can be.
    vars(scene).pop("sample", None)
    whole, mended = scene.read(Window.whole(scene.shape)), np.empty(scene.shape, np.float32)
    for window in strips(scene.shape, scene.room // 4) if faults else ():
        context = window.grown(faults.halo, scene.shape)
        mended[window.slices] = faults.mend(scene.read(context))[window.inside(context)]
    return [whole], [mended if faults else whole.values]


def _given_sigma(sigma: ArrayLike, bands: int, usable: Any) -> Floats:
    try:
        levels: Floats = np.broadcast_to(np.asarray(sigma, float), bands)[usable]
    except (TypeError, ValueError):
        raise OptionError(f"sigma must be one number, or one for each of {bands} bands") from None
    if not (np.isfinite(levels) & (levels > 0)).all():
        raise OptionError("sigma must be above 0: give the noise's deviation in the cube's units")
    return levels


_Sums = tuple[Moments, Floats, Floats]


def _sums(tile: Tile, mended: Floats) -> _Sums:
    """The mended spectra's moments; per band, the count of gaps and the sum before mending."""
    moments = Moments.of(tile.spectra(mended))
    gaps = np.zeros(mended.shape[2]) if tile.gaps is None else tile.gaps.sum(axis=(0, 1))
    if mended is tile.values:
        return moments, gaps, moments.mean * moments.pixels
    return moments, gaps, tile.spectra(tile.values).sum(axis=0, dtype=float)


def _pooled(parts: list[_Sums]) -> _Sums:
    moments, gaps, totals = zip(*parts, strict=True)
    return Moments.pooled(moments), np.sum(gaps, axis=0), np.sum(totals, axis=0)


def _runs_of_strips(scene: Scene, faults: Faults) -> list[list[Window]]:
    # A fixed number of runs: neither the sums nor their memory depend on the threads or the size.
    windows = strips(scene.shape)
    if faults.rounds or faults.spikes:
        # Replacing impulses is slow, and evenly spread strips give nearly the same sums.
        pixels = scene.shape[0] * scene.shape[1] - scene.validity.absent_pixels
        windows = windows[:: max(pixels // _ENOUGH_PIXELS, 1)]
    step = -(-len(windows) // 16)
    return [windows[start : start + step] for start in range(0, len(windows), step)]


def _strip_sums(scene: Scene, faults: Faults, windows: list[Window]) -> _Sums:
    parts: list[_Sums] = []
    for window in windows:
        tile = scene.read(window)
        parts = [_pooled([*parts, _sums(tile, faults.mend(tile))])]
    return parts[0]
