"""The cubes of a comparison, and the noisy cases made from them."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Floats
from hushcube.errors import InputError
from hushcube.metrics.pair import Pair
from hushcube.noise import NoiseModel
from hushcube.quota import granted_memory
from hushcube.scene.validity import find_validity
from hushcube.studies.comparison.protocol import Protocol
from hushcube.tiling.windows import Window, strips

# The noise cases that are not simulated.
STORED, OWN = "stored", "as recorded"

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
    # The stored value that was scaled to 1, if the cube was simply divided by one.
    peak: float | None

    def facts(self) -> dict[str, Any]:
        shape = (*self.noisy.shape[:2], self.source.shape[2])
        return {"shape": shape, "bands": self.numbers.tolist(), "peak": self.peak}


@dataclass(frozen=True, eq=False)
class Subject:
    name: str
    cube: Cube
    # A noisy version of it, if one is stored.
    stored: Cube | None
    protocol: Protocol

    @property
    def window(self) -> Window:
        rows, cols, _ = self.cube.shape
        if self.protocol.turned_crop is None:
            return Window.whole(self.cube.shape)
        # The turn makes the last column the first row, which matters where the margin is odd.
        top, bottom, left, right = Window(0, cols, 0, rows).centre(self.protocol.turned_crop)
        return Window(left, right, cols - bottom, cols - top)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of what is compared."""
        rows, cols = self.window.shape[:: -1 if self.protocol.turned_crop else 1]
        return rows, cols, self.cube.shape[2]

    def check(self) -> None:
        """Refuse now what would otherwise stop the comparison halfway."""
        shape = self.cube.shape
        if self.stored is not None and self.stored.shape != shape:
            raise InputError(
                f"{self.name} has shape {shape} but its noisy version {self.stored.shape}: "
                "pair each clean cube with its own noisy one"
            )
        if 4 * _COPIES * math.prod(self.shape) > granted_memory():
            raise InputError(
                f"{self.name} is too large to compare methods on in this machine's memory: "
                "take a part of it, as with --window 0:512,0:512"
            )
        if self.stored is not None and _equal(self.cube, self.stored):
            raise InputError(
                f"the noisy version of {self.name} is the clean cube itself: if one file holds "
                "both, name them, as with --variable gt --noisy-variable input"
            )

    def cases(
        self, models: Sequence[NoiseModel], seeds: Sequence[int], peak: float | None
    ) -> Iterator[Case]:
        pair = Pair(self.stored or self.cube, self.cube)
        numbers = np.flatnonzero(~pair.left_out_bands)
        turns, scale = int(self.protocol.turned_crop is not None), self.protocol.scale
        stored, clean = (
            np.rot90(block, turns).take(numbers, 2) for block in pair.read(self.window)
        )
        if np.isnan(clean).all():
            raise InputError(f"{self.name} holds no valid sample: check its nodata value and mask")
        wavelengths = None if self.cube.wavelengths is None else self.cube.wavelengths[numbers]
        noisy = Cube(stored, wavelengths, self.cube.wavelength_units)
        if not models and self.stored is None:
            if (absent := find_validity(noisy).absent(Window.whole(stored.shape))) is not None:
                stored[absent] = np.nan
            yield Case(self.name, OWN, None, noisy, None, self.cube, numbers, None)
            return
        peak = pair.peak(peak) if scale == "peak" else None
        low, span = _ranges(clean, scale) if peak is None else (0, peak)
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


def _equal(one: Cube, other: Cube) -> bool:
    parts = (window.slices for window in strips(one.shape))
    return all(np.array_equal(one.data[at], other.data[at], equal_nan=True) for at in parts)


def _ranges(clean: Floats, scale: str) -> tuple[Floats, Floats]:
    axes = (0, 1) if scale == "bands" else None
    low, high = np.fmin.reduce(clean, axes), np.fmax.reduce(clean, axes)
    return low, np.where(high > low, high - low, 1)
