"""Runs of whole lines that hold no data of their own."""

import numpy as np

from hushcube.cube import Array, Flags

# Runs of dead lines are at most this wide. A wider calm strip is part of the scene, or fill.
WIDEST_RUN = 8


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
