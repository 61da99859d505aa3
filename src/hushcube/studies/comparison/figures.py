"""The figures of a comparison. Each takes its panels by label, and draws them in that order."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
from matplotlib.patheffects import withStroke

from hushcube.cube import Array, Floats
from hushcube.report import display
from hushcube.report.canvas import drawing, panel_size, show_band, show_residual
from hushcube.studies.comparison.results import CLEAN, NOISY

_PANEL_INCHES = 3.0
_MARKER = "#ffd23f"
# Okabe and Ito's colours, which readers with colour blindness can tell apart, and three more.
_COLOURS = [
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#6b5bd2",
    "#8c1327",
    "#7a6a00",
]


@contextmanager
def _panels(
    path: Path, title: str, count: int, inches: tuple[float, float], across: int = 4, **sharing: Any
) -> Iterator[Any]:
    rows = math.ceil(count / across)
    cols = math.ceil(count / rows)
    size = cols * inches[0] + 0.3, rows * (inches[1] + 0.45) + 0.4
    with drawing(path, size, True, path.suffix[1:]) as figure:
        # Matplotlib's own wrapping reads dollar signs as mathematics, whatever it is told.
        wrapped = textwrap.fill(title, int(9 * cols * inches[0]))
        figure.suptitle(wrapped, x=0.006, ha="left", weight="bold")
        panels = figure.subplots(rows, cols, squeeze=False, **sharing).ravel()
        for spare in panels[count:]:
            spare.remove()
        yield panels[:count]


def _short(label: str) -> str:
    return "\n".join(textwrap.fill(line, 34, max_lines=3) for line in label.splitlines())


def _styles(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A method has one line in all figures."""
    lines = cycle((colour, dash) for dash in ("-", "--", ":") for colour in _COLOURS)
    fixed = {CLEAN: ("black", "-"), NOISY: ("#9aa3ad", "-")}
    chosen = {label: fixed.get(label) or next(lines) for label in labels}
    return {label: {"color": colour, "linestyle": dash} for label, (colour, dash) in chosen.items()}


def _with_gaps(values: Floats, bands: Array, count: int) -> Floats:
    spread = np.full(count, np.nan)
    spread[bands] = values
    return spread


def _legend(axes: Any, labels: Iterable[str]) -> None:
    axes.figure.legend(axes.lines, list(map(_short, labels)), loc="outside right center")


