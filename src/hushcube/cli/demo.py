"""``hushcube demo``."""

from pathlib import Path
from typing import Annotated

import typer

from hushcube.cli.denoise import clean_file
from hushcube.cli.options import Overwrite
from hushcube.errors import OutputError

_NAMES = ("indian_pines.tif", "indian_pines_denoised.tif", "report.html", "before_after.png")
_MARK = "hushcube demo: Indian Pines, Baumgardner, Biehl and Landgrebe (2015), CC BY 3.0"


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to fill.")] = Path(
        "demo"
    ),
    overwrite: Overwrite = False,
) -> None:
    """Clean the bundled Indian Pines scene; save the cubes, a picture and a report."""
    from dataclasses import replace

    from hushcube.formats import read, write
    from hushcube.report import save_picture
    from hushcube.samples import indian_pines

    noisy, clean, report, picture = paths = [output / name for name in _NAMES]
    if not overwrite and (taken := [path for path in paths if path.exists()]):
        raise OutputError(f"{taken[0]} exists: pass --overwrite, or choose another folder with -o")
    output.mkdir(parents=True, exist_ok=True)
    write(noisy, replace(indian_pines(), history=(_MARK,)), overwrite=overwrite)
    clean_file(read(noisy), clean, "auto", {"report": report}, {"overwrite": overwrite})
    save_picture(picture, read(noisy), read(clean), overwrite=overwrite)
    typer.echo(f"Wrote {picture}")
