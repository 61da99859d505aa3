"""Linear algebra on matrices whose rows are one SIMD register, held in flat float32 arrays."""

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Floats
from hushcube.methods.subspace.lanes import (
    WIDTH,
    add_product,
    load,
    minus,
    spread,
    spread_from,
    store,
    times,
    total,
)

_POWER_STEPS = 5
_STRONG = 100.0


@kernel()
def combine(
    out: Floats,
    rows: tuple[int, int, int],
    weights: Floats,
    layout: tuple[int, int, int],
    vectors: Floats,
    terms: tuple[int, int, int],
) -> None:
    """A matrix product: each row of ``out`` is a weighted sum of the rows of ``vectors``.

    ``rows`` and ``terms`` are (first index, step, count), and rows are written four at a time.
    ``layout`` is the first index of ``weights``, and its steps between rows and between terms.
    """
    for row in range(0, rows[2], 4):
        a = b = c = d = spread(0.0)
        for term in range(terms[2]):
            vector = load(vectors, terms[0] + term * terms[1])
            at = layout[0] + row * layout[1] + term * layout[2]
            a = add_product(a, spread_from(weights, at), vector)
            b = add_product(b, spread_from(weights, at + layout[1]), vector)
            c = add_product(c, spread_from(weights, at + 2 * layout[1]), vector)
            d = add_product(d, spread_from(weights, at + 3 * layout[1]), vector)
        at = rows[0] + row * rows[1]
        store(out, at, a)
        store(out, at + rows[1], b)
        store(out, at + 2 * rows[1], c)
        store(out, at + 3 * rows[1], d)


@kernel()
def turn(out: Floats, patches: Floats, at: int, axes: Floats, kept: int, components: int) -> None:
    """From one patch per component, starting at ``at``, to one per axis."""
    combine(out, (at, WIDTH, kept), axes, (0, WIDTH, 1), patches, (at, WIDTH, components))


@kernel()
def turn_back(
    out: Floats, patches: Floats, at: int, axes: Floats, kept: int, components: int
) -> None:
    combine(out, (at, WIDTH, components), axes, (0, 1, WIDTH), patches, (at, WIDTH, kept))


@kernel()
def gram(out: Floats, patches: Floats, members: int, depth: int) -> None:
    """Inner products between components of (members, depth, 16) patches; depth divides by 4."""
    for i in range(depth):
        store(out, i * WIDTH, spread(0.0))
    for i in range(depth):
        for j in range(0, i + 1, 4):
            a = b = c = d = spread(0.0)
            for member in range(members):
                own = load(patches, (member * depth + i) * WIDTH)
                at = (member * depth + j) * WIDTH
                a = add_product(a, own, load(patches, at))
                b = add_product(b, own, load(patches, at + WIDTH))
                c = add_product(c, own, load(patches, at + 2 * WIDTH))
                d = add_product(d, own, load(patches, at + 3 * WIDTH))
            out[i * WIDTH + j] = out[j * WIDTH + i] = total(a)
            out[i * WIDTH + j + 1] = out[(j + 1) * WIDTH + i] = total(b)
            out[i * WIDTH + j + 2] = out[(j + 2) * WIDTH + i] = total(c)
            out[i * WIDTH + j + 3] = out[(j + 3) * WIDTH + i] = total(d)


@kernel()
def leading_axes(matrix: Floats, size: int, floor: float, axes: Floats, values: Floats) -> int:
    """Orthonormal near-eigenvectors of a covariance, which is used up, until one is below floor.

    Power iteration converges slowly only between axes of like variance, where the choice does
    not matter to a filter. Returns how many rows of ``axes`` were found. ``values`` needs room
    for 32: its second half is scratch.
    """
    for found in range(size):
        start = 0
        for i in range(size):
            if matrix[i * WIDTH + i] > matrix[start * WIDTH + start]:
                start = i
        if not matrix[start * WIDTH + start] > floor / size:
            return found
        here = found * WIDTH
        axis = load(matrix, start * WIDTH)
        axis = times(axis, spread(1 / matrix[start * WIDTH + start]))
        value = 0.0
        for step in range(_POWER_STEPS + 1):
            if step == _POWER_STEPS:
                for earlier in range(found):
                    other = load(axes, earlier * WIDTH)
                    axis = minus(axis, times(other, spread(total(times(other, axis)))))
            value = np.sqrt(total(times(axis, axis)))
            axis = times(axis, spread(1 / (value + 1e-30)))
            store(axes, here, axis)
            axis = spread(0.0)
            for i in range(size):
                axis = add_product(axis, spread_from(axes, here + i), load(matrix, i * WIDTH))
        image, axis = axis, load(axes, here)
        values[found] = value = total(times(image, axis))
        if not value > floor:
            return found
        # Project the axis out on both sides, so that later ones are orthogonal to it. Rounding
        # leaves enough of a very strong axis to pass for the next one, so that goes twice.
        for _ in range(2 if value > _STRONG else 1):
            image = minus(image, times(axis, spread(total(times(image, axis)) / 2)))
            store(values, WIDTH, image)
            again = spread(0.0)
            for i in range(size):
                share = spread_from(axes, here + i)
                row = minus(load(matrix, i * WIDTH), times(share, image))
                row = minus(row, times(spread_from(values, WIDTH + i), axis))
                store(matrix, i * WIDTH, row)
                again = add_product(again, share, row)
            image = again
    return size


@kernel()
def invert(matrix: Floats, identity: Floats) -> None:
    """Invert a positive definite 16x16 matrix in place, by Gauss-Jordan elimination."""
    for pivot in range(WIDTH):
        unit = load(identity, pivot * WIDTH)
        others = minus(spread(1.0), unit)
        scale = spread(np.float32(1) / matrix[pivot * WIDTH + pivot])
        row = times(add_product(unit, others, load(matrix, pivot * WIDTH)), scale)
        for i in range(WIDTH):
            kept = times(others, load(matrix, i * WIDTH))
            store(
                matrix, i * WIDTH, minus(kept, times(spread_from(matrix, i * WIDTH + pivot), row))
            )
        store(matrix, pivot * WIDTH, row)
