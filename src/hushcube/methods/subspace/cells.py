"""Ways to part an image into cells, each as an image of cell numbers."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hushcube.cube import Array, Floats

_SIDES = (2, 4, 8)
_STRIP_LENGTH = 24
_SLOPES = (0, 0.25, -0.25, 0.5, -0.5, 0.75, -0.75, 1)
# Adjacent pixels belong to one region unless their step is among this share of the largest.
_EDGE_SHARE = 0.12
_SMALLEST_REGION = 40


def shapes(rows: int, cols: int) -> Iterator[tuple[Array, int]]:
    """Pixels, squares and thin strips, small to large; each with the number of its kind."""
    row, col = np.ogrid[:rows, :cols]
    yield row * cols + col, 1
    for side in _SIDES:
        shifts = [(0, 0), (side // 2, side // 2)]
        # The largest have no larger square to catch what their edges cut.
        shifts += [(0, side // 2), (side // 2, 0)] if side == _SIDES[-1] else []
        for down, right in shifts:
            yield (row + down) // side * cols + (col + right) // side, len(shifts)
        for turn, slope in enumerate(_SLOPES if side == _SIDES[1] else ()):
            for along, across, sign in ((row, col, 1), (col, row, -1)):
                line = across + np.rint(sign * slope * along).astype(int) + rows + cols
                stretch = (along + turn % 2 * _STRIP_LENGTH // 2) // _STRIP_LENGTH
                yield stretch * 3 * (rows + cols) + line, 2 * len(_SLOPES)


def regions(images: Floats) -> Array:
    """The areas that no edge of the (n, rows, cols) images crosses; -1 in the tiny ones."""
    _, rows, cols = images.shape
    if min(rows, cols) < 2:
        return np.full((rows, cols), -1)
    place = np.arange(rows * cols).reshape(rows, cols)
    steps = np.concatenate(
        [(np.diff(images, axis=axis) ** 2).sum(axis=0).ravel() for axis in (1, 2)]
    )
    ends = (
        np.r_[place[1:].ravel(), place[:, 1:].ravel()],
        np.r_[place[:-1].ravel(), place[:, :-1].ravel()],
    )
    joined = steps <= np.quantile(steps, 1 - _EDGE_SHARE)
    links = (np.ones(joined.sum(), bool), (ends[0][joined], ends[1][joined]))
    _, labels = csgraph.connected_components(sparse.coo_array(links, (place.size,) * 2), False)
    return np.where(np.bincount(labels)[labels] < _SMALLEST_REGION, -1, labels).reshape(rows, cols)
