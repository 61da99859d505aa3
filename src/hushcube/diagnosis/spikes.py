"""Finding rare impulses. The fewer there are, the larger each must be: it could be a target."""

from dataclasses import replace

import numpy as np

from hushcube.cube import Array
from hushcube.diagnosis.profiles import spread
from hushcube.diagnosis.sample import Sample
from hushcube.noise.spikes import Fence, Spikes
from hushcube.scene.tiles import Scene

# Thresholds in deviations: where most bands have spikes, where a band has many, and elsewhere.
_COMMON, _MANY, _FEW = 4.2, 5.5, 20.0
_MANY_SPIKES = 25
# In widths of the range that holds nearly all of a band's values.
_FENCE = 10


def find_fence(scene: Scene, sample: Sample) -> Fence | None:
    ordered, skipped = np.sort(sample.spectra, axis=0), len(sample.spectra) // 500 + 1
    low, high = ordered[skipped], ordered[-1 - skipped]
    margin = np.where(high > low, _FENCE * (high - low), np.inf)
    fence = Fence(low - margin, high + margin)
    least, most = (scene.units.to_working(end) for end in (scene.validity.low, scene.validity.high))
    return fence if ((least < fence.low) | (most > fence.high)).any() else None


def find_spikes(sample: Sample, spared: Array) -> tuple[Spikes, Sample] | None:
    """The spikes outside the ``spared`` bands, and the sample without them."""
    # A coarsely quantised band has a spread of almost nothing.
    scale = np.maximum(spread(sample.glance[1][::5]), 0.3).astype(np.float32)
    scale[np.abs(scale - 1) < 0.15] = 1
    scale[spared] = scale[sample.patchy] = np.inf
    least = np.full(len(scale), _COMMON, np.float32)
    spikes = Spikes(sample.model, scale, sample.shot, least, share=np.zeros(len(scale)))
    tiles = [tile.values for tile in sample.tiles]
    found = [
        spikes.locate(v, scores) for v, (scores, _) in zip(tiles, sample.residuals, strict=True)
    ]
    bands = np.concatenate([part.places[2] for part in found])
    strengths = np.concatenate([part.strengths for part in found])
    counts, pixels = (
        np.bincount(bands[strengths > _MANY], minlength=len(scale)),
        sample.present.sum(),
    )
    if counts.sum() < _MANY_SPIKES or np.mean(counts > 5e-5 * pixels) <= 0.4:
        least = np.where(counts >= _MANY_SPIKES, _MANY, _FEW).astype(np.float32)
    share = np.bincount(bands[strengths > least[bands]], minlength=len(scale)) / pixels
    if not share.any():
        return None
    spikes = replace(spikes, threshold=least, share=share)
    return spikes, sample.holding(list(map(spikes.remove, tiles, found)))
