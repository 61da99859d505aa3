"""The minimum noise fraction transform (Green et al. 1988), truncated and inverted."""

from typing import Literal

import numpy as np

from hushcube.cube import Flags, Floats
from hushcube.errors import OptionError
from hushcube.methods.contract import Plan
from hushcube.methods.limits import require
from hushcube.methods.projection import Projection
from hushcube.stats.statistics import Statistics
from hushcube.tensor.pca import principal_axes
from hushcube.tiling.windows import strips

# Differences take fine texture for noise, and would erase it. Their cut stands only if its error is
# estimated at this share of the noise's variance at most, or can fall no more.
ERROR_ALLOWED = 0.25
# No direction counts as less noisy than this share of the noisiest, or float32 could not whiten.
_NOISE_FLOOR = 1e-6


def plan(
    statistics: Statistics,
    *,
    components: int | None = None,
    snr: float | None = None,
    noise: Literal["differences", "survey"] | None = None,
) -> Plan:
    """Order the components by signal-to-noise ratio, and keep the best.

    Args:
        components: How many components to keep; fewer remove more.
        snr: Keep the components whose ratio of signal to noise variance is at least this. By
            default 1, and more components where that would erase much signal.
        noise: Measure the noise by the differences between diagonal neighbours, or take the
            survey's level for each band. By default differences, unless no cut is given and
            they would take much texture for noise.
    """
    require("components", components, 1, statistics.shape[2])
    require("snr", snr, 0)
    if components is not None and snr is not None:
        raise OptionError("components and snr both say how much to keep: give only one of them")
    sigma = statistics.sigma
    units = np.outer(sigma, sigma)
    measured = _difference_covariance(statistics) if noise != "survey" else None
    levels, axes = principal_axes(np.eye(len(sigma)) if measured is None else measured / units)
    deviations = np.sqrt(np.maximum(levels, _NOISE_FLOOR * max(levels[0], 1)))
    whiten = axes / deviations
    variances, rotation = principal_axes(whiten.T @ (statistics.covariance / units) @ whiten)
    analysis, synthesis = whiten @ rotation, (axes * deviations) @ rotation
    if components is not None:
        kept = np.arange(len(variances)) < components
    else:
        kept = variances - 1 >= (1 if snr is None else snr)
        if snr is None:
            # A sample's texture is not the scene's, so a cut measured on one gets no allowance.
            allowed = ERROR_ALLOWED if statistics.sample[0].shape == statistics.shape else 0.0
            spared = _spare_signal(kept, variances * np.sum(synthesis**2, axis=0), allowed)
            if noise is None and measured is not None and (spared != kept).any():
                # Texture is then mixed into every component, and no cut parts it from the noise.
                return plan(statistics, noise="survey")
            kept = spared
    return Projection(
        analysis[:, kept] / sigma[:, None],
        synthesis[:, kept] * sigma[:, None],
        statistics.mean,
        {"components": int(kept.sum()), "noise": "survey" if measured is None else "differences"},
    )


def _spare_signal(kept: Flags, powers: Floats, allowed: float) -> Flags:
    """Also keep the components that it hurts most to drop. ``powers`` are in noise variances."""
    # Stein's unbiased estimate of what dropping a component adds to the squared error.
    costs = np.where(kept, 0, powers - 2)
    order = np.argsort(-costs, kind="stable")
    errors = len(costs) + np.cumsum(costs[order][::-1])[::-1]
    spared = order[(errors > allowed * len(costs)) & (costs[order] > 0)]
    return kept | np.isin(np.arange(len(costs)), spared)


def _difference_covariance(statistics: Statistics) -> Floats | None:
    """Half the covariance of diagonal differences; None if there are too few to measure it."""
    bands = statistics.shape[2]
    count, sums, products = 0, np.zeros(bands), np.zeros((bands, bands))
    for tile, absent in zip(statistics.sample, statistics.absent, strict=True):
        if min(tile.shape[:2]) < 2:
            continue
        here, beside = tile[:-1, :-1], tile[1:, 1:]
        real = None if absent is None else ~(absent[:-1, :-1] | absent[1:, 1:])
        for window in strips(here.shape, 500_000):
            steps = here[window.slices] - beside[window.slices]
            steps = steps.reshape(-1, bands) if real is None else steps[real[window.slices]]
            count += len(steps)
            sums += np.ones(len(steps), np.float32) @ steps
            products += steps.T @ steps
    if count <= 2 * bands:
        return None
    return (products - np.outer(sums, sums) / count) / (2 * (count - 1))
