"""What a row of the table of formats says: how a file is recognised, read and written."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hushcube.cube import Cube, Source
from hushcube.formats.rasters import Order
from hushcube.formats.raw import Layout


@dataclass(frozen=True)
class Request:
    """What a reader is asked for."""

    path: Path
    # The name of the row that recognised it.
    format: str = ""
    variable: str | None = None
    band_axis: int | None = None
    # A 2-D image will do as one band, as it does for a mask.
    flat: bool = False
    # Where the file is, if not on this machine. The path is then its name in the current folder.
    address: str | None = None

    def source(self, files: Iterable[Path] = (), **fields: Any) -> Source:
        """``files`` is everything that was read, if that is more than the path."""
        return Source(self.path, self.format, tuple(files) or (self.path,), **fields)


class Output(NamedTuple):
    """Windows always land in a raw file, which is why they may come in any order.

    ``save`` then builds the output from that file, or adds a header to it if ``copies`` is 1.
    """

    name: str
    # The first is the default.
    suffixes: tuple[str, ...]
    layout: Callable[[Cube, np.dtype[Any]], Layout]
    save: Callable[[Path, Cube], None]
    suits: Callable[[Cube], bool] = lambda like: True
    # How many times the cube's size the disk must have free.
    copies: float = 2
    # The last is the one whose presence says that the output is finished.
    files: Callable[[Path, Cube], list[Path]] = lambda path, like: [path]
    lacks: tuple[str, ...] = ("float16",)
    # A copy of the input with new samples. It may also have the input's suffix.
    is_copy: bool = False
    # Otherwise the samples under the input's own mask become nodata.
    leaves_masked: Callable[[Cube], bool] = lambda like: False
    # A sentence for each thing of the cube that has no proper place in the file.
    losses: Callable[[Cube], list[str]] = lambda cube: []

    def takes(self, suffix: str, like: Cube) -> bool:
        own = [like.source.path.suffix.lower()] if self.is_copy and like.source else []
        return suffix.lower() in (*self.suffixes, *filter(None, own)) and self.suits(like)


class Format(NamedTuple):
    name: str
    recognises: Callable[[Path], bool]
    read: Callable[[Request], Cube]
    # The ways back, best first. The last one suits any cube.
    outputs: tuple[Output, ...]
    # A file with one of these is a scene of its folder. If no row recognises it, this row's reader
    # says what is wrong with it.
    suffixes: tuple[str, ...] = ()
    # Where a suffix cannot tell: the one path that stands for the scene which this one is part of.
    scene_of: Callable[[Path], Path | None] = lambda path: None


def waiting_in(order: Callable[[Cube], Order]) -> Callable[[Cube, np.dtype[Any]], Layout]:
    """The layout of samples that wait for ``save``, in the order in which it reads them."""
    return lambda like, dtype: Layout(like.shape, dtype, order(like))


def details_of(cube: Cube) -> Any:
    """What the cube's reader noted for the writer."""
    return cube.source.details if cube.source else {}
