"""What a detector may look at: a sample of the scene, rid of the faults found so far."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from hushcube.calibration.camera import Camera
from hushcube.cube import Array, Flags, Floats
from hushcube.faults.contract import Chain, Correction
from hushcube.scene.tiles import Scene, Tile
from hushcube.scene.values import Values
from hushcube.stats.factors import FactorModel
from hushcube.stats.limits import spaced
from hushcube.stats.moments import neighbour_correlation
from hushcube.tiling.threads import in_threads, streamed
from hushcube.tiling.windows import Window, strips

Result = TypeVar("Result")

_MODEL_SAMPLES = 1_500_000
_GLANCE_PIXELS = 6000
# Unrelated smooth channels make factors of up to about half this by chance.
_LEAST_STRENGTH = 2
# In steps: with less noise, the error of rounding depends on the value.
_ROUNDED = 0.5
_STRIP_SAMPLES = 2_000_000


@dataclass(frozen=True)
class Hints:
    """What the user knows and the scene cannot show."""

    # The direction of the stripes, in degrees anticlockwise from the columns.
    stripes: float | None = None
    # The repairs that were asked for by name, which are then made even in doubtful cases.
    named: frozenset[str] = frozenset()
    # What the dark and white references say of the detectors.
    camera: Camera | None = None


@dataclass(frozen=True, eq=False)
class Evidence:
    scene: Scene
    values: Values
    # The sample after ``chain``: the whole scene alone, if it is small.
    tiles: list[Tile]
    # How many samples the memory allows a detector to hold at once.
    room: int
    hints: Hints = field(default_factory=Hints)
    chain: Chain = field(default_factory=Chain)
    # Whether faults were sought, which takes a pass over the scene.
    searched: bool = False
    # What one detector's pass over the scene has found for those after it.
    ahead: dict[Hashable, Correction | None] = field(default_factory=dict)

    def after(self, correction: Correction) -> "Evidence":
        tiles = in_threads(correction.apply, self.tiles)
        later = replace(self, tiles=tiles, chain=Chain((*self.chain.corrections, correction)))
        vars(later)["photon_counts"] = self.photon_counts
        if all(new is old for new, old in zip(tiles, self.tiles, strict=True)):
            vars(later).update(vars(self) | vars(later))
        return later

    @property
    def bands(self) -> int:
        return self.scene.shape[2]

    @property
    def is_whole(self) -> bool:
        """Whether the sample is the scene, so that looking again costs no reading."""
        return self.tiles[0].window == Window.whole(self.scene.shape)

    @cached_property
    def pixels(self) -> int:
        """How many of the sample's pixels have data."""
        return sum(tile.pixels for tile in self.tiles)

    def pick(self, arrays: list[Array], most: int = _GLANCE_PIXELS) -> Array:
        """From one (rows, cols, n) array for each tile, the same ``most`` pixels every time."""
        pairs = zip(self.tiles, arrays, strict=True)
        share = -(-most // len(arrays))
        return np.concatenate([spaced(tile.spectra(array), share) for tile, array in pairs])

    @cached_property
    def glance(self) -> Floats:
        """Some spectra from all over the sample."""
        return self.pick([tile.values for tile in self.tiles])

    @cached_property
    def model(self) -> FactorModel:
        most = max(_MODEL_SAMPLES // self.bands, 20 * self.bands)
        return FactorModel.fit(self.values.clamped(self.pick([t.values for t in self.tiles], most)))

    @cached_property
    def residuals(self) -> list[Floats]:
        """For each tile, the model's residuals; 0 where samples are missing."""
        residuals = [self.model.residual(self.values.clamped(tile.values)) for tile in self.tiles]
        for tile, residual in zip(self.tiles, residuals, strict=True):
            if (missing := tile.missing) is not None:
                residual[missing] = 0
        return residuals

    @cached_property
    def coherence(self) -> Floats:
        """The residuals' correlation between adjacent pixels, down and across, as (2, bands)."""
        return neighbour_correlation(self.residuals)

    @cached_property
    def gap_share(self) -> Floats:
        counts = (tile.gaps.sum(axis=(0, 1)) for tile in self.tiles if tile.gaps is not None)
        return np.asarray(sum(counts, np.zeros(self.bands)) / self.pixels)

    @cached_property
    def photon_counts(self) -> bool:
        """Whether most bands are counts so low that many are 0."""
        if not np.isfinite(self.values.floor).any():
            return False
        return bool(self.values.counts(self.model.mean, self.model.sigma).mean() > 0.5)

    @property
    def residuals_are_noise(self) -> bool:
        """Not if the bands share no scene, nor if rounding to coarse steps outweighs the noise."""
        rounded = np.mean(self.model.sigma < _ROUNDED * self.values.step) > 0.5
        shared = (self.model.strength > _LEAST_STRENGTH).any()
        return bool(shared and (self.photon_counts or not rounded))

    def over(
        self, area: Window, work: Callable[[Tile], Result], rows: Flags | None = None
    ) -> Iterator[Result]:
        """What ``work`` makes of each strip of the corrected scene in ``area``, in order.

        ``rows`` marks those of the area's rows that must be among them; by default all.
        """
        if self.tiles[0].window == area:
            yield work(self.tiles[0])
            return
        wanted = np.ones(area.shape[0], bool) if rows is None else rows
        runs = area.top + np.flatnonzero(np.diff(wanted, prepend=False, append=False))
        windows = [
            Window(top + strip.top, top + strip.bottom, area.left, area.right)
            for top, bottom in runs.reshape(-1, 2).tolist()
            for strip in strips((bottom - top, area.shape[1], self.bands), _STRIP_SAMPLES, 8)
        ]
        yield from streamed(lambda part: work(self.chain.apply(self.scene.read(part))), windows)
