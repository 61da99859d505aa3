"""Generalised least squares along each line, in which calm ground counts for most.

Each cell is weighed by the inverse covariance of the scene's steps around it. Ground varies in few
directions at a time, so that each cell is a witness in all the others. The lines are every array's
last axis, so that the small matrices of many lines are worked on at once.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Floats
from hushcube.faults.stripes.lines import BLOCKS
from hushcube.tiling.threads import in_threads

# A cell is weighed against the same cell of so many lines.
_AROUND = 7
_ITERATIONS = 5


class Cells(NamedTuple):
    """Float32: (cells, bins) pixels, their (cells, k, bins) mean steps, and their covariance."""

    pixels: Floats
    steps: Floats
    within: Floats


def fit_calm(cells: Cells, lever: Floats, bins: int) -> tuple[Floats, Floats]:
    """Regress the steps on (cells, k, n, bins) levers.

    Returns the (bins, n) fit, and how far each of the ``BLOCKS`` moves it.
    """
    count, length = lever.shape[2:]
    lever, fit = np.ascontiguousarray(lever, np.float32), np.zeros((length, count, 1))
    blocks = list(zip(*(np.split(part, BLOCKS) for part in (*cells, lever)), strict=True))
    for iteration in range(_ITERATIONS):
        known = np.ascontiguousarray(fit[..., 0].T, np.float32)
        weigh = partial(_of_block, known, _AROUND * bins if iteration else 0)
        sums = np.moveaxis(np.array(in_threads(weigh, blocks), float), 3, 1)
        products, pulls = sums[..., :count], sums[..., count:]
        normal = products.sum(axis=0)
        normal += (1e-7 * np.trace(normal, axis1=1, axis2=2).mean() + 1e-30) * np.eye(count)
        change = np.linalg.solve(normal, pulls.sum(axis=0))
        fit += change
    # A jackknife, since a block that has all the say leaves no residual.
    scatter = np.linalg.solve(normal - 0.99 * products, pulls - products @ change)
    return fit[..., 0].astype(np.float32), scatter[..., 0].astype(np.float32)


def _of_block(fit: Floats, around: int, block: tuple[Floats, ...]) -> Floats:
    return _products(fit, around, *block)


@kernel(fastmath=True)
def _products(
    fit: Floats, around: int, count: Floats, steps: Floats, within: Floats, lever: Floats
) -> Floats:
    """The weighted products of the n levers with themselves and the errors, as (n, n + 1, bins)."""
    cells, size, terms, length = lever.shape
    sums = np.zeros((terms, terms + 1, length), np.float32)
    columns = np.empty((size, terms + 1, length), np.float32)
    ground, weight = np.ones((size, size, length), np.float32), np.empty(length, np.float32)
    for cell in range(cells):
        for i in range(size):
            for line in range(length):
                columns[i, terms, line] = steps[cell, i, line]
            for term in range(terms):
                for line in range(length):
                    columns[i, term, line] = lever[cell, i, term, line]
                    columns[i, terms, line] -= lever[cell, i, term, line] * fit[term, line]
        if around:
            _ground(count[cell], columns, within[cell], around, ground)
            _eliminate(ground, columns)
        for i in range(size):
            for line in range(length):
                weight[line] = count[cell, line] / ground[i, i, line]
            for term in range(terms):
                for other in range(term, terms + 1):
                    for line in range(length):
                        product = columns[i, term, line] * columns[i, other, line]
                        sums[term, other, line] += weight[line] * product
    for term in range(terms):
        for other in range(term):
            for line in range(length):
                sums[term, other, line] = sums[other, term, line]
    return sums


@kernel(fastmath=True)
def _ground(count: Floats, columns: Floats, within: Floats, around: int, ground: Floats) -> None:
    """The lower triangle of the covariance of the scene's steps; the last column has the errors."""
    size, length, last = len(ground), len(count), columns.shape[1] - 1
    padded, seen = np.empty(length + around, np.float32), np.empty(length, np.float32)
    own, ridge = padded[around // 2 :], np.zeros(length, np.float32)
    for line in range(length):
        own[line] = count[line] > 0
    _box_sum(padded, seen)
    for i in range(size):
        for j in range(i + 1):
            for line in range(length):
                product = columns[i, last, line] * columns[j, last, line]
                own[line] = count[line] * product + within[i, j, line]
            _box_sum(padded, ground[i, j])
            for line in range(length):
                ground[i, j, line] /= seen[line] + np.float32(1e-4 * around)
        for line in range(length):
            ridge[line] += ground[i, i, line]
    for i in range(size):
        for line in range(length):
            ground[i, i, line] += np.float32(1) + np.float32(0.1) * abs(ridge[line])


@kernel(fastmath=True)
def _box_sum(padded: Floats, sums: Floats) -> None:
    """Over a window as wide as the two margins of ``padded``, which are filled by mirroring."""
    length = len(sums)
    width = len(padded) - length
    start = width // 2
    for i in range(start):
        padded[start - 1 - i] = padded[start + min(i, length - 1)]
    for i in range(width - start):
        padded[start + length + i] = padded[start + max(length - 1 - i, 0)]
    for line in range(length):
        sums[line] = padded[line]
    for tap in range(np.uint64(1), np.uint64(width)):
        for line in range(np.uint64(length)):
            sums[line] += padded[tap + line]


@kernel(fastmath=True)
def _eliminate(ground: Floats, columns: Floats) -> None:
    """Make the rows of ``columns`` independent; their variances end on ``ground``'s diagonal."""
    size, _, length = ground.shape
    factor = np.empty(length, np.float32)
    for pivot in range(size):
        for i in range(pivot + 1, size):
            for line in range(length):
                factor[line] = ground[i, pivot, line] / ground[pivot, pivot, line]
            for j in range(pivot + 1, i + 1):
                for line in range(length):
                    ground[i, j, line] -= factor[line] * ground[j, pivot, line]
            for term in range(columns.shape[1]):
                for line in range(length):
                    columns[i, term, line] -= factor[line] * columns[pivot, term, line]
