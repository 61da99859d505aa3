"""The passes over a scene that settle its stripes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hushcube.cube import Flags, Floats
from hushcube.diagnosis.faults import Faults
from hushcube.diagnosis.profiles import Profile, is_whole, measure_profiles, present, sum_lines
from hushcube.diagnosis.sample import Sample
from hushcube.diagnosis.shared_stripes import fit_shared, scene_axes, seems_striped, step_sums
from hushcube.diagnosis.stripes import are_dense, find_offsets, gain_sums, with_gains
from hushcube.noise.lines import Stripes, remove_stripes
from hushcube.noise.predictor import Predictor
from hushcube.scene.tiles import Scene, Tile
from hushcube.tiling.threads import in_threads

_PASSES = 3


def with_stripes(scene: Scene, profiles: list[Profile], faults: Faults, model: Predictor) -> Faults:
    """``faults`` with the stripes that the raw profiles show."""
    own = _own_stripes(profiles, faults, model)
    shared = [_shared_stripes(scene, profiles[axis], axis, own, faults, model) for axis in (0, 1)]
    if any(shared):
        faults = replace(faults, shared=tuple(filter(None, shared)))
        own = _own_stripes(measure_profiles(scene, faults.mend), faults, model)
    return replace(faults, stripes=own)


def _dead_flags(faults: Faults, axis: int, shape: tuple[int, ...]) -> Flags:
    return next((lines.dead for lines in faults.dead if lines.axis == axis), np.zeros(shape, bool))


def _own_stripes(profiles: list[Profile], faults: Faults, model: Predictor) -> tuple[Stripes, ...]:
    """Each band's own offsets, from profiles without those that ``faults`` has already."""
    earlier = {stripes.axis: stripes.offset for stripes in faults.stripes}

    def along(axis: int) -> Stripes | None:
        profile = replace(profiles[axis], means=profiles[axis].means + earlier.get(axis, 0))
        dead = _dead_flags(faults, axis, profile.roughness.shape)
        offset = find_offsets(profile, dead, model, sure=axis in earlier)
        return None if offset is None else Stripes(axis, offset, np.zeros(offset.shape), model.mean)

    return tuple(filter(None, in_threads(along, range(len(profiles)))))


def _shared_stripes(
    scene: Scene,
    profile: Profile,
    axis: int,
    own: tuple[Stripes, ...],
    faults: Faults,
    model: Predictor,
) -> Stripes | None:
    removed = next((s.offset for s in own if s.axis == axis), np.zeros(profile.roughness.shape))
    # Lines that all bands share could be a weave or crop rows, unless the sensor plainly stripes.
    if not are_dense(removed, model):
        return None
    # What they have in common with the scene was a guess, which the steps can better.
    axes = scene_axes(model)
    removed = removed - removed / model.sigma @ axes @ axes.T * model.sigma
    dead = _dead_flags(faults, axis, removed.shape)
    if not seems_striped(profile.bridged(dead), removed, model):
        return None
    others = (stripes for stripes in own if stripes.axis != axis)
    faults = replace(faults, stripes=(*others, Stripes(axis, removed, 0 * removed, model.mean)))
    shared = None

    def work(tile: Tile) -> Floats:
        values = faults.mend(tile)
        values = shared.remove(values, tile.window) if shared else values
        return step_sums(tile, values, axis, scene.shape, model, level=shared is not None)

    for _ in range(_PASSES):
        (sums,) = sum_lines(scene, lambda tile: [work(tile)], [axis])
        if not (shared := fit_shared(sums, axis, model, shared)):
            break
    return shared


def with_touch_ups(scene: Scene, faults: Faults, sample: Sample) -> tuple[Faults, Sample]:
    """Offsets measured anew without the impulses, and then gains. ``sample`` has been mended."""
    model, first = sample.model, faults
    # The offsets that have been removed, and the stripes as they are best known, by axis.
    removed = {stripes.axis: stripes.offset for stripes in faults.stripes}
    best: Sequence[Stripes] = faults.stripes

    def touch_ups() -> tuple[Stripes, ...]:
        return tuple(replace(s, offset=s.offset - removed.get(s.axis, 0)) for s in best)

    def mend(tile: Tile) -> Floats:
        values = sample.tiles[0].values if is_whole(scene) else first.mend(tile)
        return remove_stripes(values, tile.window, faults.touch_ups)

    law = faults.rounds[-1].law if faults.rounds else None
    striped = np.concatenate([stripes.bands for stripes in best])
    if faults.spikes or (law and np.isin(striped, law.bands).mean() > 0.2):
        found = {s.axis: s for s in _own_stripes(measure_profiles(scene, mend), faults, model)}
        # Stripes that are no longer found were the impulses' doing, and are put back.
        best = [
            *found.values(),
            *(replace(s, offset=0 * s.offset) for s in best if s.axis not in found),
        ]
        faults = replace(faults, touch_ups=touch_ups())
    axes = [stripes.axis for stripes in best]
    # Each further pass over a large scene would have to replace its impulses again.
    for _ in range(1 if faults.rounds and not is_whole(scene) else _PASSES):
        sums = sum_lines(
            scene, lambda tile: gain_sums(mend(tile), present(tile), model, axes), axes
        )
        gained = [
            with_gains(old, table, _dead_flags(faults, old.axis, old.gain.shape), model)
            for old, table in zip(best, sums, strict=True)
        ]
        if not any(gained):
            break
        best = [new or old for new, old in zip(gained, best, strict=True)]
        faults = replace(faults, touch_ups=touch_ups())
    mended = [remove_stripes(tile.values, tile.window, faults.touch_ups) for tile in sample.tiles]
    return faults, sample.holding(mended)
