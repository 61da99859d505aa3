"""Adaptive non-local means on the cube as a volume (Manjón et al. 2010, Gaussian form)."""

from dataclasses import dataclass, replace

import numpy as np

from hushcube.cube import Floats
from hushcube.errors import OptionError
from hushcube.methods.contract import Footprint, Plan
from hushcube.methods.limits import require
from hushcube.methods.table import find_method
from hushcube.stats.statistics import Statistics

# The orthogonal, nearly symmetric filters of Abdelnour and Selesnick (2001).
_A, _B, _C = 0.08838834764832, 0.695879989034, 0.01122679215254
LOW_PASS = (0, 0, -_A, _A, _B, _B, _A, -_A, _C, _C)
HIGH_PASS = (-_C, _C, _A, _A, -_B, _B, -_A, -_A, 0, 0)
_WAVELET_REACH = 7


def plan(statistics: Statistics, *, search: int = 3, blocks: tuple[int, int] = (1, 2)) -> Plan:
    """Average similar 3-D blocks, at a noise level measured locally, with two block sizes.

    Args:
        search: How far to look for similar blocks along each axis. The time grows with its cube.
        blocks: The radii of the small blocks, which give the coarse detail, and of the large ones,
            which give the finest.
    """
    require("search", search, 1, 7)
    for radius in blocks:
        require("a block radius", radius, 1, 5)
    if blocks[0] > blocks[1]:
        raise OptionError(f"give the smaller block radius first: blocks={blocks[1]},{blocks[0]}")
    low = min(float(tile.min()) for tile in statistics.sample)
    high = max(float(tile.max()) for tile in statistics.sample)
    return Anlm3d(search, blocks, low, high, float(statistics.sigma.min()))


@dataclass(frozen=True)
class Anlm3d(Plan):
    search: int
    blocks: tuple[int, int]
    low: float
    high: float
    # The original's tests for "next to zero" are absolute; they are made in this unit.
    unit: float

    def __call__(self, tile: Floats) -> Floats:
        from hushcube.methods.anlm3d_filter import filter_volume

        volume = (tile - np.float32(self.low)) / np.float32(self.unit)
        peak = (self.high - self.low) / self.unit
        result = mix_subbands(*filter_volume(volume, peak, self.search, self.blocks))
        # A large scene may go below the minimum of its sample.
        np.maximum(result, np.minimum(volume, 0, out=volume), out=result)
        result *= self.unit
        result += self.low
        return result

    def footprint(self) -> Footprint:
        halo = _WAVELET_REACH + self.search + 2 * self.blocks[1] + 1
        return replace(find_method("anlm3d").footprint, halo=halo + halo % 2)


def mix_subbands(coarse: Floats, fine: Floats) -> Floats:
    """``coarse``, with the wavelet sub-bands of ``fine`` that are high-pass along 2 or 3 axes."""
    import pywt

    wavelet = pywt.Wavelet(filter_bank=(LOW_PASS[::-1], HIGH_PASS[::-1], LOW_PASS, HIGH_PASS))
    subbands = pywt.dwtn(np.subtract(fine, coarse, out=fine), wavelet, "zero")
    subbands = {name: values for name, values in subbands.items() if name.count("d") >= 2}
    rows, cols, bands = coarse.shape
    coarse += pywt.idwtn(subbands, wavelet, "zero")[:rows, :cols, :bands]
    return coarse
