"""A factor model of the spectra: what each sample should read, judged without the sample itself."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Array, Floats
from hushcube.stats.covariance import in_units, strong_axes
from hushcube.stats.moments import Moments
from hushcube.stats.neighbours import steadied
from hushcube.stats.noise_level import estimate_sigma, noise_edge
from hushcube.tiling.threads import in_blocks, in_threads
from hushcube.tiling.windows import CACHE_SAMPLES, Window, strips

# Iterations times bands. With many bands one is dear, and the first guess is already close.
_ITERATION_BUDGET = 500
# A band that nothing else explains would otherwise get an infinite variance.
_MOST_LEVERAGE = 0.97
# A pixel that supplies this share of a factor's variance would only predict itself.
_MOST_INFLUENCE = 0.3


@dataclass(frozen=True, eq=False)
class FactorModel:
    """Spectra are ``mean + sigma * (axes @ scores + white noise)``. The fields are float32."""

    mean: Floats
    sigma: Floats
    # Orthonormal (bands, factors), and the signal's variance along each, strongest first.
    axes: Floats
    strength: Floats

    halo = 2

    @classmethod
    def of(cls, moments: Moments) -> "FactorModel":
        max_iter = max(2, min(_ITERATION_BUDGET // len(moments.mean), 12))
        sigma = estimate_sigma(moments.scatter, moments.pixels, max_iter)
        whitened = in_units(moments.scatter, sigma)
        values, vectors = strong_axes(whitened, noise_edge(len(sigma), moments.pixels))
        parts = (moments.mean, sigma, vectors, values - 1)
        return cls(*(part.astype(np.float32) for part in parts))

    @classmethod
    def fit(cls, spectra: Floats) -> "FactorModel":
        """From (pixels, bands), leaving out the pixels that would have a factor to themselves."""
        model = cls.of(Moments.of(spectra))
        influence = (model.scores(spectra) ** 2 / (model.strength + 1)).sum(axis=1) / len(spectra)
        ordinary = influence < max(_MOST_INFLUENCE, 3 * np.median(influence))
        return model if ordinary.all() else cls.of(Moments.of(spectra[ordinary]))

    @property
    def covariance(self) -> Floats:
        loadings = self.axes.astype(float) * np.sqrt(self.strength) * self.sigma[:, None]
        covariance: Floats = loadings @ loadings.T + np.diag(self.sigma.astype(float) ** 2)
        return covariance

    @property
    def spare_bands(self) -> int:
        """The dimensions of a spectrum that hold only noise."""
        return len(self.mean) - len(self.strength)

    @cached_property
    def _fitted(self) -> Floats:
        fitted: Floats = self.axes * (self.strength / (self.strength + 1))
        return fitted

    @cached_property
    def residual_sigma(self) -> Floats:
        """The standard deviation of a sample about what the pixel's other bands predict."""
        leverage = (self._fitted * self.axes).sum(axis=1)
        deviation: Floats = self.sigma / np.sqrt(np.maximum(1 - leverage, 1e-6))
        return deviation

    def regressed(self, values: Floats, bands: Array) -> tuple[Floats, Floats]:
        """As ``predict``, but from the other bands alone, at a cost that only ``bands`` set."""
        gain = (self.residual_sigma[bands] / self.sigma[bands]) ** 2
        weights = (
            self._fitted @ self.axes[bands].T * (self.sigma[bands] * gain) / self.sigma[:, None]
        )
        weights[bands, np.arange(len(bands))] = 0
        guess = _combined(values, self.mean, weights) + self.mean[bands]
        return guess, np.tile((gain - 1) * self.sigma[bands] ** 2, (*values.shape[:2], 1))

    @cached_property
    def deviation(self) -> Floats:
        """The standard deviation of each band, signal and noise together."""
        return np.asarray(self.sigma * np.sqrt(np.sum(self.axes**2 * self.strength, axis=1) + 1))

    def leading(self, count: int) -> "FactorModel":
        """With only so many of the factors."""
        return replace(self, axes=self.axes[:, :count].copy(), strength=self.strength[:count])

    def residual_correlation(self, some: Array, others: Array) -> Floats:
        """Between (..., m) and (..., n) bands, as (..., m, n).

        It is also how much of a lone error shows in the other bands' residuals.
        """
        scale = (self.residual_sigma / self.sigma)[:, None]
        shared = (self._fitted * scale)[some] @ (self.axes * scale)[others].swapaxes(-1, -2)
        return np.where(some[..., None] == others[..., None, :], np.float32(1), -shared)

    def scores(self, spectra: Floats, leading: int | None = None) -> Floats:
        """Along all the axes, or so many ``leading`` ones."""
        return _combined(spectra, self.mean, self.axes[:, :leading] / self.sigma[:, None])

    def residual(self, spectra: Floats, bands: Array | slice = slice(None)) -> Floats:
        """Samples less what the pixel's other bands predict, in units of ``residual_sigma``."""
        flat, scale = (
            spectra.reshape(-1, len(self.mean)),
            self.residual_sigma / self.sigma / self.sigma,
        )
        weights = self._fitted / self.sigma[:, None]
        loadings, scale = (self.axes.T * (self.sigma * scale))[:, bands], scale[bands]
        residual = np.empty((len(flat), len(scale)), flat.dtype)

        def work(block: slice) -> None:
            centred = flat[block] - self.mean
            part = np.multiply(centred[:, bands], scale, out=residual[block])
            part -= (centred @ weights) @ loadings

        in_blocks(work, flat.shape)
        return residual.reshape(*spectra.shape[:-1], len(scale))

    def predict(self, values: Floats, bands: Array | slice = slice(None)) -> tuple[Floats, Floats]:
        """Each sample's mean and its variance, from the other bands and the adjacent pixels."""
        axes, mean, sigma = self.axes[bands].T, self.mean[bands], self.sigma[bands]
        loadings, squares, count = axes * sigma, axes**2, len(mean)
        guess, doubt = (np.empty((*values.shape[:2], count), np.float32) for _ in range(2))
        scores, shrink = self.scores(values), self.strength / (8 * self.strength + 1)

        def work(window: Window) -> None:
            blended, trust = steadied(scores, shrink, window.top, window.bottom)
            fitted, leverage = (part[window.slices].reshape(-1, count) for part in (guess, doubt))
            np.matmul(blended, loadings, out=fitted)
            np.matmul(trust, squares, out=leverage)
            read = np.ascontiguousarray(values[window.slices][..., bands]).reshape(-1, count)
            _leave_out(read, mean, sigma**2, fitted, leverage)

        in_threads(work, strips((*values.shape[:2], max(count, len(shrink))), CACHE_SAMPLES, 4))
        return guess, doubt


def _combined(spectra: Floats, mean: Floats, weights: Floats) -> Floats:
    flat = spectra.reshape(-1, len(mean))
    sums = np.empty((len(flat), weights.shape[1]), np.result_type(flat, weights))
    in_blocks(lambda at: np.matmul(flat[at] - mean, weights, out=sums[at]), flat.shape)
    return sums.reshape(*spectra.shape[:-1], weights.shape[1])


@kernel(fastmath=True)
def _leave_out(
    read: Floats, mean: Floats, variance: Floats, fitted: Floats, leverage: Floats
) -> None:
    """In place, the fit that each sample had no part in, and the variance of that fit."""
    for pixel in range(len(read)):
        for band in range(len(mean)):
            share = min(leverage[pixel, band], np.float32(_MOST_LEVERAGE))
            odds, fit = share / (np.float32(1) - share), fitted[pixel, band] + mean[band]
            fitted[pixel, band] = fit + odds * (fit - read[pixel, band])
            leverage[pixel, band] = odds * variance[band]
