"""``hushcube train``."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from hushcube.cli.console import progress_bar

Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]

_DATA, _BUDGET, _VALIDATION = "Data", "Optimisation", "Validation"


def _option(text: str, default: str | bool = False, panel: str | None = None) -> Any:
    # The real defaults are settled by learn.settings, where a network may replace them.
    return typer.Option(help=text, show_default=default, rich_help_panel=panel)


def train(
    cubes: Annotated[list[Path], typer.Argument(help="Folders or files of clean cubes.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The run's folder.")],
    network: Annotated[
        str | None,
        _option("qrnn3d, hsid-cnn, dncnn, cbdnet, mprnet, eigennet or module:factory.", "qrnn3d"),
    ] = None,
    width: Annotated[int | None, _option("Channels of the first layer.", "as published")] = None,
    init: Annotated[str | None, _option("A checkpoint to start from, or 'shipped'.")] = None,
    quiet_start: Annotated[
        bool | None, _option("Start from a network that changes almost nothing; learns sooner.")
    ] = None,
    noise: Annotated[
        str | None, _option("Noise drawn for each crop, as in simulate.", "gaussian:50/255", _DATA)
    ] = None,
    noisy: Annotated[
        Path | None, _option("Folder of noisy twins with the same names.", panel=_DATA)
    ] = None,
    peak: Annotated[
        float | None, _option("The stored value that counts as 1.", "each cube's own", _DATA)
    ] = None,
    variable: Annotated[
        str | None, _option("The variable to read from MATLAB or HDF5 files.", panel=_DATA)
    ] = None,
    crop: Annotated[int | None, _option("Side of a crop in pixels.", "64", _DATA)] = None,
    crop_bands: Annotated[int | None, _option("Adjacent bands in a crop.", "all", _DATA)] = None,
    fixed_crops: Annotated[
        int | None, _option("Train on a fixed set of this many crops.", "ever new ones", _DATA)
    ] = None,
    batch: Annotated[int | None, _option("Crops in a step, on all devices.", "16", _DATA)] = None,
    flips: Annotated[bool | None, _option("Flip and rotate the crops.", "flips", _DATA)] = None,
    augment: Annotated[
        str | None,
        _option("patchmask, cutblur, cutout or mixup; options as patchmask:p=0.5.", "none", _DATA),
    ] = None,
    steps: Annotated[int | None, _option("Budget in steps.", "10000", _BUDGET)] = None,
    epochs: Annotated[
        int | None, _option("Budget in passes over the fixed set.", panel=_BUDGET)
    ] = None,
    minutes: Annotated[float | None, _option("Budget in minutes.", panel=_BUDGET)] = None,
    optimizer: Annotated[str | None, _option("adam or muon.", "adam", _BUDGET)] = None,
    rate: Annotated[
        float | None, _option("Initial learning rate.", "1e-4; muon 2e-3", _BUDGET)
    ] = None,
    freeze_norm: Annotated[
        float | None,
        _option("Share of the budget after which batch statistics stay fixed.", "1", _BUDGET),
    ] = None,
    precision: Annotated[str | None, _option("auto, mixed or float32.", "auto", _BUDGET)] = None,
    seed: Annotated[int | None, _option("Seeds weights, crops and noise.", "0", _BUDGET)] = None,
    validation: Annotated[
        Path | None, _option("Folder of cubes to validate on.", panel=_VALIDATION)
    ] = None,
    holdout: Annotated[
        int | None, _option("Or, how many of the cubes to set aside.", "a tenth", _VALIDATION)
    ] = None,
    validation_crop: Annotated[
        int | None, _option("Side of the central part that is scored.", "256", _VALIDATION)
    ] = None,
    validations: Annotated[int | None, _option("How often in the run.", "20", _VALIDATION)] = None,
    device: Device = "auto",
) -> None:
    """Train a network on clean cubes. The same command resumes a run that was stopped."""
    options = {key: value for key, value in locals().items() if key not in ("output", "device")}

    from hushcube import learn

    settings = learn.make_settings(**options)
    with progress_bar() as advance:
        record = learn.train(settings, output, device=device, progress=advance)
    if os.environ.get("RANK", "0") == "0":
        best = record.best
        typer.echo(
            f"{output / 'best.safetensors'}: {best['psnr']:.2f} dB in validation, "
            f"at step {best['step']} of {record.step}"
        )
