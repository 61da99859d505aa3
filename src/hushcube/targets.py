"""Known target signatures, whose matched-filter responses must pass a filter unchanged."""

from dataclasses import dataclass

import numpy as np

from hushcube.cube import Floats
from hushcube.errors import OptionError
from hushcube.estimation import Survey
from hushcube.stats.moments import Moments


@dataclass(frozen=True, eq=False)
class Targets:
    # (bands, n) and (n, bands): a projection that is orthogonal once the noise is white.
    measure: Floats
    rebuild: Floats

    def put_back(self, noisy: Floats, filtered: Floats) -> Floats:
        lost = (noisy - filtered).reshape(-1, noisy.shape[2]) @ self.measure
        restored: Floats = filtered + (lost @ self.rebuild).reshape(noisy.shape)
        return restored


def protect_targets(signatures: Floats, found: Survey) -> Targets:
    """Keep each signature's filter matched to the noise, and the one matched to the scene."""
    scene, usable = found.scene, found.scene.validity.usable
    sigma, bands = found.sigma[usable] / scene.units.scale, len(usable)
    signatures = signatures[:, usable] / scene.units.scale
    # The user's own filter would be matched to the cube as it is, not as it is once mended.
    unmended = (Moments.of(tile.spectra(tile.values)) for tile in scene.sample)
    statistics = (
        found.statistics if found.statistics and not found.faults else Moments.pooled(unmended)
    )
    if not np.isfinite(signatures).all() or not signatures.any(axis=1).all():
        raise OptionError("each signature in keep must be finite, and not zero in every good band")
    white = (signatures / sigma).T
    count = _span(white).shape[1]
    if count > max(bands // 3, 1):
        raise OptionError(
            f"keeping {count} signatures in {bands} bands would switch denoising off: "
            f"name at most {max(bands // 3, 1)}"
        )
    wanted = white
    # A material replaces the background where a gas adds to it, so its filter involves the mean.
    if (np.median(signatures, axis=1) > 0.1 * np.abs(signatures).max(axis=1)).any():
        wanted = np.column_stack([white, statistics.mean / sigma])
    covariance = statistics.covariance / np.outer(sigma, sigma)
    against_clutter = np.linalg.solve(covariance + 1e-6 * np.eye(bands), wanted)
    axes = _span(np.column_stack([white, against_clutter]))
    return Targets((axes / sigma[:, None]).astype(np.float32), (axes.T * sigma).astype(np.float32))


def _span(columns: Floats) -> Floats:
    lengths = np.maximum(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
    axes, strengths, _ = np.linalg.svd(columns / lengths, full_matrices=False)
    spanning: Floats = axes[:, strengths > 1e-6 * strengths[0]]
    return spanning
