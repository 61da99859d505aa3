"""Parallel lines across an image, and sums of the steps between adjacent ones."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Array, Flags, Floats
from hushcube.faults.evidence import Evidence
from hushcube.scene.lines import LINES
from hushcube.scene.tiles import Tile
from hushcube.tiling.windows import Window

# Each line is measured in so many blocks, whose scatter is the scene's share of their mean.
BLOCKS = 8
# The factors in which the scene's own steps outweigh the noise.
_LEADING = 6
# A cell's sums, in rows of as many: pixels and weights; steps; levels; calm levels; step products.
_MOMENTS = (4 + _LEADING) * _LEADING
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
        return f"along the {LINES[self.axis]}"

    def upright(self, array: Array) -> Array:
        """A view in which the lines run down the first axis."""
        return np.swapaxes(array, 0, self.axis)

    def pixels(self, part: Window, tile: Window) -> Array:
        """The number in ``tile`` of each pixel of ``part``, as (across, along)."""
        numbers = np.arange(math.prod(tile.shape)).reshape(tile.shape)
        return np.ascontiguousarray(self.upright(numbers[part.inside(tile)]).T)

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
    # Unweighted in short cells: the (cells, bins) pixels, and along the k leading ``axes`` the
    # (cells, k, bins) mean step and level, and the (cells, k, k, bins) covariance of the steps.
    axes: Floats
    cell_count: Floats
    cell_step: Floats
    cell_level: Floats
    cell_within: Floats

    @classmethod
    def of(cls, evidence: Evidence, directions: list[Lines], area: Window) -> list["Sums"]:
        """For each direction, from one pass over the area."""
        model, bands = evidence.model, evidence.bands
        axes = model.axes[:, :_LEADING] if len(model.strength) else np.eye(bands, 1, dtype="f4")
        # Always as many, so that the compiler can unroll the loops over them.
        weights = np.pad(axes, ((0, 0), (0, _LEADING - axes.shape[1]))) / model.sigma[:, None]
        tallies = [
            _Tally(lines, area, axes, model.sigma, _usual_step(evidence, lines, weights))
            for lines in directions
        ]

        def prepare(tile: Tile) -> _Strip:
            values = evidence.values.clamped(tile.values)
            scores = values.reshape(-1, bands) @ weights - model.mean @ weights
            return _Strip(tile.window, values, scores.reshape(*tile.window.shape, -1), tile.present)

        above = None
        for strip in evidence.over(area, prepare):
            for tally in tallies:
                # Steps across the rows also lead from each strip into the next.
                if above is not None and tally.lines.axis == 1:
                    tally.add(strip.joint(above))
                tally.add(strip)
            above = strip
        return [tallies.pop(0).sums() for _ in directions]


class _Strip(NamedTuple):
    window: Window
    values: Floats
    scores: Floats
    present: Flags

    def joint(self, above: "_Strip") -> "_Strip":
        """The two rows in which this meets the strip above it."""
        window = self.window._replace(top=self.window.top - 1, bottom=self.window.top + 1)
        pairs = zip(above[1:], self[1:], strict=True)
        return _Strip(window, *(np.stack([upper[-1], lower[0]]) for upper, lower in pairs))


class _Tally:
    """The ``Sums`` of one direction, as they grow."""

    def __init__(self, lines: Lines, area: Window, axes: Floats, sigma: Floats, usual: float):
        self.lines, self.area, self.axes = lines, area, axes
        (bands, lead), bins = axes.shape, lines.count(area) - lines.bins
        self.spectra = (
            np.pad(axes.T, ((0, _LEADING - lead), (0, 0))).copy(),
            1 / sigma,
            _LARGE_STEP * usual,
        )
        cells = round(area.shape[lines.axis] / BLOCKS / (_CELL * math.isqrt(lines.bins)))
        self.blocks = np.zeros((BLOCKS, bins, 4, bands), np.float32)
        self.moments = np.zeros((BLOCKS * max(cells, 1), bins, _MOMENTS), np.float32)

    def add(self, strip: _Strip) -> None:
        lines, (along, first) = self.lines, self.lines.place(strip.window, self.area)
        cell = along * len(self.moments) // self.area.shape[lines.axis]
        pixels = lines.pixels(strip.window, strip.window)
        values, scores = (part.reshape(pixels.size, -1) for part in (strip.values, strip.scores))
        arrays = pixels, values, scores, strip.present.ravel()
        _add(*arrays, *self.spectra, cell, first, lines.bins, self.blocks, self.moments)

    def sums(self) -> Sums:
        axes, lead = self.axes, self.axes.shape[1]
        moments = self.moments.reshape(*self.moments.shape[:2], -1, _LEADING)
        step, calm_step, step_level, level_level = np.moveaxis(self.blocks, 2, 0)
        summed = moments[:, :, :4].reshape(BLOCKS, -1, step.shape[1], 4, _LEADING).sum(axis=1)
        counts, _, level, calm_level = np.moveaxis(summed, 2, 0)
        plain = Totals(counts[..., :1], step, level[..., :lead] @ axes.T)
        calm = Totals(counts[..., 1:2], calm_step, calm_level[..., :lead] @ axes.T)
        count = moments[:, :, 0, 0].copy()
        cell_step, cell_level = np.empty((2, len(count), lead, count.shape[1]), np.float32)
        within = np.empty((len(count), lead, *cell_step.shape[1:]), np.float32)
        for cell, pixels in enumerate(np.maximum(count, 1)):
            rows = np.moveaxis(moments[cell, :, :, :lead], 0, 2)
            cell_step[cell], cell_level[cell] = rows[1] / pixels, rows[2] / pixels
            within[cell] = rows[4 : 4 + lead] - rows[1, :, None] * cell_step[cell]
            within[cell] /= np.maximum(pixels - 1, 1)
        in_cells = axes, count, cell_step, cell_level, within
        return Sums(self.lines, plain, calm, step_level, level_level, *in_cells)


def _usual_step(evidence: Evidence, lines: Lines, weights: Floats) -> float:
    """The median energy of the steps across the lines, in the scores that ``weights`` give."""
    energies = []
    for tile in evidence.tiles:
        values, present = (lines.upright(part)[::8] for part in (tile.values, tile.present))
        steps = np.diff(values @ weights, axis=1)[present[:, 1:] & present[:, :-1]]
        energies.append(np.sum(steps**2, axis=1))
    return float(np.median(np.concatenate([*energies, [1.0]]))) + 1


@kernel(fastmath=True)
def _add(
    pixels: Array,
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
    steps, levels = np.zeros(_LEADING, np.float32), np.zeros(_LEADING, np.float32)
    bands = len(per_sigma)
    step, level = np.zeros(bands, np.float32), np.zeros(bands, np.float32)
    block_of = cell * len(blocks) // len(moments)
    # Line by line, so that its sums stay in the cache.
    for j in range(len(pixels) - 1):
        for i in range(pixels.shape[1]):
            here, there = np.uint64(pixels[j, i]), np.uint64(pixels[j + 1, i])
            if not (present[here] and present[there]):
                continue
            line, block, own = (
                np.uint64(first[i] + bins * j),
                np.uint64(block_of[i]),
                np.uint64(cell[i]),
            )
            energy = np.float32(0)
            for k in range(_LEADING):
                steps[k] = scores[there, k] - scores[here, k]
                levels[k] = np.float32(0.5) * (scores[there, k] + scores[here, k])
                energy += steps[k] * steps[k]
            weight = np.float32(large / (large + energy))
            # Several loops, since the compiler vectorises none that touches many arrays.
            for band in range(bands):
                step[band] = (values[there, band] - values[here, band]) * per_sigma[band]
                level[band] = 0
            # From the factors: a band's own noise would pass for a gain where it varies.
            for k in range(_LEADING):
                for band in range(bands):
                    level[band] += levels[k] * axes[k, band]
            for band in range(bands):
                blocks[block, line, 0, band] += step[band]
                blocks[block, line, 1, band] += weight * step[band]
            for band in range(bands):
                blocks[block, line, 2, band] += weight * step[band] * level[band]
                blocks[block, line, 3, band] += weight * level[band] * level[band]
            moments[own, line, 0] += 1
            moments[own, line, 1] += weight
            for k in range(_LEADING):
                moments[own, line, _LEADING + k] += steps[k]
                moments[own, line, 2 * _LEADING + k] += levels[k]
                moments[own, line, 3 * _LEADING + k] += weight * levels[k]
                for m in range(_LEADING):
                    moments[own, line, (4 + k) * _LEADING + m] += steps[k] * steps[m]
