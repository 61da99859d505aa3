"""One tile's valid samples: correct, stabilise, filter, undo, guard."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hushcube.cube import Array, Flags, Floats
from hushcube.faults.contract import Chain
from hushcube.faults.guard import harmed_bands
from hushcube.flags import Flag
from hushcube.methods.contract import Plan
from hushcube.scene.tiles import Tile
from hushcube.scene.values import Values
from hushcube.targets import Targets

# Of the power of the stripes that were removed: about this much is left, or was the scene's.
_STRIPE_ERROR = 0.04


class Piece(NamedTuple):
    """The result in one window. The layers that were not asked for are None."""

    values: Array
    flags: Array | None = None
    uncertainty: Array | None = None
    # Per usable band: whether the guard gave it back, and the share of its noise removed.
    given_back: Flags | None = None
    removed: Floats | None = None


@dataclass(frozen=True, eq=False)
class Filter:
    """A method's plan, with what the pipeline does around it."""

    plan: Plan
    sigma: Floats
    values: Values
    targets: Targets | None
    # The share of the residual that is left in.
    leftover: float
    guarded: bool
    # Whether the samples are photon counts, whose totals must be kept.
    counts: bool


def filter_tile(
    read: Tile, inner: tuple[slice, slice], chain: Chain, how: Filter, layers: tuple[str, ...]
) -> Piece:
    """The ``inner`` pixels, in the usable bands and the units of the tile."""
    targets, limits, sigma = how.targets, how.values, how.sigma.astype(np.float32)
    kept = None if targets is None else targets.part_of(read.values)
    tile = chain.apply(read if kept is None else read.holding(read.values - kept))
    filtered, unfiltered = how.plan.filter(tile.values)
    share = np.mean(
        ((tile.values[inner][::4, ::4] - filtered[inner][::4, ::4]) / sigma) ** 2, (0, 1)
    )
    result, measured, values = tile.undo(filtered)[inner], tile.measured[inner], read.values[inner]
    replaced, missing = (_within(part, inner) for part in (tile.has(Flag.REPLACED), read.missing))
    # Replaced and missing samples have no noise of their own to leave in.
    unjudged = missing if replaced is None else replaced if missing is None else replaced | missing
    given_back, totals = np.zeros(len(sigma), bool), None
    if how.guarded or how.leftover:
        removed = measured - result
        if unjudged is not None:
            np.copyto(removed, 0, where=unjudged)
        if how.guarded:
            clipped, totals = (
                limits.share_at_limits(values),
                result + removed if how.counts else None,
            )
            given_back = harmed_bands(result, removed, unjudged, clipped, chain.noise_reach + 1)
        removed *= np.float32(how.leftover)
        result = np.add(result, removed, out=removed)
    result[..., given_back] = measured[..., given_back]
    if targets is not None and kept is not None:
        result += kept[inner]
        result += targets.lost(values - result)
    saturated = None
    if how.guarded and np.isfinite(limits.ceiling).any():
        saturated = (values >= limits.ceiling) & (True if replaced is None else ~replaced)
        # Within the noise of the ceiling, a sample that touched it may well lie above it.
        np.copyto(result, limits.ceiling, where=saturated & (result > limits.ceiling - sigma / 2))
    if how.guarded and kept is None:
        limits.within_range(result, totals)
    flags = uncertainty = None
    if "flags" in layers:
        flags = np.zeros(result.shape, np.uint8) if tile.flags is None else tile.flags[inner]
        flags[..., given_back] = flags[..., given_back] & Flag.DESTRIPED | Flag.UNFILTERED
        passed = _within(unfiltered, inner)
        for flag, where in ((Flag.UNFILTERED, passed), (Flag.SATURATED, saturated)):
            flags |= np.uint8(0) if where is None else where * np.uint8(flag)
        flags[False if read.gaps is None else read.gaps[inner]] = 0
    if "uncertainty" in layers:
        variance = how.plan.error_variance(tile.values, sigma) + np.float32(how.leftover**2)
        variance[..., given_back] = variance[False if unfiltered is None else unfiltered] = 1
        deviation, scale = np.sqrt(np.minimum(variance, 1)) * sigma, tile.scale
        # Colouring the noise again enlarges errors that are smooth, but not past the noise itself.
        coloured = np.abs(tile.undo(filtered + deviation) - tile.undo(filtered))
        deviation = np.clip(coloured, deviation * scale, np.minimum(2 * deviation, sigma) * scale)
        stripes = np.mean(
            (read.values - tile.measured - (0 if kept is None else kept)) ** 2, (0, 1)
        )
        uncertainty = np.sqrt(deviation[inner] ** 2 + np.float32(_STRIPE_ERROR) * stripes)
    return Piece(result, flags, uncertainty, given_back, share * (1 - how.leftover) ** 2)


def _within(flags: Flags | None, inner: tuple[slice, slice]) -> Flags | None:
    return None if flags is None else flags[inner]
