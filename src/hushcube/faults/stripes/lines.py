"""Parallel lines across an image, and sums of the steps between adjacent ones."""

import math
from dataclasses import dataclass

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Array, Flags, Floats
from hushcube.faults.evidence import Evidence
from hushcube.scene.tiles import Tile
from hushcube.tiling.windows import Window

# Each line is measured in so many blocks, whose scatter is the scene's share of their mean.
BLOCKS = 8
# The factors in which the scene's own steps outweigh the noise.
_LEADING = 6
_CELL = 4


@dataclass(frozen=True)
class Lines:
    """Lines along ``axis`` that move ``-slope`` pixels across for each pixel along."""

    axis: int
    slope: float = 0.0

    @classmethod
    def at(cls, degrees: float) -> "Lines":
        """Anticlockwise from the columns, with row 0 on top."""
        degrees = (degrees + 45) % 180 - 45
        if degrees <= 45:
            return cls(0, -math.tan(math.radians(degrees)))
        return cls(1, math.tan(math.radians(degrees - 90)))

    @property
    def degrees(self) -> float:
        turn = math.degrees(math.atan(self.slope))
        return ((90 + turn if self.axis else -turn) + 90) % 180 - 90

    @property
    def bins(self) -> int:
        """For each pixel across. Oblique lines cut the pixels anywhere."""
        return 4 if self.slope else 1

    @property
    def name(self) -> str:
        if self.slope:
            return f"at {self.degrees:.1f} degrees to the columns"
        return f"along the {('columns', 'rows')[self.axis]}"

    def upright(self, array: Array) -> Array:
        """A view in which the lines run down the first axis."""
        return np.swapaxes(array, 0, self.axis)

    def shifts(self, area: Window) -> Array:
        """The bin of the area's first pixel across, at each place along."""
        shifts = np.rint(self.bins * self.slope * np.arange(area.shape[self.axis])).astype(np.intp)
        return np.asarray(shifts - shifts.min())

    def count(self, area: Window) -> int:
        return int(self.shifts(area).max()) + self.bins * (area.shape[1 - self.axis] - 1) + 1

    def place(self, part: Window, area: Window) -> tuple[Array, Array]:
        """For the pixels of ``part``: their places along the area, and their first bins."""
        inside = part.inside(area)
        along = np.arange(inside[self.axis].start, inside[self.axis].stop)
        return along, self.shifts(area)[along] + self.bins * inside[1 - self.axis].start


@dataclass(frozen=True, eq=False)
class Sums:
    """Of the steps from each bin to the next pixel's, in units of each band's noise."""

    lines: Lines
    # (BLOCKS, bins, 1), and (BLOCKS, bins, bands): of the step, the level, and their products.
    count: Floats
    step: Floats
    level: Floats
    step_level: Floats
    level_level: Floats
    # The same in short cells, along the leading ``axes``: (cells, bins, ...).
    axes: Floats
    cell_count: Floats
    cell_step: Floats
    cell_level: Floats
    cell_step_step: Floats

    @classmethod
    def of(cls, evidence: Evidence, lines: Lines, area: Window) -> "Sums":
        model, length, bands = evidence.model, area.shape[lines.axis], evidence.bands
        axes = model.axes[:, :_LEADING] if len(model.strength) else np.eye(bands, 1, dtype="f4")
        bins, lead = lines.count(area) - lines.bins, axes.shape[1]
        cells = BLOCKS * max(round(length / BLOCKS / (_CELL * math.isqrt(lines.bins))), 1)
        blocks = np.zeros((BLOCKS, bins, 4, bands), np.float32)
        moments = np.zeros((cells, bins, lead + 3, lead), np.float32)

        def prepare(tile: Tile) -> tuple[Window, Floats, Floats, Flags]:
            values = evidence.values.fenced(tile.values)
            return tile.window, values, model.scores(values)[..., :lead], tile.present

        for window, values, scores, present in evidence.over(area, prepare):
            along, first = lines.place(window, area)
            scores = scores if scores.shape[2] else np.zeros((*window.shape, 1), np.float32)
            values, scores, present = map(lines.upright, (values, scores, present))
            cell, spectra = along * cells // length, (axes.T.copy(), 1 / model.sigma)
            _add(values, scores, present, *spectra, cell, first, lines.bins, blocks, moments)
        count, (step, level, step_level, squares) = moments[:, :, 0, :1], np.moveaxis(blocks, 2, 0)
        in_cells = moments[:, :, 1], moments[:, :, 2], moments[:, :, 3:]
        return cls(
            lines, in_blocks(count), step, level, step_level, squares, axes, count, *in_cells
        )


def in_blocks(cells: Floats) -> Floats:
    summed: Floats = cells.reshape(BLOCKS, -1, *cells.shape[1:]).sum(axis=1)
    return summed


@kernel(fastmath=True)
def _add(
    values: Floats,
    scores: Floats,
    present: Flags,
    axes: Floats,
    per_sigma: Floats,
    cell: Array,
    first: Array,
    bins: int,
    blocks: Floats,
    moments: Floats,
) -> None:
    half, lead = np.float32(0.5), scores.shape[2]
    # The level comes from the factors: a band's own noise would pass for a gain where it varies.
    bands = len(per_sigma)
    steps, levels = np.zeros((2, bands), np.float32)
    for i in range(values.shape[0]):
        for j in range(values.shape[1] - 1):
            if not (present[i, j] and present[i, j + 1]):
                continue
            block = blocks[cell[i] * len(blocks) // len(moments), first[i] + bins * j]
            moment = moments[cell[i], first[i] + bins * j]
            for band in range(bands):
                steps[band], levels[band] = values[i, j + 1, band] - values[i, j, band], 0
            for k in range(lead):
                level = half * (scores[i, j + 1, k] + scores[i, j, k])
                for band in range(bands):
                    levels[band] += level * axes[k, band]
            for band in range(bands):
                step, level = steps[band] * per_sigma[band], levels[band]
                block[0, band] += step
                block[1, band] += level
                block[2, band] += step * level
                block[3, band] += level * level
            moment[0, 0] += 1
            for k in range(lead):
                step = scores[i, j + 1, k] - scores[i, j, k]
                moment[1, k] += step
                moment[2, k] += half * (scores[i, j + 1, k] + scores[i, j, k])
                for m in range(lead):
                    moment[3 + k, m] += step * (scores[i, j + 1, m] - scores[i, j, m])
