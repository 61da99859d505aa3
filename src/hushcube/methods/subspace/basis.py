"""The spectral basis: the directions in which a scene holds more than noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hushcube.cube import Flags, Floats
from hushcube.stats.moments import Moments
from hushcube.stats.noise_level import bin_pixels, noise_edge, present_spectra
from hushcube.stats.statistics import Statistics
from hushcube.tensor.pca import principal_axes
from hushcube.tiling.threads import in_threads
from hushcube.tiling.windows import Window, strips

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
        images = np.empty((len(weights), *tile.shape[:2]), np.float32)

        def project_strip(window: Window) -> None:
            spectra = (tile[window.slices] - mean).reshape(-1, len(mean))
            images[:, *window.slices] = (weights @ spectra.T).reshape(-1, *window.shape)

        in_threads(project_strip, strips(tile.shape, _STRIP_SAMPLES))
        return images

    def rebuild(self, images: Floats) -> Floats:
        """The (rows, cols, bands) tile that has these eigen-images and nothing else."""
        mean, spectra = self.mean.astype(np.float32), (self.axes.T * self.sigma).astype(np.float32)
        tile = np.empty((*images.shape[1:], len(mean)), np.float32)

        def rebuild_strip(window: Window) -> None:
            strip = tile[window.slices].reshape(-1, len(mean))
            np.matmul(images[:, *window.slices].reshape(len(images), -1).T, spectra, out=strip)
            strip += mean

        in_threads(rebuild_strip, strips(tile.shape, _STRIP_SAMPLES))
        return tile


def find_basis(statistics: Statistics, clean: Cleaner) -> Basis:
    """Components that stand out in single pixels or in blocks of them, then made less noisy."""
    sigma = statistics.sigma
    whitened = statistics.covariance / np.outer(sigma, sigma)
    values, vectors = principal_axes(whitened)
    strong = max(int((values > noise_edge(len(sigma), statistics.pixels, _MARGINS)).sum()), 1)
    # The error grows with the number of components; skip those that could not dent it.
    worth = 5e-4 * strong
    count = max(min(strong, int((values > 1 + np.sqrt(worth)).sum())), 1)
    axes, rest = vectors[:, :count], vectors[:, count:]
    tiles = list(zip(statistics.sample, statistics.absent, strict=True))
    binned = tiles
    for level in range(1, _BINNINGS + 1):
        binned = [bin_pixels(*tile) for tile in binned]
        coarse = Moments.pooled(Moments.of(present_spectra(*tile)) for tile in binned)
        if not rest.size or coarse.pixels < 16:
            break
        unit = rest / sigma[:, None]
        values, vectors = principal_axes(unit.T @ coarse.covariance @ unit)
        count = int(
            (
                values > max(noise_edge(len(values), coarse.pixels, _MARGINS), 1 + worth * 4**level)
            ).sum()
        )
        axes, rest = np.hstack([axes, rest @ vectors[:, :count]]), rest @ vectors[:, count:]
    basis = _basis(statistics, whitened, axes)
    # A sample much smaller than the scene would add more error to the axes than it takes out.
    if rest.size and 2 * sum(tile[..., 0].size for tile in statistics.sample) >= statistics.pixels:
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
    gap = np.subtract.outer(np.arange(len(sigma)), np.arange(len(sigma)))

    def blur(width: float) -> Floats:
        weights = np.exp(-0.5 * np.minimum((gap / width) ** 2, 200))
        normalised: Floats = weights / weights.sum(axis=1, keepdims=True)
        return normalised

    removed, freed = np.zeros_like(spectra), 0.0
    finer: Floats = np.eye(len(sigma))
    for level in range(4):
        coarser = blur(0.8 * 2**level)
        detail = (finer - coarser) @ spectra
        noise = (finer - coarser) ** 2 @ sigma**2
        energy = blur(5 * 1.6**level) @ (detail**2 / noise[:, None])
        share = _DETAIL_LIMIT / np.maximum(energy, _DETAIL_LIMIT)
        removed, freed = removed + detail * share, freed + float(share.mean()) / 2 ** (level + 1)
        finer = coarser
    return spectra - removed, freed
