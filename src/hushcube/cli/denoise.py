"""``hushcube denoise``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from hushcube.cli.batch import Batch, expand
from hushcube.cli.captures import References, survey_together
from hushcube.cli.console import progress_bar
from hushcube.cli.options import (
    Area,
    BandAxis,
    Dark,
    Mask,
    Memory,
    Nodata,
    Overwrite,
    ReferenceArea,
    Variable,
    White,
)
from hushcube.cli.side_outputs import SideOutputs, names_a_folder
from hushcube.errors import OptionError

if TYPE_CHECKING:
    from hushcube.cube import Cube
    from hushcube.estimation import Survey

_METHOD = "Choosing what is done"


def _side_output(what: str) -> Any:
    return Option(help=what, rich_help_panel="Also write, to a file or into a folder")


def denoise(
    inputs: Annotated[list[Path], Argument(help="Cubes, or folders of them.", show_default=False)],
    destination: Annotated[
        str | None,
        Option("--output", "-o", help="A file, or a folder. By default NAME_denoised beside NAME."),
    ] = None,
    method: Annotated[
        str | None,
        Option(help="One of 'hushcube methods'. By default auto.", rich_help_panel=_METHOD),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", help="A method's option, like ranks=240,22.", rich_help_panel=_METHOD),
    ] = None,
    weights: Annotated[
        Path | None,
        Option(
            help="A checkpoint from 'hushcube train'; implies --method network.",
            rich_help_panel=_METHOD,
        ),
    ] = None,
    device: Annotated[
        str | None, Option(help="Where a network runs: cpu or cuda.", rich_help_panel=_METHOD)
    ] = None,
    sigma: Annotated[
        str | None,
        Option(
            help="The noise's standard deviation, if known: a number, or a CSV of one per band.",
            rich_help_panel=_METHOD,
        ),
    ] = None,
    survey: Annotated[
        Path | None, Option(help="A survey from 'hushcube info --save'.", rich_help_panel=_METHOD)
    ] = None,
    shared_survey: Annotated[
        bool,
        Option(
            "--shared-survey",
            help="Fit one noise model and one spectral basis to all the inputs.",
            rich_help_panel=_METHOD,
        ),
    ] = False,
    strength: Annotated[
        float | None,
        Option(help="The share of the noise to remove, from 0 to 1.", rich_help_panel=_METHOD),
    ] = None,
    repairs: Annotated[
        str | None,
        Option(help="Repair only these: stripes,dead,impulses,noise.", rich_help_panel=_METHOD),
    ] = None,
    stripes: Annotated[
        str | None,
        Option(
            help="Where you know of stripes: columns, rows, or degrees anticlockwise from columns.",
            rich_help_panel=_METHOD,
        ),
    ] = None,
    repair: Annotated[
        bool | None,
        Option(help="Repair sensor faults first. On for auto.", rich_help_panel=_METHOD),
    ] = None,
    fill: Annotated[
        bool,
        Option("--fill", help="Rebuild missing samples and bad bands.", rich_help_panel=_METHOD),
    ] = False,
    keep: Annotated[
        Path | None,
        Option(help="Target spectra (CSV or ENVI library) to keep.", rich_help_panel=_METHOD),
    ] = None,
    residual: Annotated[str | None, _side_output("What was removed.")] = None,
    flags: Annotated[str | None, _side_output("What was done to each sample.")] = None,
    uncertainty: Annotated[str | None, _side_output("Each sample's standard deviation.")] = None,
    report: Annotated[str | None, _side_output("An HTML report.")] = None,
    dtype: Annotated[str | None, Option(help="The output's type, like float32.")] = None,
    memory: Memory = None,
    scheduler: Annotated[str | None, Option(help="A Dask cluster, like tcp://host:8786.")] = None,
    overwrite: Overwrite = False,
    dark: Dark = None,
    white: White = None,
    reference_window: ReferenceArea = None,
    variable: Variable = None,
    band_axis: BandAxis = None,
    window: Area = None,
    nodata: Nodata = None,
    mask: Mask = None,
) -> None:
    """Remove the noise from a cube, keeping its format, type and metadata."""
    from hushcube.formats import default_output, read
    from hushcube.methods.options import check_options
    from hushcube.methods.table import find_method
    from hushcube.options import split_settings

    options: dict[str, Any] = split_settings(settings or [])
    options |= {k: str(v) for k, v in {"weights": weights, "device": device}.items() if v}
    chosen = find_method(method or ("network" if weights else "auto"))
    options = check_options(chosen, options)
    if repairs is not None and repair is False:
        raise OptionError("--repairs and --no-repair contradict each other: give one of them")
    if survey is not None and shared_survey:
        raise OptionError("--survey and --shared-survey contradict each other: give one of them")
    options |= {
        "strength": strength,
        "stripes": stripes,
        "survey": survey,
        "sigma": _number_or_path(sigma),
        "repair": repair if repairs is None else repairs,
        "fill": fill,
        "keep": keep,
        "dtype": dtype,
        "memory": memory,
        "scheduler": scheduler,
        "overwrite": overwrite,
    }

    def open_cube(path: Path) -> "Cube":
        return read(
            path, variable=variable, band_axis=band_axis, window=window, nodata=nodata, mask=mask
        )

    asked = {"residual": residual, "flags": flags, "uncertainty": uncertainty, "report": report}
    sides = SideOutputs({name: text for name, text in asked.items() if text is not None})
    references = References(dark, white, reference_window)
    found = references.without_them(expand(inputs, sides.include))
    output = None if destination is None else Path(destination)
    names_a_file = destination is not None and not names_a_folder(destination)
    if names_a_file and len(found) > 1:
        raise OptionError(f"{len(found)} inputs cannot go into the file {output}: give -o a folder")
    sides.check(len(found))
    if shared_survey:
        repairing = chosen.repairs if options["repair"] is None else options["repair"]
        options["survey"] = survey_together(
            found, open_cube, references, repairing, stripes, memory
        )

    if len(found) == 1 and (names_a_file or (output is None and list(found) == inputs)):
        cube = open_cube(next(iter(found)))
        options |= references.of(cube)
        clean_file(cube, output, chosen.name, sides.beside(output or default_output(cube)), options)
    else:
        Batch(open_cube, clean_file, chosen.name, options, references, sides).run(found, output)


def _number_or_path(text: str | None) -> float | Path | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return Path(str(text))


def clean_file(
    cube: "Cube", output: Path | None, method: str, sides: dict[str, Path], settings: dict[str, Any]
) -> "Survey":
    from hushcube.file_pipeline import Outcome, denoise_file

    def draw(path: Path, outcome: Outcome, denoised: "Cube") -> None:
        from hushcube.report import write_report

        write_report(
            path,
            outcome.noisy,
            denoised,
            outcome.survey,
            method=method,
            notes=outcome.notes,
            flags=outcome.flags,
            uncertainty=outcome.uncertainty,
        )

    layers: dict[str, Any] = {name: path for name, path in sides.items() if name != "report"}
    with progress_bar() as advance:
        companions = {sides["report"]: draw} if "report" in sides else {}
        outcome = denoise_file(
            cube, output, method, companions=companions, progress=advance, **settings | layers
        )
    for path in (outcome.path, *sides.values()):
        typer.echo(f"Wrote {path}")
    return outcome.survey
