"""Sums along every column and every row of a scene, from one streamed pass."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from hushcube.cube import Array, Flags, Floats
from hushcube.noise.lines import DeadLines
from hushcube.scene.tiles import Scene, Tile
from hushcube.tiling.threads import in_threads, thread_count
from hushcube.tiling.windows import Window, strips

Result = TypeVar("Result")

_WHOLE_SAMPLES = 4_500_000
_STRIP_SAMPLES = 4_000_000


def is_whole(scene: Scene) -> bool:
    """Whether the scene is searched in one piece, which takes many copies of it."""
    return int(np.prod(scene.shape)) <= min(_WHOLE_SAMPLES, scene.room)


def over_strips(scene: Scene, work: Callable[[Tile], Result]) -> Iterator[tuple[slice, Result]]:
    """The rows of each strip and what ``work`` makes of it, in order, a few strips at a time."""
    if is_whole(scene):
        yield slice(None), work(scene.sample[0])
        return
    windows, step = strips(scene.shape, _STRIP_SAMPLES, multiple=2), thread_count()
    for start in range(0, len(windows), step):
        batch = windows[start : start + step]
        results = in_threads(lambda window: work(scene.read(window)), batch)
        yield from zip((window.slices[0] for window in batch), results, strict=True)


def sum_lines(
    scene: Scene, work: Callable[[Tile], list[Floats]], axes: Sequence[int] = (0, 1)
) -> list[Floats]:
    """Gather over the scene a strip's (m, lines, n) tables, one for the lines along each axis."""
    totals: list[Floats] = []
    for rows, tables in over_strips(scene, work):
        totals = totals or [
            np.zeros((len(table), scene.shape[1 - axis], table.shape[2]))
            for axis, table in zip(axes, tables, strict=True)
        ]
        for axis, total, table in zip(axes, totals, tables, strict=True):
            total[:, rows if axis else slice(None)] += table
    return totals


def present(tile: Tile) -> Flags | None:
    """Flags for the pixels with data, which broadcast over the tile; None if all have."""
    return None if tile.absent is None else ~tile.absent[..., None]


def line_sum(values: Floats, valid: Flags | None, axis: int) -> tuple[Floats, Array]:
    """The sum and the count of the valid samples along an axis, each as (lines, bands)."""
    total = (values if valid is None else values * valid).sum(axis=axis)
    count = values.shape[axis] if valid is None else valid.sum(axis=axis)
    return total, np.broadcast_to(np.asarray(count, np.float32), total.shape)


@dataclass(frozen=True, eq=False)
class Profile:
    """The lines that run along one axis."""

    # The mean and the number of valid samples, as (2, lines, bands).
    means: Floats
    counts: Floats
    # The mean absolute step along each line, as (lines, bands); NaN where too little is valid.
    roughness: Floats

    @property
    def count(self) -> Floats:
        count: Floats = self.counts.sum(axis=0)
        return count

    @property
    def mean(self) -> Floats:
        mean: Floats = (self.means * self.counts).sum(axis=0) / np.maximum(self.count, 1)
        return mean

    def bridged(self, dead: Flags) -> "Profile":
        """With the means of the (lines, bands) that are ``dead`` taken from the lines around."""
        means = self.means.copy()
        DeadLines(0, dead).bridge(means, Window.whole(means.shape))
        return replace(self, means=means)


def measure_profiles(scene: Scene, prepare: Callable[[Tile], Floats]) -> list[Profile]:
    """The profiles of the columns and of the rows of the prepared tiles."""

    def work(tile: Tile) -> list[Floats]:
        # Gaps hold predictions: fit for a mean, but too smooth to count as live.
        values, valid, tables = prepare(tile), present(tile), []
        if tile.gaps is not None:
            valid = ~tile.gaps if valid is None else valid & ~tile.gaps
        for axis in (0, 1):
            sums, counts = half_sums(values, present(tile), axis, tile.window, scene.shape)
            total, count = _step_sum(values, valid, axis, scene.shape[axis])
            tables.append(np.stack([*sums, total, *counts, count]))
        return tables

    profiles = []
    for sums in sum_lines(scene, work):
        means, counts = sums[:3] / np.maximum(sums[3:], 1), sums[3:]
        profiles.append(Profile(means[:2], counts[:2], np.where(counts[2] >= 7, means[2], np.nan)))
    return profiles


def half_sums(
    values: Floats, valid: Flags | None, axis: int, window: Window, shape: tuple[int, ...]
) -> tuple[Floats, Floats]:
    """A window's sums and counts in each half of the scene's lines, as (2, lines, bands).

    A stripe is the same in both halves, while noise and objects are not.
    """
    middle = max(shape[axis] // 2 - window.slices[axis].start, 0)
    halves = [_along(axis, 0, middle), _along(axis, middle, None)]
    sums = [line_sum(values[half], None if valid is None else valid[half], axis) for half in halves]
    return np.stack([total for total, _ in sums]), np.stack([count for _, count in sums])


def _step_sum(values: Floats, valid: Flags | None, axis: int, length: int) -> tuple[Floats, Array]:
    """Of the absolute steps along each line; a hundred or so from a long line are enough."""
    stride = max(length // 100, 2)
    first, second = _along(axis, 0, -1, stride), _along(axis, 1, None, stride)
    both = None if valid is None else valid[first] & valid[second]
    return line_sum(np.abs(values[second] - values[first]), both, axis)


def _along(axis: int, *ends: int | None) -> tuple[slice, ...]:
    return (slice(None),) * axis + (slice(*ends),)


def running_median(table: Floats, reach: int) -> Floats:
    """Across the lines of a (lines, bands) table."""
    padded = np.pad(table.astype(np.float32), ((reach, reach), (0, 0)), mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1, axis=0)
    return np.sort(windows, axis=-1)[..., reach].astype(float)


def spread(values: Floats, axis: int = 0) -> Floats:
    """The deviation of zero-mean Gaussian values, whatever outliers lie among them."""
    deviation: Floats = 1.4826 * np.median(np.abs(values), axis=axis)
    return deviation
