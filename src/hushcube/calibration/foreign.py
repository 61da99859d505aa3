"""References whose pattern the scene lacks, as when they were cropped from other columns.

Calibration would print that pattern on the scene. Their smooth part still gives the lamp's
spectrum and the level of the dark.
"""

import numpy as np
from scipy import ndimage

from hushcube.calibration.frames import Frames
from hushcube.calibration.mean_frame import bridged
from hushcube.calibration.references import Reference
from hushcube.cube import Cube, Floats
from hushcube.stats.limits import normal_limit
from hushcube.tiling.windows import STRIP_SAMPLES

_FEWEST_DETECTORS, _FEWEST_LINES = 16, 8
# The smooth part is a parabola over so many detectors: of the logarithm, for the light.
_SPAN = 41
# A scene from the same detectors holds all of the pattern; one that holds less than this, none.
_LEAST_SHARE = 0.3
# The differences multiply the variance of white noise, and the standard error of a mean, by these.
_VARIANCE_GAIN, _ERROR_GAIN = 12, 2
# In standard deviations of the noise, whose own mean size is 0.8.
_LEAST_PATTERN = 1.2


def smooth_if_foreign(
    scene: Cube, axis: int, dark: Floats, response: Floats
) -> tuple[Floats, Floats] | None:
    """The smooth parts of the two frames, if the scene plainly lacks the rest."""
    length = scene.shape[axis]
    if len(dark) < _FEWEST_DETECTORS or length < _FEWEST_LINES:
        return None
    count = min(max(STRIP_SAMPLES // 4 // dark.size, _FEWEST_LINES), length)
    first = (length - count) // 2
    lines = Reference("scene", scene, axis, slice(0, len(dark))).frames(first, first + count)
    mean, smooth = lines.mean(axis=0), (_smooth(dark), np.exp(_smooth(np.log(response))))

    whole, left = (
        _roughness((mean - offset) / gain * smooth[1])
        for offset, gain in ((dark, response), smooth)
    )
    # What the references take from the scene, without their few hot elements.
    pattern = left - whole
    usual = np.isfinite(pattern)
    usual &= np.abs(pattern) < np.quantile(np.abs(pattern[usual]), 0.99) if usual.any() else False
    if not usual.any():
        return None
    held = left[usual] * np.sign(pattern[usual])
    chance = normal_limit(1) * _ERROR_GAIN * held.std() / np.sqrt(len(held))
    return smooth if held.mean() + chance < _LEAST_SHARE * np.abs(pattern[usual]).mean() else None


def has_pattern(frames: Frames) -> bool:
    """Whether the mean frame is plainly rougher than its noise, which one frame cannot show."""
    rough = np.ma.masked_invalid(_roughness(frames.mean))
    noise = np.sqrt(_VARIANCE_GAIN * frames.error[1:])
    return bool(
        noise.any() and rough.count() and np.abs(rough).mean() > _LEAST_PATTERN * noise.mean()
    )


def _roughness(frame: Floats) -> Floats:
    """Differences between detectors and between bands, which leave little of a scene."""
    return np.diff(np.diff(frame, 2, axis=0), axis=1)


def _smooth(frame: Floats) -> Floats:
    half = min(_SPAN, len(frame) - 1 + len(frame) % 2) // 2
    powers = np.vander(np.arange(-half, half + 1), 3)
    # Savitzky and Golay's weights: a row for each place within a span.
    weights, values = powers @ np.linalg.pinv(powers), np.nan_to_num(bridged(frame))
    middle = ndimage.correlate1d(values, weights[half], axis=0)[half:-half]
    ends = weights[:half] @ values[: 2 * half + 1], weights[half + 1 :] @ values[-2 * half - 1 :]
    return np.where(np.isnan(frame), np.nan, np.concatenate([ends[0], middle, ends[1]]))
