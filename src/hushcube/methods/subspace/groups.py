"""Wiener filtering of groups of similar patches, with statistics taken from a pilot estimate.

Each group is turned to its own spectral axes; along each axis its patches are taken as Gaussian,
with the mean and covariance that they have in the pilot (after Lebrun, Buades and Morel 2013).
"""

from typing import NamedTuple

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Array, Floats
from hushcube.methods.subspace.algebra import (
    SQUARE,
    gram,
    invert,
    leading_axes,
    product,
    registers,
    wide_product,
)
from hushcube.methods.subspace.batches import GUIDES, batches
from hushcube.methods.subspace.lanes import (
    SIDE,
    WIDTH,
    add_product,
    add_to_patch,
    load,
    load_patch,
    minus,
    plus,
    spread,
    spread_from,
    store,
    times,
    total,
)
from hushcube.methods.subspace.matching import REACH, find_groups
from hushcube.tiling.threads import in_threads

_TAPER = np.outer([0.5, 1, 1, 0.5], [0.5, 1, 1, 0.5]).astype(np.float32).ravel()
_IDENTITY = np.eye(WIDTH, dtype=np.float32).ravel()
# Along an axis with less of the noise's variance than this, a group is just its mean.
_FAINT = 2e-3
_STRIP_ROWS = 64
# The weight of the pilot itself, which stands where no group reaches.
_PILOT_WEIGHT = np.float32(3e-3)


class GroupPass(NamedTuple):
    # Patches in a group, and pixels between reference patches.
    size: int
    step: int
    # The variance taken for noise: below 1 where the pilot is smoother than the truth.
    noise: float


