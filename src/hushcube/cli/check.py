"""``hushcube check``."""

import itertools
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from hushcube.cli.captures import References
from hushcube.cli.console import progress_bar, quiet_log
from hushcube.cli.options import (
    Area,
    AsJson,
    BandAxis,
    Dark,
    Mask,
    Nodata,
    ReferenceArea,
    Variable,
    White,
)

if TYPE_CHECKING:
    from hushcube.studies.survival import Survival


def check(
    path: Annotated[Path, Argument(help="The noisy cube.", show_default=False)],
    spectra: Annotated[
        Path | None,
        Option(help="Spectra to plant (CSV or ENVI library). By default three absorptions."),
    ] = None,
    method: Annotated[str, Option(help="One of 'hushcube methods'.")] = "auto",
    settings: Annotated[
        list[str] | None, Option("--set", help="A method's option, like components=20.")
    ] = None,
    keep: Annotated[Path | None, Option(help="Target spectra to keep, as in denoise.")] = None,
    strength: Annotated[
        float | None, Option(help="The share of the noise to remove, as in denoise.")
    ] = None,
    repeats: Annotated[
        int, Option(min=1, max=50, help="The places for each size and strength.")
    ] = 2,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same places.")] = 0,
    as_json: AsJson = False,
    dark: Dark = None,
    white: White = None,
    reference_window: ReferenceArea = None,
    variable: Variable = None,
    band_axis: BandAxis = None,
    window: Area = None,
    nodata: Nodata = None,
    mask: Mask = None,
) -> None:
    """Plant features in a cube, and show how much of each survives denoising."""
    from hushcube.formats import read
    from hushcube.formats.spectra import read_spectra
    from hushcube.methods.options import check_options
    from hushcube.methods.table import find_method
    from hushcube.options import split_settings
    from hushcube.run import calibrated
    from hushcube.studies.survival import check_survival

    chosen = find_method(method)
    options: dict[str, Any] = check_options(chosen, split_settings(settings or []))
    cube = read(
        path, variable=variable, band_axis=band_axis, window=window, nodata=nodata, mask=mask
    )
    cube, _ = calibrated(cube, **References(dark, white, reference_window).of(cube))
    planted, kept = (read_spectra(file, cube) if file else None for file in (spectra, keep))
    options |= {"method": chosen.name, "keep": kept, "strength": strength}
    with progress_bar() as bar, quiet_log():
        found = check_survival(cube, planted, repeats=repeats, seed=seed, progress=bar, **options)
    corner = cube.source.corner if cube.source else (0, 0)
    area = ",".join(
        f"{start + part.start}:{start + part.stop}"
        for start, part in zip(corner, found.window.slices, strict=True)
    )
    if as_json:
        facts = {"method": chosen.name, "window": area, "repeats": repeats, "runs": found.runs}
        typer.echo(json.dumps(facts | {"results": list(map(asdict, found.results))}, indent=1))
        return
    typer.echo(f"The share of a planted feature that survives {chosen.name}, in window {area}:\n")
    typer.echo(_table(found.results))
    typer.echo(
        "\nStrength is one pixel's matched-filter score, in standard deviations of the background."
        "\nDepth is the change in the feature's plainest band, as a share of that band's mean."
    )


def _table(results: "tuple[Survival, ...]") -> str:
    from hushcube.studies.survival import SIZES, STRENGTHS
    from hushcube.studies.tables import markdown_table

    rows = []
    features = dict.fromkeys(result.feature for result in results)
    for feature, strength in itertools.product(features, STRENGTHS):
        cells = [one for one in results if (one.feature, one.strength) == (feature, strength)]
        depth = "" if cells[0].depth is None else f"{100 * cells[0].depth:.3g} %"
        shares = ["" if one.share is None else f"{round(100 * one.share)} %" for one in cells]
        rows.append([feature, str(strength), depth, *shares])
    sizes = [f"{size} x {size}" for size in SIZES]
    return markdown_table(["Feature", "Strength", "Depth", *sizes], rows)
