"""Lost weak signal: a block or region in which the residual keeps one sign, as noise does not."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hushcube.cube import Array, Floats
from hushcube.report.residual import ratio
from hushcube.stats.limits import normal_limit, spread

# The sides of blocks, in pixels. Each is a multiple of the first.
_SIDES = (4, 8, 16, 32)
# Runs of 1, 4, 16 ... bands are pooled.
_WIDER = 4
# The chance that a scene of plain noise shows a patch.
_FALSE_ALARMS = 1e-3
# A mean residual below this many standard deviations of the noise is not worth a look.
_FAINTEST = 0.5


class Patch(NamedTuple):
    # How far beyond chance it is, in standard deviations.
    score: float
    # The mean residual, in standard deviations of the noise.
    size: float
    pixels: int
    # A pixel in its middle, and its first and last band.
    row: int
    col: int
    bands: tuple[int, int]


def strongest_patch(residual: Floats, edges: tuple[Floats, Floats], samples: int) -> Patch | None:
    """The patch that chance explains least, if it cannot. The whole scene has ``samples``.

    ``edges`` says how far each pixel of the result is from the next one down, and across.
    """
    _, cols, bands = residual.shape
    members, pooling, typical = _groups(edges)
    flat = residual.reshape(-1, bands)
    sums, squares = (pooling @ (members @ values) for values in (flat, flat * flat))
    pixels = pooling @ members.sum(1)
    limit = normal_limit(samples, _FALSE_ALARMS)
    best, starts = None, np.arange(bands)
    while True:
        # Held against the group's own residual, so that the noise may differ from place to place.
        scores = ratio(np.abs(sums), np.sqrt(squares))
        # Noise that nearby pixels or bands share raises the scores of all blocks alike.
        scores /= np.maximum(spread(scores[typical]), 1)
        widths = np.diff(starts, append=bands)
        scores *= np.abs(sums) > _FAINTEST * pixels[:, None] * widths
        group, run = np.unravel_index(scores.argmax(), scores.shape)
        if scores[group, run] > (best.score if best else limit):
            inside = np.transpose(np.divmod((pooling[[group]] @ members).indices, cols))
            row, col = inside[np.abs(inside - inside.mean(0)).sum(1).argmin()].tolist()
            size = abs(sums[group, run]) / len(inside) / widths[run]
            ends = int(starts[run]), int(starts[run] + widths[run] - 1)
            best = Patch(float(scores[group, run]), float(size), len(inside), row, col, ends)
        if len(starts) == 1:
            return best
        kept = np.arange(0, len(starts), _WIDER)
        sums, squares = (np.add.reduceat(table, kept, 1) for table in (sums, squares))
        starts = starts[kept]


def _groups(edges: tuple[Floats, Floats]) -> tuple[Any, Any, slice]:
    """Two matrices whose product lists the pixels of each block and region; the typical blocks.

    The first sums pixels into the smallest blocks and the regions, and the second pools those.
    """
    smallest, blocks, typical = _blocks(edges[1].shape[0], edges[0].shape[1])
    regions = _members(_region_numbers(*edges))
    regions = regions[np.flatnonzero(np.diff(regions.indptr) >= _SIDES[0] ** 2)]
    own = sparse.eye_array(regions.shape[0], dtype=np.float32)
    return sparse.vstack([smallest, regions]), sparse.block_diag([blocks, own], "csr"), typical


@lru_cache(maxsize=4)
def _blocks(height: int, width: int) -> tuple[Any, Any, slice]:
    rows, cols = np.ogrid[:height, :width]
    corners = rows[:: _SIDES[0]], cols[:, :: _SIDES[0]]
    by_side = [_members(_block_numbers(*corners, side)) for side in _SIDES]
    second = slice(by_side[0].shape[0], by_side[0].shape[0] + by_side[1].shape[0])
    return _members(_block_numbers(rows, cols, _SIDES[0])), sparse.vstack(by_side), second


def _block_numbers(rows: Array, cols: Array, side: int) -> Array:
    return np.asarray(rows // side * (cols.max() // side + 1) + cols // side)


def _region_numbers(down: Floats, across: Floats) -> Array:
    """Pixels are joined unless the edge between them is stronger than most."""
    places = np.arange(across.shape[0] * down.shape[1]).reshape(across.shape[0], -1)
    strengths = np.append(down, across)
    joined = strengths <= (2 * np.median(strengths) if strengths.size else 0)
    ends = np.append(places[:-1], places[:, :-1]), np.append(places[1:], places[:, 1:])
    links = (np.ones(joined.sum(), bool), (ends[0][joined], ends[1][joined]))
    graph = sparse.coo_array(links, (places.size, places.size))
    return np.asarray(sparse.csgraph.connected_components(graph, directed=False)[1])


def _members(numbers: Array) -> Any:
    """Row n has a 1 for each item with the number n."""
    ones = np.ones(numbers.size, np.float32)
    return sparse.csr_array((ones, (numbers.ravel(), np.arange(numbers.size))))
