"""Tucker approximation of the cube: a low rank along rows, columns and bands at once."""

import logging
import math
from functools import partial
from typing import Literal

import numpy as np

from hushcube.cube import Floats
from hushcube.errors import OptionError
from hushcube.methods.blockwise import Blockwise, noise_scale
from hushcube.methods.contract import Plan
from hushcube.methods.limits import require, require_stopping
from hushcube.methods.svd import spectral_rank
from hushcube.stats.statistics import Statistics
from hushcube.tensor.pca import mode_axes, mode_product
from hushcube.tensor.ranks import hard_threshold
from hushcube.tensor.tucker import hooi

log = logging.getLogger(__name__)


def plan(
    statistics: Statistics,
    *,
    ranks: tuple[int, int, int] | None = None,
    algorithm: Literal["hooi", "hosvd"] = "hooi",
    max_iter: int = 50,
    tol: float = 1e-4,
) -> Plan:
    """Project the uncentred cube on a subspace in each of its three modes.

    Args:
        ranks: Ranks along rows, columns and bands, like 80,80,10; lower is smoother. By default
            HySime's for the bands, and the optimal hard threshold's for rows and columns.
        algorithm: hosvd takes each subspace from one SVD; hooi goes on to refit them in turn.
        max_iter: The most sweeps of hooi.
        tol: Stop when a sweep lowers the squared error by less than this fraction.
    """
    require_stopping(max_iter, tol)
    sweeps = max_iter if algorithm == "hooi" else 0
    if ranks is None:
        scale = noise_scale(statistics.sigma)
        approximate = partial(_automatic, spectral_rank(statistics, scale), sweeps, tol)
        return Blockwise(approximate, scale=scale)
    for name, rank, size in zip(("row", "column", "band"), ranks, statistics.shape, strict=True):
        require(f"the {name} rank", rank, 1, size)
    if max(ranks) ** 2 > math.prod(ranks):
        raise OptionError(
            f"no tensor has the ranks {ranks}: keep each within the product of the other two"
        )
    return Blockwise(partial(_fixed, ranks, sweeps, tol), side=None)


def _fixed(ranks: tuple[int, ...], sweeps: int, tol: float, block: Floats) -> Floats:
    # Gram matrices square the range of the data, which float32 could not hold at a high SNR.
    return hooi(block.astype(np.float64, copy=False), ranks, sweeps, tol).tensor()


def _automatic(band_rank: int, sweeps: int, tol: float, block: Floats) -> Floats:
    block = block.astype(np.float64)
    thin = mode_product(block, mode_axes(block, 2)[1][:, :band_rank].T, 2)
    ranks = []
    for mode, size in enumerate(thin.shape[:2]):
        strong = mode_axes(thin, mode)[0] > hard_threshold(size, thin.size // size) ** 2
        ranks.append(max(int(strong.sum()), 1))
    del thin
    log.info("tucker chose the ranks %d, %d and %d.", *ranks, band_rank)
    return _fixed((*ranks, band_rank), sweeps, tol, block)
