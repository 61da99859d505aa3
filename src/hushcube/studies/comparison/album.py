"""What a comparison keeps of one case's results to draw them, and the drawing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hushcube.cube import Array, Floats
from hushcube.errors import OptionError
from hushcube.methods.pca_cp import PAPER_COMPONENTS
from hushcube.metrics import Scores
from hushcube.report.display import band_label, grey_limits
from hushcube.scene.naming import short_units
from hushcube.studies.comparison import figures
from hushcube.studies.comparison.cases import Case, Subject
from hushcube.studies.comparison.ranks import MINOR_RANKS, PRINCIPAL_RANKS, rank_surface
from hushcube.studies.comparison.results import CLEAN, DAGGER, NOISY
from hushcube.tiling.windows import Window

FIGURE_FORMATS = ("png", "pdf", "svg")

# The rank surface takes thirteen fits, so a larger cube gives it only its centre.
_SURFACE_SIDE = 256
# Places in the spectrum for red, green and blue, and in the order of brightness for the spectra.
_COLOUR_PLACES = (0.8, 0.5, 0.2)
_BRIGHTNESS_PLACES = (0.3, 0.7, 0.95)
_MOST_PIXELS = 8


@dataclass(frozen=True)
class Choices:
    """What the user asked to see. The rest is chosen for each cube."""

    format: str
    band: int | None
    rgb: Sequence[int]
    pixels: Sequence[Sequence[int]]

    def check(self, subject: Subject) -> None:
        if self.format not in FIGURE_FORMATS:
            raise OptionError(f"figures are {' or '.join(FIGURE_FORMATS)}, not {self.format!r}")
        if len(self.rgb) not in (0, 3):
            raise OptionError("false colour takes three bands, red first, like 29,19,9")
        rows, cols, bands = subject.shape
        for band in [*self.rgb, *([] if self.band is None else [self.band])]:
            if not 0 <= band < bands:
                raise OptionError(
                    f"{subject.name} has no band {band}: choose from 0 to {bands - 1}"
                )
        if len(self.pixels) > _MOST_PIXELS:
            raise OptionError(f"the spectra of at most {_MOST_PIXELS} pixels can be drawn")
        for pixel in self.pixels:
            if len(pixel) != 2 or not (0 <= pixel[0] < rows and 0 <= pixel[1] < cols):
                raise OptionError(
                    f"{subject.name} has no pixel {tuple(pixel)}: "
                    f"give a row and a column, from 0,0 to {rows - 1},{cols - 1}"
                )


class Album:
    """Four bands and a few spectra of every result for a case."""

    def __init__(self, case: Case, choices: Choices, noise: Floats) -> None:
        self._case, self._format = case, choices.format
        known = np.asarray(case.noisy.data) if case.clean is None else case.clean
        if choices.band is None:
            band = _band_to_show(case, known, noise)
        else:
            band = _place(case, choices.band)
        colours = [_place(case, number) for number in choices.rgb]
        self._places = [band, *(colours or (int(at * len(noise)) for at in _COLOUR_PLACES))]
        self._pixels = np.array(choices.pixels or _varied_pixels(known))
        self._planes: dict[str, Floats] = {}
        self._spectra: dict[str, Floats] = {}
        self._scores: dict[str, Scores] = {}
        if case.clean is not None:
            self.add(CLEAN, case.clean, None)

    def add(self, label: str, estimate: Floats, scores: Scores | None) -> None:
        self._planes[label] = estimate[..., self._places]
        self._spectra[label] = estimate[tuple(self._pixels.T)]
        if scores is not None:
            self._scores[label] = scores

    def draw(self, stem: Path, with_ranks: bool) -> list[Path]:
        case, drawn = self._case, list[Path]()
        repaired = any(label.endswith(DAGGER) for label in self._planes)
        note = f" · {DAGGER} after repair" if repaired else ""

        def figure(kind: str, draw: Callable[..., None], title: str, *contents: object) -> None:
            drawn.append(stem.with_name(f"{stem.name}_{kind}.{self._format}"))
            draw(drawn[-1], f"{case.name}, {case.noise} · {title}{note}", *contents)

        results = [label for label in self._planes if label not in (CLEAN, NOISY)]
        behind = NOISY if case.clean is None else CLEAN
        # Without a reference, the results' mean shows best where the detail is.
        sources = (results or [NOISY]) if case.clean is None else [CLEAN]
        truth = np.mean([self._planes[label] for label in sources], 0)

        band = band_label(case.source, case.numbers[self._places[0]])
        greys = {label: planes[..., 0] for label, planes in self._planes.items()}
        captioned = {self._captioned(label, band=True): grey for label, grey in greys.items()}
        figure("images", figures.draw_images, band, captioned, truth[..., 0])
        figure("colour", figures.draw_images, *self._false_colour(truth[..., 1:]), self._pixels)
        figure(
            "spectra", figures.draw_spectra, "spectra", *self._axis(), self._pixels, self._spectra
        )
        if results:
            residuals = {label: greys[NOISY] - greys[label] for label in results}
            figure("residuals", figures.draw_residuals, f"{band} · removed", residuals)
        shown = {label: grey for label, grey in greys.items() if label != CLEAN}
        for line in ("row", "column"):
            title = f"{band} · mean of each {line}"
            figure(f"{line}s", figures.draw_profiles, title, line, shown, (behind, greys[behind]))
        if case.clean is None:
            return drawn
        curves = {label: (scores.psnr, scores.ssim) for label, scores in self._scores.items()}
        figure("bands", figures.draw_band_scores, "by band", case.numbers, curves)
        centre = Window.whole(truth.shape).centre(_SURFACE_SIDE).slices
        if with_ranks and len(case.numbers) > PAPER_COMPONENTS and np.isfinite(truth[centre]).any():
            surface = rank_surface(case.noisy.data[centre], case.clean[centre])
            ranks = (PRINCIPAL_RANKS, MINOR_RANKS)
            figure("ranks", figures.draw_rank_surface, "pca-cp by its ranks", *ranks, surface)
        return drawn

    def _false_colour(self, truth: Floats) -> tuple[str, dict[str, Floats], Floats]:
        """Its title, its panels and the truth, all under the truth's stretch of each band."""
        low, high = np.array([grey_limits(band) for band in np.moveaxis(truth, 2, 0)]).T

        def stretched(image: Floats) -> Floats:
            return np.asarray(np.nan_to_num((image - low) / (high - low)).clip(0, 1))

        numbers = ", ".join(map(str, self._case.numbers[self._places[1:]]))
        panels = {
            self._captioned(label, band=False): stretched(planes[..., 1:])
            for label, planes in self._planes.items()
        }
        return f"bands {numbers} as red, green and blue", panels, stretched(truth)

    def _axis(self) -> tuple[str, Array, Array]:
        """Its title, where all the cube's bands lie on it, and which of them are compared."""
        cube = self._case.source
        if cube.wavelengths is None:
            return "Band", np.arange(cube.shape[2]), self._case.numbers
        units = short_units(cube)
        title = f"Wavelength ({units})" if units else "Wavelength"
        return title, np.asarray(cube.wavelengths), self._case.numbers

    def _captioned(self, label: str, *, band: bool) -> str:
        if (scores := self._scores.get(label)) is None:
            return label
        psnr = scores.psnr[self._places[0]] if band else scores.summary()["mpsnr"]
        return f"{label}\n{psnr:.2f} dB"


def _place(case: Case, band: int) -> int:
    if band not in case.numbers:
        raise OptionError(f"band {band} of {case.name} is bad: choose another to draw")
    return int(np.searchsorted(case.numbers, band))


def _band_to_show(case: Case, cube: Floats, noise: Floats) -> int:
    """The place of a band with much noise and, where the clean cube is known, much contrast."""
    spectra = np.ma.masked_invalid(cube.reshape(-1, len(noise)))
    contrast = abs(spectra - spectra.mean(0)).mean(0)
    return int(
        np.ma.argmax(noise / contrast if case.clean is None else np.nan_to_num(noise) * contrast)
    )


def _varied_pixels(cube: Floats) -> list[tuple[int, int]]:
    """A dark, a middling and a bright one. No result has a say in the choice."""
    valid = np.flatnonzero(np.isfinite(cube).any(2))
    order = valid[np.nansum(cube, 2).ravel()[valid].argsort(kind="stable")]
    return [divmod(int(order[int(at * len(order))]), cube.shape[1]) for at in _BRIGHTNESS_PLACES]
