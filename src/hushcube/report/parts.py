"""Which pixels the page holds: all of a small scene; of a large one, an overview and windows."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hushcube.cube import Array, Raster
from hushcube.report.change import Change, Samples, View
from hushcube.report.evidence import Piece
from hushcube.tiling.windows import Window

WHOLE_SAMPLES = 10_500_000
# What is left of that beside four windows.
OVERVIEW_SAMPLES = 4_500_000
_LEAST_WINDOWS = 3


class Part(NamedTuple):
    """Every band of some pixels."""

    name: str
    view: View
    samples: Samples
    flags: Array | None = None
    uncertainty: Array | None = None

    def rows(self, rows: slice) -> "Part":
        flags, uncertainty = _cut([self.flags, self.uncertainty], rows)
        return Part(self.name, self.view, self.samples.cut(rows), flags, uncertainty)


def _cut(layers: list[Raster | None], where: slice | tuple[slice, slice]) -> list[Array | None]:
    return [None if layer is None else np.asarray(layer[where]) for layer in layers]


def read_overview(change: Change) -> Part:
    rows, cols, bands = change.shape
    room = WHOLE_SAMPLES if rows * cols * bands <= WHOLE_SAMPLES else OVERVIEW_SAMPLES
    view = View.of_scene(change.shape, max(room // bands, 1))
    return Part("Whole scene", view, change.read(view))


def read_parts(
    change: Change,
    overview: Part,
    pieces: list[Piece],
    flags: Raster | None,
    uncertainty: Raster | None,
) -> list[Part]:
    """Flags and uncertainty may be costly, so they are read only where every pixel is held."""

    def completed(part: Part) -> Part:
        if part.view.step > 1:
            return part
        layers = _cut([flags, uncertainty], part.view.window.slices)
        return Part(part.name, part.view, part.samples, *layers)

    windows = _choose_windows(pieces, flags) if overview.view.step > 1 else {}
    details = [Part(name, View(w), change.read(View(w))) for w, name in windows.items()]
    return [completed(part) for part in (overview, *details)]


def _choose_windows(pieces: list[Piece], flags: Raster | None) -> dict[Window, str]:
    def flagged(piece: Piece) -> int:
        # Flags that are still to be computed are foreseen from the residual.
        if not isinstance(flags, np.ndarray):
            return piece.repairs
        return int(np.count_nonzero(flags[piece.window.slices]))

    by_change = sorted(pieces, key=lambda piece: -piece.sums[1].sum())
    names = defaultdict(list)
    names[max(pieces, key=lambda piece: piece.detail).window].append("busiest")
    names[by_change[0].window].append("most changed")
    if flagged(most := max(pieces, key=flagged)):
        names[most.window].append("most flagged")
    if patches := {piece.patch: piece.window for piece in pieces if piece.patch}:
        names[patches[max(patches)]].append("doubtful")
    for piece in by_change:
        if len(names) < _LEAST_WINDOWS:
            names.setdefault(piece.window, [f"window {len(names) + 1}"])
    return {window: ", ".join(reasons).capitalize() for window, reasons in names.items()}