def draw_images(
    path: Path,
    title: str,
    images: Mapping[str, Floats],
    truth: Floats,
    pixels: Iterable[Array] = (),
) -> None:
    """A band, or three as colours from 0 to 1, with the busiest part of ``truth`` magnified."""
    limits, (height, width) = display.grey_limits(truth), truth.shape[:2]
    side = max(min(height, width) // 6, 1)
    top, left = display.busiest_corner(display.oddness(np.atleast_3d(truth)), side)
    share = 0.42 * min(height, width) / np.array([width, height])
    # In the lower corner that is further from the part.
    box = (0 if left + side / 2 > width / 2 else 1 - share[0], 0, *share)
    with _panels(path, title, len(images), panel_size(truth.shape, _PANEL_INCHES)) as panels:
        for axes, (label, image) in zip(panels, images.items(), strict=True):
            show_band(axes, _short(label), image, limits)
            across, down = np.array([[0, 1, 1, 0, 0], [0, 0, 1, 1, 0]]) * side - 0.5
            axes.plot(left + across, top + down, color=_MARKER, scalex=False, scaley=False)
            inset = axes.inset_axes(box)
            show_band(inset, "", image[top : top + side, left : left + side], limits)
            inset.spines[:].set(visible=True, color=_MARKER, linewidth=1.5)
        for letter, (row, col) in zip(ascii_uppercase, pixels, strict=False):
            outlined = {"color": "white", "path_effects": [withStroke(linewidth=3, foreground="k")]}
            panels[0].plot(col, row, "+", scalex=False, scaley=False, zorder=9, **outlined)
            panels[0].annotate(
                letter, (col, row), (5, 3), textcoords="offset points", zorder=9, **outlined
            )


def draw_spectra(
    path: Path,
    title: str,
    axis: str,
    places: Floats,
    bands: Array,
    pixels: Array,
    spectra: Mapping[str, Floats],
) -> None:
    """Each pixel's spectrum and, below it, each method's error or else what it removed."""
    styles, count = _styles(spectra), len(pixels)
    with _panels(path, title, 2 * count, (3.6 + 2 / count, 2.4), count, sharex=True) as panels:
        for place, (above, below) in enumerate(panels.reshape(2, count).T):
            curves = {key: _with_gaps(of[place], bands, len(places)) for key, of in spectra.items()}
            for label, curve in curves.items():
                order = {NOISY: 1, CLEAN: 3}.get(label, 2)
                above.plot(places, curve, zorder=order, linewidth=0.5 + order / 4, **styles[label])
                if label not in (CLEAN, NOISY):
                    gap = curve - curves[CLEAN] if CLEAN in curves else curves[NOISY] - curve
                    below.plot(places, gap, linewidth=1, **styles[label])
            row, col = pixels[place]
            above.set(title=f"{ascii_uppercase[place]}: row {row}, column {col}")
            below.set(title="Error" if CLEAN in curves else "Removed", xlabel=axis)
            below.grid(color="#e8e8e8")
        _legend(panels[0], spectra)


def draw_residuals(path: Path, title: str, residuals: Mapping[str, Floats]) -> None:
    limit = float(np.median([display.residual_limit(image) for image in residuals.values()]))
    shape = next(iter(residuals.values())).shape
    with _panels(path, title, len(residuals), panel_size(shape, _PANEL_INCHES + 0.2)) as panels:
        for axes, (label, image) in zip(panels, residuals.items(), strict=True):
            shown = show_residual(axes, _short(label), image, limit)
        axes.figure.colorbar(shown, ax=panels, shrink=0.8, aspect=30)


def draw_profiles(
    path: Path, title: str, line: str, images: Mapping[str, Floats], truth: tuple[str, Floats]
) -> None:
    """The mean of each ``line``, "row" or "column", over that of the named ``truth``."""

    def means(image: Floats) -> Floats:
        axis = 1 if line == "row" else 0
        counts = np.isfinite(image).sum(axis)
        return np.asarray(np.nansum(image, axis) / np.where(counts, counts, np.nan))

    with _panels(path, title, len(images), (3.4, 2.1), sharey=True) as panels:
        for axes, (label, image) in zip(panels, images.items(), strict=True):
            axes.plot(means(truth[1]), color=display.BEFORE, linewidth=0.8, label=truth[0])
            axes.plot(means(image), color=display.AFTER)
            axes.set(title=_short(label), xlabel=line.capitalize())
        panels[0].legend()


def draw_band_scores(
    path: Path, title: str, bands: Array, curves: Mapping[str, tuple[Floats, Floats]]
) -> None:
    """PSNR and SSIM against band number."""
    with _panels(path, title, 2, (6.2, 3.6)) as panels:
        for label, style in _styles(curves).items():
            for axes, values in zip(panels, curves[label], strict=True):
                axes.plot(_with_gaps(values, bands, bands[-1] + 1), **style)
        for axes, name in zip(panels, ("PSNR (dB)", "SSIM"), strict=True):
            axes.set(title=name, xlabel="Band")
            axes.grid(color="#e8e8e8")
        _legend(panels[0], curves)


def draw_rank_surface(
    path: Path, title: str, principal: Sequence[int], minor: Sequence[int], surface: Floats
) -> None:
    with _panels(path, title, 1, (7.5, 4.2)) as (axes,):
        # The worst corner would otherwise take all the colours.
        floor = max(surface.min(), surface.max() - 6)
        shown = axes.imshow(surface.T, "viridis", origin="lower", aspect="auto", vmin=floor)
        axes.set_xticks(range(len(principal)), map(str, principal))
        axes.set_yticks(range(len(minor)), map(str, minor))
        axes.set(xlabel="Rank of the principal group", ylabel="Rank of the minor group")
        for (x, y), value in np.ndenumerate(surface):
            style = {
                "color": "black" if shown.norm(value) > 0.6 else "white",
                "weight": "bold" if value == surface.max() else "normal",
            }
            axes.text(x, y, f"{value:.2f}", ha="center", va="center", **style)
        axes.figure.colorbar(shown, label="MPSNR (dB)")
