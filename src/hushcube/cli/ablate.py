"""``hushcube ablate``."""

from pathlib import Path
from typing import Annotated

import typer

from hushcube.cli.console import progress_bar
from hushcube.cli.train import Device


def ablate(
    study: Annotated[Path, typer.Argument(help="A study file, like those in studies/.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="Folder for the runs, tables and plots.")
    ] = Path("results"),
    cubes: Annotated[
        Path | None, typer.Option(help="Clean cubes, in place of the study's.")
    ] = None,
    validation: Annotated[
        Path | None, typer.Option(help="Cubes to score on, in place of the study's.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Steps, in place of the study's.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Epochs, in place of the study's.")] = None,
    device: Device = "auto",
) -> None:
    """Compare augmentations over several seeds. The same command resumes a stopped study."""
    from hushcube.studies.ablation.run import run_study
    from hushcube.studies.ablation.study import read_study

    overrides = {"cubes": cubes, "validation": validation, "steps": steps, "epochs": epochs}
    plan = read_study(study, overrides)
    with progress_bar() as advance:
        table = run_study(plan, output, device=device, progress=advance)
    if table is not None:
        typer.echo(f"{table}\n\nWrote {output / plan.name}.md, .tex, .csv and .png")
