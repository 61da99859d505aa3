"""Known target signatures, whose matched-filter responses must pass a filter unchanged."""

from dataclasses import dataclass

import numpy as np

from hushcube.cube import Flags, Floats
from hushcube.errors import OptionError
from hushcube.estimation import Estimate
from hushcube.stats.moments import Moments

_SAMPLES = 16_000_000


@dataclass(frozen=True, eq=False)
class Targets:
    # (bands, n) and (n, bands): from spectra to the amount of each target, and back.
    measure: Floats
    spectra: Floats
    mean: Floats
    # A projection that is orthogonal once the noise is white, onto the filters that must be kept.
    analysis: Floats
    synthesis: Floats

    def part_of(self, values: Floats) -> Floats:
        """What the targets' matched filters see in a tile, which is to go around the filter."""
        amounts = (values - self.mean).reshape(-1, len(self.mean)) @ self.measure
        return np.asarray(amounts @ self.spectra).reshape(values.shape)

    def lost(self, residual: Floats) -> Floats:
        """The part of a residual that a filter matched to the noise or to the scene would miss."""
        responses = residual.reshape(-1, len(self.mean)) @ self.analysis
        return np.asarray(responses @ self.synthesis).reshape(residual.shape)


def protect_targets(signatures: Floats, found: Estimate) -> Targets:
    scene, usable = found.scene, found.scene.validity.usable
    sigma, bands = found.survey.sigma[usable] / scene.units.scale, len(usable)
    signatures = signatures[:, usable] / scene.units.scale
    if not np.isfinite(signatures).all() or not signatures.any(axis=1).all():
        raise OptionError("each signature in keep must be finite, and not zero in every good band")
    white = (signatures / sigma).T
    count = _span(white).shape[1]
    if count > max(bands // 3, 1):
        raise OptionError(
            f"keeping {count} signatures in {bands} bands would switch denoising off: "
            f"name at most {max(bands // 3, 1)}"
        )
    # The user's own filter would be matched to the cube as it is, not as it is once repaired.
    sample = scene.sample(_SAMPLES)
    moments = Moments.pooled(Moments.of(tile.spectra(tile.values)) for tile in sample)
    # A material replaces the background where a gas adds to it, so its filter involves the mean.
    mean = moments.mean + scene.units.offset / scene.units.scale
    # A material is bright in most bands: as stored, or relative to a background as steep as water.
    material = _is_broad(signatures) | _is_broad(signatures / (np.abs(mean) + sigma))
    axes = _span(white - np.outer(mean / sigma, material))
    covariance = moments.covariance / np.outer(sigma, sigma) + 1e-6 * np.eye(bands)
    filters = np.linalg.solve(covariance, axes)
    filters = filters @ np.linalg.inv(axes.T @ filters)
    plain = np.linalg.solve(covariance, white)
    kept = _span(np.column_stack([white, plain, filters]))
    parts = (
        filters / sigma[:, None],
        axes.T * sigma,
        moments.mean,
        kept / sigma[:, None],
        kept.T * sigma,
    )
    return Targets(*(part.astype(np.float32) for part in parts))


def _is_broad(spectra: Floats) -> Flags:
    return np.asarray(np.median(spectra, axis=1) > 0.1 * np.abs(spectra).max(axis=1))


def _span(columns: Floats) -> Floats:
    lengths = np.maximum(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
    axes, strengths, _ = np.linalg.svd(columns / lengths, full_matrices=False)
    spanning: Floats = axes[:, strengths > 1e-6 * strengths[0]]
    return spanning
