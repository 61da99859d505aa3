"""Matplotlib figures in one style, drawn without a display and saved whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

import numpy as np

from hushcube.cube import Floats
from hushcube.formats.atomic import atomic_path
from hushcube.host import ignoring_warnings
from hushcube.report.display import DIVERGING, INK

_STYLE: Any = {
    # A dollar in a file's name is not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    # Journals refuse Matplotlib's usual Type 3 fonts.
    "pdf.fonttype": 42,
    "font.size": 10,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.edgecolor": "#9aa3ad",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
}
_MISSING = "#d9d2e9"


@contextmanager
def drawing(
    path: str | PathLike[str], inches: tuple[float, float], overwrite: bool, format: str = "png"
) -> Iterator[Any]:
    """Yield a figure, and save it."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with (
        rc_context(_STYLE),
        ignoring_warnings("Glyph .* missing from font"),
        atomic_path(path, overwrite) as part,
    ):
        figure = Figure(inches, dpi=110, layout="constrained")
        yield figure
        figure.savefig(part, format=format)


def panel_size(shape: tuple[int, ...], width: float) -> tuple[float, float]:
    """Inches for an image: its own proportions, within reason."""
    return width, width * float(np.clip(shape[0] / shape[1], 0.25, 2.5))


def show_band(axes: Any, title: str, image: Floats, limits: tuple[float, float]) -> Any:
    return _show(axes, title, image, ("black", "white"), limits)


def show_residual(axes: Any, title: str, image: Floats, limit: float) -> Any:
    return _show(axes, title, image, DIVERGING, (-limit, limit))


def _show(
    axes: Any, title: str, image: Floats, colours: tuple[str, ...], limits: tuple[float, float]
) -> Any:
    from matplotlib.colors import LinearSegmentedColormap

    scale = LinearSegmentedColormap.from_list("", colours).with_extremes(bad=_MISSING)
    axes.set(title=title, xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    return axes.imshow(image, scale, vmin=limits[0], vmax=limits[1], interpolation="none")
