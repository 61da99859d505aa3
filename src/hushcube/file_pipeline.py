"""``denoise_file``: stream a scene from one file to another, in bounded memory."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube
from hushcube.errors import OutputError
from hushcube.estimation import Survey
from hushcube.formats import Writer, check_destination, default_output, open_writer, read
from hushcube.missing import declared_missing
from hushcube.pipeline import Recipe, prepare
from hushcube.tiling.engine import connect
from hushcube.tiling.windows import Window

PathText = str | PathLike[str]

# A file this small is decoded once, instead of for each pass.
_READ_ONCE_BYTES = 16_000_000


@dataclass(frozen=True, eq=False)
class Outcome:
    """What ``denoise_file`` wrote, its diagnosis of the input, and what it did in plain words."""

    path: Path
    survey: Survey
    notes: list[str]


def denoise_file(
    source: PathText | Cube,
    output: PathText | None = None,
    method: str = "auto",
    *,
    residual: PathText | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
    **settings: Any,
) -> Outcome:
    """Denoise a file of any size. The output appears whole or not at all.

    Args:
        source: A path, or what ``read`` returned.
        output: By default ``<name>_denoised`` beside the input, in the same format.
        method: A name from ``hushcube methods``.
        residual: Also write what was removed (input less output, as float32) to this file.
        overwrite: Replace existing outputs. The input is never replaced.
        scheduler: The address of a ``dask.distributed`` cluster that filters the tiles.
        progress: Called with the stage's name, the work done and the work in all.
        **settings: The keyword arguments of ``denoise``. ``memory`` bounds the whole process.
    """
    cube = source if isinstance(source, Cube) else read(source)
    path = default_output(cube) if output is None else Path(output)
    recipe = Recipe.of(method, **settings)
    check_destination(path, cube, dtype=recipe.dtype, overwrite=overwrite)
    if residual is not None:
        if Path(residual).resolve().with_suffix("") == path.resolve().with_suffix(""):
            raise OutputError("the residual and the output have one name: give each its own")
        check_destination(residual, _residual_like(cube), overwrite=overwrite)
    with ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(connect(scheduler))
        progress("Surveying", 0, 1)
        if math.prod(cube.shape) * cube.data.dtype.itemsize <= _READ_ONCE_BYTES:
            cube = replace(cube, data=np.asarray(cube.data))
        run = prepare(cube, recipe)
        # Entered first, so that it is published only after the output has been.
        removed = None
        if residual is not None:
            like = _residual_like(run.like)
            removed = stack.enter_context(open_writer(residual, like, overwrite=overwrite))
        writer = stack.enter_context(open_writer(path, run.like, overwrite=overwrite))
        total, done = len(run.job.layout.windows), 0

        def emit(window: Window, block: Array) -> None:
            nonlocal done
            writer.write(window, block)
            if removed is not None:
                _write_residual(removed, cube, window, block)
            done += 1
            progress("Denoising" if done < total else "Saving", done, total)

        progress("Denoising", 0, total)
        run.stream(emit, client)
    return Outcome(path, run.survey, run.notes)


def _residual_like(cube: Cube) -> Cube:
    """A difference has the input's gains but none of its offsets, and 0 where nothing changed."""
    history = (*cube.history, "residual: the input less the output")
    attributes = {key: text for key, text in cube.attributes.items() if "offset values" not in key}
    blank = np.broadcast_to(np.float32(0), cube.shape)
    return replace(
        cube, data=blank, nodata=None, offsets=None, history=history, attributes=attributes
    )


def _write_residual(writer: Writer, cube: Cube, window: Window, block: Array) -> None:
    stored = np.asarray(cube.data[window.slices])
    missing = declared_missing(cube, stored, window)
    removed = np.zeros(stored.shape, np.float32)
    exact = np.result_type(stored, block, np.float32)
    valid = True if missing is None else ~missing
    np.subtract(stored, block, out=removed, dtype=exact, where=valid, casting="same_kind")
    writer.write(window, removed)
