"""References whose pattern the scene lacks, as when they were cropped from other columns.

Calibration would print that pattern on the scene. Their smooth part still gives the lamp's
spectrum and the level of the dark.
"""

import numpy as np
from scipy import ndimage

from hushcube.calibration.mean_frame import bridged
from hushcube.calibration.references import Reference
from hushcube.cube import Cube, Floats
from hushcube.tiling.windows import STRIP_SAMPLES

_FEWEST_DETECTORS, _FEWEST_LINES = 16, 8
# The smooth part is a parabola over so many detectors: of the logarithm, for the light.
_SPAN = 41
# A pattern that the scene has makes it rougher when it is left out, and never this much smoother.
_SMOOTHER = 0.85


def smooth_if_foreign(
    scene: Cube, axis: int, dark: Floats, response: Floats
) -> tuple[Floats, Floats] | None:
    """The smooth parts of the two frames, if they calibrate the scene better than the whole."""
    length = scene.shape[axis]
    if len(dark) < _FEWEST_DETECTORS or length < _FEWEST_LINES:
        return None
    count = min(max(STRIP_SAMPLES // 4 // dark.size, _FEWEST_LINES), length)
    first = (length - count) // 2
    lines = Reference("scene", scene, axis, slice(0, len(dark))).frames(first, first + count)
    mean, smooth = lines.mean(axis=0), (_smooth(dark), np.exp(_smooth(np.log(response))))

    def roughness(offset: Floats, gain: Floats) -> float:
        """In counts, from detector to detector and band to band, where a scene has least."""
        steps = np.diff(np.diff((mean - offset) / gain, 2, axis=0), axis=1)
        return float(np.nansum(np.abs(steps * smooth[1][1:-1, 1:])))

    return smooth if roughness(*smooth) < _SMOOTHER * roughness(dark, response) else None


def _smooth(frame: Floats) -> Floats:
    half = min(_SPAN, len(frame) - 1 + len(frame) % 2) // 2
    powers = np.vander(np.arange(-half, half + 1), 3)
    # Savitzky and Golay's weights: a row for each place within a span.
    weights, values = powers @ np.linalg.pinv(powers), np.nan_to_num(bridged(frame))
    middle = ndimage.correlate1d(values, weights[half], axis=0)[half:-half]
    ends = weights[:half] @ values[: 2 * half + 1], weights[half + 1 :] @ values[-2 * half - 1 :]
    return np.where(np.isnan(frame), np.nan, np.concatenate([ends[0], middle, ends[1]]))