def filter_groups(noisy: Floats, pilot: Floats, settings: GroupPass) -> Floats:
    """Filter images of at least 4x4 pixels."""
    depth, rows, cols = noisy.shape
    noisy, pilot = np.ascontiguousarray(noisy), np.ascontiguousarray(pilot)
    tops, lefts = (
        np.unique(np.arange(0, n, settings.step).clip(0, n - SIDE)) for n in (rows, cols)
    )

    runs = batches(depth)
    # Each batch sums into a plane for each of its own components, then one for the weights.
    ends = np.cumsum([len(batch) - guides + 1 for batch, guides in runs])
    sum_planes = [slice(start, end) for start, end in zip([0, *ends[:-1]], ends, strict=True)]

    def filter_strip(tops: Array) -> tuple[int, Floats]:
        first = max(int(tops[0]) - REACH, 0)
        sums = np.zeros(
            (depth + len(runs), min(tops[-1] + REACH + SIDE, rows) - first, cols), np.float32
        )
        places, weights = find_groups(pilot[:GUIDES], tops, lefts, settings.size)
        for (batch, guides), planes in zip(runs, sum_planes, strict=True):
            part = sums[planes]
            _filter(noisy, pilot, batch, guides, places, weights, settings.noise, part, first)
        return first, sums

    # The strips depend on the image alone, so the sums do not depend on the number of threads.
    strips = np.array_split(tops, min(-(-rows // (2 * _STRIP_ROWS)) * 2, len(tops)))
    sums = np.zeros((depth + len(runs), rows, cols), np.float32)
    for first, part in in_threads(filter_strip, strips):
        sums[:, first : first + part.shape[1]] += part
    filtered = np.empty_like(noisy)
    for (batch, guides), planes in zip(runs, sum_planes, strict=True):
        own = slice(batch[guides], batch[-1] + 1)
        summed, weight = sums[planes][:-1], sums[planes][-1]
        summed += _PILOT_WEIGHT * pilot[own]
        np.divide(summed, weight + _PILOT_WEIGHT, out=filtered[own])
    return filtered


@kernel()
def _filter(
    noisy: Floats,
    pilot: Floats,
    batch: Array,
    guides: int,
    places: Array,
    weights: Floats,
    noise: float,
    sums: Floats,
    first: int,
) -> None:
    """Add each group's weighted estimates to ``sums``, whose last plane takes the weights."""
    components, (_, rows, cols), identity = len(batch), noisy.shape, _IDENTITY.copy()
    taper, sums_plane, most = (
        load(_TAPER.copy(), 0),
        sums.shape[1] * cols,
        -(-places.shape[1] // 8) * 8,
    )
    # A row for each component or axis: the pilot's patches, then the noisy ones. The odd length
    # keeps the rows out of each other's places in the cache.
    stride, data = (2 * most + 1) * WIDTH, most * WIDTH
    patches, turned = registers(stride), registers(stride)
    means, matrix, axes = registers(WIDTH), registers(WIDTH), registers(WIDTH)
    values, gains = registers(2), registers(SQUARE)
    shares, roots = np.zeros(most, np.float32), np.zeros(most, np.float32)
    for group in range(len(places)):
        members, mass, corners = 0, np.float32(0), places[group]
        while members < places.shape[1] and weights[group, members] > 0:
            mass += weights[group, members]
            members += 1
        for member in range(members):
            shares[member] = weights[group, member] / mass
            roots[member] = np.sqrt(shares[member])
        for component in range(components):
            plane, row, mean = batch[component] * rows * cols, component * stride, spread(0.0)
            for member in range(members):
                patch = load_patch(pilot, plane + corners[member], cols)
                store(patches, row + member * WIDTH, patch)
                mean = add_product(mean, patch, spread_from(shares, member))
            store(means, component * WIDTH, mean)
            for member in range(members):
                at = row + member * WIDTH
                store(
                    patches, at, times(minus(load(patches, at), mean), spread_from(roots, member))
                )
                store(
                    patches,
                    at + data,
                    minus(load_patch(noisy, plane + corners[member], cols), mean),
                )

        gram(matrix, 0, patches, components, stride, members)
        kept = leading_axes(matrix, components, _FAINT * WIDTH, axes, values)
        wide_product(turned, kept, axes, (WIDTH, 1), patches, components, stride, most + members)
        for axis in range(kept):
            row = axis * stride
            product(gains, axis * SQUARE, WIDTH, turned, (row, 1, WIDTH), turned, row, members)
        freedom = 1 + _wiener_gains(gains, kept, noise, values, identity)
        for axis in range(kept):
            row = axis * stride
            product(
                turned, row, members, turned, (row + data, WIDTH, 1), gains, axis * SQUARE, WIDTH
            )
        wide_product(patches, components, axes, (1, WIDTH), turned, kept, stride, members)

        for member in range(members):
            place = corners[member] - first * cols
            # A group with few degrees of freedom lets little noise through, and counts for more.
            weight = times(taper, spread(weights[group, member] / freedom))
            for component in range(guides, components):
                patch = load(patches, component * stride + member * WIDTH)
                patch = times(plus(patch, load(means, component * WIDTH)), weight)
                add_to_patch(sums, (component - guides) * sums_plane + place, cols, patch)
            add_to_patch(sums, (components - guides) * sums_plane + place, cols, weight)


@kernel()
def _wiener_gains(
    matrices: Floats, count: int, noise: float, traces: Floats, identity: Floats
) -> float:
    """Turn covariances into their Wiener filters in place, and return the sum of their traces."""
    for number in range(count):
        # The second term keeps a very strong component's matrix invertible in float32.
        ridge = spread(noise + 1e-5 * traces[number])
        for row in range(0, SQUARE, WIDTH):
            at = number * SQUARE + row
            store(matrices, at, add_product(load(matrices, at), ridge, load(identity, row)))
    invert(matrices, count, identity)
    freedom = 0.0
    for number in range(count):
        diagonal = spread(0.0)
        for row in range(0, SQUARE, WIDTH):
            at, unit = number * SQUARE + row, load(identity, row)
            gain = add_product(unit, spread(-noise), load(matrices, at))
            store(matrices, at, gain)
            diagonal = add_product(diagonal, unit, gain)
        freedom += max(total(diagonal), 0.0)
    return freedom
