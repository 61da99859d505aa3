"""What a comparison keeps of one case's results to draw them, and the drawing."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hushcube.cube import Floats
from hushcube.errors import OptionError
from hushcube.methods.pca_cp import PAPER_COMPONENTS
from hushcube.metrics import Scores
from hushcube.report import figures
from hushcube.report.display import band_label
from hushcube.studies.comparison.cases import Case
from hushcube.studies.comparison.contenders import unused_name
from hushcube.studies.comparison.ranks import MINOR_RANKS, PRINCIPAL_RANKS, rank_surface
from hushcube.studies.comparison.results import NOISY
from hushcube.tiling.windows import Window

# The rank surface takes thirteen fits, so a larger cube gives it only its centre.
_SURFACE_SIDE = 256


class Album:
    """One band of every result for a case."""

    def __init__(self, case: Case, band: int | None, noise: Floats) -> None:
        self._case = case
        self._place = _shown_place(case, band, noise)
        self._images: dict[str, Floats] = {}
        self._scores: dict[str, Scores] = {}

    def add(self, label: str, estimate: Floats, scores: Scores | None) -> None:
        self._images[label] = estimate[..., self._place].copy()
        if scores is not None:
            self._scores[label] = scores

    def draw(self, folder: Path, with_ranks: bool) -> list[Path]:
        case, drawn = self._case, list[Path]()
        taken = [path.name.removesuffix("_images.png") for path in folder.glob("*_images.png")]
        stem = unused_name(re.sub(r"[^\w.]+", "-", f"{case.name[:40]}_{case.noise[:40]}"), taken)
        subject = f"{case.name}, {case.noise}"
        band = band_label(case.source, case.numbers[self._place])

        def figure(kind: str, draw: Callable[..., None], title: str, *contents: object) -> None:
            drawn.append(folder / f"{stem}_{kind}.png")
            draw(drawn[-1], f"{subject} · {title}", *contents)

        noisy = self._images[NOISY]
        results = {label: image for label, image in self._images.items() if label != NOISY}
        images = {self._captioned(label): image for label, image in self._images.items()}
        if case.clean is None:
            truth, behind = np.mean(list(results.values()) or [noisy], 0), (NOISY, noisy)
        else:
            truth = case.clean[..., self._place]
            images, behind = {"clean": truth} | images, ("clean", truth)
        figure("images", figures.draw_images, band, images, truth)
        if results:
            residuals = {label: noisy - image for label, image in results.items()}
            figure("residuals", figures.draw_residuals, f"{band} · removed", residuals)
        for line in ("row", "column"):
            title = f"{band} · mean of each {line}"
            figure(f"{line}s", figures.draw_profiles, title, line, self._images, behind)
        if case.clean is None:
            return drawn
        curves = {label: (scores.psnr, scores.ssim) for label, scores in self._scores.items()}
        figure("bands", figures.draw_band_scores, "by band", case.numbers, curves)
        centre = Window.whole(noisy.shape).centre(_SURFACE_SIDE).slices
        if with_ranks and len(case.numbers) > PAPER_COMPONENTS and np.isfinite(truth[centre]).any():
            surface = rank_surface(case.noisy.data[centre], case.clean[centre])
            ranks = (PRINCIPAL_RANKS, MINOR_RANKS)
            figure("ranks", figures.draw_rank_surface, "pca-cp by its ranks", *ranks, surface)
        return drawn

    def _captioned(self, label: str) -> str:
        scores = self._scores.get(label)
        return label if scores is None else f"{label}\n{scores.psnr[self._place]:.2f} dB"


def _shown_place(case: Case, band: int | None, noise: Floats) -> int:
    """Where the band to draw lies: one with much noise and, if that can be known, much to see."""
    if band is not None:
        if band not in case.numbers:
            raise OptionError(f"band {band} of {case.name} is bad: choose another with --band")
        return int(np.searchsorted(case.numbers, band))
    cube = np.asarray(case.noisy.data) if case.clean is None else case.clean
    spectra = np.ma.masked_invalid(cube.reshape(-1, len(noise)))
    contrast = abs(spectra - spectra.mean(0)).mean(0)
    return int(
        np.ma.argmax(noise / contrast if case.clean is None else np.nan_to_num(noise) * contrast)
    )
