"""The cubes of a comparison, and the noisy cases made from them."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hushcube.cube import Array, Cube, Floats
from hushcube.errors import InputError, OptionError
from hushcube.metrics.pair import Pair
from hushcube.noise import NoiseModel
from hushcube.quota import granted_memory
from hushcube.scene.validity import find_validity
from hushcube.tiling.windows import Window

# The noise cases that are not simulated.
STORED, OWN = "stored", "as recorded"
SCALES = ("peak", "bands")

# A comparison holds about eight copies of a cube, and the global methods as many again.
_COPIES = 16


@dataclass(frozen=True, eq=False)
class Case:
    """Float32 samples of the good bands, with NaN where they are missing."""

    name: str
    noise: str
    seed: int | None
    noisy: Cube
    # None for a real cube.
    clean: Floats | None
    # The cube as given, and the numbers in it of the bands that are compared.
    source: Cube
    numbers: Array
    # The stored value that was scaled to 1; None if each band has its own, or none was.
    peak: float | None


@dataclass(frozen=True, eq=False)
class Subject:
    name: str
    cube: Cube
    # A noisy version of it, if one is stored.
    stored: Cube | None

    def check(self, band: int | None) -> None:
        """Refuse now what would otherwise stop the comparison halfway."""
        shape = self.cube.shape
        if self.stored is not None and self.stored.shape != shape:
            raise InputError(
                f"{self.name} has shape {shape} but its noisy version {self.stored.shape}: "
                "pair each clean cube with its own noisy one"
            )
        if band is not None and not 0 <= band < shape[2]:
            raise OptionError(f"{self.name} has no band {band}: choose from 0 to {shape[2] - 1}")
        if 4 * _COPIES * math.prod(shape) > granted_memory():
            raise InputError(
                f"{self.name} is too large to compare methods on in this machine's memory: "
                "take a part of it, as with --window 0:512,0:512"
            )

    def cases(
        self, models: Sequence[NoiseModel], seeds: Sequence[int], scale: str, peak: float | None
    ) -> Iterator[Case]:
        pair = Pair(self.stored or self.cube, self.cube)
        numbers = np.flatnonzero(~pair.left_out_bands)
        whole = Window.whole(pair.shape)
        stored, clean = (block.take(numbers, 2) for block in pair.read(whole))
        if np.isnan(clean).all():
            raise InputError(f"{self.name} holds no valid sample: check its nodata value and mask")
        wavelengths = None if self.cube.wavelengths is None else self.cube.wavelengths[numbers]
        noisy = Cube(stored, wavelengths, self.cube.wavelength_units)
        if not models and self.stored is None:
            if (absent := find_validity(noisy).absent(whole)) is not None:
                stored[absent] = np.nan
            yield Case(self.name, OWN, None, noisy, None, self.cube, numbers, None)
            return
        peak = pair.peak(peak) if scale == "peak" else None
        low, span = _band_ranges(clean) if peak is None else (0, peak)
        clean = ((clean - low) / span).astype(np.float32, copy=False)
        if self.stored is not None:
            noisy = replace(noisy, data=((stored - low) / span).astype(np.float32, copy=False))
            yield Case(self.name, STORED, None, noisy, clean, self.cube, numbers, peak)
        for model in models:
            for seed in seeds:
                # By name, so that a cube's noise does not depend on which others take part.
                key = zlib.crc32(f"{self.name}/{model}".encode())
                data = model.apply(clean, np.random.default_rng([seed, key])).data
                data[np.isnan(clean)] = np.nan
                noisy = replace(noisy, data=data)
                yield Case(self.name, str(model), seed, noisy, clean, self.cube, numbers, peak)


def _band_ranges(clean: Floats) -> tuple[Floats, Floats]:
    low, high = np.fmin.reduce(clean, (0, 1)), np.fmax.reduce(clean, (0, 1))
    return low, np.where(high > low, high - low, 1)
