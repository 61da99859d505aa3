"""The spectral basis: the directions in which a scene holds more than noise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from hushcube.cube import Flags, Floats
from hushcube.stats.covariance import in_units, outside, strong_axes
from hushcube.stats.moments import Moments
from hushcube.stats.noise_level import bin_pixels, noise_edge, present_spectra
from hushcube.stats.statistics import Statistics
from hushcube.tensor.pca import principal_axes, signed_axes
from hushcube.tiling.threads import in_blocks, in_threads

# (eigen-images, the scene's variance in each) -> cleaner eigen-images.
Cleaner = Callable[[Floats, Floats], Floats]

# Blocks of up to 16 x 16 pixels are searched for smooth, weak components.
_BINNINGS = 4
# A component of pure noise would stand out of a clean result as anomalies.
_MARGINS = 3
# Spectral detail with less than this many times the noise's energy is removed from an axis.
_DETAIL_LIMIT = 2.0
_STRIP_SAMPLES = 500_000


@dataclass(frozen=True, eq=False)
class Basis:
    mean: Floats
    sigma: Floats
    # Orthonormal columns in whitened bands, strongest first.
    axes: Floats
    # Of the scene along each axis; noise alone has 1.
    variances: Floats

    def project(self, tile: Floats) -> Floats:
        """The tile's eigen-images, as (components, rows, cols)."""
        mean, weights = self.mean.astype(np.float32), (self.axes.T / self.sigma).astype(np.float32)
        spectra = tile.reshape(-1, len(mean))
        images = np.empty((len(weights), len(spectra)), np.float32)
        in_blocks(
            lambda at: np.matmul(weights, (spectra[at] - mean).T, out=images[:, at]), spectra.shape
        )
        return images.reshape(-1, *tile.shape[:2])

    def rebuild(self, images: Floats, tile: Floats) -> tuple[Floats, Floats]:
        """The tile that has these eigen-images alone; and the rest of ``tile``, over the noise."""
        mean, spectra = self.mean.astype(np.float32), (self.axes.T * self.sigma).astype(np.float32)
        scores, read = images.reshape(len(images), -1).T, tile.reshape(-1, len(mean))
        rebuilt, residual, sigma = np.empty_like(read), np.empty_like(read), self.sigma.astype("f4")

        def rebuild_block(block: slice) -> None:
            part = np.matmul(scores[block], spectra, out=rebuilt[block])
            part += mean
            part = np.subtract(read[block], part, out=residual[block])
            part /= sigma

        in_blocks(rebuild_block, read.shape)
        return rebuilt.reshape(tile.shape), residual.reshape(tile.shape)


def find_basis(statistics: Statistics, clean: Cleaner) -> Basis:
    """Components that stand out in single pixels or in blocks of them, then made less noisy."""
    sigma, bands = statistics.sigma, len(statistics.sigma)
    whitened = in_units(statistics.covariance, sigma)
    values, vectors = strong_axes(whitened, noise_edge(bands, statistics.pixels, _MARGINS), 1)
    # The error grows with the number of components; skip those that could not dent it.
    worth = 5e-4 * len(values)
    axes = signed_axes(vectors[:, : max(np.count_nonzero(values > 1 + np.sqrt(worth)), 1)])
    tiles = list(zip(statistics.sample, statistics.absent, strict=True))
    binned = tiles
    for level in range(1, _BINNINGS + 1):
        binned = [bin_pixels(*tile) for tile in binned]
        coarse = Moments.pooled(Moments.of(present_spectra(*tile)) for tile in binned)
        if not (rest := bands - axes.shape[1]) or coarse.pixels < 16:
            break
        least = max(noise_edge(rest, coarse.pixels, _MARGINS), 1 + worth * 4**level)
        _, vectors = strong_axes(outside(in_units(coarse.scatter, sigma), axes), least)
        axes = np.hstack([axes, signed_axes(vectors)])
    basis = _basis(statistics, whitened, axes)
    # A sample much smaller than the scene would add more error to the axes than it takes out.
    sampled = sum(tile[..., 0].size for tile in statistics.sample)
    if axes.shape[1] < bands and 2 * sampled >= statistics.pixels:
        for _ in range(_refits(axes.shape[1], statistics.pixels / len(sigma))):
            basis = _basis(statistics, whitened, _refit(basis, tiles, clean))
    return basis


