"""One spectral basis for many captures, in the cube's own units.

A transform of the noise bends the subspace that the filter works in, and differs from capture to
capture. So the basis is fitted to repaired samples before any transform, and the result is brought
into it after all are undone.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hushcube.cube import Array, Floats
from hushcube.faults.contract import Correction, Finding, Legend
from hushcube.faults.evidence import Evidence
from hushcube.scene.tiles import Tile
from hushcube.stats.covariance import strong_axes
from hushcube.stats.moments import Moments
from hushcube.stats.noise_level import bin_pixels, noise_edge, present_spectra
from hushcube.tiling.windows import Window

# In units of the noise's variance, which is itself known no better: a weaker component is none.
_LEAST_VARIANCE = 1.3
_MARGINS = 3
# A pixel with this energy outside the basis, five standard deviations of the noise, is an anomaly.
_ANOMALY = 25


class Components(NamedTuple):
    """What stands out of the noise, as (bands, n) in the cube's units, and what noise can reach."""

    loadings: Floats
    limit: float

    @classmethod
    def of(cls, moments: Moments, sigma: Floats) -> "Components":
        limit = max(noise_edge(len(sigma), moments.pixels, _MARGINS), _LEAST_VARIANCE)
        values, vectors = strong_axes(moments.covariance / np.outer(sigma, sigma), limit)
        return cls(vectors * np.sqrt(values) * sigma[:, None], limit)

    def between(self, centre: Floats, mean: Floats) -> "Components":
        """The way from the centre of all captures to the mean of one, which is a component too."""
        return self._replace(loadings=(mean - centre)[:, None])


def repaired_moments(evidence: Evidence) -> list[Moments]:
    """In the cube's units: of single pixels, then of blocks of 4 x 4, where faint patches show."""

    def of_strip(tile: Tile) -> tuple[Moments, Moments]:
        values = tile.undo(tile.values)
        blocks = present_spectra(*bin_pixels(*bin_pixels(values, tile.absent)))
        return Moments.of(tile.spectra(values)), Moments.of(blocks)

    units = evidence.scene.units
    levels = zip(*evidence.over(Window.whole(evidence.scene.shape), of_strip), strict=True)
    scales = np.outer(units.scale, units.scale)
    fine, coarse = (
        Moments(level.pixels, units.to_stored(level.mean), level.covariance * scales)
        for level in map(Moments.pooled, levels)
    )
    # Noise that adjacent pixels share grows in a block as a patch does.
    return [fine, coarse] if coarse.pixels > 1 and evidence.chain.noise_reach == 1 else [fine]


def extended(basis: Floats, found: Components, sigma: Floats) -> Floats:
    """The (bands, n) ``basis`` with whatever of ``found`` stands out of the noise beside it."""
    axes, whitened = np.linalg.qr(basis / sigma[:, None])[0], found.loadings / sigma[:, None]
    directions, sizes, _ = np.linalg.svd(whitened - axes @ (axes.T @ whitened), full_matrices=False)
    return np.hstack([basis, directions[:, sizes**2 > found.limit] * sigma[:, None]])


@dataclass(frozen=True, eq=False)
class SharedBasis(Correction):
    """It changes nothing on the way in, and is the last step on the way back."""

    # Which of the tile's bands the basis has; the other fields are of those, in the tile's units.
    bands: Array
    mean: Floats
    noise: Floats
    # Orthonormal columns in whitened bands.
    axes: Floats
    # How many of them this capture had to add.
    added: int
    # The energy outside the basis from which a pixel stays as the filter left it.
    limit: float

    def apply(self, tile: Tile) -> Tile:
        def project(values: Floats) -> Floats:
            outside = (values[..., self.bands] - self.mean) / self.noise
            outside -= (outside @ self.axes) @ self.axes.T
            scale = np.broadcast_to(tile.scale, values.shape)[..., self.bands]
            outside[np.sum((outside / scale) ** 2, axis=2) > self.limit] = 0
            result = values.copy()
            result[..., self.bands] -= outside * self.noise
            return result

        return replace(tile, inverses=(*tile.inverses, project))

    def finding(self, legend: Legend) -> Finding:
        shared = self.axes.shape[1] - self.added
        what, action = f"A shared basis of {shared} components", "the result lies in it"
        if self.added:
            what += f", and {self.added} more in this capture"
            action = "kept, so the result is not in the shared subspace. Share a survey with it"
        return Finding("shared_basis", {"components": shared, "added": self.added}, what, action)


def fit_to_scene(evidence: Evidence, basis: Floats, mean: Floats, sigma: Floats) -> SharedBasis:
    """From the (n, bands) basis and mean, NaN in bands that they lack, and the scene's noise."""
    units, usable = evidence.scene.units, evidence.scene.validity.usable
    bands = np.flatnonzero(np.isfinite(mean[usable]))
    spectra, mean, sigma = basis.T[usable][bands], mean[usable][bands], sigma[usable][bands]
    levels = repaired_moments(evidence)
    own = [Components.of(in_bands(level, bands), sigma) for level in levels]
    for found in (*own, own[0].between(mean, levels[0].mean[bands])):
        spectra = extended(spectra, found, sigma)
    scale = units.scale[bands]
    axes = np.linalg.qr(spectra / sigma[:, None])[0]
    # The filter's own axes were fitted to noisy pixels, and their error lies outside too.
    limit = _ANOMALY + 8 * axes.size / levels[0].pixels
    added = spectra.shape[1] - len(basis)
    parts = (mean - units.offset[bands]) / scale, sigma / scale, axes
    mean, sigma, axes = (part.astype(np.float32) for part in parts)
    return SharedBasis(bands, mean, sigma, axes, added, limit)


def in_bands(moments: Moments, bands: Array) -> Moments:
    return Moments(moments.pixels, moments.mean[bands], moments.covariance[np.ix_(bands, bands)])
