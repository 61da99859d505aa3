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


def filter_tile(read: Tile, chain: Chain, how: Filter, layers: tuple[str, ...]) -> Piece:
    """In the usable bands and the units of the tile."""
    targets, limits, sigma = how.targets, how.values, how.sigma.astype(np.float32)
    kept = None if targets is None else targets.part_of(read.values)
    tile = chain.apply(read if kept is None else read.holding(read.values - kept))
    filtered, unfiltered = how.plan.filter(tile.values)
    removed = np.mean(((tile.values[::4] - filtered[::4]) / sigma) ** 2, axis=(0, 1))
    result = tile.undo(filtered)
    # Replaced samples have no noise of their own to leave in.
    replaced = tile.has(Flag.REPLACED)
    before = tile.measured if replaced is None else np.where(replaced, result, tile.measured)
    given_back = np.zeros(len(sigma), bool)
    if how.guarded:
        unjudged = [part for part in (replaced, read.missing) if part is not None]
        judged = ~np.logical_or.reduce(unjudged) if unjudged else None
        clipped = limits.share_at_limits(read.values)
        given_back = harmed_bands(before, result, judged, clipped, chain.noise_reach + 1)
    if how.leftover:
        result = result + np.float32(how.leftover) * (before - result)
    result[..., given_back] = tile.measured[..., given_back]
    if targets is not None and kept is not None:
        result += kept
        result += targets.lost(read.values - result)
    saturated = None
    if how.guarded and np.isfinite(limits.ceiling).any():
        saturated = (read.values >= limits.ceiling) & (True if replaced is None else ~replaced)
        # Within the noise of the ceiling, a sample that touched it may well lie above it.
        np.copyto(result, limits.ceiling, where=saturated & (result > limits.ceiling - sigma / 2))
    if how.guarded and kept is None:
        limits.within_range(result, before if how.counts else None)
    flags = uncertainty = None
    if "flags" in layers:
        flags = np.zeros(result.shape, np.uint8) if tile.flags is None else tile.flags
        flags[..., given_back] = flags[..., given_back] & Flag.DESTRIPED | Flag.UNFILTERED
        for flag, where in ((Flag.UNFILTERED, unfiltered), (Flag.SATURATED, saturated)):
            flags |= np.uint8(0) if where is None else where * np.uint8(flag)
        flags[False if read.gaps is None else read.gaps] = 0
    if "uncertainty" in layers:
        variance = how.plan.error_variance(tile.values, sigma) + np.float32(how.leftover**2)
        variance[..., given_back] = variance[False if unfiltered is None else unfiltered] = 1
        deviation = np.sqrt(np.minimum(variance, 1)) * sigma
        # Colouring the noise again enlarges errors that are smooth, but not past the noise itself.
        coloured = np.abs(tile.undo(filtered + deviation) - tile.undo(filtered))
        deviation = np.clip(
            coloured, deviation * tile.scale, np.minimum(2 * deviation, sigma) * tile.scale
        )
        stripes = np.mean(
            (read.values - tile.measured - (0 if kept is None else kept)) ** 2, (0, 1)
        )
        uncertainty = np.sqrt(deviation**2 + np.float32(_STRIPE_ERROR) * stripes)
    return Piece(result, flags, uncertainty, given_back, removed * (1 - how.leftover) ** 2)
