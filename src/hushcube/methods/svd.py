"""Truncated SVD of the matrix that has one pixel in each row."""

import numpy as np

from hushcube.cube import Floats
from hushcube.methods.blockwise import noise_scale
from hushcube.methods.contract import Plan
from hushcube.methods.limits import require
from hushcube.methods.projection import Projection
from hushcube.stats.statistics import Statistics
from hushcube.tensor.pca import principal_axes
from hushcube.tensor.ranks import hysime_rank


def plan(statistics: Statistics, *, rank: int | None = None) -> Plan:
    """Project the uncentred spectra on their leading singular vectors.

    Args:
        rank: How many singular vectors to keep; fewer remove more. By default those that hold
            more signal than noise (HySime).
    """
    bands = statistics.shape[2]
    require("rank", rank, 1, bands)
    scale = noise_scale(statistics.sigma) if rank is None else np.ones(bands)
    rank = rank or spectral_rank(statistics, scale)
    axes = principal_axes(_second_moment(statistics, scale))[1][:, :rank]
    return Projection(axes / scale[:, None], axes * scale[:, None], np.zeros(bands), {"rank": rank})


def spectral_rank(statistics: Statistics, scale: Floats) -> int:
    """The HySime dimension of the uncentred spectra, once divided by ``scale``."""
    return hysime_rank(_second_moment(statistics, scale), statistics.sigma / scale)


def _second_moment(statistics: Statistics, scale: Floats) -> Floats:
    moment = statistics.covariance + np.outer(statistics.mean, statistics.mean)
    return moment / np.outer(scale, scale)
