"""PARAFAC denoising (Liu, Bourennane and Fossati 2012): the CP rank that leaves white noise."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np

from hushcube.cube import Floats
from hushcube.methods.blockwise import Blockwise, noise_scale
from hushcube.methods.contract import Plan
from hushcube.methods.limits import require, require_stopping
from hushcube.stats.statistics import Statistics
from hushcube.tensor.cp import MAX_RANK, cp, exact_rank
from hushcube.tensor.ranks import colour

log = logging.getLogger(__name__)

RANKS_TRIED = (1, 2, 3, 4, 6, 9, 14, 20, 30, 45, 67, 100, 150, 225, 340)
# A residual passes as white up to this many times the correlation of white noise.
WHITE = 1.1
# A fit that leaves this many times the noise's variance is further from the truth than the input.
HARMFUL = 2.0
# One CP of all the bands needs higher ranks than the other methods, so its blocks are smaller.
BLOCK_SIDE = 256


def plan(
    statistics: Statistics,
    *,
    rank: int | None = None,
    max_iter: int = 20,
    tol: float = 1e-4,
    seed: int = 0,
) -> Plan:
    """Replace the cube by a sum of rank-one terms.

    Args:
        rank: The number of terms; lower is smoother. By default the first of a rising series
            whose residual looks white, or else the whitest.
        max_iter: The most sweeps of alternating least squares at each rank. Where most of the
            spectrum's directions hold only noise, twice as many run on the others.
        tol: Stop when a sweep lowers the squared error by less than this fraction.
        seed: Seeds the start of the sweeps.
    """
    require("rank", rank, 1, MAX_RANK)
    require_stopping(max_iter, tol)
    require("seed", seed, 0)
    fit = partial(_fit, max_iter=max_iter, tol=tol, seed=seed)
    if rank is not None:
        return Blockwise(partial(fit, rank=rank), side=None)
    scale = noise_scale(statistics.sigma)
    return Blockwise(partial(_whitest_fit, fit), statistics.mean, scale, BLOCK_SIDE)


def _fit(block: Floats, rank: int, max_iter: int, tol: float, seed: int) -> Floats:
    if rank >= exact_rank(block.shape):
        return block
    return cp(block, rank, max_iter, tol, seed).tensor()


def _whitest_fit(fit: Callable[[Floats, int], Floats], block: Floats) -> Floats:
    best, best_rank, least, previous = block, 0, np.inf, np.inf
    # Past half a parameter for each sample, the fit holds about as much noise as it removes.
    for rank in (rank for rank in RANKS_TRIED if 2 * rank * sum(block.shape) <= block.size):
        residual = fit(block, rank)
        np.subtract(block, residual, out=residual)
        left = float(np.mean(np.square(residual), dtype=np.float64))
        if left > HARMFUL:
            continue
        measured = colour(residual)
        if measured < least:
            best, best_rank, least = block - residual, rank, measured
        # Fitting noise colours the residual again, so higher ranks would only be worse.
        if measured <= WHITE or (measured > previous and left < WHITE):
            break
        previous = measured
    if not best_rank:
        log.warning("parafac left a block unchanged: no rank tried fits it as well as its noise.")
    else:
        verdict = "is white" if least <= WHITE else "is the whitest, though none passed as white"
        log.info("parafac chose rank %d, whose residual %s.", best_rank, verdict)
    return best
