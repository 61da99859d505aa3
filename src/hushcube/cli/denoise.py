"""``hushcube denoise``."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from hushcube.cli.batch import Batch, expand
from hushcube.cli.console import progress_bar
from hushcube.cli.options import Area, BandAxis, Mask, Memory, Nodata, Overwrite, Variable
from hushcube.errors import OptionError

if TYPE_CHECKING:
    from hushcube.cube import Cube

_METHOD = "Choosing what is done"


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
        float | None,
        Option(help="The noise's deviation, in place of the estimate.", rich_help_panel=_METHOD),
    ] = None,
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
    residual: Annotated[Path | None, Option(help="Also write what was removed.")] = None,
    flags: Annotated[Path | None, Option(help="Also write what was done to each sample.")] = None,
    uncertainty: Annotated[
        Path | None, Option(help="Also write each sample's standard deviation.")
    ] = None,
    report: Annotated[Path | None, Option(help="Also write an HTML report.")] = None,
    dtype: Annotated[str | None, Option(help="The output's type, like float32.")] = None,
    memory: Memory = None,
    scheduler: Annotated[str | None, Option(help="A Dask cluster, like tcp://host:8786.")] = None,
    overwrite: Overwrite = False,
    variable: Variable = None,
    band_axis: BandAxis = None,
    window: Area = None,
    nodata: Nodata = None,
    mask: Mask = None,
) -> None:
    """Remove the noise from a cube, keeping its format, type and metadata."""
    from hushcube.formats import read
    from hushcube.methods.options import check_options
    from hushcube.methods.table import find_method
    from hushcube.options import split_settings

    options: dict[str, Any] = split_settings(settings or [])
    options |= {k: str(v) for k, v in {"weights": weights, "device": device}.items() if v}
    chosen = find_method(method or ("network" if weights else "auto"))
    options = check_options(chosen, options)
    if repairs is not None and repair is False:
        raise OptionError("--repairs and --no-repair contradict each other: give one of them")
    options |= {"strength": strength, "stripes": stripes}
    options |= {
        "sigma": sigma,
        "repair": repair if repairs is None else repairs,
        "fill": fill,
        "keep": keep,
        "dtype": dtype,
    }
    options |= {"memory": memory, "scheduler": scheduler, "overwrite": overwrite}

    def open_cube(path: Path) -> "Cube":
        return read(
            path, variable=variable, band_axis=band_axis, window=window, nodata=nodata, mask=mask
        )

    found, output = expand(inputs), None if destination is None else Path(destination)
    names_a_file = output is not None and not _is_folder(str(destination))
    side_outputs = {
        "residual": residual,
        "flags": flags,
        "uncertainty": uncertainty,
        "report": report,
    }

    def clean(cube: "Cube", target: Path | None) -> None:
        clean_file(cube, target, chosen.name, **side_outputs, **options)

    if len(found) == 1 and (names_a_file or (output is None and list(found) == inputs)):
        clean(open_cube(next(iter(found))), output)
    elif names_a_file:
        raise OptionError(f"{len(found)} inputs cannot go into the file {output}: give -o a folder")
    elif len(found) > 1 and (named := [name for name, path in side_outputs.items() if path]):
        raise OptionError(f"--{named[0]} names one file: give one input at a time")
    else:
        sides = [path for path in side_outputs.values() if path]
        Batch(open_cube, clean, chosen.name, options, sides).run(found, output)


def _is_folder(destination: str) -> bool:
    path = Path(destination)
    if path.suffix.lower() == ".zarr":
        return False
    return destination.endswith(("/", os.sep)) or path.is_dir() or not path.suffix


def clean_file(
    cube: "Cube", output: Path | None, method: str, *, report: Path | None, **settings: Any
) -> None:
    from hushcube.file_pipeline import Outcome, denoise_file

    if report is not None and report.suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"the report is a web page: name it {report.stem}.html")

    def draw(path: Path, outcome: Outcome, denoised: "Cube") -> None:
        from hushcube.report import write_report

        write_report(
            path,
            cube,
            denoised,
            outcome.survey,
            method=method,
            notes=outcome.notes,
            flags=outcome.flags,
            uncertainty=outcome.uncertainty,
        )

    with progress_bar() as advance:
        companions = {} if report is None else {report: draw}
        outcome = denoise_file(
            cube, output, method, companions=companions, progress=advance, **settings
        )
    for path in filter(
        None, (outcome.path, *map(settings.get, ("residual", "flags", "uncertainty")), report)
    ):
        typer.echo(f"Wrote {path}")