def _refits(components: int, pixels_per_band: float) -> int:
    """Axes need it less in a scene far above its noise, as many components show, or a large one."""
    if components > 64:
        return 0
    return 3 if components <= 24 and pixels_per_band < 1000 else 1


def _basis(statistics: Statistics, whitened: Floats, axes: Floats) -> Basis:
    return Basis(statistics.mean, statistics.sigma, axes, ((whitened @ axes) * axes).sum(axis=0))


def _refit(basis: Basis, tiles: list[tuple[Floats, Flags | None]], clean: Cleaner) -> Floats:
    """Regress the bands on the cleaned eigen-images, and smooth what is only noise in the fit."""
    count, mean = basis.axes.shape[1], basis.mean.astype(np.float32)
    gram: Floats = np.zeros((count, count))
    cross: Floats = np.zeros((len(mean), count))

    def products(part: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        scores = part[0].astype(float)
        return scores.T @ scores, (part[1] - mean).T @ scores

    for tile, absent in tiles:
        scores = present_spectra(
            np.moveaxis(clean(basis.project(tile), basis.variances), 0, -1), absent
        )
        spectra = present_spectra(tile, absent)
        step = max(_STRIP_SAMPLES // len(mean), 1)
        parts = [
            (scores[at : at + step], spectra[at : at + step]) for at in range(0, len(scores), step)
        ]
        for own, with_bands in in_threads(products, parts):
            gram, cross = gram + own, cross + with_bands
    energies, turn = principal_axes(gram)
    # A component that the cleaner took for pure noise has nothing to regress on.
    turn, energies = turn[:, energies > 1], energies[energies > 1]
    if not len(energies):
        return basis.axes[:, :1]
    loadings = cross @ turn / np.sqrt(energies)
    # Spectra are smooth in the right units, which the cube's own may not be.
    choices = np.ones(len(mean)), basis.sigma
    tried = [(*_smooth_spectra(loadings / u[:, None], basis.sigma / u), u) for u in choices]
    smoothed, _, units = max(tried, key=lambda attempt: attempt[1])
    loadings = smoothed * units[:, None]
    axes, triangle = np.linalg.qr(loadings / basis.sigma[:, None])
    signed: Floats = axes * np.where(np.diag(triangle) < 0, -1, 1)
    return signed


def _smooth_spectra(spectra: Floats, sigma: Floats) -> tuple[Floats, float]:
    """Wiener-filter (bands, n) spectra with noise ``sigma``, scale by scale along the bands.

    Also returns about what share of their detail was only noise.
    """
    removed, freed = np.zeros_like(spectra), 0.0
    for level, (band_pass, window) in enumerate(_scales(len(sigma))):
        detail, noise = band_pass @ spectra, band_pass**2 @ sigma**2
        energy = window @ (detail**2 / noise[:, None])
        share = _DETAIL_LIMIT / np.maximum(energy, _DETAIL_LIMIT)
        removed, freed = removed + detail * share, freed + float(share.mean()) / 2 ** (level + 1)
    return spectra - removed, freed


@lru_cache(maxsize=1)
def _scales(bands: int) -> list[tuple[Any, Any]]:
    """Banded matrices: what takes the detail at each scale, and what averages its energy."""

    def blur(width: float) -> Any:
        reach = min(int(6 * width), bands - 1)
        gaps = np.arange(-reach, reach + 1)
        weights = sparse.diags(np.exp(-0.5 * (gaps / width) ** 2), gaps, (bands, bands))
        return sparse.csr_array(sparse.diags(1 / (weights @ np.ones(bands))) @ weights)

    blurs = [sparse.csr_array(sparse.identity(bands)), *(blur(0.8 * 2**n) for n in range(4))]
    return [(blurs[n] - blurs[n + 1], blur(5 * 1.6**n)) for n in range(4)]
