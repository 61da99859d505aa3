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
# Over the sample's side, how far noise alone moves the ratio of two axes' remainders. Set so that
# no training scene, nor any strip of one, is doubted as it lies.
_CHANCE = 3


def warn_if_misplaced(cube: Cube) -> None:
    """Say so if nothing states the band axis, and both shape and values point to another."""
    details = cube.source.details if cube.source else {}
    is_bare = cube.source is None and cube.interleave is None and cube.wavelengths is None
    candidates = [axis for axis in (0, 1) if _has_likelier_shape(cube.shape, axis)]
    if (
        not candidates
        or min(cube.shape) < _FEWEST_BANDS
        or not (is_bare or details.get("bands assumed"))
    ):
        return
    remainders, margin = _remainders(_sample(cube)), 1 + _CHANCE / _side_of_sample(cube.shape)
    is_plain = [margin * remainders[axis] < np.delete(remainders, axis).min() for axis in range(3)]
    # So few cubes have as many bands as columns that their values must then speak for them.
    is_suspect = cube.shape[1] == cube.shape[2] and not is_plain[2]
    found = [axis for axis in candidates if is_plain[axis] or is_suspect]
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
    return is_squarer and short >= _SMALLEST_PICTURE


def _side_of_sample(shape: tuple[int, ...]) -> int:
    return min(_SAMPLED_SIDE, *shape)


def _sample(cube: Cube) -> Array:
    """Equally many samples along each axis, so that noise weighs the same on each."""
    count, picks = _side_of_sample(cube.shape), []
    for side in cube.shape:
        step = min(side, _WIDEST_SPAN) // count
        first = (side - step * (count - 1)) // 2
        picks.append(slice(first, first + step * (count - 1) + 1, step))
    sample = np.asarray(cube.data[tuple(picks)], float)
    valid = np.isfinite(sample) & (sample != cube.nodata)
    largest = np.abs(sample[valid]).max(initial=0) or 1
    return np.where(valid, sample / largest, 0)


def _remainders(sample: Array) -> Array:
    """For each axis, the energy that a few patterns along it leave unexplained.

    Spectra are mixtures of a few, where the rows and columns of a picture all differ.
    """
    count = len(sample)
    unfolded = [np.moveaxis(sample, axis, 0).reshape(count, -1) for axis in range(3)]
    energies = np.linalg.svd(unfolded, compute_uv=False) ** 2
    # Rounding leaves a little of even an exact mixture.
    return np.asarray(energies[:, max(count // 6, 1) :].sum(1) + 1e-12 * energies.sum(1))
