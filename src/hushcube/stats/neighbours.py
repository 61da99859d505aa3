"""Factor scores, steadied by those of the adjacent pixels as far as they agree."""

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Floats


def steadied(scores: Floats, shrink: Floats, top: int, bottom: int) -> tuple[Floats, Floats]:
    """For these rows of (rows, cols, n) scores: the steadier ones, and the weight of their own.

    That weight is high at edges and objects, and low on flat ground. ``shrink`` turns the sum of
    the eight neighbours' scores into a guess at the pixel's. Both results are (pixels, n).
    """
    rows, cols, count = scores.shape
    blended, trust = np.empty((2, bottom - top, cols * count), np.float32)
    if count:
        _steady(scores.reshape(rows, -1), np.tile(shrink, cols), count, top, blended, trust)
    shape = (bottom - top) * cols, count
    return blended.reshape(shape), trust.reshape(shape)


@kernel(fastmath=True)
def _steady(
    scores: Floats, shrink: Floats, count: int, top: int, blended: Floats, trust: Floats
) -> None:
    """Each image row is flat, so that the loops vectorise whatever the ``count`` of factors."""
    (rows, length), one = scores.shape, np.float32(1)
    column, box = np.empty(length + 2 * count, np.float32), np.empty(length, np.float32)
    # Of the last three rows.
    surprises, squares = np.empty((3, length), np.float32), np.empty((3, length), np.float32)
    ready = max(top - 1, 0)
    for row in range(top, top + len(blended)):
        while ready <= min(row + 1, rows - 1):
            above, below = _beside(ready, rows)
            own, surprise, square = scores[ready], surprises[ready % 3], squares[ready % 3]
            _box_sum(scores[above], own, scores[below], column, box)
            for i in range(length):
                surprise[i] = own[i] - (box[i] - own[i]) * shrink[i]
                square[i] = surprise[i] * surprise[i]
            ready += 1
        above, below = _beside(row, rows)
        _box_sum(squares[above % 3], squares[row % 3], squares[below % 3], column, box)
        own, surprise = scores[row], surprises[row % 3]
        for i in range(length):
            doubt = one / max(box[i] / np.float32(9), one + shrink[i])
            blended[row - top, i], trust[row - top, i] = own[i] - doubt * surprise[i], one - doubt


@kernel(inline="always")
def _beside(place: int, length: int) -> tuple[int, int]:
    """Mirrored at the ends, so that no pixel counts twice."""
    before = place - 1 if place else min(1, length - 1)
    return before, place + 1 if place + 1 < length else max(length - 2, 0)


@kernel(fastmath=True)
def _box_sum(above: Floats, own: Floats, below: Floats, column: Floats, box: Floats) -> None:
    count = (len(column) - len(own)) // 2
    left, middle, right = column, column[count:], column[2 * count :]
    for i in range(len(own)):
        middle[i] = above[i] + own[i] + below[i]
    cols = len(own) // count
    first, last = _beside(0, cols)[0] * count, _beside(cols - 1, cols)[1] * count
    for i in range(count):
        left[i], middle[len(own) + i] = middle[first + i], middle[last + i]
    for i in range(len(own)):
        box[i] = left[i] + middle[i] + right[i]
