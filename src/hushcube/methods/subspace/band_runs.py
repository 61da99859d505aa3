"""Runs of adjacent bands that hold too much energy, of whatever shape.

The basis takes the smooth part of a gas's lines, and the ripple that it leaves fits no single bump.
"""

import numpy as np
from scipy import ndimage, special

from hushcube.compiled import kernel
from hushcube.cube import Array, Floats
from hushcube.stats.limits import quantile, spaced, spread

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
    sample = _energies(np.ascontiguousarray(spaced(cells, _CALIBRATION_CELLS)))
    usual = np.maximum(quantile(sample, 0.5), _LEAST_ENERGY)
    # The cube root of a chi-squared variable is close to normal (Wilson and Hilferty 1931).
    scatter = max(spread(np.cbrt(sample[:, ::4] / usual[::4]).ravel() - 1), (2 / 9 / RUN) ** 0.5)
    # Runs a third of their length apart are nearly separate tests.
    limits = 1 - scatter * special.ndtri(chances * RUN / (3 * bands))
    energies = _energies(cells)
    energies /= usual
    loud = np.flatnonzero(energies.max(axis=1) > limits**3)
    excess = (np.cbrt(energies[loud]) / limits[loud, None] - 1) / _RAMP
    # From each run's first band to its middle.
    excess = np.pad(excess.clip(0, 1).astype(np.float32), ((0, 0), ((RUN - 1) // 2, RUN // 2)))
    return loud, ndimage.maximum_filter1d(excess, RUN, axis=1)


@kernel(fastmath=True)
def _energies(cells: Floats) -> Floats:
    """The mean square of each run that lies within the spectrum."""
    count, bands = cells.shape
    energies, squares = np.empty((count, bands - RUN + 1), np.float32), np.empty(bands, np.float32)
    for cell in range(count):
        for band in range(bands):
            squares[band] = cells[cell, band] ** 2 / np.float32(RUN)
        for first in range(bands - RUN + 1):
            energy = np.float32(0)
            for band in range(RUN):
                energy += squares[first + band]
            energies[cell, first] = energy
    return energies
