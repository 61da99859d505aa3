"""``hushcube info``."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hushcube.cli.batch import expand
from hushcube.cli.captures import References, survey_together
from hushcube.cli.console import progress_bar
from hushcube.cli.options import (
    Area,
    AsJson,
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
from hushcube.errors import OptionError

if TYPE_CHECKING:
    from hushcube.cube import Cube
    from hushcube.estimation import Survey


def info(
    paths: Annotated[
        list[Path],
        typer.Argument(help="The cube, or several with --shared-survey.", show_default=False),
    ],
    bands: Annotated[
        bool,
        typer.Option("--bands", help="List each band's noise, and name every faulty one."),
    ] = False,
    as_json: AsJson = False,
    save: Annotated[
        Path | None, typer.Option(help="Write the survey to this file, for denoise --survey.")
    ] = None,
    shared_survey: Annotated[
        bool, typer.Option("--shared-survey", help="Fit one noise model and one basis to all.")
    ] = False,
    overwrite: Overwrite = False,
    memory: Memory = None,
    dark: Dark = None,
    white: White = None,
    reference_window: ReferenceArea = None,
    variable: Variable = None,
    band_axis: BandAxis = None,
    window: Area = None,
    nodata: Nodata = None,
    mask: Mask = None,
) -> None:
    """Describe a cube and diagnose it: its noise, bad bands, stripes and other faults."""
    from hushcube.formats import read
    from hushcube.pipeline import survey

    def open_cube(path: Path) -> "Cube":
        return read(
            path, variable=variable, band_axis=band_axis, window=window, nodata=nodata, mask=mask
        )

    references = References(dark, white, reference_window)
    if shared_survey:
        paths = list(references.without_them(expand(paths)))
    elif len(paths) > 1:
        raise OptionError("info describes one cube: give one, or add --shared-survey")
    # Each is opened now, so that none is left out of the survey in silence.
    cubes = [open_cube(path) for path in paths]
    cube, frames = cubes[0], [references.of(one) for one in cubes]
    if save is not None:
        _check_free(save, [*cubes, *(one for pair in frames for one in pair.values())], overwrite)
    if shared_survey:
        found = survey_together(paths, open_cube, references, memory=memory, skip_failures=False)
    else:
        with progress_bar() as advance:
            advance("Surveying", 0, 1)
            found = survey(cube, memory=memory, **frames[0])
    if save is not None:
        found.save(save, overwrite=overwrite)
    if as_json:
        typer.echo(json.dumps(_facts(cube) | found.as_dict(), indent=1))
        return
    facts = {"captures": ", ".join(p.name for p in paths)} if shared_survey else cube.summary()
    summary = [f"{name:<14}{text}" for name, text in facts.items()]
    hint = "--bands lists the noise of each band"
    if found.notes() != found.notes(in_full=True):
        hint += ", and every faulty one"
    units = "reflectance" if white else "stored units"
    table = _band_table(cube, found) if bands else [f"{hint}."]
    typer.echo("\n".join([*_verdict(found, units, bands), "", *summary, "", *table]))
    if save is not None:
        typer.echo(f"Wrote {save}")


def _check_free(path: Path, inputs: "list[Cube | None]", overwrite: bool) -> None:
    from hushcube.formats import atomic

    files = [file for cube in inputs if cube and cube.source for file in cube.source.files]
    atomic.check_not_input(atomic.absolute(path), files)
    atomic.check_free(atomic.absolute(path), overwrite)


def _facts(cube: "Cube") -> dict[str, Any]:
    nodata = cube.nodata
    return {
        "format": cube.source.format if cube.source else None,
        "shape": list(cube.shape),
        "dtype": cube.data.dtype.name,
        "interleave": cube.interleave,
        # JSON has no NaN.
        "nodata": nodata if nodata is None or math.isfinite(nodata) else str(nodata),
        "wavelengths": None if cube.wavelengths is None else cube.wavelengths.tolist(),
        "wavelength_units": cube.wavelength_units,
        "georeferenced": cube.georeference is not None,
        "history": list(cube.history),
    }


def _verdict(found: "Survey", units: str, in_full: bool) -> list[str]:
    lines = []
    if typical := found.typical:
        lines.append(f"Median noise {typical[0]:.4g} in {units}, SNR {typical[1]:.1f}.")
    if not (notes := found.notes(actions=False, in_full=in_full)):
        return [*lines, "No bad bands, stripes or other faults were found."]
    return [*lines, "Found:", *(f"  {note}" for note in notes)]


def _band_table(cube: "Cube", found: "Survey") -> list[str]:
    lines = [f"{'band':>5} {'wavelength':>11} {'mean':>11} {'noise':>11} {'SNR':>8}"]
    bad, snr = found.validity.bad_bands, found.snr
    for band in range(cube.shape[2]):
        place = "" if cube.wavelengths is None else f"{cube.wavelengths[band]:.6g}"
        figures = f"{found.mean[band]:11.5g} {found.sigma[band]:11.4g} {snr[band]:8.1f}"
        lines.append(f"{band:5} {place:>11} {f'  ({bad[band]})' if band in bad else figures}")
    return lines
