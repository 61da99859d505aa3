"""``hushcube compare``."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from hushcube.cli.batch import expand
from hushcube.cli.console import progress_bar
from hushcube.cli.options import Area, BandAxis, Mask, Nodata, Overwrite, Peak, Variable
from hushcube.cli.score import read_either
from hushcube.errors import InputError, OptionError

_USUAL_METHODS = "auto,pca-cp,lrta,mnf"


def compare(
    inputs: Annotated[list[Path], Argument(help="Cubes, or folders of them.", show_default=False)],
    methods: Annotated[
        list[str] | None,
        Option(
            help="With commas between: names (pca-cp:ranks=240,22), checkpoints "
            "(run/best.safetensors) or your functions (mine.py:denoise:rank=3). "
            "LABEL= before one names it in the tables. "
            f"By default {_USUAL_METHODS}."
        ),
    ] = None,
    noise: Annotated[
        list[str] | None,
        Option(help="Noise to add, like gaussian:0.1; repeat for more. Without it, none is added."),
    ] = None,
    noisy: Annotated[
        list[Path] | None, Option(help="A stored noisy version of each cube, or a folder of them.")
    ] = None,
    noisy_variable: Annotated[
        str | None,
        Option(help="The noisy array's name: in the --noisy files, or else beside the clean one."),
    ] = None,
    protocol: Annotated[
        str | None,
        Option(help="icvl: the crop, scale and nine noise cases of QRNN3D's evaluation."),
    ] = None,
    seeds: Annotated[str, Option("--seeds", "--seed", help="Noise draws, like 0,1,2.")] = "0",
    paper: Annotated[
        bool, Option("--paper", help="Run the PCA-TensorDecomp paper's table, beside its figures.")
    ] = False,
    scale: Annotated[
        str | None,
        Option(help="peak (the default), range (the cube to 0..1) or bands (each to 0..1)."),
    ] = None,
    peak: Peak = None,
    repair: Annotated[
        str, Option(help="Which methods get the repair stage: usual, all, none, or both ways.")
    ] = "usual",
    against: Annotated[
        str | None, Option(help="The label to take paired differences from; else the first.")
    ] = None,
    band: Annotated[int | None, Option(help="The band to draw, from 0.")] = None,
    rgb: Annotated[str | None, Option(help="The bands for false colour, like 29,19,9.")] = None,
    pixel: Annotated[
        list[str] | None, Option(help="ROW,COLUMN of a spectrum to draw; repeat for more.")
    ] = None,
    figures: Annotated[str, Option(help="png, or as vectors pdf or svg.")] = "png",
    estimates: Annotated[str | None, Option(help="Save every result as npy, mat or tif.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder for the tables and figures.")
    ] = None,
    overwrite: Overwrite = False,
    variable: Variable = None,
    band_axis: BandAxis = None,
    window: Area = None,
    nodata: Nodata = None,
    mask: Mask = None,
) -> None:
    """Score, time and draw several denoisers on the same cubes."""
    from hushcube.studies import comparison
    from hushcube.studies.comparison import paper as comparison_paper
    from hushcube.studies.comparison.contenders import split_methods
    from hushcube.studies.comparison.results import NOISY

    named = split_methods(",".join(methods or ([] if paper else [_USUAL_METHODS])))
    study: dict[str, Any] = {"methods": named, "noise": noise or (), "scale": scale}
    if paper:
        if noise or noisy or noisy_variable or protocol or repair != "usual":
            raise OptionError(
                "--paper is an experiment of its own: "
                "leave out --noise, --noisy, --noisy-variable, --protocol and --repair"
            )
        study = {
            "methods": [*comparison_paper.METHODS, *named],
            "noise": comparison_paper.NOISES,
            "scale": scale or "bands",
            "remarks": comparison_paper.beside_the_paper,
        }
    paths = list(expand(inputs))
    read = partial(read_either, band_axis=band_axis, window=window, nodata=nodata, mask=mask)
    twins = paths if noisy_variable and not noisy else _paired(paths, noisy or [])
    cubes = [read(path, variable=variable) for path in paths]
    stored = [read(path, variable=noisy_variable or variable) for path in twins]
    # What each of many runs found would bury the tables.
    logging.getLogger("hushcube").setLevel(logging.WARNING)
    with progress_bar() as advance:
        found = comparison.compare(
            cubes,
            noisy=stored or None,
            protocol=protocol,
            seeds=_numbers(seeds, "seeds", "0,1,2"),
            repair=repair.lower(),
            against=against,
            peak=peak,
            band=band,
            rgb=_numbers(rgb, "bands", "29,19,9") if rgb else (),
            pixels=[_numbers(text, "pixel", "120,45") for text in pixel or ()],
            figures=figures.lower(),
            estimates=estimates and estimates.lower(),
            output=output,
            overwrite=overwrite,
            progress=advance,
            **study,
        )
    typer.echo(found.summary())
    if output is not None:
        drawn = f"{len(found.figures)} figures"
        typer.echo(f"\nWrote results.md, .tex, .csv, .json and {drawn} to {output}")
    if all(trial.error for trial in found.trials if trial.method != NOISY):
        raise InputError("every method failed: see the failures above")


def _numbers(text: str, what: str, example: str) -> list[int]:
    try:
        return [int(number) for number in text.replace(",", " ").split()]
    except ValueError:
        raise OptionError(f"cannot read the {what} {text!r}: write, say, {example}") from None


def _paired(clean: list[Path], given: list[Path]) -> list[Path]:
    """The noisy file for each clean one: by name, or else in the order that they were typed."""
    noisy = list(expand(given))
    by_name = {
        max(owners, key=lambda path: len(path.stem)): path
        for path in noisy
        if (owners := [other for other in clean if other.stem in path.stem])
    }
    if len(by_name) == len(noisy) == len(clean):
        return [by_name[path] for path in clean]
    if not given or (noisy == given and len(noisy) == len(clean)):
        return noisy
    raise OptionError(
        f"cannot pair {len(noisy)} noisy cubes with {len(clean)} clean ones: put each clean cube's "
        "name in its noisy file's name, or give --noisy once for each, in the same order"
    )
