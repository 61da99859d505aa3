"""What the pipeline asks of a method.

A method is a module with one function, ``plan(statistics, *, option=default, ...)``. Its
keyword-only parameters are the method's options: their annotations parse ``--set``, and the
``Args:`` section of its docstring is their help.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from hushcube.cube import Flags, Floats
from hushcube.stats.probing import probed_variance


@dataclass(frozen=True)
class Footprint:
    """What a method needs around a tile, and how much memory it takes for it."""

    # Pixels of context on each side; None if every pixel may depend on every other.
    halo: int | None
    # Tiles start at multiples of this, so that strided work sees the same grid in each.
    align: int = 1
    # Peak working memory, input and output included, in float32 copies of the tile ...
    copies: float = 3.0
    # ... plus this many bytes for each pixel, whatever the band count.
    pixel_bytes: int = 0
    # What its libraries take once loaded, whatever the tile.
    fixed_bytes: int = 0


class Plan(ABC):
    """A picklable filter, with everything that needs the whole scene already settled."""

    @abstractmethod
    def __call__(self, tile: Floats) -> Floats:
        """Filter a finite float32 (rows, cols, bands) tile of any size, leaving it untouched."""

    def filter(self, tile: Floats) -> tuple[Floats, Flags | None]:
        """The filtered tile, and which of its samples passed with their noise."""
        return self(tile), None

    def error_variance(self, tile: Floats, sigma: Floats) -> Floats:
        """For each sample, the result's expected squared error over the noise's variance."""
        scale = sigma.astype(np.float32)[:, None, None]

        def on_planes(planes: Floats) -> Floats:
            result = self(np.ascontiguousarray(np.moveaxis(planes * scale, 0, 2)))
            return np.moveaxis(result, 2, 0) / scale

        return np.moveaxis(probed_variance(on_planes, np.moveaxis(tile, 2, 0) / scale), 0, 2)

    def expected_error(self) -> float | None:
        """The mean of ``error_variance`` over the scene, if the plan has estimated it."""
        return None

    def settings(self) -> dict[str, object]:
        """The choices made for the user, as they go into the output's history."""
        return {}

    def footprint(self) -> Footprint | None:
        """Replaces the table's footprint where it depends on the options."""
        return None
