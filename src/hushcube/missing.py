"""The samples that a cube itself marks as missing."""

import numpy as np
from numpy.typing import DTypeLike

from hushcube.cube import Array, Cube, Flags, Floats
from hushcube.tiling.windows import Window


def declared_missing(cube: Cube, stored: Array, window: Window) -> Flags | None:
    """True where ``stored``, the samples of ``window``, is NaN, infinite, nodata or masked.

    None where nothing is missing. Bad bands are not included: see ``cube.good_bands``.
    """
    found = []
    if stored.dtype.kind == "f":
        found.append(~np.isfinite(stored))
    if cube.nodata is not None and np.isfinite(cube.nodata):
        # A Python number is compared in the stored type, where -0.01 is what the file holds.
        whole = stored.dtype.kind in "iu" and cube.nodata == int(cube.nodata)
        with np.errstate(over="ignore"):
            found.append(stored == (int(cube.nodata) if whole else float(cube.nodata)))
    if cube.mask is not None:
        found.append(np.broadcast_to(np.asarray(cube.mask[window.slices], bool), stored.shape))
    found = [flags for flags in found if flags.any()]
    if not found:
        return None
    missing: Flags = found[0].copy()
    for flags in found[1:]:
        missing |= flags
    return missing


def read_with_nan(cube: Cube, window: Window, least: DTypeLike = np.float32) -> Floats:
    """The samples as floats of at least this type, with NaN where they are declared missing."""
    stored = np.asarray(cube.data[window.slices])
    values: Floats = stored.astype(np.result_type(stored.dtype, least))
    if (missing := declared_missing(cube, stored, window)) is not None:
        values[missing] = np.nan
    return values
