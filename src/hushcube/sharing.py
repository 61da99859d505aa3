"""One survey for many captures: one model of the noise, and one basis that spans them all."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hushcube.cube import Array, Floats
from hushcube.errors import InputError
from hushcube.estimation import Estimate, Survey, check_same_bands
from hushcube.faults.contract import Finding
from hushcube.faults.shared_basis import Components, extended, in_bands
from hushcube.stats.moments import Moments

# Noise whose variance changes by less, from darker to brighter pixels, does not grow.
_LEAST_CHANGE = 0.05


class _Capture(NamedTuple):
    """What is kept of each, in all the cube's bands: far less than its covariance."""

    pixels: int
    mean: Floats
    # The variance of the scene and of the noise, and how the second grows with the signal.
    spread: Floats
    noise: Floats
    growth: Floats
    components: list[Components]


def share(estimates: Iterable[Estimate]) -> Survey:
    """From each capture's estimate with its ``spectra``, taken one at a time."""
    first, pooled, captures = None, None, []
    bad: dict[int, str] = {}
    low, high = np.array(np.inf), np.array(-np.inf)
    for estimate in estimates:
        survey, levels = estimate.survey, estimate.spectra
        if not levels:
            continue
        first = first or survey
        check_same_bands(first, len(survey.sigma), survey.names, "the first capture")
        bands, usable = len(survey.sigma), survey.validity.usable
        place = np.eye(bands)[:, usable]
        fine = levels[0]
        fine = Moments(fine.pixels, place @ fine.mean, place @ fine.covariance @ place.T)
        pooled = Moments.pooled([pooled or Moments.of(np.zeros((0, bands))), fine])
        found = [Components.of(level, survey.sigma[usable]) for level in levels]
        found = [one._replace(loadings=place @ one.loadings) for one in found]
        noise, growth = survey.sigma**2, np.zeros(bands) if survey.growth is None else survey.growth
        spread = np.maximum(np.diag(fine.covariance) - noise, 0)
        captures.append(_Capture(fine.pixels, fine.mean, spread, noise, growth, found))
        bad |= survey.validity.bad_bands
        low = np.minimum(low, place @ survey.validity.low)
        high = np.maximum(high, place @ survey.validity.high)
    if first is None or pooled is None or len(bad) == len(first.sigma):
        raise InputError("no band varies in all the captures: leave out those that are blank")
    usable = np.delete(np.arange(len(first.sigma)), list(bad))
    shared = np.isin(np.arange(len(first.sigma)), usable)
    variance, growth = _noise_model(captures, pooled.mean)
    sigma, moments = np.sqrt(variance) * shared, in_bands(pooled, usable)
    spectra = _spanning_basis(captures, moments, sigma[usable], usable)
    basis = np.full((spectra.shape[1], len(sigma)), np.nan)
    basis[:, usable] = spectra.T
    data = {"captures": len(captures), "components": len(basis)}
    what = f"One noise model and a basis of {len(basis)} components for {len(captures)} captures"
    calibration = [found for found in first.findings if found.key == "calibration"]
    validity = replace(first.validity, bad_bands=bad, usable=usable, packed_absent=None)
    validity = replace(validity, absent_pixels=0, fill_pixels=0, fill_values=())
    return Survey(
        sigma,
        sigma,
        np.where(shared, pooled.mean, np.nan),
        replace(validity, low=low[usable], high=high[usable]),
        (*calibration, Finding("shared_basis", data, what, "used for each of them")),
        # Its noise is that of the pool, which would pass for signal in a darker capture.
        None if growth.any() else moments,
        first.names,
        growth * shared if growth.any() else None,
        basis,
    )


def _noise_model(captures: list[_Capture], centre: Floats) -> tuple[Floats, Floats]:
    """The noise's variance at ``centre`` and its slope: one regression over all pixels."""
    weights = np.array([capture.pixels for capture in captures], float)
    weights /= weights.sum()
    mean, spread, noise, growth = (
        np.array([getattr(capture, name) for capture in captures])
        for name in ("mean", "spread", "noise", "growth")
    )
    variance, heights = weights @ noise, mean - centre
    # Within a capture its own slope counts; between them, how the noise follows the mean.
    rise = weights @ (spread * growth + heights * (noise - variance))
    slope = np.maximum(rise, 0) / (weights @ (spread + heights**2) + variance + 1e-300)
    change = np.median(slope * np.sqrt(weights @ (spread + heights**2)) / (variance + 1e-300))
    return variance, slope if change > _LEAST_CHANGE else np.zeros_like(slope)


def _spanning_basis(
    captures: list[_Capture], pooled: Moments, sigma: Floats, bands: Array
) -> Floats:
    """The pool's components, then any that one capture has and that the others would drown."""
    loadings = Components.of(pooled, sigma).loadings
    basis: Floats = loadings / np.linalg.norm(loadings / sigma[:, None], axis=0)
    for capture in captures:
        own = [one._replace(loadings=one.loadings[bands]) for one in capture.components]
        for found in (*own, own[0].between(pooled.mean, capture.mean[bands])):
            basis = extended(basis, found, np.sqrt(capture.noise[bands]))
    return basis
