"""Parallel lines across an image, and sums of the steps between adjacent ones."""

import math
from dataclasses import dataclass
from typing import NamedTuple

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
# A step with so many times the usual energy counts half towards a gain.
_LARGE_STEP = 4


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


class Totals(NamedTuple):
    """Sums in each block and bin: (BLOCKS, bins, 1) for the count, else (BLOCKS, bins, bands)."""

    pixels: Floats
    step: Floats
    level: Floats


@dataclass(frozen=True, eq=False)
class Sums:
    """Of the steps from each bin to the next pixel's, in units of each band's noise."""

    lines: Lines
    plain: Totals
    # With little weight on large steps: an edge of a bright object would pass for a gain.
    calm: Totals
    step_level: Floats
    level_level: Floats
    # Unweighted in short cells, along the leading ``axes``: (cells, bins, ...).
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
        moments = np.zeros((cells, bins, lead + 5, lead), np.float32)
        weights = axes / model.sigma[:, None]

        def prepare(tile: Tile) -> tuple[Window, Floats, Floats, Flags]:
            values = evidence.values.fenced(tile.values)
            scores = values.reshape(-1, bands) @ weights - model.mean @ weights
            return tile.window, values, scores.reshape(*tile.window.shape, lead), tile.present

        large = _LARGE_STEP * _usual_step(evidence, lines, weights)
        for window, values, scores, present in evidence.over(area, prepare):
            along, first = lines.place(window, area)
            cell, spectra = along * cells // length, (axes.T.copy(), 1 / model.sigma)
            values, scores, present = map(lines.upright, (values, scores, present))
            _add(values, scores, present, *spectra, large, cell, first, lines.bins, blocks, moments)
        count, mass, cell_step, cell_level, calm_level = np.moveaxis(moments[:, :, :5], 2, 0)
        step, calm_step, step_level, level_level = np.moveaxis(blocks, 2, 0)
        plain = Totals(in_blocks(count[..., :1]), step, in_blocks(cell_level) @ axes.T)
        calm = Totals(in_blocks(mass[..., :1]), calm_step, in_blocks(calm_level) @ axes.T)
        in_cells = axes, count[..., :1], cell_step, cell_level, moments[:, :, 5:]
        return cls(lines, plain, calm, step_level, level_level, *in_cells)


def _usual_step(evidence: Evidence, lines: Lines, weights: Floats) -> float:
    """The median energy of the steps across the lines, in the scores that ``weights`` give."""
    energies = []
    for tile in evidence.tiles:
        values, present = (lines.upright(part)[::8] for part in (tile.values, tile.present))
        steps = np.diff(values @ weights, axis=1)[present[:, 1:] & present[:, :-1]]
        energies.append(np.sum(steps**2, axis=1))
    return float(np.median(np.concatenate([*energies, [1.0]]))) + 1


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
    large: float,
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
            energy = np.float32(0)
            for band in range(bands):
                steps[band], levels[band] = values[i, j + 1, band] - values[i, j, band], 0
            for k in range(lead):
                energy += (scores[i, j + 1, k] - scores[i, j, k]) ** 2
                level = half * (scores[i, j + 1, k] + scores[i, j, k])
                for band in range(bands):
                    levels[band] += level * axes[k, band]
            weight = np.float32(large / (large + energy))
            for band in range(bands):
                step, level = steps[band] * per_sigma[band], levels[band]
                block[0, band] += step
                block[1, band] += weight * step
                block[2, band] += weight * step * level
                block[3, band] += weight * level * level
            moment[0, 0] += 1
            moment[1, 0] += weight
            for k in range(lead):
                step = scores[i, j + 1, k] - scores[i, j, k]
                level = half * (scores[i, j + 1, k] + scores[i, j, k])
                moment[2, k] += step
                moment[3, k] += level
                moment[4, k] += weight * level
                for m in range(lead):
                    moment[5 + k, m] += step * (scores[i, j + 1, m] - scores[i, j, m])
