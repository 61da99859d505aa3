"""``hushcube score``."""

import json
import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from hushcube.cli.console import progress_bar
from hushcube.cli.options import Area, AsJson, BandAxis, Mask, Nodata, Peak, Variable
from hushcube.errors import InputError

if TYPE_CHECKING:
    from hushcube.cube import Cube


def score(
    estimate: Annotated[Path, Argument(help="The cube to judge.", show_default=False)],
    reference: Annotated[Path, Argument(help="The clean cube.", show_default=False)],
    peak: Peak = None,
    as_json: AsJson = False,
    variable: Variable = None,
    noisy_variable: Annotated[
        str | None,
        Option(
            "--noisy-variable",
            "--estimate-variable",
            help="The array to take from the first file, if it has another name.",
        ),
    ] = None,
    band_axis: BandAxis = None,
    window: Area = None,
    nodata: Nodata = None,
    mask: Mask = None,
) -> None:
    """Score a cube against a clean one: MPSNR, MSSIM, MFSIM, ERGAS and SAM."""
    from hushcube import metrics
    from hushcube.metrics.scores import COLUMNS

    read = partial(read_either, band_axis=band_axis, nodata=nodata)
    second = read(reference, variable=variable, window=window, mask=mask)
    first = read(estimate, variable=noisy_variable or variable)
    assert first.source
    assert second.source
    if first.source.variable == second.source.variable and first.source.path.samefile(
        second.source.path
    ):
        raise InputError(
            f"this would score one array of {reference.name} against itself: if the file holds "
            "both cubes, name them, as with --variable gt --noisy-variable input"
        )
    # An estimate that was made from the window is the window already.
    if window is not None and first.shape != second.shape:
        first = read(estimate, variable=noisy_variable or variable, window=window)
    with progress_bar() as advance:
        advance("Scoring", 0, 1)
        scores = metrics.score(first, second, peak)
    if as_json:
        typer.echo(json.dumps(scores.as_dict(), indent=1))
        return
    for name, value in scores.summary().items():
        heading, digits = COLUMNS[name]
        typer.echo(f"{heading:<15}{'undefined' if math.isnan(value) else f'{value:.{digits}f}'}")
    typer.echo("\n".join([f"{'Peak':<15}{scores.peak:g}", *scores.notes]))


def read_either(path: Path, **options: Any) -> "Cube":
    """Read one of several files that share options which only some formats have."""
    from hushcube.formats.reading import NeedlessOptionError, read

    try:
        return read(path, **options)
    except NeedlessOptionError as error:
        return read_either(path, **options | {error.option: None})
