"""Low-rank tensor approximation (Renard, Bourennane and Blanc-Talon 2008)."""

import logging
from functools import partial

import numpy as np

from hushcube.cube import Floats
from hushcube.methods.blockwise import Blockwise, noise_scale
from hushcube.methods.contract import Plan
from hushcube.methods.limits import require_stopping
from hushcube.stats.statistics import Statistics
from hushcube.tensor.ranks import Criterion, mode_ranks
from hushcube.tensor.tucker import hooi

log = logging.getLogger(__name__)


def plan(
    statistics: Statistics, *, criterion: Criterion = "aic", max_iter: int = 50, tol: float = 1e-4
) -> Plan:
    """Tucker approximation of the centred cube, at ranks that an information criterion picks.

    Args:
        criterion: aic, or mdl, which picks lower ranks and so smooths more.
        max_iter: The most sweeps of higher-order orthogonal iteration.
        tol: Stop when a sweep lowers the squared error by less than this fraction.
    """
    require_stopping(max_iter, tol)
    approximate = partial(_approximate, criterion, max_iter, tol)
    return Blockwise(approximate, statistics.mean, noise_scale(statistics.sigma))


def _approximate(criterion: Criterion, max_iter: int, tol: float, block: Floats) -> Floats:
    block = block.astype(np.float64)
    ranks = mode_ranks(block, criterion)
    log.info("lrta chose the ranks %d, %d and %d.", *ranks)
    return hooi(block, ranks, max_iter, tol).tensor()
