"""Stand-ins for missing samples, so that a filter only ever meets finite, plausible values."""

import numpy as np

from hushcube.cube import Flags, Floats


def fill_from_bands(values: Floats, gaps: Flags, mean: Floats, precision: Floats) -> None:
    """Set each gap, in place, to its expectation given the pixel's other bands."""
    from hushcube.scene.impute_kernel import condition

    bands = values.shape[-1]
    condition(
        values.reshape(-1, bands), np.ascontiguousarray(gaps).reshape(-1, bands), mean, precision
    )


def fill_from_neighbours(values: Floats, absent: Flags) -> None:
    """Mirror valid pixels into absent ones, in place: an edge of the data then acts as a border."""
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(absent, return_distances=False, return_indices=True)[:, absent]
    mirrored = np.clip(2 * nearest - np.nonzero(absent), 0, np.array(absent.shape)[:, None] - 1)
    source = np.where(absent[tuple(mirrored)], nearest, mirrored)
    values[absent] = values[tuple(source)]
