"""A factor model of the spectra: what each sample should read, judged without the sample itself."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hushcube.cube import Array, Floats
from hushcube.stats.moments import Moments
from hushcube.stats.noise_level import estimate_sigma, noise_edge, strong_axes
from hushcube.tiling.threads import in_threads
from hushcube.tiling.windows import Window, strips

# Iterations times bands. With many bands one is dear, and the first guess is already close.
_ITERATION_BUDGET = 500
# A band that nothing else explains would otherwise get an infinite variance.
_MOST_LEVERAGE = 0.97
# A pixel that supplies this share of a factor's variance would only predict itself.
_MOST_INFLUENCE = 0.3
_STRIP_SAMPLES = 500_000


def box_sum(images: Floats) -> Floats:
    """Sums over 3x3 pixels of (rows, cols, n) images, mirrored so that no pixel counts twice."""
    padded = np.pad(images, ((1, 1), (1, 1), (0, 0)), mode="reflect")
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    total: Floats = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
    return total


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
        sigma = estimate_sigma(moments.covariance, moments.pixels, max_iter)
        whitened = moments.covariance / np.outer(sigma, sigma)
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

    @property
    def residual_correlation(self) -> Floats:
        """Between bands: also how much of a lone error shows in the other bands' residuals."""
        scale = self.residual_sigma / self.sigma
        correlation: Floats = -(self._fitted @ self.axes.T) * np.outer(scale, scale)
        np.fill_diagonal(correlation, 1)
        return correlation

    def scores(self, spectra: Floats) -> Floats:
        flat = (spectra.reshape(-1, len(self.mean)) - self.mean) @ (self.axes / self.sigma[:, None])
        return flat.reshape(*spectra.shape[:-1], len(self.strength))

    def residual(self, spectra: Floats) -> Floats:
        """Samples less what the pixel's other bands predict, in units of ``residual_sigma``."""
        flat = spectra.reshape(-1, len(self.mean))
        residual, step = np.empty_like(flat), max(_STRIP_SAMPLES // len(self.mean), 1)

        def work(start: int) -> None:
            part = np.subtract(flat[start : start + step], self.mean, out=residual[start:][:step])
            part -= (part @ (self._fitted / self.sigma[:, None])) @ (self.axes.T * self.sigma)
            part *= self.residual_sigma / self.sigma / self.sigma

        in_threads(work, range(0, len(flat), step))
        return residual.reshape(spectra.shape)

    def predict(self, values: Floats, bands: Array | slice = slice(None)) -> tuple[Floats, Floats]:
        """Each sample's mean and its variance, from the other bands and the adjacent pixels."""
        axes, mean, sigma = self.axes[bands].T, self.mean[bands], self.sigma[bands]
        guess, doubt = np.empty((2, *values.shape[:2], len(mean)), np.float32)
        shrink = self.strength / (8 * self.strength + 1)

        def work(window: Window) -> None:
            context = window.grown(self.halo, values.shape)
            scores = self.scores(values[context.slices])
            around = (box_sum(scores) - scores) * shrink
            surprise = scores - around
            # The weight of a pixel's own scores: high at edges and objects, low on flat ground.
            trust = 1 - 1 / np.maximum(box_sum(surprise**2) / 9, 1 + shrink)
            inner, flat = window.inside(context), (-1, len(mean))
            pixels = window.shape[0] * window.shape[1]
            fitted = (around + trust * surprise)[inner].reshape(pixels, -1) @ (axes * sigma)
            leverage = np.minimum(trust[inner].reshape(pixels, -1) @ axes**2, _MOST_LEVERAGE)
            odds = np.divide(leverage, 1 - leverage, out=leverage)
            fitted += mean
            fitted += odds * (fitted - values[window.slices][..., bands].reshape(flat))
            guess[window.slices] = fitted.reshape(*window.shape, -1)
            doubt[window.slices] = (odds * sigma**2).reshape(*window.shape, -1)

        in_threads(work, strips(values.shape, _STRIP_SAMPLES, multiple=16))
        return guess, doubt
