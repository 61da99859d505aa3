"""What ``nonlocal``, ``eigennet`` and ``auto`` share: to eigen-images, clean, and back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hushcube.cube import Flags, Floats
from hushcube.methods.contract import Footprint, Plan
from hushcube.methods.subspace.basis import Basis, find_basis
from hushcube.methods.subspace.batches import GUIDES
from hushcube.methods.subspace.lanes import SIDE
from hushcube.methods.subspace.pyramid import shrink_pyramid
from hushcube.methods.subspace.weak_signal import Found, weak_signal
from hushcube.methods.table import SUBSPACE
from hushcube.stats.probing import probed_variance
from hushcube.stats.statistics import Statistics
from hushcube.tiling.threads import single_threaded_blas

# Eigen-images in, cleaner ones out: float32 (components, rows, cols) with noise of deviation 1.
Cleaner = Callable[[Floats], Floats]

# With fewer, noise cannot be told from signal.
_FEWEST_PIXELS, _FEWEST_SAMPLES = 16, 200
# A component this far above the noise would not change visibly, and would strain float32.
_UNTOUCHABLE = 1e5
# For each component found, this many lie just below the noise's reach; set on training scenes.
_DROPPED = 0.1
# The more components are as fine as the noise, the more lie unseen below it. From this error on,
# they double it; set on training scenes.
_HIDING_ERROR, _EVEN_SHARE = 0.03, 0.25
# A scene of a few materials has no such tail; from the second count of components on, all of it.
_TAIL = (6, 14)
# So cautious, the quick filter is as sensitive to noise as the thorough ones are.
_PROBE_CAUTION = 3.5
_CROP_SIDE = 192
# Far above the noise, what lies farther away changes the error by under a hundredth.
_LIGHT_HALO = 8


@dataclass(frozen=True, eq=False)
class SubspacePlan(Plan):
    # None where there is too little to learn from.
    basis: Basis | None
    clean: Cleaner
    # What the output's history calls it.
    path: str
    # What ``clean`` needs for each pixel, besides a few copies of the eigen-images.
    pixel_bytes: int = 0

    # The scene's pixels, those that the basis is from, and ``error_variance`` in a typical band.
    scene_pixels: int = 0
    pixels: int = 0
    error: float | None = None
    # The scene's finest grain, lost below the noise, over the rest of that error.
    hidden: float = 0.0

    @classmethod
    def of(
        cls,
        statistics: Statistics,
        basis: Basis | None,
        clean: Cleaner,
        path: str,
        pixel_bytes: int = 0,
    ) -> "SubspacePlan":
        plan = cls(basis, clean, path, pixel_bytes, statistics.scene_pixels, statistics.pixels)
        if basis is None:
            return plan
        step = max(len(statistics.sample) // 4, 1)
        crops = [_middle(tile) for tile in statistics.sample[step // 2 :: step]]
        errors = [plan.error_variance(crop, basis.sigma).mean(axis=(0, 1)) for crop in crops]
        # Harmonic over the bands, since decibels weigh the cleanest most.
        error = 1 / np.mean(1 / np.mean(errors, axis=0))
        hidden = min(error / _HIDING_ERROR, 1) * np.interp(len(basis.variances), _TAIL, (0, 1))
        return replace(plan, error=float(error * (1 + hidden)), hidden=float(hidden))

    def __call__(self, tile: Floats) -> Floats:
        return self.filter(tile)[0]

    def filter(self, tile: Floats) -> tuple[Floats, Flags | None]:
        if self.basis is None:
            return tile.copy(), np.ones(tile.shape, bool)
        tile, sigma = np.ascontiguousarray(tile), self.basis.sigma.astype(np.float32)
        images = self._cleaned(self.clean, self.basis.project(tile))
        filtered, residual = self.basis.rebuild(images, tile)
        found = Found.into(filtered.reshape(-1, len(sigma)), sigma)
        guides, error = images[:GUIDES], self.error or 0.0
        return filtered, weak_signal(residual, guides, self.scene_pixels, error, found)

    def error_variance(self, tile: Floats, sigma: Floats) -> Floats:
        if self.basis is None:
            return np.ones(tile.shape, np.float32)
        # The quick filter errs in the same places as the thorough ones.
        images = self.basis.project(np.ascontiguousarray(tile))
        variances = probed_variance(
            partial(self._cleaned, partial(shrink_pyramid, caution=_PROBE_CAUTION)), images
        )
        weights = (self.basis.axes**2).astype(np.float32)
        # The axes were fitted to noisy pixels, and the strongest components just below the noise's
        # reach were dropped.
        count, bands = len(images), len(sigma)
        dropped = np.float32(count * (1 + _DROPPED * np.sqrt(self.pixels / bands)) / self.pixels)
        # Most of the hidden grain lies where the rest of the error does.
        evenly = _EVEN_SHARE * self.hidden / (1 + self.hidden) * (self.error or 0)
        growth = 1 + (1 - _EVEN_SHARE) * self.hidden
        return np.asarray(
            np.tensordot(variances, weights * growth, (0, 1)) + (dropped * growth + evenly)
        )

    def expected_error(self) -> float | None:
        return self.error

    def _cleaned(self, clean: Cleaner, images: Floats) -> Floats:
        assert self.basis
        if min(images.shape[1:]) >= SIDE:
            return _sparing_the_strong(clean, images, self.basis.variances)
        gains = 1 - 1 / np.maximum(self.basis.variances, 1)
        return images * gains.astype(np.float32)[:, None, None]

    def settings(self) -> dict[str, object]:
        components = 0 if self.basis is None else len(self.basis.variances)
        return {"components": components, "path": self.path}

    def footprint(self) -> Footprint:
        components = 0 if self.basis is None else len(self.basis.variances)
        halo = _LIGHT_HALO if self.path == "light" else SUBSPACE.halo
        return replace(SUBSPACE, halo=halo, pixel_bytes=self.pixel_bytes + 4 * 7 * (components + 4))


def _middle(tile: Floats) -> Floats:
    top, left = (max(length - _CROP_SIDE, 0) // 2 for length in tile.shape[:2])
    return tile[top : top + _CROP_SIDE, left : left + _CROP_SIDE]


def basis_of(statistics: Statistics) -> Basis | None:
    if statistics.pixels < max(_FEWEST_PIXELS, _FEWEST_SAMPLES / len(statistics.sigma)):
        return None
    # The axes were fitted to the noise too: any noise left in the images would confirm them.
    cautious = partial(_sparing_the_strong, partial(shrink_pyramid, caution=12.0))
    with single_threaded_blas():
        return find_basis(statistics, cautious)


def repays_effort(statistics: Statistics, basis: Basis | None) -> bool:
    """Many components mean a scene far above its noise, where more filtering gains little.

    Past 29 it gains nothing. Past 16 it gains 0.1 dB, for a wait that only a small scene excuses.
    """
    most = 29 if statistics.scene_pixels < 500_000 else 16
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
