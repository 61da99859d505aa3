"""The search for a scene's faults: each kind in turn, on a sample rid of the kinds before it."""

from dataclasses import replace
from functools import partial

import numpy as np

from hushcube.diagnosis.correlation import (
    find_spatial_noise,
    find_spectral_noise,
    fit_spectral_noise,
    missing_floor,
    refined,
)
from hushcube.diagnosis.dead_lines import find_dead_lines, find_dead_pixels
from hushcube.diagnosis.faults import Faults
from hushcube.diagnosis.impulses import rehearse, suspect_bands
from hushcube.diagnosis.profiles import is_whole, measure_profiles
from hushcube.diagnosis.sample import Sample
from hushcube.diagnosis.spikes import find_fence, find_spikes
from hushcube.diagnosis.streaks import find_streaks
from hushcube.diagnosis.stripe_passes import with_stripes, with_touch_ups
from hushcube.noise.spikes import Fence
from hushcube.noise.whitening import NoiseFloor
from hushcube.scene.tiles import Scene, Tile
from hushcube.tiling.windows import Window

# Too small a scene cannot tell its faults from its content.
_FEWEST_PIXELS = 256
_FEWEST_BANDS = 3
# Below this share of the scene's deviation, noise is the rounding of float32.
_NOISELESS = 3e-5


class _Fenced(Scene):
    """A scene without its most extreme samples, be they faults or not."""

    def __init__(self, scene: Scene, fence: Fence) -> None:
        vars(self).update(scene.__getstate__())
        self._fence = fence

    def read(self, window: Window) -> Tile:
        tile = super().read(window)
        return replace(tile, values=self._fence.remove(tile.values, lone=False))


def find_faults(scene: Scene, like: Faults | None = None) -> Faults:
    """With ``like``, keep its model of the noise, and find only the faults that have a place."""
    raw = Sample.of(scene)
    faults = Faults()
    if raw.present.sum() >= _FEWEST_PIXELS and scene.shape[2] >= _FEWEST_BANDS:
        if fence := find_fence(scene, raw):
            scene, raw = _Fenced(scene, fence), raw.after(partial(fence.remove, lone=False))
        faults, sample = _find_placed_faults(scene, raw)
        rehearsal = sample.tiles[0] if faults and is_whole(scene) and not fence else None
        faults = replace(faults, fence=fence, rehearsal=rehearsal)
        if like is None:
            return _with_noise_model(faults, sample)
    if like is None:
        return faults
    return replace(
        faults, shot=like.shot, floor=like.floor, spatial=like.spatial, spectral=like.spectral
    )


def _find_placed_faults(scene: Scene, raw: Sample) -> tuple[Faults, Sample]:
    profiles = measure_profiles(scene, lambda tile: tile.values)
    raw.fit_models()
    dead = (find_dead_lines(profiles[axis], axis, raw.spectra, raw.line_model) for axis in (0, 1))
    faults = Faults(dead=tuple(filter(None, dead)))
    sample = raw.holding([faults.mend(tile) for tile in raw.tiles])
    if pixels := find_dead_pixels([tile.values for tile in sample.tiles], sample.line_model):
        faults = replace(faults, pixels=pixels)
        sample = raw.holding([faults.mend(tile) for tile in raw.tiles])
    faults = with_stripes(scene, profiles, faults, sample.line_model)
    if faults.stripes or faults.shared:
        sample = raw.holding([faults.mend(tile) for tile in raw.tiles])
    streaks = find_streaks(sample.patches, sample.residuals, sample.model)
    # Along a striped row or column, what is left is the gains, which are found below.
    if streaks and not any(abs(abs(streaks.angle) - 90 * (1 - s.axis)) < 2 for s in faults.stripes):
        faults = replace(faults, streaks=streaks)
        sample = sample.holding([streaks.remove(tile.values, tile.window) for tile in sample.tiles])
    noisy, suspects = suspect_bands(*sample.glance, sample.model, sample.growing | sample.patchy)
    if len(suspects) or faults.dead:
        works = [faults.workspace(tile) for tile in raw.tiles]
        faults = replace(faults, rounds=rehearse(works, raw.present, sample.model, noisy, suspects))
        if faults.rounds:
            sample = raw.holding([work.result() for work in works])
    faults, sample = _with_spikes(faults, sample)
    if faults.stripes:
        faults, sample = with_touch_ups(scene, faults, sample)
    return faults, sample


def _with_spikes(faults: Faults, sample: Sample) -> tuple[Faults, Sample]:
    """Large spikes swell the noise that hides smaller ones, so there can be several passes."""
    law = faults.rounds[-1].law if faults.rounds else None
    spared = law.bands if law else np.zeros(0, np.intp)
    while len(faults.spikes) < 3 and (found := find_spikes(sample, spared)):
        spikes, sample = found
        faults = replace(faults, spikes=(*faults.spikes, spikes))
        # With more than one pass behind it, only a band that is little but spikes has any left.
        if spikes.scale[spikes.share > 0].min() > (0.8 if len(faults.spikes) == 1 else 0.35):
            break
    return faults, sample


def _with_noise_model(faults: Faults, sample: Sample) -> Faults:
    if np.median(sample.model.sigma / sample.model.contrast) < _NOISELESS:
        return faults
    if shot := sample.shot:
        faults, sample = replace(faults, shot=shot), sample.after(shot.forward)
    spatial = find_spatial_noise(sample.residuals)
    # Streaks leave noise that their bands share, but nothing like a filter's smooth correlation.
    spectral = (
        None if faults.streaks else find_spectral_noise(sample.patches, sample.model, spatial)
    )
    if (level := missing_floor(spatial, spectral)) > 0:
        floor = NoiseFloor(level * (spectral.sigma if spectral else sample.model.sigma))
        faults = replace(faults, floor=floor)
        sample = sample.holding([floor.add(tile.values, tile.window) for tile in sample.tiles])
        spatial = spatial and find_spatial_noise(sample.residuals)
    if spatial:
        spatial = refined(spatial, sample.after(spatial.forward).residuals)
        sample = sample.after(spatial.forward)
    if spectral:
        spectral = fit_spectral_noise(sample.patches, sample.model)
    return replace(faults, spatial=spatial, spectral=spectral)
