"""``denoise_file``: stream a scene from one file to another, in bounded memory."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from hushcube.cube import Array, Cube, Raster
from hushcube.errors import OutputError
from hushcube.estimation import Survey
from hushcube.filtering import Piece
from hushcube.formats import atomic, check_destination, default_output, read
from hushcube.formats.drivers import envi
from hushcube.formats.stamp import Stamp
from hushcube.formats.writing import draft_writer, files_of
from hushcube.layers import Layer, layer_like
from hushcube.missing import declared_missing
from hushcube.run import Recipe, calibrated, prepare
from hushcube.tiling.engine import connect
from hushcube.tiling.windows import Window

PathText = str | PathLike[str]

# A file this small is decoded once, instead of for each pass.
_READ_ONCE_BYTES = 16_000_000
# A layer this small is kept for the companions, which would otherwise run the filter again.
_HELD_BYTES = 44_000_000
# The settings that may name a file to read.
_FILE_SETTINGS = ("keep", "weights", "survey", "sigma", "dark", "white")


@dataclass(frozen=True, eq=False)
class Outcome:
    """What ``denoise_file`` wrote, its diagnosis of the input, and what it did in plain words.

    ``flags`` and ``uncertainty`` compute a ``[rows, cols]`` window from the input when it is read.
    ``noisy`` is the cube that was filtered: the input, calibrated if references were given.
    """

    path: Path
    survey: Survey
    notes: list[str]
    flags: Raster = field(repr=False)
    uncertainty: Raster = field(repr=False)
    noisy: Cube = field(repr=False)


# Writes one more file at the path, from the outcome and the denoised cube.
Companion = Callable[[Path, Outcome, Cube], None]


def denoise_file(
    source: PathText | Cube,
    output: PathText | None = None,
    method: str = "auto",
    *,
    residual: PathText | None = None,
    flags: PathText | None = None,
    uncertainty: PathText | None = None,
    companions: Mapping[Path, Companion] | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
    **settings: Any,
) -> Outcome:
    """Denoise a file of any size. The outputs appear whole and together, or not at all.

    Args:
        source: A path, or what ``read`` returned.
        output: By default ``<name>_denoised`` beside the input, in the same format.
        method: A name from ``hushcube methods``.
        residual: Also write what was removed (input less output, as float32) to this file.
        flags: Also write each sample's bits of ``Flag`` to this file.
        uncertainty: Also write the standard deviation of each sample's error to this file.
        companions: Further files, such as a report. Each one's function is called with the path
            to write to, the outcome and the denoised cube.
        overwrite: Replace existing outputs. No file that the run reads is ever replaced.
        scheduler: The address of a ``dask.distributed`` cluster that filters the tiles.
        progress: Called with the stage's name, the work done and the work in all.
        **settings: The keyword arguments of ``denoise``. ``memory`` bounds the whole process.
    """
    cube = (
        source
        if isinstance(source, Cube)
        else read(source, band_axis=settings.pop("band_axis", None))
    )
    path = default_output(cube) if output is None else Path(output)
    recipe = Recipe.of(method, **settings)
    cube, camera = calibrated(cube, recipe.dark, recipe.white)
    asked = {"residual": residual, "flags": flags, "uncertainty": uncertainty}
    sides = {name: Path(place) for name, place in asked.items() if place is not None}
    documents = {atomic.absolute(place): write for place, write in (companions or {}).items()}
    cubes = [
        (path, cube, recipe.dtype),
        *((at, layer_like(cube, n), None) for n, at in sides.items()),
    ]
    inputs = [*(cube.source.files if cube.source else ()), *files_named_in(settings)]
    _check_outputs(cubes, list(documents), inputs, overwrite)
    unchanged = Stamp(inputs)

    with atomic.Publication(overwrite) as publication:
        with ExitStack() as stack:
            client = None if scheduler is None else stack.enter_context(connect(scheduler))
            progress("Surveying", 0, 1)
            if math.prod(cube.shape) * cube.data.dtype.itemsize <= _READ_ONCE_BYTES:
                cube = replace(cube, data=np.asarray(cube.data))
            run = prepare(cube, recipe, camera, uncertain=uncertainty is not None)
            writer = stack.enter_context(draft_writer(publication, path, run.like))
            side_writers = {
                name: stack.enter_context(draft_writer(publication, at, layer_like(run.like, name)))
                for name, at in sides.items()
            }
            layers: dict[str, Raster] = {
                name: Layer(run.job, name) for name in ("flags", "uncertainty")
            }
            held = {
                name: np.empty(cube.shape, layer.dtype)
                for name, layer in layers.items()
                if documents and math.prod(cube.shape) * layer.dtype.itemsize <= _HELD_BYTES
            }
            total, done = len(run.job.layout.windows), 0

            def emit(window: Window, piece: Piece) -> None:
                nonlocal done
                writer.write(window, piece.values)
                for name, side_writer in side_writers.items():
                    removed = name == "residual"
                    block = (
                        _residual(cube, window, piece.values) if removed else getattr(piece, name)
                    )
                    side_writer.write(window, block)
                for name, whole in held.items():
                    whole[window.slices] = getattr(piece, name)
                done += 1
                progress("Denoising" if done < total else "Saving", done, total)

            progress("Denoising", 0, total)
            run.stream(emit, tuple(layers.keys() & {*sides, *held}), client)
        outcome = Outcome(path, run.survey, run.notes, **layers | held, noisy=cube)
        for place, write in documents.items():
            progress(f"Writing {place.name}", 0, 1)
            write(publication.drafts([place])[0], outcome, writer.written())
        unchanged.check()
    return outcome


def files_named_in(settings: Mapping[str, Any]) -> list[Path]:
    """What a run reads besides its cube, with the other half of each ENVI pair."""
    given = [settings.get(name) for name in _FILE_SETTINGS]
    files = [atomic.absolute(path) for path in given if isinstance(path, str | PathLike)]
    # Text may also be a number for sigma.
    files = list(filter(Path.exists, files))
    for file in list(filter(Path.is_file, files)):
        if header := file if file.suffix.lower() == ".hdr" else envi.header_of(file):
            files += [header, *envi.data_files(header)]
    return list(dict.fromkeys(files))


def _check_outputs(
    cubes: list[tuple[Path, Cube, DTypeLike | None]],
    documents: list[Path],
    inputs: list[Path],
    overwrite: bool,
) -> None:
    """Raise before the work starts whatever would stop one of the outputs later."""
    files = [file for path, like, _ in cubes for file in files_of(path, like)] + documents
    # A header describes whichever image has its stem.
    stems = [path.resolve().with_suffix("") for path, _, _ in cubes]
    for names in (stems, files):
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise OutputError(f"two outputs have one name, {twice[0].name}: give each its own")
    for file in files:
        atomic.check_not_input(file, inputs)
    for path, like, dtype in cubes:
        check_destination(path, like, dtype=dtype, overwrite=overwrite)
    for path in documents:
        atomic.check_free(path, overwrite)


def _residual(cube: Cube, window: Window, block: Array) -> Array:
    stored = np.asarray(cube.data[window.slices])
    missing = declared_missing(cube, stored, window)
    removed = np.zeros(stored.shape, np.float32)
    exact = np.result_type(stored, block, np.float32)
    valid = True if missing is None else ~missing
    np.subtract(stored, block, out=removed, dtype=exact, where=valid, casting="same_kind")
    return removed
