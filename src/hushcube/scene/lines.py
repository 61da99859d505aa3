"""Runs of whole lines that hold no data of their own."""

import numpy as np

from hushcube.cube import Array, Flags, Floats

# What the lines along each axis are called.
LINES = ("columns", "rows")
# Runs of dead lines are at most this wide. A wider calm strip is part of the scene, or fill.
WIDEST_RUN = 8
# So many steps of a long line show whether it is dead.
_STEPS = 48


def step_stride(length: int) -> int:
    """How far apart the steps from one pixel to the next are taken along a line."""
    return max(length // _STEPS, 1)


def steps_along(values: Array, missing: Flags | None, first: int, stride: int) -> Floats:
    """The sizes of some steps down the first axis; NaN where a sample is missing."""
    here, there = slice(first, -1, stride), slice(first + 1, None, stride)
    with np.errstate(over="ignore", invalid="ignore"):
        sizes: Floats = np.abs(
            np.subtract(values[there], values[here], dtype=np.result_type(values, "f4"))
        )
    if missing is not None:
        sizes[missing[here] | missing[there]] = np.nan
    return sizes


def row_steps(stored: Array, missing: Flags | None) -> Floats:
    """For each row and band, the size that three quarters of its valid steps stay within."""
    missing = None if missing is None else missing.swapaxes(0, 1)
    sizes = steps_along(stored.swapaxes(0, 1), missing, 0, step_stride(stored.shape[1]))
    sizes = np.moveaxis(sizes, 0, 2).copy()
    if not sizes.size:
        return np.full(sizes.shape[:2], np.nan, np.float32)
    sizes.sort(axis=2)
    count = sizes.shape[2] - (0 if missing is None else np.isnan(sizes).sum(axis=2, keepdims=True))
    places = np.broadcast_to(np.maximum(3 * count - 1, 0) // 4, (*sizes.shape[:2], 1))
    return np.take_along_axis(sizes, places, 2)[..., 0]


def without_thin_lines(fill: Flags) -> Flags:
    """A (rows, cols) map of fill, less the thin whole lines between data: those are dead."""
    kept = fill.copy()
    for lines, source in ((kept, fill), (kept.T, fill.T)):
        whole = np.asarray(source.all(axis=1))
        before, after = (side[:, 0] for side in live_neighbours(whole[:, None]))
        thin = np.flatnonzero(whole & (before < after) & (after - before <= WIDEST_RUN + 1))
        lines[thin] &= lines[before[thin]] & lines[after[thin]]
    return kept


def live_neighbours(dead: Flags) -> tuple[Array, Array]:
    """For (lines, bands) flags, the nearest live line on each side; at an end, the same twice."""
    count = len(dead)
    place = np.arange(count)[:, None]
    before = np.maximum.accumulate(np.where(dead, -1, place))
    after = np.minimum.accumulate(np.where(dead, count, place)[::-1])[::-1]
    before = np.where(before < 0, np.minimum(after, count - 1), before)
    return before, np.where(after == count, before, after)
