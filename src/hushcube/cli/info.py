"""``hushcube info``."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hushcube.cli.console import progress_bar
from hushcube.cli.options import Area, AsJson, BandAxis, Mask, Memory, Nodata, Variable

if TYPE_CHECKING:
    from hushcube.cube import Cube
    from hushcube.estimation import Survey


def info(
    path: Annotated[Path, typer.Argument(help="The cube.", show_default=False)],
    bands: Annotated[
        bool, typer.Option("--bands", help="Also list each band's mean, noise and SNR.")
    ] = False,
    as_json: AsJson = False,
    memory: Memory = None,
    variable: Variable = None,
    band_axis: BandAxis = None,
    window: Area = None,
    nodata: Nodata = None,
    mask: Mask = None,
) -> None:
    """Describe a cube and diagnose it: its noise, bad bands, stripes and other faults."""
    from hushcube.formats import read
    from hushcube.pipeline import survey

    cube = read(
        path, variable=variable, band_axis=band_axis, window=window, nodata=nodata, mask=mask
    )
    with progress_bar() as advance:
        advance("Surveying", 0, 1)
        found = survey(cube, memory=memory)
    if as_json:
        typer.echo(json.dumps(_facts(cube) | found.as_dict(), indent=1))
        return
    summary = [f"{name:<14}{text}" for name, text in cube.summary().items()]
    table = _band_table(cube, found) if bands else ["--bands lists the noise of each band."]
    typer.echo("\n".join([*_verdict(cube, found), "", *summary, "", *table]))


def _facts(cube: "Cube") -> dict[str, Any]:
    import math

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


def _verdict(cube: "Cube", found: "Survey") -> list[str]:
    import numpy as np

    lines = []
    if len(found.bad_bands) < cube.shape[2]:
        noise = np.median(found.sigma[found.sigma > 0])
        lines.append(
            f"Median noise {noise:.4g} in stored units, SNR {np.nanmedian(found.snr):.1f}."
        )
    if not (notes := found.notes()):
        return [*lines, "No bad bands, stripes or other faults were found."]
    return [*lines, "Found, with what denoise would do:", *(f"  {note}" for note in notes)]


def _band_table(cube: "Cube", found: "Survey") -> list[str]:
    lines = [f"{'band':>5} {'wavelength':>11} {'mean':>11} {'noise':>11} {'SNR':>8}"]
    bad, snr = found.validity.bad_bands, found.snr
    for band in range(cube.shape[2]):
        place = "" if cube.wavelengths is None else f"{cube.wavelengths[band]:.6g}"
        figures = f"{found.mean[band]:11.5g} {found.sigma[band]:11.4g} {snr[band]:8.1f}"
        lines.append(f"{band:5} {place:>11} {f'  ({bad[band]})' if band in bad else figures}")
    return lines
