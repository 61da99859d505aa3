"""What the survey and the tiles ask of a fault.

A fault is a module with a function ``detect(evidence)``. It returns a ``Correction`` if the scene
shows the fault beyond chance, and otherwise None.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hushcube.cube import Array, Floats
from hushcube.scene.naming import BandNames, name_bands
from hushcube.scene.tiles import Tile, Units


class Finding(NamedTuple):
    """An entry of ``Survey.as_dict``, and the same in words. Entries of one key add up."""

    key: str
    data: Any
    # What was found, and what ``denoise`` does about it.
    what: str
    action: str
    # The cube's bands that have it; none if it is not a matter of single bands.
    bands: Sequence[int] = ()

    def sentence(self, name: BandNames = name_bands, action: bool = True) -> str:
        where = f" in {name(self.bands)}" if self.bands else ""
        return f"{self.what}{where}: {self.action}." if action else f"{self.what}{where}."


@dataclass(frozen=True, eq=False)
class Legend:
    """From the bands and units of the tiles to those of the user's cube."""

    bands: int
    usable: Array
    units: Units

    def numbers(self, bands: Array) -> list[int]:
        return [int(number) for number in self.usable[bands]]

    def per_band(self, values: Floats, bands: Array | slice = slice(None)) -> Floats:
        """``values`` in their places among all the cube's bands, with 0 in the others."""
        full = np.zeros(self.bands)
        full[self.usable[bands]] = values
        return full


class Correction(ABC):
    """Frozen and picklable. It gives the same values however the scene is cut into tiles."""

    @property
    def halo(self) -> int:
        """The pixels of context that ``apply`` needs on each side."""
        return 0

    @property
    def noise_reach(self) -> int:
        """How many pixels apart noise may still be shared."""
        return 1

    @property
    def sigma(self) -> Floats | None:
        """The noise that it leaves in each band, where only the correction can know."""
        return None

    def own_noise(self, sigma: Floats) -> Floats:
        """The noise of each band's good samples, from that of the values that it hands on."""
        return sigma

    @abstractmethod
    def apply(self, tile: Tile) -> Tile:
        """A new tile, made with ``Tile.replaced``, ``destriped`` or ``transformed``."""

    @abstractmethod
    def finding(self, legend: Legend) -> Finding | None: ...


@dataclass(frozen=True, eq=False)
class LeftAlone(Correction):
    """Something that could be a fault or the scene. The scene wins, and the user is told."""

    what: str
    remedy: str
    bands: Array | None = None

    def apply(self, tile: Tile) -> Tile:
        return tile

    def finding(self, legend: Legend) -> Finding:
        bands = [] if self.bands is None else legend.numbers(self.bands)
        data = [f"{self.what} in {name_bands(bands)}" if bands else self.what]
        action = f"seen and left. {self.remedy.removesuffix('.')}"
        return Finding("left_alone", data, self.what[0].upper() + self.what[1:], action, bands)


@dataclass(frozen=True, eq=False)
class Chain:
    """A scene's corrections, in order. The survey's sample and the tiles get the same one."""

    corrections: tuple[Correction, ...] = ()

    def __bool__(self) -> bool:
        return not all(isinstance(correction, LeftAlone) for correction in self.corrections)

    @property
    def halo(self) -> int:
        return sum(correction.halo for correction in self.corrections)

    @property
    def noise_reach(self) -> int:
        return max((correction.noise_reach for correction in self.corrections), default=1)

    @property
    def sigma(self) -> Floats | None:
        """The noise that is left in each band, from the last correction that knows it."""
        known = [step.sigma for step in self.corrections if step.sigma is not None]
        return known[-1] if known else None

    def apply(self, tile: Tile) -> Tile:
        for correction in self.corrections:
            tile = correction.apply(tile)
        return tile
