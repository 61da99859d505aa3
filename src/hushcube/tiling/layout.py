"""How large the tiles are, and how many are filtered at once, under a memory budget."""

import math
from dataclasses import dataclass

from hushcube.errors import OptionError
from hushcube.quota import granted_memory
from hushcube.tiling.threads import thread_count
from hushcube.tiling.windows import Window, even_size, grid, round_up

# Python, its libraries and the survey's sample. A constant, so that runs repeat exactly.
BASE_BYTES = 260_000_000
# What one thread of a streamed pass holds.
_STRIP_BYTES = 150_000_000
_LEAST_BYTES = BASE_BYTES + _STRIP_BYTES // 2
# The most that the search for faults holds for each sample that it looks at.
_SURVEY_BYTES = 30
# Overlap on each side of the tiles of a method that has no finite halo.
BLEND_HALO = 12
# Past this side a local method gains nothing from larger tiles, and the cache loses.
_LARGEST_SIDE = 520
# Nor does a tile of many bands gain from more samples, once its margin is a small part of it.
_TILE_SAMPLES = 12_000_000
_SMALLEST_SIDE = 16
# A tile's width over its height.
_ASPECT = 3


def memory_budget(memory: int | str | None) -> int:
    """Bytes from ``2_000_000_000`` or ``"2GB"``; by default a quarter of what we may use."""
    if memory is None:
        granted = granted_memory()
        return max(granted // 4, min(granted * 9 // 10, 1_000_000_000), _LEAST_BYTES)
    from dask.utils import parse_bytes

    try:
        budget = int(parse_bytes(memory))
    except (ValueError, OverflowError):
        raise OptionError(f"cannot read {memory!r} as memory: write it like 1GB or 800MB") from None
    if budget < _LEAST_BYTES:
        raise OptionError(f"memory of {memory} is too little to start with: give 400MB or more")
    return budget


def survey_room(budget: int) -> int:
    """How many samples the survey may work on at once."""
    return (budget - BASE_BYTES) // _SURVEY_BYTES


def streaming_threads(budget: int) -> int:
    return max((budget - BASE_BYTES) // _STRIP_BYTES, 1)


@dataclass(frozen=True)
class Layout:
    """A grid of windows, each of which is filtered with ``halo`` pixels of context."""

    shape: tuple[int, ...]
    height: int
    width: int
    halo: int
    # Whether neighbours disagree in their overlap, and must be faded into each other.
    blends: bool
    workers: int

    @property
    def windows(self) -> list[Window]:
        return grid(self.shape, self.height, self.width)

    def context(self, window: Window) -> Window:
        return window.grown(self.halo, self.shape)


def lay_out(
    shape: tuple[int, ...], *, budget: int, pixel_bytes: float, halo: int | None, align: int
) -> Layout:
    """The largest tiles that fit. ``halo`` is None for a method that looks at the whole tile."""
    rows, cols = shape[:2]
    pixels = (budget - BASE_BYTES) / pixel_bytes
    if rows * cols <= (pixels if halo is None else min(pixels, _LARGEST_SIDE**2)):
        return Layout(shape, rows, cols, 0, blends=False, workers=1)
    margin = round_up(BLEND_HALO if halo is None else halo, align)
    smallest = round_up(max(_SMALLEST_SIDE, 2 * margin), align)
    least = min(smallest + 2 * margin, rows) * min(smallest + 2 * margin, cols)
    if least > pixels:
        raise OptionError(
            f"the memory limit is too low for this method on {shape[2]} bands: "
            f"raise it by {math.ceil((least - pixels) * pixel_bytes / 1e6)}MB or more"
        )
    # More workers mean smaller tiles: stop before halos are most of the work.
    roomy = max(6 * margin, 96) ** 2
    workers = 1 if halo is None else max(min(thread_count(), int(pixels // roomy)), 1)
    area = (
        pixels / workers
        if halo is None
        else min(
            pixels / workers, _LARGEST_SIDE**2, max(_TILE_SAMPLES // shape[2], (20 * margin) ** 2)
        )
    )
    # Most files are read and written by whole lines, once for each tile across.
    side = max(math.isqrt(int(area * (1 if halo is None else _ASPECT))), int(area // rows))
    side = min(side, int(area // min(smallest + 2 * margin, rows)))
    width = _even_part(cols, side, margin, align, smallest)
    reach = int(area // min(width + 2 * margin, cols))
    height = _even_part(rows, reach, margin, align, smallest)
    return Layout(shape, height, width, margin, blends=halo is None, workers=workers)


def _even_part(length: int, reach: int, margin: int, align: int, smallest: int) -> int:
    """Split ``length`` into the fewest equal parts that, with their margins, are within reach."""
    if length <= reach:
        return length
    most = max((reach - 2 * margin) // align * align, smallest)
    return max(even_size(length, most, align), smallest)
