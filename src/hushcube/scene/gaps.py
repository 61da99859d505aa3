"""A Gaussian model of the spectra, fitted around their gaps, by which the gaps are filled."""

from dataclasses import dataclass

import numpy as np

from hushcube.cube import Flags, Floats
from hushcube.scene.impute import fill_from_bands
from hushcube.stats.covariance import in_units, strong_axes
from hushcube.stats.moments import Moments
from hushcube.stats.noise_level import estimate_sigma, noise_edge

_MOST_SAMPLES = 2_000_000
_FEW_BANDS, _DOUBT = 10, 25


@dataclass(frozen=True, eq=False)
class GapModel:
    mean: Floats
    precision: Floats

    def fill(self, values: Floats, gaps: Flags) -> None:
        fill_from_bands(values, gaps, self.mean, self.precision)


def fit_gap_model(spectra: Floats, gaps: Flags) -> GapModel:
    """Expectation-maximisation of a factor model on (pixels, bands), ignoring values at gaps."""
    bands = spectra.shape[1]
    whole = ~gaps.any(axis=1)
    if whole.sum() >= max(10 * bands, len(spectra) // 4):
        return _factor_model(Moments.of(spectra[whole]), np.zeros(bands))[0]
    step = -(-spectra.size // _MOST_SAMPLES)
    gaps = gaps[::step]
    spectra = np.where(gaps, 0, spectra[::step])
    mean = spectra.sum(axis=0, dtype=float) / np.maximum((~gaps).sum(axis=0), 1)
    centred = np.where(gaps, 0, spectra - mean)
    deviation = np.sqrt((centred**2).sum(axis=0) / np.maximum((~gaps).sum(axis=0), 1)) + 1e-30
    # Starting each pixel at its own brightness saves many steps where most samples are missing.
    brightness = (centred / deviation).sum(axis=1) / np.maximum((~gaps).sum(axis=1), 1)
    spectra = np.where(gaps, mean + np.outer(brightness, deviation), spectra).astype(np.float32)
    share, previous = gaps.mean(axis=0), np.full(bands, np.inf)
    for _ in range(20):
        model, sigma = _factor_model(Moments.of(spectra), share)
        if np.max(np.abs(sigma / previous - 1)) < 0.03:
            break
        model.fill(spectra, gaps)
        previous = sigma
    return model


def noise_with_gaps(sigma: Floats, share: Floats) -> Floats:
    """The noise of the real samples, from that of a band in which a share are noiseless fill."""
    corrected: Floats = sigma / np.sqrt(np.maximum(1 - share, 0.02))
    if len(sigma) < _FEW_BANDS:
        # So few bands fill each other's gaps badly, and those errors pass for noise: err low.
        return np.asarray(corrected / (1 + _DOUBT * share.mean()))
    return corrected


def _factor_model(moments: Moments, share: Floats) -> tuple[GapModel, Floats]:
    sigma = noise_with_gaps(estimate_sigma(moments.scatter, moments.pixels), share)
    whitened = in_units(moments.covariance, sigma) + np.diag(share)
    values, vectors = strong_axes(whitened, noise_edge(len(sigma), moments.pixels))
    precision = np.eye(len(sigma)) - (vectors * (1 - 1 / values)) @ vectors.T
    return GapModel(moments.mean, in_units(precision, sigma)), sigma
