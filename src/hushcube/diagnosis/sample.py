"""A few tiles of a scene at some stage of mending, and what the searches for faults share."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from hushcube.cube import Flags, Floats
from hushcube.diagnosis.correlation import Patch
from hushcube.diagnosis.factors import fit_factors
from hushcube.diagnosis.impulses import spaced
from hushcube.diagnosis.profiles import is_whole, line_sum, present
from hushcube.diagnosis.shot_noise import fit_shot_noise, growing_bands
from hushcube.diagnosis.stripes import SHORTEST
from hushcube.noise.predictor import Predictor
from hushcube.noise.whitening import ShotNoise
from hushcube.scene.tiles import Scene, Tile
from hushcube.stats.moments import Moments
from hushcube.tiling.threads import in_threads

_GLANCE_PIXELS = 6000
_MODEL_SAMPLES = 2_500_000
_MOST_SAMPLES = 3_000_000


class Sample:
    def __init__(self, tiles: list[Tile]) -> None:
        self.tiles = tiles

    @classmethod
    def of(cls, scene: Scene) -> "Sample":
        if is_whole(scene):
            return cls(scene.sample)
        windows = scene.spread_windows()
        most = max(_MOST_SAMPLES // (int(np.prod(windows[0].shape)) * scene.shape[2]), 2)
        places = spaced(np.arange(len(windows)), most)
        return cls([scene.read(windows[i]) if scene.is_small else scene.sample[i] for i in places])

    def holding(self, arrays: list[Floats]) -> "Sample":
        pairs = list(zip(self.tiles, arrays, strict=True))
        if all(tile.values is values for tile, values in pairs):
            return self
        return Sample([replace(tile, values=values) for tile, values in pairs])

    def after(self, change: Callable[[Floats], Floats]) -> "Sample":
        return self.holding([change(tile.values) for tile in self.tiles])

    @property
    def patches(self) -> list[Patch]:
        return [(tile.values, tile.absent) for tile in self.tiles]

    @cached_property
    def present(self) -> Flags:
        """Which pixels have data, through all the tiles."""
        flags = [
            np.zeros(t.window.shape, bool) if t.absent is None else t.absent for t in self.tiles
        ]
        return ~np.concatenate([absent.ravel() for absent in flags])

    @cached_property
    def patchy(self) -> Flags:
        """The bands with so many gaps, all filled without noise, that real samples stand out."""
        gaps = np.zeros(self.tiles[0].values.shape[2])
        for tile in self.tiles:
            gaps += 0 if tile.gaps is None else tile.gaps.sum(axis=(0, 1))
        return gaps > 0.2 * int(self.present.sum())

    @cached_property
    def model(self) -> Predictor:
        return self._fitted([tile.values for tile in self.tiles])

    @cached_property
    def line_model(self) -> Predictor:
        """Fitted within the lines, so that stripes cannot pass for factors."""
        return self._fitted([_within_lines(tile) for tile in self.tiles])

    def fit_models(self) -> None:
        """Fit both models side by side, and take the residuals, ahead of their use."""
        in_threads(lambda name: getattr(self, name), ["line_model", "residuals"])

    def _fitted(self, arrays: list[Floats]) -> Predictor:
        bands = arrays[0].shape[2]
        most = max(_MODEL_SAMPLES // bands, 20 * bands) // len(arrays)
        spectra = (spaced(t.spectra(a), most) for t, a in zip(self.tiles, arrays, strict=True))
        return fit_factors(Moments.pooled(Moments.of(part) for part in spectra))

    @cached_property
    def residuals(self) -> list[Patch]:
        return [(self.model.residual(tile.values), tile.absent) for tile in self.tiles]

    @cached_property
    def spectra(self) -> Floats:
        """Some spectra from all over the sample."""
        most = _GLANCE_PIXELS // len(self.tiles)
        return np.concatenate([spaced(tile.spectra(tile.values), most) for tile in self.tiles])

    @cached_property
    def glance(self) -> tuple[Floats, Floats]:
        """Those spectra, and their residuals."""
        return self.spectra, self.model.residual(self.spectra)

    @cached_property
    def growing(self) -> Flags:
        """The bands whose noise grows with the signal, and so has long tails without impulses."""
        spectra, errors = self.glance
        return growing_bands(
            spectra - errors * self.model.residual_sigma.astype(np.float32), errors
        )

    @cached_property
    def shot(self) -> ShotNoise | None:
        """How the noise grows with the signal, if it does."""
        if not self.growing.any():
            return None
        most, levels, values = _GLANCE_PIXELS // len(self.tiles), [], []
        for tile in self.tiles:
            guess = self.model(np.moveaxis(tile.values, 2, 0))[0].T.reshape(tile.values.shape)
            levels.append(spaced(tile.spectra(guess), most))
            values.append(spaced(tile.spectra(tile.values), most))
        return fit_shot_noise(np.concatenate(levels), np.concatenate(values))


def _within_lines(tile: Tile) -> Floats:
    values, valid = tile.values, present(tile)
    for axis in (0, 1):
        if values.shape[axis] >= SHORTEST:
            total, count = line_sum(values, valid, axis)
            mean = total.sum(axis=0, dtype=float) / count.sum(axis=0)
            means = total / np.maximum(count, 1) - mean.astype(np.float32)
            values = values - np.expand_dims(means, axis)
    return values
