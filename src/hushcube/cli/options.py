"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

_READING = "Reading the input"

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
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing outputs.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for other programs.")]
Memory = Annotated[
    str | None,
    Option(help="The most memory to use, like 1GB. By default a quarter of the machine's."),
]
Peak = Annotated[
    float | None,
    Option(help="Full scale. By default 1 for floats within 0..1, else the clean cube's maximum."),
]
