"""A quick estimate: shrink the detail of each scale by its local covariance across components."""

from collections.abc import Callable

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Floats
from hushcube.methods.subspace.algebra import SQUARE, gram, leading_axes, product, registers
from hushcube.methods.subspace.batches import batches
from hushcube.methods.subspace.lanes import (
    SIDE,
    WIDTH,
    add_product,
    add_to_patch,
    load,
    load_patch,
    spread,
    store,
    times,
)
from hushcube.methods.subspace.scales import DETAIL_NOISE, double, halve

# (noisy, estimate, how often both were halved) -> a better estimate.
Refine = Callable[[Floats, Floats, int], Floats]

_LEVELS = 6
# A covariance is taken over 3x3 blocks of 4x4 pixels, with this weight one block away.
_BESIDE = 0.6
# Power iteration needs a matrix without large negative values, so this much noise stays in it.
_LIFT = 0.3


def shrink_pyramid(
    noisy: Floats, caution: float = 0.6, refine: Refine | None = None, level: int = 0
) -> Floats:
    """Higher ``caution`` keeps less noise, and less signal."""
    if level == _LEVELS or min(noisy.shape[1:]) < SIDE:
        return _shrink_to_means(noisy)
    coarse = halve(noisy)
    estimate = _shrink(noisy - double(coarse, noisy.shape), caution)
    estimate = estimate + double(shrink_pyramid(coarse, caution, refine, level + 1), noisy.shape)
    return estimate if refine is None else refine(noisy, estimate, level)


def _shrink_to_means(noisy: Floats) -> Floats:
    """The coarsest scale: a few pixels, whose noise would be much of the error in a small tile."""
    means = noisy.mean(axis=(1, 2), keepdims=True)
    power = np.mean((noisy - means) ** 2, axis=(1, 2), keepdims=True)
    shrunk: Floats = noisy - (noisy - means) * (1.2 / np.maximum(power, 1.2))
    return shrunk


def _shrink(detail: Floats, caution: float) -> Floats:
    _, rows, cols = detail.shape
    # Components that are mostly noise at this scale get less say in the local axes.
    power = np.einsum("kij,kij->k", detail, detail) / (rows * cols * DETAIL_NOISE)
    signal = np.maximum(power - 1, 0)
    says = np.sqrt(signal / (signal + 0.03) + 1e-3)
    padded = np.pad(detail, ((0, 0), (0, -rows % SIDE), (0, -cols % SIDE)), "symmetric")
    shrunk = np.empty(padded.shape, np.float32)
    for batch, guides in batches(len(detail)):
        say, part = (
            np.zeros(WIDTH, np.float32),
            np.zeros((len(batch), *padded.shape[1:]), np.float32),
        )
        say[: len(batch)] = says[batch]
        _shrink_blocks(np.ascontiguousarray(padded[batch]), say, caution * float(say @ say), part)
        shrunk[batch[guides:]] = part[guides:]
    return shrunk[:, :rows, :cols]


@kernel()
def _shrink_blocks(detail: Floats, say: Floats, dimensions: float, shrunk: Floats) -> None:
    components, rows, cols = detail.shape
    down, across = rows // SIDE, cols // SIDE
    block, turned, matrix, axes = (
        registers(WIDTH),
        registers(WIDTH),
        registers(WIDTH),
        registers(WIDTH),
    )
    values, identity = registers(2), np.eye(WIDTH, dtype=np.float32).ravel()
    # The products of the last three rows of blocks.
    products = registers(3 * across * WIDTH)
    for row in range(-1, down):
        for col in range(across if row + 1 < down else 0):
            _load_block(block, detail, (row + 1) * SIDE * cols + col * SIDE)
            gram(products, ((row + 1) % 3 * across + col) * SQUARE, block, components, WIDTH, 1)
        for col in range(across if row >= 0 else 0):
            mass = squares = 0.0
            for i in range(max(row - 1, 0), min(row + 2, down)):
                for j in range(max(col - 1, 0), min(col + 2, across)):
                    weight = (1 if i == row else _BESIDE) * (1 if j == col else _BESIDE)
                    for at in range(0, components * WIDTH, WIDTH):
                        term = load(products, (i % 3 * across + j) * SQUARE + at)
                        so_far = load(matrix, at) if mass else spread(0.0)
                        store(matrix, at, add_product(so_far, spread(weight), term))
                    mass, squares = mass + weight * WIDTH, squares + weight**2 * WIDTH
            scales = times(load(say, 0), spread(1 / (mass * DETAIL_NOISE)))
            for i in range(components):
                unit = load(identity, i * WIDTH)
                signal = add_product(load(matrix, i * WIDTH), unit, spread(-mass * DETAIL_NOISE))
                signal = times(signal, times(scales, spread(say[i])))
                store(matrix, i * WIDTH, add_product(signal, unit, spread(_LIFT)))
            # Dimensions per independent sample: noise alone reaches (1 + root of this) squared.
            ratio = dimensions * squares / (DETAIL_NOISE * mass**2)
            floor = (1 + np.sqrt(ratio)) ** 2 - 1 + _LIFT
            kept = leading_axes(matrix, components, floor, axes, values)
            if not kept:
                continue
            corner = row * SIDE * cols + col * SIDE
            _load_block(block, detail, corner)
            product(turned, 0, kept, axes, (0, WIDTH, 1), block, 0, components)
            for axis in range(kept):
                # The shrinkage of least squared error for this ratio (Gavish and Donoho 2017).
                value = values[axis] + 1 - _LIFT
                gain = np.sqrt(max((value - ratio - 1) ** 2 - 4 * ratio, 0)) / value
                store(turned, axis * WIDTH, times(load(turned, axis * WIDTH), spread(gain)))
            product(block, 0, components, axes, (0, 1, WIDTH), turned, 0, kept)
            for i in range(components):
                add_to_patch(shrunk, i * rows * cols + corner, cols, load(block, i * WIDTH))


@kernel()
def _load_block(block: Floats, images: Floats, corner: int) -> None:
    components, rows, cols = images.shape
    for i in range(components):
        store(block, i * WIDTH, load_patch(images, i * rows * cols + corner, cols))
