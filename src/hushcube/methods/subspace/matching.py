"""Find the 4x4 patches near each reference patch that look most like it."""

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Array, Floats
from hushcube.methods.subspace.lanes import (
    SIDE,
    WIDTH,
    add_product,
    load,
    minus,
    plus,
    spread,
    spread_from,
    store,
)

# Rows searched above and below; across, the search is two registers wide.
REACH = 14
_ACROSS = 2 * WIDTH
# The value of a margin that no patch resembles, so that the search needs no test for the edge.
_FAR = 1e15
_TOO_FAR = np.float32(1e28)
# Per squared pixel of distance: of two patches alike the nearer wins, and few distances tie.
_NEARNESS = np.float32(1e-3)
# Weights fall from 1 to 0 over the last third of a group's range of distances.
_FADE = np.float32(3)


def find_groups(guide: Floats, tops: Array, lefts: Array, size: int) -> tuple[Array, Floats]:
    """The flat index of each member's corner, and its weight, both as (references, size).

    A weight falls to 0 at the distance of the first patch left out, so that the result changes
    smoothly with the image. Unused places have weight 0 and come last.
    """
    first, last = max(tops[0] - REACH, 0), tops[-1] + REACH + SIDE
    padded = np.pad(guide[:, first:last], ((0, 0), (0, 0), (WIDTH, WIDTH)), constant_values=_FAR)
    places = np.zeros((len(tops) * len(lefts), size), np.int64)
    weights = np.zeros(places.shape, np.float32)
    _match(padded, tops - first, lefts, places, weights)
    return places + first * guide.shape[2], weights


@kernel()
def _match(guide: Floats, tops: Array, lefts: Array, places: Array, weights: Floats) -> None:
    height, width, size = guide.shape[1], guide.shape[2] - _ACROSS, places.shape[1]
    distances = np.empty((2 * REACH + 1) * _ACROSS, np.float32)
    short, where = np.empty(len(distances), np.float32), np.empty(len(distances), np.int32)
    group, cut = 0, np.float32(1)
    for top in tops:
        first = max(top - REACH, 0)
        rows = min(top + REACH, height - SIDE) + 1 - first
        for left in lefts:
            _measure(guide, top, left, first, rows, distances)
            # A short list that holds the best, in which the exact cut is then cheap to find.
            limit, listed = _rough_cut(distances, rows * _ACROSS, size, cut), 0
            for i in range(rows * _ACROSS):
                short[listed], where[listed] = distances[i], i
                listed += distances[i] < limit
            cut = _NEARNESS
            for i in range(listed):
                if short[i] > cut and _count_below(short, listed, short[i]) <= size:
                    cut = short[i]
            member = 0
            for i in range(listed):
                if short[i] < cut:
                    row, col = first + where[i] // _ACROSS, left - WIDTH + where[i] % _ACROSS
                    places[group, member] = row * width + col
                    weights[group, member] = min(_FADE * (cut - short[i]) / cut, 1)
                    member += 1
            group += 1


@kernel()
def _measure(guide: Floats, top: int, left: int, first: int, rows: int, out: Floats) -> None:
    depth, height, stride = guide.shape
    for row in range(rows):
        for col in range(_ACROSS):
            apart = (first + row - top) ** 2 + (col - WIDTH) ** 2
            out[row * _ACROSS + col] = _NEARNESS * np.float32(apart)
    for row in range(rows):
        # Four sums, so that each addition need not wait for the last.
        a, b = load(out, row * _ACROSS), load(out, row * _ACROSS + WIDTH)
        c = d = spread(0.0)
        for component in range(depth):
            for i in range(SIDE):
                own = (component * height + top + i) * stride + left + WIDTH
                other = (component * height + first + row + i) * stride + left
                for j in range(0, SIDE, 2):
                    value = spread_from(guide, own + j)
                    gap = minus(load(guide, other + j), value)
                    a = add_product(a, gap, gap)
                    gap = minus(load(guide, other + j + WIDTH), value)
                    b = add_product(b, gap, gap)
                    value = spread_from(guide, own + j + 1)
                    gap = minus(load(guide, other + j + 1), value)
                    c = add_product(c, gap, gap)
                    gap = minus(load(guide, other + j + 1 + WIDTH), value)
                    d = add_product(d, gap, gap)
        store(out, row * _ACROSS, plus(a, c))
        store(out, row * _ACROSS + WIDTH, plus(b, d))


@kernel()
def _rough_cut(distances: Floats, count: int, size: int, guess: np.float32) -> np.float32:
    """A limit with more than ``size`` distances below it, and if it can be, at most twice that."""
    low, high, limit = _NEARNESS, _TOO_FAR, guess * np.float32(1.3)
    for attempt in range(40):
        below = _count_below(distances, count, limit)
        if size < below <= 2 * size:
            return limit
        low, high = (low, limit) if below > size else (limit, high)
        limit = np.sqrt(low) * np.sqrt(high)
        # The last group's cut is usually near, so look there before bisecting the whole range.
        if attempt < 6:
            two = np.float32(2)
            limit = max(high / two, limit) if below > size else min(low * two, limit)
    return high


@kernel()
def _count_below(values: Floats, count: int, limit: np.float32) -> int:
    below = np.int32(0)
    for i in range(count):
        below = np.int32(below + np.int32(values[i] < limit))
    return int(below)
