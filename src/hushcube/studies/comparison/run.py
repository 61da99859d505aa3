"""Run several denoisers on the same noisy cubes; score, time and draw them."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from hushcube.containers import as_cube
from hushcube.cube import Cube
from hushcube.errors import OptionError
from hushcube.formats import read
from hushcube.noise.notation import parse_gapless_noise
from hushcube.studies.comparison.album import Choices
from hushcube.studies.comparison.cases import Subject
from hushcube.studies.comparison.contenders import Methods, as_contenders, unused_name
from hushcube.studies.comparison.judge import Judge
from hushcube.studies.comparison.output import (
    ESTIMATES,
    FIGURES,
    EstimateFolder,
    drafted,
    file_name,
)
from hushcube.studies.comparison.protocol import SCALES, Protocol, find_protocol
from hushcube.studies.comparison.results import Comparison

_ESTIMATE_FORMATS = ("npy", "mat", "tif")


def compare(
    cubes: Sequence[Any] | Mapping[str, Any],
    methods: Methods,
    noise: str | Sequence[str] = (),
    *,
    noisy: Sequence[Any] | None = None,
    protocol: str | None = None,
    seeds: Sequence[int] = (0,),
    scale: str | None = None,
    peak: float | None = None,
    repair: str = "usual",
    against: str | None = None,
    band: int | None = None,
    rgb: Sequence[int] = (),
    pixels: Sequence[Sequence[int]] = (),
    figures: str = "png",
    estimates: str | None = None,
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
            from a noisy (rows, cols, bands) array, NaN where missing, to the denoised one. Or a
            mapping from labels to them.
        noise: The noise cases to simulate, like ``"gaussian:0.1"``.
        noisy: A stored noisy version of each cube.
        protocol: ``"icvl"`` takes the crop, scale, clipping and noise cases of QRNN3D's evaluation.
        seeds: One draw of each noise case is made for each.
        scale: ``"peak"``, the default, divides each cube by its peak; ``"range"`` scales it to
            0..1, and ``"bands"`` each of its bands.
        peak: The value of full scale, for ``scale="peak"``.
        repair: Which of hushcube's methods get the repair stage: the ``"usual"`` ones, ``"all"``
            or ``"none"``. With ``"both"`` each runs twice.
        against: The label of the method that paired differences are taken from; else the first.
        band: The band to draw.
        rgb: The three bands of the false-colour picture.
        pixels: The (row, column) of each spectrum to draw.
        figures: ``"png"``, ``"pdf"`` or ``"svg"``.
        estimates: Also save every result, as ``"npy"``, ``"mat"`` or ``"tif"``.
        output: A folder for the tables and figures.
        overwrite: Replace the results that the folder holds.
        remarks: Makes Markdown to follow the table of means.
        progress: Called with what is running, the runs done and the runs in all.
    """
    contenders = as_contenders(methods, repair)
    labels = [contender.label for contender in contenders]
    rules = _rules(protocol, noise, scale, peak, stored=noisy is not None)
    models, seeds = (
        list(dict.fromkeys(map(parse_gapless_noise, rules.noises))),
        list(dict.fromkeys(seeds)),
    )
    if not seeds or min(seeds) < 0:
        raise OptionError("seeds are whole numbers from 0 up, like 0,1,2")
    if against not in (None, *labels):
        raise OptionError(f"no method has the label {against!r}: choose from {'; '.join(labels)}")
    if estimates is not None and (estimates not in _ESTIMATE_FORMATS or output is None):
        raise OptionError(f"estimates are saved as {' or '.join(_ESTIMATE_FORMATS)}, and need -o")
    subjects, choices = _subjects(cubes, noisy, rules), Choices(figures, band, rgb, pixels)
    for subject in subjects:
        subject.check()
        choices.check(subject)

    sizes = (f"{each.name} ({'x'.join(map(str, each.shape))})" for each in subjects)
    lines = [f"Cubes: {', '.join(sizes)}. Missing samples and bad bands are left out."]
    lines += rules.describe(seeds if models else [], scored=bool(models) or noisy is not None)
    comparison = Comparison(lines, against=against or labels[0])
    inputs = [cube for each in subjects for cube in (each.cube, each.stored) if cube]
    count = len(subjects) * max(len(models) * len(seeds) + (noisy is not None), 1)
    cases = (case for each in subjects for case in each.cases(models, seeds, peak))
    sweeps_ranks = any(contender.method == "pca-cp" for contender in contenders)
    stems: list[str] = []
    with (
        nullcontext() if output is None else drafted(comparison, output, inputs, overwrite) as draft
    ):
        for done, case in enumerate(cases):
            if first_seed := case.seed in (None, seeds[0]):
                stems.append(unused_name(file_name(case.name, case.noise), stems))
            saved = None
            if draft and estimates:
                folder = draft / ESTIMATES / stems[-1] / f"seed{case.seed or 0}"
                saved = EstimateFolder(draft, folder, estimates)
            judge = Judge(case, choices, rules.clips_estimates, saved)
            comparison.trials += judge.baseline
            for turn, contender in enumerate(contenders):
                stage = f"{contender.label} on {case.name}"
                progress(stage, done * len(contenders) + turn, count * len(contenders))
                if contender.only_for in (None, case.noise):
                    comparison.trials.append(judge.run(contender, warm_up=not done))
            comparison.cubes[case.name] = case.facts()
            if draft and first_seed:
                with_ranks = sweeps_ranks and len(comparison.cubes) == 1
                drawn = judge.album.draw(draft / FIGURES / stems[-1], with_ranks)
                comparison.figures += [f"{FIGURES}/{path.name}" for path in drawn]
        comparison.remarks = remarks(comparison)
    return comparison


def _rules(
    name: str | None,
    noise: str | Sequence[str],
    scale: str | None,
    peak: float | None,
    stored: bool,
) -> Protocol:
    """The named protocol, with what the user gave in place of its own."""
    rules = find_protocol(name)
    if stored:
        # Stored pairs have been turned and cut, and have their noise.
        rules = replace(rules, turned_crop=None, noises=())
    noises = (noise,) if isinstance(noise, str) else tuple(noise)
    rules = replace(rules, scale=scale or rules.scale, noises=noises or rules.noises)
    if rules.scale not in SCALES or (rules.scale != "peak" and peak is not None):
        raise OptionError("scale the cubes by their peak, which --peak may give, range or bands")
    return rules


def _subjects(
    cubes: Sequence[Any] | Mapping[str, Any], noisy: Sequence[Any] | None, rules: Protocol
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
        subjects.append(Subject(name, cube, None if noisy is None else opened(noisy[place]), rules))
    return subjects
