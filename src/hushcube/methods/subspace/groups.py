"""Wiener filtering of groups of similar patches, with statistics taken from a pilot estimate.

Each group is turned to its own spectral axes; along each axis its patches are taken as Gaussian,
with the mean and covariance that they have in the pilot (after Lebrun, Buades and Morel 2013).
"""

from typing import NamedTuple

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Array, Floats
from hushcube.methods.subspace.algebra import combine, gram, invert, leading_axes, turn, turn_back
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
    store,
    times,
)
from hushcube.methods.subspace.matching import REACH, find_groups
from hushcube.tiling.threads import in_threads

_TAPER = np.outer([0.5, 1, 1, 0.5], [0.5, 1, 1, 0.5]).astype(np.float32).ravel()
_IDENTITY = np.eye(WIDTH, dtype=np.float32).ravel()
# Along an axis with less of the noise's variance than this, a group is just its mean.
_FAINT = 2e-3
_STRIP_ROWS = 64


class GroupPass(NamedTuple):
    # Patches in a group, and pixels between reference patches (at most 4).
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
        np.divide(sums[planes][:-1], sums[planes][-1], out=filtered[batch[guides] : batch[-1] + 1])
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
    components, (_, rows, cols), taper, identity = (
        len(batch),
        noisy.shape,
        _TAPER.copy(),
        _IDENTITY.copy(),
    )
    depth, most = (components + 3) // 4 * 4, (places.shape[1] + 3) // 4 * 4
    stride, sums_plane = depth * WIDTH, sums.shape[1] * cols
    # Patches as (member, component, 16), before and after turning to the group's axes.
    model, data = np.zeros(most * stride, np.float32), np.zeros(most * stride, np.float32)
    turned_model, turned = np.zeros(most * stride, np.float32), np.zeros(most * stride, np.float32)
    means, matrix = np.zeros(WIDTH**2, np.float32), np.zeros(WIDTH**2, np.float32)
    axes, values = np.zeros(WIDTH**2, np.float32), np.zeros(2 * WIDTH, np.float32)
    shares, roots = np.zeros(most, np.float32), np.zeros(most, np.float32)
    for group in range(len(places)):
        members, mass = 0, np.float32(0)
        while members < places.shape[1] and weights[group, members] > 0:
            mass += weights[group, members]
            members += 1
        for member in range(members):
            shares[member] = weights[group, member] / mass
            roots[member] = np.sqrt(shares[member])
        for component in range(components):
            plane, mean = batch[component] * rows * cols, spread(0.0)
            for member in range(members):
                patch = load_patch(pilot, plane + places[group, member], cols)
                store(model, member * stride + component * WIDTH, patch)
                mean = add_product(mean, patch, spread(shares[member]))
            store(means, component * WIDTH, mean)
            for member in range(members):
                at = member * stride + component * WIDTH
                store(model, at, times(minus(load(model, at), mean), spread(roots[member])))
                store(data, at, minus(load_patch(noisy, plane + places[group, member], cols), mean))

        gram(matrix, model, members, depth)
        kept = leading_axes(matrix, components, _FAINT * WIDTH, axes, values)
        for at in range(0, members * stride, stride):
            turn(turned_model, model, at, axes, kept, components)
            turn(turned, data, at, axes, kept, components)

        freedom = 1.0
        for axis in range(kept):
            at = axis * WIDTH
            patches = (at, stride, members)
            combine(matrix, (0, WIDTH, WIDTH), turned_model, (at, 1, stride), turned_model, patches)
            freedom += _wiener_gain(matrix, noise, values[axis], identity)
            combine(turned_model, patches, turned, (at, stride, 1), matrix, (0, WIDTH, WIDTH))

        for member in range(members):
            at, place = member * stride, places[group, member] - first * cols
            turn_back(data, turned_model, at, axes, kept, components)
            # A group with few degrees of freedom lets little noise through, and counts for more.
            weight = times(load(taper, 0), spread(weights[group, member] / freedom))
            for component in range(guides, components):
                patch = plus(load(data, at + component * WIDTH), load(means, component * WIDTH))
                add_to_patch(
                    sums, (component - guides) * sums_plane + place, cols, times(patch, weight)
                )
            add_to_patch(sums, (components - guides) * sums_plane + place, cols, weight)


@kernel()
def _wiener_gain(matrix: Floats, noise: float, trace: float, identity: Floats) -> float:
    """Turn a covariance into its Wiener filter in place, and return the filter's trace."""
    # The second term keeps a very strong component's matrix invertible in float32.
    ridge = spread(noise + 1e-5 * trace)
    for at in range(0, WIDTH**2, WIDTH):
        store(matrix, at, add_product(load(matrix, at), ridge, load(identity, at)))
    invert(matrix, identity)
    freedom = 0.0
    for i in range(WIDTH):
        at = i * WIDTH
        store(matrix, at, add_product(load(identity, at), spread(-noise), load(matrix, at)))
        freedom += matrix[at + i]
    return max(freedom, 0.0)
