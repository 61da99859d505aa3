"""Linear algebra on matrices whose rows are SIMD registers, held in flat float32 arrays.

A product waits for its last term, so each loop here keeps several sums that do not depend on
each other.
"""

from typing import Any

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Floats
from hushcube.methods.subspace.lanes import (
    WIDTH,
    add_product,
    load,
    minus,
    plus,
    spread,
    spread_from,
    store,
    store_totals,
    times,
    total,
)

SQUARE = WIDTH**2
_POWER_STEPS = 5
_STRONG = 100.0

# A first index, and a step between rows.
Rows = tuple[int, int]
# A first index, and the steps between rows and between terms.
Weights = tuple[int, int, int]
# A first index, a step between terms, and their count.
Terms = tuple[int, int, int]


@kernel()
def registers(count: int) -> Floats:
    """Zeros, placed so that no register straddles two cache lines."""
    room = np.zeros((count + 1) * WIDTH, np.float32)
    start = WIDTH - np.intp(room.ctypes.data // 4) % WIDTH
    return room[start : start + count * WIDTH]


@kernel(forceinline=True)
def _two_blocks(
    out: Floats,
    rows: Rows,
    weights: Floats,
    layout: Weights,
    vectors: Floats,
    terms: Terms,
    apart: tuple[int, int, int],
) -> None:
    """Twice four weighted sums of ``vectors``; the second lie so far ``apart`` in each array."""
    a = b = c = d = e = f = g = h = spread(0.0)
    for term in range(terms[2]):
        at, step, place = layout[0] + term * layout[2], layout[1], terms[0] + term * terms[1]
        vector, other = load(vectors, place), load(vectors, place + apart[2])
        a = add_product(a, spread_from(weights, at), vector)
        b = add_product(b, spread_from(weights, at + step), vector)
        c = add_product(c, spread_from(weights, at + 2 * step), vector)
        d = add_product(d, spread_from(weights, at + 3 * step), vector)
        e = add_product(e, spread_from(weights, at + apart[1]), other)
        f = add_product(f, spread_from(weights, at + apart[1] + step), other)
        g = add_product(g, spread_from(weights, at + apart[1] + 2 * step), other)
        h = add_product(h, spread_from(weights, at + apart[1] + 3 * step), other)
    _store_four(out, rows[0], rows[1], a, b, c, d)
    _store_four(out, rows[0] + apart[0], rows[1], e, f, g, h)


@kernel(forceinline=True)
def _store_four(out: Floats, at: int, step: int, a: Any, b: Any, c: Any, d: Any) -> None:
    store(out, at, a)
    store(out, at + step, b)
    store(out, at + 2 * step, c)
    store(out, at + 3 * step, d)


@kernel(forceinline=True)
def product(
    out: Floats,
    first: int,
    rows: int,
    weights: Floats,
    layout: Weights,
    vectors: Floats,
    at: int,
    terms: int,
) -> None:
    """A matrix product that is one register wide. Rows are written eight at a time."""
    for row in range(0, rows, 8):
        here = layout[0] + row * layout[1], layout[1], layout[2]
        apart = 4 * WIDTH, 4 * layout[1], 0
        _two_blocks(
            out, (first + row * WIDTH, WIDTH), weights, here, vectors, (at, WIDTH, terms), apart
        )


@kernel(forceinline=True)
def wide_product(
    out: Floats,
    rows: int,
    weights: Floats,
    steps: tuple[int, int],
    vectors: Floats,
    terms: int,
    stride: int,
    width: int,
) -> None:
    """One that is ``width`` registers wide, in rows ``stride`` apart. It writes 4 by 2 at once."""
    for at in range(0, width * WIDTH, 2 * WIDTH):
        for row in range(0, rows, 4):
            here, apart = (row * steps[0], steps[0], steps[1]), (WIDTH, 0, WIDTH)
            _two_blocks(
                out, (at + row * stride, stride), weights, here, vectors, (at, stride, terms), apart
            )


@kernel(forceinline=True)
def gram(out: Floats, at: int, vectors: Floats, rows: int, stride: int, width: int) -> None:
    """Inner products of rows of ``width`` registers, ``stride`` apart; four rows at a time."""
    for i in range(0, rows, 2):
        for j in range(0, i + 1, 4):
            a = b = c = d = e = f = g = h = spread(0.0)
            for place in range(0, width * WIDTH, WIDTH):
                own, below = (
                    load(vectors, i * stride + place),
                    load(vectors, (i + 1) * stride + place),
                )
                other = load(vectors, j * stride + place)
                a, e = add_product(a, own, other), add_product(e, below, other)
                other = load(vectors, (j + 1) * stride + place)
                b, f = add_product(b, own, other), add_product(f, below, other)
                other = load(vectors, (j + 2) * stride + place)
                c, g = add_product(c, own, other), add_product(g, below, other)
                other = load(vectors, (j + 3) * stride + place)
                d, h = add_product(d, own, other), add_product(h, below, other)
            store_totals(out, at + i * WIDTH + j, a, b, c, d)
            store_totals(out, at + (i + 1) * WIDTH + j, e, f, g, h)
    for i in range(np.uint64(rows)):
        for j in range(i):
            out[np.uint64(at + j * WIDTH + i)] = out[np.uint64(at + i * WIDTH + j)]


@kernel(forceinline=True)
def _times_vector(matrix: Floats, size: int, vector: Floats, at: int) -> Any:
    """For a symmetric matrix whose rows past ``size`` hold zeros."""
    a = b = c = d = spread(0.0)
    for i in range(0, size, 4):
        a = add_product(a, spread_from(vector, at + i), load(matrix, i * WIDTH))
        b = add_product(b, spread_from(vector, at + i + 1), load(matrix, (i + 1) * WIDTH))
        c = add_product(c, spread_from(vector, at + i + 2), load(matrix, (i + 2) * WIDTH))
        d = add_product(d, spread_from(vector, at + i + 3), load(matrix, (i + 3) * WIDTH))
    return plus(plus(a, b), plus(c, d))


@kernel(fastmath={"nnan", "ninf"})
def leading_axes(matrix: Floats, size: int, floor: float, axes: Floats, values: Floats) -> int:
    """Orthonormal near-eigenvectors of a covariance, which is used up, until one is below floor.

    Power iteration converges slowly only between axes of like variance, where the choice does
    not matter to a filter. Returns how many rows of ``axes`` were found. ``values`` needs room
    for 32: its second half is scratch.
    """
    for found in range(size):
        start, largest = 0, matrix[0]
        for i in range(size):
            variance = matrix[np.uint64(i * WIDTH + i)]
            start, largest = i if variance > largest else start, max(variance, largest)
        if not largest > floor / size:
            return found
        # No eigenvalue is past 16 times the largest variance, so the steps need no norm.
        here, scale = found * WIDTH, spread(np.float32(1) / largest)
        axis = times(load(matrix, start * WIDTH), scale)
        for _ in range(_POWER_STEPS):
            store(axes, here, axis)
            axis = times(_times_vector(matrix, size, axes, here), scale)
        overlap = spread(0.0)
        for earlier in range(found):
            other = load(axes, earlier * WIDTH)
            overlap = add_product(overlap, other, spread(total(times(other, axis))))
        axis = minus(axis, overlap)
        axis = times(
            axis, spread(np.float32(1) / np.sqrt(total(times(axis, axis)) + np.float32(1e-30)))
        )
        store(axes, here, axis)
        image = _times_vector(matrix, size, axes, here)
        values[found] = value = total(times(image, axis))
        if not value > floor:
            return found
        # Project the axis out on both sides, so that later ones are orthogonal to it. Rounding
        # leaves enough of a very strong axis to pass for the next one, so that goes twice.
        for again in range(2 if value > _STRONG else 1):
            if again:
                image = _times_vector(matrix, size, axes, here)
            image = minus(image, times(axis, spread(total(times(image, axis)) * np.float32(0.5))))
            store(values, WIDTH, image)
            for i in range(size):
                row = minus(load(matrix, i * WIDTH), times(spread_from(axes, here + i), image))
                store(matrix, i * WIDTH, minus(row, times(spread_from(values, WIDTH + i), axis)))
    return size


@kernel()
def invert(matrices: Floats, count: int, identity: Floats) -> None:
    """Invert positive definite 16x16 matrices in place, by Gauss-Jordan elimination."""
    # Pivot by pivot, so that one matrix is worked on while the last one's division ends.
    for pivot in range(WIDTH):
        unit = load(identity, pivot * WIDTH)
        others = minus(spread(1.0), unit)
        for first in range(0, count * SQUARE, SQUARE):
            scale = spread(np.float32(1) / matrices[np.uint64(first + pivot * WIDTH + pivot)])
            row = times(add_product(unit, others, load(matrices, first + pivot * WIDTH)), scale)
            for i in range(WIDTH):
                at = first + i * WIDTH
                kept = times(others, load(matrices, at))
                store(matrices, at, minus(kept, times(spread_from(matrices, at + pivot), row)))
            store(matrices, first + pivot * WIDTH, row)
