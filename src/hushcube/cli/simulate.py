"""``hushcube simulate``."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hushcube.cli.console import progress_bar
from hushcube.cli.options import Area, BandAxis, Mask, Nodata, Overwrite, Peak, Variable


def simulate(
    path: Annotated[Path, Argument(help="The clean cube.", show_default=False)],
    noise: Annotated[
        str,
        Option(
            help="Terms joined by +, on a scale of 0 to 1: gaussian:0.1, bandwise:0.02..0.2, "
            "poisson:500, stripes, deadlines, impulses:0.3, pattern, uneven, blinking, rays, "
            "round, clip, track:13, or a preset such as camera or case1."
        ),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", help="By default NAME_noisy beside NAME.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same noise.")] = 0,
    peak: Peak = None,
    dtype: Annotated[
        str | None, Option(help="The output's type. By default a float, so that nothing clips.")
    ] = None,
    overwrite: Overwrite = False,
    variable: Variable = None,
    band_axis: BandAxis = None,
    window: Area = None,
    nodata: Nodata = None,
    mask: Mask = None,
) -> None:
    """Add sensor noise to a clean cube."""
    from hushcube.formats import default_output, read
    from hushcube.noise import parse_noise
    from hushcube.studies.simulation import simulate_file

    model = parse_noise(noise)
    cube = read(
        path, variable=variable, band_axis=band_axis, window=window, nodata=nodata, mask=mask
    )
    output = output or default_output(cube, "noisy")
    with progress_bar() as bar:
        peak = simulate_file(
            cube,
            output,
            model,
            seed=seed,
            peak=peak,
            dtype=dtype,
            overwrite=overwrite,
            progress=bar,
        )
    typer.echo(f"Wrote {output} with {model}, where 1 stands for {peak:g}")
