"""What ``nonlocal``, ``eigennet`` and ``auto`` share: to eigen-images, clean, back, rescue."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hushcube.cube import Floats
from hushcube.methods.contract import Footprint, Plan
from hushcube.methods.subspace.basis import Basis, find_basis
from hushcube.methods.subspace.batches import GUIDES
from hushcube.methods.subspace.lanes import SIDE
from hushcube.methods.subspace.pyramid import shrink_pyramid
from hushcube.methods.subspace.weak_signal import put_back_signal
from hushcube.methods.table import SUBSPACE
from hushcube.stats.statistics import Statistics
from hushcube.tiling.threads import single_threaded_blas

# Eigen-images in, cleaner ones out: float32 (components, rows, cols) with noise of deviation 1.
Cleaner = Callable[[Floats], Floats]

# With fewer pixels, noise cannot be told from signal.
_FEWEST_PIXELS = 16
# A component this far above the noise would not change visibly, and would strain float32.
_UNTOUCHABLE = 1e5


@dataclass(frozen=True, eq=False)
class SubspacePlan(Plan):
    # None where there is too little to learn from.
    basis: Basis | None
    clean: Cleaner
    # What ``clean`` needs for each pixel, besides a few copies of the eigen-images.
    pixel_bytes: int = 0

    def __call__(self, tile: Floats) -> Floats:
        if self.basis is None:
            return tile.copy()
        tile = np.ascontiguousarray(tile)
        images = self.basis.project(tile)
        if min(tile.shape[:2]) < SIDE:
            images *= (1 - 1 / np.maximum(self.basis.variances, 1))[:, None, None]
        else:
            images = _sparing_the_strong(self.clean, images, self.basis.variances)
        filtered = self.basis.rebuild(images)
        with single_threaded_blas():
            put_back_signal(tile, filtered, self.basis.sigma)
        return filtered

    def settings(self) -> dict[str, object]:
        return {"components": 0 if self.basis is None else len(self.basis.variances)}

    def footprint(self) -> Footprint:
        components = 0 if self.basis is None else len(self.basis.variances)
        return replace(SUBSPACE, pixel_bytes=self.pixel_bytes + 4 * 7 * (components + 4))


def basis_of(statistics: Statistics) -> Basis | None:
    if statistics.pixels < _FEWEST_PIXELS:
        return None
    # The axes were fitted to the noise too: any noise left in the images would confirm them.
    cautious = partial(_sparing_the_strong, partial(shrink_pyramid, caution=12.0))
    with single_threaded_blas():
        return find_basis(statistics, cautious)


def repays_effort(statistics: Statistics, basis: Basis | None) -> bool:
    """Many components mean a scene far above its noise, where more filtering gains little.

    Past 29 it gains nothing. Past 16 it gains 0.1 dB, for a wait that only a small scene excuses.
    """
    most = 29 if statistics.pixels < 500_000 else 16
    return basis is not None and len(basis.variances) <= most


def _sparing_the_strong(clean: Cleaner, images: Floats, variances: Floats) -> Floats:
    """Components far above the noise pass as they are; a few serve, toned down, as guides."""
    weak = variances < _UNTOUCHABLE
    if weak.all():
        return clean(images)
    chosen = weak | (np.arange(len(weak)) < GUIDES)
    if weak.any():
        tone = np.sqrt(_UNTOUCHABLE / np.maximum(variances[chosen], _UNTOUCHABLE))
        images[weak] = clean(images[chosen] * tone.astype(np.float32)[:, None, None])[weak[chosen]]
    return images
