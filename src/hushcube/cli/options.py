"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

_READING = "Reading the input"
_CAMERA = "Calibrating a line-scan camera"

Variable = Annotated[
    str | None,
    Option(help="The array to take from a MATLAB, HDF5 or Zarr file.", rich_help_panel=_READING),
]
BandAxis = Annotated[
    int | None,
    Option(
        help="The axis of the stored array that holds the bands, 0 to 2, if the file cannot say.",
        rich_help_panel=_READING,
    ),
]
Area = Annotated[
    str | None,
    Option(
        "--window", help="Rows and columns to read, like 0:256,0:256.", rich_help_panel=_READING
    ),
]
Nodata = Annotated[
    float | None,
    Option(help="The stored value that marks missing samples.", rich_help_panel=_READING),
]
Mask = Annotated[
    Path | None,
    Option(help="An image that is non-zero at pixels to leave alone.", rich_help_panel=_READING),
]
Dark = Annotated[
    Path | None,
    Option(
        help="Dark frames, to subtract. DARKREF_{name}.hdr finds each capture's own beside it.",
        rich_help_panel=_CAMERA,
    ),
]
White = Annotated[
    Path | None,
    Option(help="White frames, likewise. The result is then reflectance.", rich_help_panel=_CAMERA),
]
ReferenceArea = Annotated[
    str | None,
    Option(
        "--reference-window",
        help="The rows and columns of the references to use, like :,88:1287.",
        rich_help_panel=_CAMERA,
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing outputs.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for other programs.")]
Memory = Annotated[
    str | None,
    Option(help="The most memory to use, like 1GB. By default a quarter of what there is."),
]
Peak = Annotated[
    float | None,
    Option(help="Full scale. By default 1 for floats within 0..1, else the clean cube's maximum."),
]
