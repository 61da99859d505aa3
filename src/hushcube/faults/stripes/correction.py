"""Finding the stripes in one direction, section by section, and taking them out of a tile."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hushcube.cube import Flags, Floats
from hushcube.faults.contract import Correction, Finding, LeftAlone, Legend
from hushcube.faults.evidence import Evidence
from hushcube.faults.stripes.direction import find_direction
from hushcube.faults.stripes.lines import Lines, Sums
from hushcube.faults.stripes.pattern import Fit, orders
from hushcube.scene.tiles import Tile
from hushcube.tiling.windows import Window, grid

# Fewer or shorter lines cannot tell a pattern from the scene.
_SHORTEST = 20
# Each section of a large scene has a pattern of its own, which bounds the memory of the sums, and
# follows a detector that drifts or a track that bends.
_SECTION_BINS = 2048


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
        lines, stripes = self.lines, np.zeros_like(tile.values)
        for area, offsets, gain in self.sections:
            pairs = zip((max, min, max, min), area, tile.window, strict=True)
            part = Window(*(end(one, other) for end, one, other in pairs))
            if min(part.shape) <= 0:
                continue
            weights = orders(area.shape[lines.axis])[: len(offsets)].astype(np.float32)
            values, out = (
                lines.upright(a[part.inside(tile.window)]) for a in (tile.values, stripes)
            )
            for row, (along, first) in enumerate(zip(*lines.place(part, area), strict=True)):
                bins = slice(first, first + lines.bins * values.shape[1], lines.bins)
                offset = offsets[0, bins]
                for order in range(1, len(offsets)):
                    offset = offset + weights[order, along] * offsets[order, bins]
                error = offset + gain[bins] * (values[row] - self.pivot)
                out[row] = error / (1 + gain[bins])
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
        along = ("columns", "rows")[self.lines.axis]
        return Finding("stripes", [{"along": along, **data}], what, action, bands)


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
    shape, model = evidence.scene.shape, evidence.model
    # In a few counts a line, chance draws stripes that no Gaussian test allows for.
    if min(shape[:2]) < _SHORTEST or (
        evidence.photon_counts and evidence.values.piled.mean() > 0.2
    ):
        return None
    side = _SECTION_BINS // max(lines.bins, 2)
    sections, removed, left, doubts = [], 0.0, 0.0, set()
    for area in grid(shape, *(-(-length // -(-length // side)) for length in shape[:2])):
        pattern = Fit(
            Sums.of(evidence, lines, area), model, evidence.hints.stripes is not None
        ).run()
        doubts |= pattern.doubts
        if pattern.offsets.any() or pattern.gain.any():
            # A flat gain was measured against the mean level of two lines, which it changes.
            excess = pattern.flat**2 / (2 - np.minimum(pattern.flat, 1))
            offsets, gain = pattern.offsets * model.sigma, (pattern.gain + excess).clip(-0.7, 2)
            offsets[0] += excess * model.mean
            sections.append(Section(area, offsets.astype(np.float32), gain.astype(np.float32)))
            removed, left = removed + pattern.removed, left + pattern.left
    if sections:
        bands = np.any([s.offsets.any(axis=(0, 1)) | s.gain.any(axis=0) for s in sections], axis=0)
        return Stripes(
            lines, tuple(sections), model.mean, bands, removed / (removed + left + 1e-30)
        )
    if not doubts:
        return None
    option = f"{lines.degrees:.1f}" if lines.slope else ("columns", "rows")[lines.axis]
    remedy = f"They may be the scene's; if they are stripes, give --stripes {option}."
    return LeftAlone(f"{' and '.join(sorted(doubts))} {lines.name}", remedy)
