"""One pass over the whole scene, for what the verdict rests on. Sizes are in units of the noise."""

import math
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from hushcube.cube import Flags, Floats
from hushcube.report.change import NONE_BEFORE, Change, Samples, View
from hushcube.report.known import KnownFaults
from hushcube.report.patches import Patch, strongest_patch
from hushcube.report.residual import dot, lagged_products, ratio
from hushcube.report.spectra import Spectra
from hushcube.report.stripes import SMALLEST_SIDE, Stripes, is_striped, measure_stripes
from hushcube.tiling.threads import at_most, in_threads
from hushcube.tiling.windows import Window

# A residual is clipped here, so that a replaced outlier weighs little more than noise.
_OUTLIER = 4.0
# Stripes stand out from the median of this many lines; a lost object is wider.
_LINES_AROUND = 7
# A repair that leaves the residual's power under this changed too little to make patches.
_REPAIRED_POWER = 1.1
# Edges are found in this many of the strongest components.
_EDGE_COMPONENTS = 4
# Files are read by whole lines, so in a large scene pieces that lie side by side are read at once.
_PIECES_AT_ONCE = 4
MOST_THREADS = 4


class Piece(NamedTuple):
    """What one part of the scene shows."""

    window: Window
    # Per band: the residual's squares, the lagged products of its rest, and their counts.
    sums: Floats
    # How busy the result is.
    detail: float
    # Samples that changed by far more than the noise, or were filled.
    repairs: int
    patch: Patch | None
    stripes: Stripes | None
    # Per band: whether the residual is mostly oblique stripes that were to be removed.
    destriped: Flags


@dataclass(frozen=True, eq=False)
class Evidence:
    """Per usable band."""

    samples: Floats
    # The root mean square of the residual.
    removed: Floats
    # The same without stripes and outliers, and that rest's correlation down and across.
    rest: Floats
    neighbours: Floats
    # The residual is mostly oblique stripes, which that rest still holds.
    destriped: Flags
    pieces: list[Piece]


def gather_evidence(change: Change, spectra: Spectra, faults: KnownFaults) -> Evidence:
    windows = change.pieces()
    rows = [list(row) for _, row in groupby(windows, lambda window: window.top)]
    # Stripes are long, so pieces along the diagonals meet them.
    probed = set(windows[:: min(max(map(len, rows)) + 1, math.ceil(len(windows) / 4))])
    count = _PIECES_AT_ONCE if len(windows) > _PIECES_AT_ONCE * MOST_THREADS else 1
    runs = [row[first : first + count] for row in rows for first in range(0, len(row), count)]

    def examine(run: list[Window]) -> list[Piece]:
        around = run[0]._replace(right=run[-1].right)
        samples = change.read(View(around))
        return [
            _examine(samples.cut(*w.inside(around)), w, change, spectra, faults, w in probed)
            for w in run
        ]

    with at_most(MOST_THREADS):
        pieces = [piece for run in in_threads(examine, runs) for piece in run]
    sums = np.sum([piece.sums for piece in pieces], axis=0)
    products = ratio(sums[1:4], sums[4:])
    return Evidence(
        samples=sums[4],
        removed=np.sqrt(ratio(sums[0], sums[4])),
        rest=np.sqrt(products[0]),
        neighbours=ratio(products[1:], products[0]),
        destriped=np.any([piece.destriped for piece in pieces], axis=0),
        pieces=pieces,
    )


def _examine(
    samples: Samples,
    window: Window,
    change: Change,
    spectra: Spectra,
    faults: KnownFaults,
    probed: bool,
) -> Piece:
    before, after = spectra.scaled(samples)
    missing = np.isnan(before)
    complete = np.asarray(~missing.any(2))
    # One band stands for all where none has gaps of its own.
    valid = (complete[..., None] if missing[~complete].all() else ~missing).astype(np.float32)
    before[~complete] = np.nan_to_num(before[~complete])
    after[~complete] = np.nan_to_num(after[~complete])
    residual = before - after
    squares = dot(residual, residual)
    repairs = np.count_nonzero(np.abs(residual) > _OUTLIER)
    repairs += np.count_nonzero(samples.state == NONE_BEFORE)

    probed &= min(window.shape) >= SMALLEST_SIDE and bool(complete.any())
    destriped = faults.oblique & probed
    if destriped.any():
        destriped &= is_striped(residual)

    _keep_the_rest(residual, valid, faults.lines)
    products = lagged_products(residual)
    counts = np.broadcast_to(lagged_products(valid), products.shape)

    leading = after @ spectra.components[:, :_EDGE_COMPONENTS].astype(np.float32)
    down, across = (np.linalg.norm(np.diff(leading, axis=axis), axis=2) for axis in (0, 1))
    # The root keeps one bright spot from winning.
    detail = np.sqrt(down[complete[1:] & complete[:-1]]).sum()
    residual[..., faults.patchy & (squares > _REPAIRED_POWER * counts[0])] = 0
    if patch := strongest_patch(residual, (down, across), math.prod(change.shape)):
        patch = patch._replace(row=window.top + patch.row, col=window.left + patch.col)

    stripes = None
    if probed:
        stripes = measure_stripes(*(spectra.own_parts(cube, complete) for cube in (before, after)))
    sums = np.vstack([squares, products, counts])
    return Piece(window, sums, float(detail), int(repairs), patch, stripes, destriped)


def _keep_the_rest(residual: Floats, valid: Floats, destriped: Flags) -> None:
    """Take outliers, and stripes along the columns and rows, out of the residual."""
    residual.clip(-_OUTLIER, _OUTLIER, out=residual)
    for axis, whole_lines in enumerate(destriped):
        if residual.shape[axis] > _LINES_AROUND:
            means = ratio(residual.sum(axis), valid.sum(axis)).astype(np.float32)
            broad = median_filter(means, (_LINES_AROUND, 1), mode="mirror") * ~whole_lines
            residual -= np.expand_dims(means - broad, axis)
            if not valid.all():
                residual *= valid
