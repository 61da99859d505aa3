"""One pass over a reference's frames: each element's mean, its noise, and whether it saturates."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hushcube.calibration.references import Reference
from hushcube.cube import Array, Flags, Floats
from hushcube.stats.limits import ratio_limit, spaced
from hushcube.tiling.windows import STRIP_SAMPLES

# The median of so many evenly spread frames says what a frame should read.
_SAMPLED_FRAMES = 11
_FEWEST_FRAMES = 5
# In standard deviations. Further off lie cosmic rays, lost frames, and the edge of the tile.
_OUTLIER = 7
# A frame with this share of outliers is left out whole.
_SPOILT = 0.1
# With this share of its frames at the ceiling, an element's mean is low by 0.15 of its noise.
_SATURATED = 0.25
# A lamp's flicker and a tile's texture are shared by so many adjacent detectors, and noise is not.
_SHARED = 5


@dataclass(frozen=True, eq=False)
class Frames:
    """The arrays are (detectors, bands)."""

    count: int
    # NaN where no frame has a valid sample.
    mean: Floats
    # Between frames, outliers and all; 0 with a single frame.
    variance: Floats
    # The variance of the detector's own noise, in each band; None with a single frame.
    noise: Floats | None
    # Of the noise of adjacent detectors, besides what the whole line shares.
    correlation: float
    # Whether there are frames enough to show that whole lines do not flicker.
    steady: bool
    saturated: Flags
    # The share of the samples that were outliers.
    left_out: float

    @property
    def error(self) -> Floats:
        """The variance of the mean's noise in each band; 0 where it is unknown."""
        noise = np.zeros(self.mean.shape[1]) if self.noise is None else self.noise
        return np.asarray(np.nan_to_num(noise) / self.count)


def summarise_frames(reference: Reference) -> Frames:
    count = reference.length
    sample = np.concatenate(
        [reference.frames(at, at + 1) for at in spaced(np.arange(count), _SAMPLED_FRAMES)]
    )
    centre, reach = _expected(sample)
    top = _ceiling(sample)
    total, kept, squares, valid, high, steps, pairs = np.zeros((7, *centre.shape))
    step = max(STRIP_SAMPLES // 4 // centre.size, 8)
    for start in range(0, count, step):
        frames = reference.frames(start, start + step)
        errors = frames - centre
        usual, known = np.abs(errors) <= reach, np.isfinite(errors)
        usual[np.sum(known & ~usual, axis=(1, 2)) > _SPOILT * centre.size] = False
        total += np.sum(errors, axis=0, where=usual)
        squares += np.sum(errors**2, axis=0, where=known)
        kept, valid = kept + usual.sum(axis=0), valid + known.sum(axis=0)
        high += np.sum(frames >= top, axis=0)
        both = usual[1:] & usual[:-1] & (frames[1:] < top) & (frames[:-1] < top)
        steps += np.sum(_own_part(np.diff(errors, axis=0), both) ** 2, axis=0, where=both)
        pairs += both.sum(axis=0)
    shift, saturated = total / np.maximum(kept, 1), high >= np.maximum(_SATURATED * valid, 1)
    return Frames(
        count,
        centre + shift,
        np.maximum(squares - valid * shift**2, 0) / np.maximum(valid - 1, 1),
        _band_noise(steps / 2, pairs * ~saturated) if count > 1 else None,
        _correlation(sample),
        _is_steady(sample),
        saturated,
        float(1 - kept.sum() / max(valid.sum(), 1)),
    )


def is_full_scale(value: float) -> bool:
    """Whether it is the greatest count of 8 bits or more, at either end of a 16-bit word."""
    counts = {2**bits - 1 for bits in range(8, 33)}
    return value in counts | {2**16 - 2**spare for spare in range(1, 9)}


def _expected(sample: Floats) -> tuple[Floats, Floats]:
    """Each element's median, and in each band how far from it a sample may lie."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        centre = (np.nanmedian if np.isnan(sample).any() else np.median)(sample, axis=0)
        # The detectors that get most light are the noisiest, and set the limit for all.
        sizes = np.nanquantile(np.sort(np.abs(sample - centre), axis=0)[len(sample) // 2], 0.9, 0)
    # Too few frames cannot outvote one, and most samples of a quiet camera equal their median.
    reach = np.where((sizes > 0) & (len(sample) >= _FEWEST_FRAMES), _OUTLIER * sizes, np.inf)
    return centre, reach


def _ceiling(sample: Floats) -> float:
    """The count at which the camera saturates; infinite if these frames do not show it."""
    values = sample[np.isfinite(sample)]
    if not len(values):
        return np.inf
    top = values.max()
    below = values[values < top]
    at_top, beside = len(values) - len(below), np.count_nonzero(below == below.max(initial=-np.inf))
    noisy = bool((sample[0] != sample[-1])[np.isfinite(sample[0])].any())
    piled = noisy and at_top > beside + 3 * np.sqrt(beside) + 3
    return float(top) if piled or is_full_scale(top) else np.inf


def _correlation(sample: Floats) -> float:
    steps = np.nan_to_num(np.diff(sample, axis=0))
    # Signs, since a few blinking elements would outweigh all others (Sheppard's formula).
    signs = np.sign(steps - steps.mean(axis=1, keepdims=True))
    products = signs[:, 1:] * signs[:, :-1]
    return float(np.sin(np.pi / 2 * products.sum() / max(products.size, 1)))


def _is_steady(sample: Floats) -> bool:
    """Fisher's test: the means of the lines differ no more than their elements' noise explains."""
    errors = np.nan_to_num(sample - sample.mean(axis=0))
    count, detectors, bands = errors.shape
    between, within = np.mean(errors.mean(axis=1) ** 2, axis=0), np.mean(errors**2, axis=(0, 1))
    if count < _FEWEST_FRAMES or not within.any():
        return False
    ratio = np.mean(detectors * between[within > 0] / within[within > 0])
    return bool(ratio < ratio_limit(1, (count - 1) * bands, errors.size))


def _own_part(steps: Floats, valid: Flags) -> Floats:
    """Less what nearby detectors share, and scaled so that white noise keeps its variance."""
    steps = np.where(valid, steps, 0)
    if steps.shape[1] < _SHARED:
        return steps
    shared = ndimage.uniform_filter1d(steps, _SHARED, axis=1, mode="mirror")
    return np.asarray((steps - shared) / np.sqrt(1 - 1 / _SHARED))


def _band_noise(squares: Floats, counts: Array) -> Floats:
    """The mean over the detectors, in which no faulty one counts for much. NaN without any."""
    each = np.ma.masked_where(counts == 0, squares / np.maximum(counts, 1))
    capped = np.ma.minimum(each, _OUTLIER * each.mean(axis=0))
    return np.asarray(np.ma.filled(capped.mean(axis=0), np.nan))
