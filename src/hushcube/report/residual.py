"""The size of what was taken out of each band, and how alike it is in neighbouring pixels."""

from dataclasses import dataclass

import numpy as np

from hushcube.cube import Array, Floats
from hushcube.report.change import Change, View

_MOST_PIECES = 24


@dataclass(frozen=True, eq=False)
class Residual:
    """Per usable band, as shares of its span."""

    size: Floats
    # The standard deviation of the band before.
    contrast: Floats
    # The correlation of each sample with the next one down, and with the next one across.
    neighbours: Floats

    def most_changed(self) -> int:
        """The place of the band that changed most for its contrast."""
        return int(np.argmax(ratio(self.size, self.contrast)))


def measure_residual(change: Change) -> Residual:
    """From pieces that are spread over the scene; all of it unless it is large."""
    bands, pieces = len(change.numbers), change.pieces()
    sums, counts = np.zeros((5, bands)), np.zeros((3, bands))
    for pick in np.random.default_rng(0).permutation(len(pieces))[:_MOST_PIECES]:
        samples = change.read(View(pieces[pick]))
        before, after = samples.scaled(change.numbers, change.low, change.span)
        valid = ~np.isnan(before)
        before[~valid] = after[~valid] = 0
        sums += [*lagged_products(before - after), dot(before, before), before.sum((0, 1), float)]
        counts += lagged_products(valid.astype(np.float32))
    products, (square, mean) = ratio(sums[:3], counts), ratio(sums[3:], counts[0])
    return Residual(
        size=np.sqrt(products[0]),
        contrast=np.sqrt(np.maximum(square - mean**2, 0)),
        neighbours=ratio(products[1:], products[0]),
    )


def lagged_products(values: Floats) -> Floats:
    """Per band, the sums of each sample times itself, the next one down and the next across."""
    pairs = (values, values), (values[1:], values[:-1]), (values[:, 1:], values[:, :-1])
    return np.array([dot(*pair) for pair in pairs])


def dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("ijb,ijb->ib", first, second).sum(0, float))


def ratio(top: Array, bottom: Array) -> Floats:
    """0 where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))
