"""Finding the stripes in one direction, section by section, and taking them out of a tile."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Array, Flags, Floats
from hushcube.faults.contract import Correction, Finding, LeftAlone, Legend
from hushcube.faults.evidence import Evidence
from hushcube.faults.stripes.direction import find_direction
from hushcube.faults.stripes.lines import Lines, Sums
from hushcube.faults.stripes.pattern import Fit, Pattern, orders
from hushcube.scene.lines import LINES
from hushcube.scene.tiles import Tile
from hushcube.stats.factors import FactorModel
from hushcube.tiling.windows import Window, even_size, grid

# Fewer or shorter lines cannot tell a pattern from the scene.
_SHORTEST = 20
# Each section of a large scene has a pattern of its own, which bounds the memory of the sums, and
# follows a detector that drifts or a track that bends.
_SECTION_BINS = 2048
# A section's pixel takes as much memory as so many of the survey's samples.
_PIXEL_COST, _FEWEST_PIXELS = 20, 120_000


class Section(NamedTuple):
    """A sample is ``true + offset + gain * (true - pivot)``; see ``Pattern`` for the shapes."""

    area: Window
    offsets: Floats
    gain: Floats


@dataclass(frozen=True, eq=False)
class Stripes(Correction):
    lines: Lines
    sections: tuple[Section, ...]
    pivot: Floats
    bands: Flags
    # The share of the stripes' variance, as the Wiener filter expects it.
    removed: float

    def apply(self, tile: Tile) -> Tile:
        lines, stripes = self.lines, np.zeros(tile.values.shape, np.float32)
        arrays = [part.reshape(-1, len(self.pivot)) for part in (tile.values, stripes)]
        for area, offsets, gain in self.sections:
            pairs = zip((max, min, max, min), area, tile.window, strict=True)
            part = Window(*(end(one, other) for end, one, other in pairs))
            if min(part.shape) <= 0:
                continue
            weights = orders(area.shape[lines.axis])[: len(offsets)].astype(np.float32)
            along, first = lines.place(part, area)
            pixels, pattern = lines.pixels(part, tile.window), (offsets, gain, self.pivot)
            _stripes_of(pixels, first, lines.bins, weights.T[along], *pattern, *arrays)
        return tile.destriped(stripes, self.bands)

    def finding(self, legend: Legend) -> Finding:
        bands = legend.numbers(np.flatnonzero(self.bands))
        gain = any(section.gain.any() for section in self.sections)
        what = f"{'Offset and gain stripes' if gain else 'Stripes'} {self.lines.name}"
        action = f"removed ({100 * self.removed:.0f} % of their variance, by estimate)"
        data = {"bands": bands, "gain": gain, "removed": self.removed}
        if self.lines.slope:
            # This key's angle is clockwise from the rows.
            data |= {"angle": -self.lines.degrees % 180 - 90, "from_columns": self.lines.degrees}
            return Finding("oblique_stripes", data, what, action, bands)
        along = LINES[self.lines.axis]
        return Finding("stripes", [{"along": along, **data}], what, action, bands)


@kernel(fastmath=True)
def _stripes_of(
    pixels: Array,
    first: Array,
    bins: int,
    weights: Floats,
    offsets: Floats,
    gain: Floats,
    pivot: Floats,
    values: Floats,
    stripes: Floats,
) -> None:
    for j in range(pixels.shape[0]):
        for i in range(pixels.shape[1]):
            pixel, line = pixels[j, i], first[i] + bins * j
            for band in range(len(pivot)):
                stripes[pixel, band] = gain[line, band] * (values[pixel, band] - pivot[band])
            for order in range(len(offsets)):
                weight = weights[i, order]
                for band in range(len(pivot)):
                    stripes[pixel, band] += weight * offsets[order, line, band]
            for band in range(len(pivot)):
                stripes[pixel, band] /= np.float32(1) + gain[line, band]


def detect_along(evidence: Evidence, axis: int) -> Correction | None:
    asked = evidence.hints.stripes
    if asked is not None and Lines.at(asked) != Lines(axis):
        return None
    return _detect(evidence, Lines(axis))


def detect_oblique(evidence: Evidence) -> Correction | None:
    asked = evidence.hints.stripes
    if min(evidence.scene.shape[:2]) < 2 * _SHORTEST or (asked is not None and asked % 90 == 0):
        return None
    lines = find_direction(evidence, asked)
    return None if lines is None else _detect(evidence, lines)


def _detect(evidence: Evidence, lines: Lines) -> Correction | None:
    shape, asked = evidence.scene.shape, evidence.hints.stripes is not None
    # In a few counts a line, chance draws stripes that no Gaussian test allows for.
    if min(shape[:2]) < _SHORTEST or (
        evidence.photon_counts and evidence.values.piled.mean() > 0.2
    ):
        return None
    if lines not in evidence.ahead:
        # A scene that has to be read is read once, for the directions that are still to come too.
        later = [Lines(axis) for axis in (0, 1) if lines.slope or axis > lines.axis]
        directions = [lines, *([] if asked or evidence.is_whole else later)]
        evidence.ahead.update(zip(directions, _measure(evidence, directions), strict=True))
    return evidence.ahead.pop(lines)


def _measure(evidence: Evidence, directions: list[Lines]) -> list[Correction | None]:
    shape, model, asked = evidence.scene.shape, evidence.model, evidence.hints.stripes is not None

    def fit(area: Window) -> list[_Fitted]:
        # One at a time, since a fit holds several times the memory of its sums.
        waiting = deque(Sums.of(evidence, directions, area))
        patterns = (Fit(waiting.popleft(), model, asked).run() for _ in directions)
        return [_Fitted.of(pattern, area, model) for pattern in patterns]

    areas = _sections(shape, directions[0].bins, evidence.room)
    pairs = zip(directions, zip(*map(fit, areas), strict=True), strict=True)
    return [_correction(lines, fitted, model) for lines, fitted in pairs]


def _sections(shape: tuple[int, ...], bins: int, room: int) -> list[Window]:
    side, pixels = _SECTION_BINS // max(bins, 2), max(room // _PIXEL_COST // bins, _FEWEST_PIXELS)
    width = even_size(shape[1], min(side, max(math.isqrt(pixels), pixels // shape[0])))
    return grid(shape, even_size(shape[0], min(side, pixels // width)), width)


class _Fitted(NamedTuple):
    """What is kept of a section's pattern."""

    section: Section | None
    removed: float
    left: float
    doubts: set[str]

    @classmethod
    def of(cls, pattern: Pattern, area: Window, model: FactorModel) -> "_Fitted":
        if not (pattern.offsets.any() or pattern.gain.any()):
            return cls(None, 0, 0, pattern.doubts)
        # A flat gain was measured against the mean level of two lines, which it changes.
        excess = pattern.flat**2 / (2 - np.minimum(pattern.flat, 1))
        offsets, gain = pattern.offsets * model.sigma, (pattern.gain + excess).clip(-0.7, 2)
        offsets[0] += excess * model.mean
        section = Section(area, offsets.astype(np.float32), gain.astype(np.float32))
        return cls(section, pattern.removed, pattern.left, pattern.doubts)


def _correction(lines: Lines, fitted: Sequence[_Fitted], model: FactorModel) -> Correction | None:
    sections = [part.section for part in fitted if part.section]
    doubts = {doubt for part in fitted for doubt in part.doubts}
    removed, left = sum(part.removed for part in fitted), sum(part.left for part in fitted)
    if sections:
        bands = np.any([s.offsets.any(axis=(0, 1)) | s.gain.any(axis=0) for s in sections], axis=0)
        return Stripes(
            lines, tuple(sections), model.mean, bands, removed / (removed + left + 1e-30)
        )
    if not doubts:
        return None
    option = f"{lines.degrees:.1f}" if lines.slope else LINES[lines.axis]
    remedy = f"They may be the scene's; if they are stripes, give --stripes {option}."
    return LeftAlone(f"{' and '.join(sorted(doubts))} {lines.name}", remedy)
