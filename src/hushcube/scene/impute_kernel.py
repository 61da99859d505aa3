"""The Gaussian conditional mean of each pixel's missing bands."""

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Flags, Floats


@kernel(fastmath={"reassoc", "contract"})
def condition(spectra: Floats, gaps: Flags, mean: Floats, precision: Floats) -> None:
    pixels, bands = spectra.shape
    holes, count = np.zeros(bands, np.int64), 0
    factor = np.zeros((bands, bands))
    centred, solution = np.zeros(bands), np.zeros(bands)
    for pixel in range(pixels):
        found, same = 0, True
        for band in range(bands):
            if gaps[pixel, band]:
                same = same and found < count and holes[found] == band
                holes[found] = band
                found += 1
        if found == 0:
            continue
        # Gaps come in runs, so the last pixel's Cholesky factor often serves again.
        if not (same and found == count):
            count = found
            for i in range(count):
                for j in range(i + 1):
                    total = precision[holes[i], holes[j]]
                    for k in range(j):
                        total -= factor[i, k] * factor[j, k]
                    if i == j:
                        factor[i, i] = np.sqrt(max(total, 1e-14 * precision[holes[i], holes[i]]))
                    else:
                        factor[i, j] = total / factor[j, j]
        for band in range(bands):
            centred[band] = 0.0 if gaps[pixel, band] else spectra[pixel, band] - mean[band]
        for i in range(count):
            total = 0.0
            for band in range(bands):
                total -= precision[holes[i], band] * centred[band]
            for k in range(i):
                total -= factor[i, k] * solution[k]
            solution[i] = total / factor[i, i]
        for i in range(count - 1, -1, -1):
            solution[i] /= factor[i, i]
            for k in range(i):
                solution[k] -= factor[i, k] * solution[i]
            spectra[pixel, holes[i]] = mean[holes[i]] + solution[i]
