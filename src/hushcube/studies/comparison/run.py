"""Run several denoisers on the same noisy cubes; score, time and draw them."""

import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hushcube import metrics
from hushcube._version import __version__
from hushcube.containers import as_cube
from hushcube.cube import Cube, Floats
from hushcube.errors import InputError, OptionError, OutputError
from hushcube.estimation import Survey
from hushcube.formats import atomic, read
from hushcube.noise import parse_noise
from hushcube.pipeline import survey
from hushcube.report.change import Change
from hushcube.report.residual import measure_residual
from hushcube.studies.comparison.cases import SCALES, Case, Subject
from hushcube.studies.comparison.contenders import (
    Contender,
    Denoiser,
    as_contenders,
    describe_failure,
    split_methods,
    unused_name,
)
from hushcube.studies.comparison.figures import Album
from hushcube.studies.comparison.results import NOISY, Comparison, Trial
from hushcube.tiling.threads import thread_count

log = logging.getLogger(__name__)

_TABLES = {
    "results.csv": Comparison.as_csv,
    "results.md": Comparison.as_markdown,
    "results.json": Comparison.as_json,
}


def compare(
    cubes: Sequence[Any] | Mapping[str, Any],
    methods: str | Iterable[str | Denoiser | Contender],
    noise: str | Sequence[str] = (),
    *,
    noisy: Sequence[Any] | None = None,
    seeds: Sequence[int] = (0,),
    scale: str = "peak",
    peak: float | None = None,
    band: int | None = None,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    remarks: Callable[[Comparison], str] = lambda comparison: "",
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> Comparison:
    """Compare denoisers. One that fails is recorded as failed, and the others carry on.

    Args:
        cubes: Paths, Cubes or arrays, or a mapping from names to them. They are the clean
            references, or without ``noise`` and ``noisy``, real cubes that have none.
        methods: Names with options, like ``"pca-cp:ranks=240,22"``; checkpoints; or functions
            from a noisy (rows, cols, bands) array, NaN where missing, to the denoised one.
        noise: The noise cases to simulate, like ``"gaussian:0.1"``.
        noisy: A stored noisy version of each cube.
        seeds: One draw of each noise case is made for each.
        scale: ``"peak"`` divides each cube by its peak; ``"bands"`` scales each band to 0..1.
        peak: The value of full scale, for ``scale="peak"``.
        band: The band to draw.
        output: A folder for the tables and figures.
        overwrite: Replace the results that the folder holds.
        remarks: Makes Markdown to follow the table of means.
        progress: Called with what is running, the runs done and the runs in all.
    """
    contenders = as_contenders(split_methods(methods) if isinstance(methods, str) else methods)
    texts = [noise] if isinstance(noise, str) else noise
    models, seeds = list(dict.fromkeys(map(parse_noise, texts))), list(dict.fromkeys(seeds))
    if scale not in SCALES or (scale != "peak" and peak is not None):
        raise OptionError("scale the cubes by their peak, which --peak may give, or by bands")
    if not seeds or min(seeds) < 0:
        raise OptionError("seeds are whole numbers from 0 up, like 0,1,2")
    subjects = _subjects(cubes, noisy)
    for subject in subjects:
        subject.check(band)
    folder = None if output is None else _checked_folder(output, overwrite)
    scored = bool(models) or noisy is not None
    comparison = Comparison(_protocol(subjects, seeds if models else [], scale, scored))
    cases = len(subjects) * max(len(models) * len(seeds) + (noisy is not None), 1)
    sweeps_ranks = any(contender.method == "pca-cp" for contender in contenders)
    with tempfile.TemporaryDirectory() as scratch:
        every_case = (case for each in subjects for case in each.cases(models, seeds, scale, peak))
        for done, case in enumerate(every_case):
            judge = _Judge(case, band)
            comparison.trials += judge.baseline
            for turn, contender in enumerate(contenders):
                stage = f"{contender.label} on {case.name}"
                progress(stage, done * len(contenders) + turn, cases * len(contenders))
                if contender.only_for in (None, case.noise):
                    comparison.trials.append(judge.run(contender, warm_up=not done))
            facts = {"shape": case.source.shape, "bands": case.numbers.tolist(), "peak": case.peak}
            comparison.cubes[case.name] = facts
            if folder and case.seed in (None, seeds[0]):
                drawn = judge.album.draw(Path(scratch), sweeps_ranks and len(comparison.cubes) == 1)
                comparison.figures += [f"figures/{path.name}" for path in drawn]
        comparison.remarks = remarks(comparison)
        if folder:
            _save(comparison, Path(scratch), folder)
    return comparison


class _Judge:
    """Measures results for one case: against its reference, or failing that, by the residual."""

    def __init__(self, case: Case, band: int | None) -> None:
        self._case, noisy = case, np.asarray(case.noisy.data)
        self._blank = Trial(case.name, case.noise, case.seed, NOISY)
        self._survey: Survey | None = None
        self.baseline: list[Trial] = []
        if case.clean is None:
            self._survey = survey(case.noisy, repair=False)
            if self._survey.statistics is None:
                raise InputError(f"no band of {case.name} varies: there is nothing to compare on")
            self.album, scores = Album(case, band, self._survey.sigma), None
        else:
            scores = metrics.score(noisy, case.clean, 1)
            self.baseline.append(replace(self._blank, values=scores.summary(), scores=scores))
            self.album = Album(case, band, 10 ** (-scores.psnr / 20))
        self.album.add(NOISY, noisy, scores)

    def run(self, contender: Contender, warm_up: bool) -> Trial:
        case, trial = self._case, replace(self._blank, method=contender.label)
        if warm_up:
            contender.warm_up(case.noisy)
        try:
            estimate, seconds, settings = contender.run(case.noisy)
        except (Exception, SystemExit) as error:
            log.warning("%s failed on %s: %s", contender.label, case.name, describe_failure(error))
            return replace(trial, error=describe_failure(error))
        scores = None if case.clean is None else metrics.score(estimate, case.clean, 1)
        values = self._residual_values(estimate) if scores is None else scores.summary()
        self.album.add(contender.label, estimate, scores)
        return replace(
            trial, values=values | {"seconds": seconds}, scores=scores, settings=settings
        )

    def _residual_values(self, estimate: Floats) -> dict[str, float]:
        assert self._survey
        change = Change(self._case.noisy, Cube(estimate), self._survey.validity)
        residual = measure_residual(change)
        removed = residual.size * change.span / self._survey.sigma[change.numbers]
        return {
            "removed": float(np.median(removed)),
            "correlation": float(np.median(residual.neighbours.mean(0))),
        }


def _subjects(
    cubes: Sequence[Any] | Mapping[str, Any], noisy: Sequence[Any] | None
) -> list[Subject]:
    def opened(given: Any) -> Cube:
        return read(given) if isinstance(given, str | os.PathLike) else as_cube(given)

    for given in (cubes, noisy or []):
        if isinstance(given, str) or not isinstance(given, Sequence | Mapping):
            raise OptionError("give the cubes in a list, even if there is only one")
    if not cubes or (noisy is not None and len(noisy) != len(cubes)):
        raise OptionError("give at least one cube, and with noisy versions, one for each")
    named = cubes.items() if isinstance(cubes, Mapping) else (("", cube) for cube in cubes)
    subjects: list[Subject] = []
    for place, (name, given) in enumerate(named):
        cube = opened(given)
        name = name or (cube.source.path.stem if cube.source else "cube")
        # A file's name need not be valid Unicode, but what is drawn and printed must be.
        name = name.encode(errors="replace").decode()
        name = unused_name(name, [subject.name for subject in subjects])
        subjects.append(Subject(name, cube, None if noisy is None else opened(noisy[place])))
    return subjects


def _protocol(subjects: list[Subject], seeds: list[int], scale: str, scored: bool) -> list[str]:
    sizes = (f"{each.name} ({'x'.join(map(str, each.cube.shape))})" for each in subjects)
    lines = [f"Cubes: {', '.join(sizes)}. Missing samples and bad bands are left out."]
    if scored:
        scaled = {
            "peak": "Each cube is divided by its peak (in the JSON)",
            "bands": "Each band is scaled so that its clean values span 0 to 1",
        }
        lines.append(f"{scaled[scale]}. Nothing is clipped, before or after denoising.")
        lines.append(
            "Scores are means over bands at a peak of 1, then over cubes and seeds. SSIM has the "
            "Gaussian window. ERGAS is Wald's; ERGAS (paper) leaves the band mean unsquared."
        )
    else:
        lines.append(
            "There is no reference, so the residual is measured, as medians over bands: its size "
            "over the estimated noise (1 is ideal), and its correlation between neighbouring "
            "pixels (0 for white noise; lost detail raises it)."
        )
    if seeds:
        spread = " ± is the deviation of the mean between seeds." if len(seeds) > 1 else ""
        lines.append(f"Seeds: {', '.join(map(str, seeds))}.{spread}")
    lines.append(
        "Every method gets the same noisy cube and is not told the noise. Seconds are wall time "
        f"for one cube, noise estimate included "
        f"(hushcube {__version__}, threads: {thread_count()})."
    )
    return lines


def _checked_folder(output: str | os.PathLike[str], overwrite: bool) -> Path:
    folder = atomic.absolute(output)
    figures = folder / "figures"
    there = next(place for place in (figures, *figures.parents) if place.exists())
    if not there.is_dir() or not os.access(there, os.W_OK):
        raise OutputError(f"{there} is not a folder that can be written to: choose another with -o")
    if folder.exists():
        for path in (*(folder / name for name in _TABLES), *figures.glob("*.png")):
            atomic.check_free(path, overwrite)
    return folder


def _save(comparison: Comparison, drawn: Path, folder: Path) -> None:
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    for figure in comparison.figures:
        with atomic.atomic_path(folder / figure, overwrite=True) as part:
            shutil.copyfile(drawn / Path(figure).name, part)
    for name, text_of in _TABLES.items():
        with atomic.atomic_path(folder / name, overwrite=True) as part:
            part.write_text(text_of(comparison), "utf-8")
