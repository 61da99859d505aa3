"""The plan that the tensor methods share: rescale the bands, then decompose block by block."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hushcube.cube import Floats
from hushcube.methods.contract import Plan
from hushcube.tiling.windows import even_size, grid

# Ranks grow with the side of an image, so one decomposition of a large scene costs more per pixel.
BLOCK_SIDE = 512
# Noise within this factor of the median band's counts as equal to it.
_EVEN_NOISE = 1.25


def noise_scale(sigma: Floats) -> Floats:
    """Divisors that bring each band's noise near 1, for methods that assume it equal in all.

    They are one number where the noise is about even, which leaves such a method as published.
    """
    ratio = sigma / np.median(sigma)
    weights = ratio / np.clip(ratio, 1 / _EVEN_NOISE, _EVEN_NOISE)
    scale: Floats = weights * np.sqrt(np.mean((sigma / weights) ** 2))
    return scale


@dataclass(frozen=True, eq=False)
class Blockwise(Plan):
    """Applies ``approximate`` to ``(block - offset) / scale``, and undoes the rescaling."""

    # It may overwrite its argument.
    approximate: Callable[[Floats], Floats]
    offset: Floats | None = None
    scale: Floats | None = None
    # None keeps the tile whole, as ranks that the user gave are meant for the whole image.
    side: int | None = BLOCK_SIDE
    chosen: dict[str, object] = field(default_factory=dict)

    def __call__(self, tile: Floats) -> Floats:
        if self.side is None or max(tile.shape[:2]) <= self.side:
            return self._filter(tile)
        height, width = (even_size(length, self.side) for length in tile.shape[:2])
        result = np.empty_like(tile)
        for window in grid(tile.shape, height, width):
            result[window.slices] = self._filter(tile[window.slices])
        return result

    def settings(self) -> dict[str, object]:
        return self.chosen

    def _filter(self, block: Floats) -> Floats:
        offset = np.float32(0) if self.offset is None else self.offset.astype(np.float32)
        scale = None if self.scale is None else self.scale.astype(np.float32)
        block = np.subtract(block, offset, order="C")
        if scale is not None:
            block /= scale
        result = np.ascontiguousarray(self.approximate(block), np.float32)
        if scale is not None:
            result *= scale
        result += offset
        return result
