"""Noticing that the bands of an array without labels are not on its last axis."""

import logging

import numpy as np

from hushcube.cube import Array, Cube

log = logging.getLogger(__name__)

_SAMPLED_SIDE = 32
# Of a larger array only the middle is read.
_WIDEST_SPAN = 512
# A narrow strip of a scene with few bands would pass for a smaller picture than this.
_SMALLEST_PICTURE = 32
_FEWEST_BANDS = 4
# Ratios of variances, set so that no training scene, nor any strip of one, is doubted as it lies.
_PLAINLY_A_PICTURE = 2
_PLAINLY_A_SPECTRUM = 10


def warn_if_misplaced(cube: Cube) -> None:
    """Say so if nothing states the band axis, and both shape and values point to another."""
    details = cube.source.details if cube.source else {}
    is_bare = cube.source is None and cube.interleave is None and cube.wavelengths is None
    candidates = [axis for axis in (0, 1) if _has_likelier_shape(cube.shape, axis)]
    if not candidates or not (is_bare or details.get("bands assumed")):
        return
    sample = np.asarray(cube.data[tuple(map(_spread_over, cube.shape))], float)
    with np.errstate(invalid="ignore", over="ignore"):
        valid = np.isfinite(sample) & (sample != cube.nodata)
        filled = np.where(valid, sample, sample[valid].mean() if valid.any() else 0)
        found = [axis for axis in candidates if _holds_bands(filled, axis)]
        # So few cubes have as many bands as columns that their values must then speak for them.
        if cube.shape[1] == cube.shape[2] and not _holds_bands(filled, 2):
            found = found or candidates
    if found:
        log.warning(
            "this array is taken to have %d bands, but its shape and values suggest %d, "
            "on axis %d: say which with --band-axis (band_axis= in Python)",
            cube.shape[2],
            cube.shape[found[0]],
            details.get("order", (0, 1, 2)).index(found[0]),
        )


def _has_likelier_shape(shape: tuple[int, int, int], band_axis: int) -> bool:
    """As a rule, the sides of a picture are more alike than a side and a count of bands."""
    short, long = sorted(side for axis, side in enumerate(shape) if axis != band_axis)
    is_squarer = long / short < max(shape[:2]) / min(shape[:2])
    return is_squarer and short >= _SMALLEST_PICTURE and shape[band_axis] >= _FEWEST_BANDS


def _spread_over(side: int) -> slice:
    span = min(side, _WIDEST_SPAN)
    return slice((side - span) // 2, (side + span) // 2, -(-span // _SAMPLED_SIDE))


def _holds_bands(sample: Array, axis: int) -> bool:
    """By an analysis of variance in three factors.

    A picture is what two axes share once each one's profile is taken off, and the mean spectrum is
    the profile of the third.
    """
    centred = sample - sample.mean()
    profiles = [centred.mean(tuple({0, 1, 2} - {one}), keepdims=True) for one in range(3)]
    rest = centred - sum(profiles)
    along = [np.mean(profile**2) for profile in profiles]
    shared = [np.mean(rest.mean(one) ** 2) for one in range(3)]
    spectrum, picture = along.pop(axis), shared.pop(axis)
    # A column pattern in the bands is shared by two axes too, but is small beside their profiles.
    is_picture = picture > max(max(shared) * _PLAINLY_A_PICTURE, max(along) / _PLAINLY_A_PICTURE)
    return bool(is_picture or spectrum > _PLAINLY_A_SPECTRUM * max(*along, picture / 2))
