"""One band before and after, and the residual, side by side in a PNG."""

from os import PathLike
from typing import Any

import numpy as np

from hushcube.containers import as_cube
from hushcube.errors import InputError, OptionError
from hushcube.report import display
from hushcube.report.canvas import drawing, panel_size, show_band, show_residual
from hushcube.report.change import Change, View
from hushcube.report.residual import measure_residual
from hushcube.scene.validity import find_validity

_MOST_PIXELS = 400_000


def save_picture(
    path: str | PathLike[str],
    before: Any,
    after: Any,
    band: int | None = None,
    *,
    overwrite: bool = False,
) -> int:
    """Draw a band of two cubes, by default the one that changed most, and return its number."""
    cube = as_cube(before)
    change = Change(cube, as_cube(after), find_validity(cube))
    if not len(change.numbers):
        raise InputError("there is nothing to draw: every band is bad, constant or missing")
    if band is None:
        band = int(change.numbers[measure_residual(change).most_changed()])
    elif band not in change.numbers:
        raise OptionError(f"band {band} is bad or absent: choose a good one below {cube.shape[2]}")
    samples = change.read(View.of_scene(cube.shape, _MOST_PIXELS), [band])
    noisy, clean = (np.where(samples.state, np.nan, layer)[..., 0] for layer in samples[:2])
    width, height = panel_size(noisy.shape, 3.9)
    with drawing(path, (3 * width + 1.0, height + 0.85), overwrite) as figure:
        figure.suptitle(display.band_label(cube, band), x=0.006, ha="left", weight="bold", size=14)
        panels = figure.subplots(1, 3)
        limits = display.shared_limits(noisy, clean)
        show_band(panels[0], "Before", noisy, limits)
        show_band(panels[1], "After", clean, limits)
        limit = display.residual_limit(noisy - clean)
        shown = show_residual(panels[2], "Residual: what was removed", noisy - clean, limit)
        figure.colorbar(shown, panels[2].inset_axes((1.03, 0, 0.035, 1)))
    return band
