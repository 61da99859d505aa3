"""Runs of adjacent bands that hold too much energy, of whatever shape.

The basis takes the smooth part of a gas's lines, and the ripple that it leaves fits no single bump.
"""

import numpy as np
from scipy import ndimage, special

from hushcube.cube import Array, Floats
from hushcube.stats.limits import spaced, spread

# The bands in a run: enough for a few lines of one gas.
RUN = 22
# The filter passes some noise at a cell's scale, but an energy below this is a band's own oddity.
_LEAST_ENERGY = 0.4
_CALIBRATION_CELLS = 200
# In the cube root of the energy: a run counts in full once it passes its limit by this share.
_RAMP = 0.04


def loud_runs(cells: Floats, chances: Floats) -> tuple[Array, Floats]:
    """The (cells, bands) spectra that have such a run, and a weight of up to 1 for their bands.

    ``chances`` are those of a false alarm in each cell. The usual energy is that of most cells.
    """
    bands = cells.shape[1]
    energies = ndimage.uniform_filter1d(cells * cells, RUN, axis=1)
    sample = spaced(energies, _CALIBRATION_CELLS)
    usual = np.maximum(np.median(sample, axis=0), _LEAST_ENERGY)
    # The cube root of a chi-squared variable is close to normal (Wilson and Hilferty 1931).
    scatter = max(spread(np.cbrt(sample[:, ::4] / usual[::4]).ravel() - 1), (2 / 9 / RUN) ** 0.5)
    # Runs a third of their length apart are nearly separate tests.
    limits = 1 - scatter * special.ndtri(chances * RUN / (3 * bands))
    energies /= usual
    # A run that passes an end of the spectrum counts some bands twice.
    energies[:, : RUN // 2] = energies[:, bands - RUN // 2 + 1 :] = 0
    loud = np.flatnonzero(energies.max(axis=1) > limits**3)
    excess = (np.cbrt(energies[loud]) / limits[loud, None] - 1) / _RAMP
    return loud, ndimage.maximum_filter1d(excess.clip(0, 1).astype(np.float32), RUN, axis=1)
