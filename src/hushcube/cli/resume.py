"""Whether an output that exists is this input's result under these settings."""

import hashlib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Cube, Raster
from hushcube.errors import OutputError
from hushcube.estimation import Survey
from hushcube.file_pipeline import denoise_file, files_named_in
from hushcube.formats import atomic, read_back
from hushcube.tiling.windows import strips

_MARK = "checksums of the input and the settings: "
# These say how a run goes about its work, not what it is to give.
_INCIDENTAL = ("memory", "scheduler", "overwrite")


def mark_of(cube: Cube, method: str, settings: Mapping[str, Any]) -> str:
    """A line for the output's history."""
    return f"{_MARK}{_cube_checksum(cube)} {_settings_checksum(method, settings)}"


def check_result(output: Path, cube: Cube, method: str, settings: Mapping[str, Any]) -> None:
    written = read_back(output, cube)
    marks = [line for line in written.history if line.startswith(_MARK)]
    if marks:
        theirs, ours = marks[-1].split(), mark_of(cube, method, settings).split()
        finished = theirs == ours
        cause = "other settings" if theirs[:-1] == ours[:-1] else "another input"
    else:
        finished = _comes_out_again(written, cube, method, settings)
        cause = "another input or other settings"
    if not finished:
        raise OutputError(f"{output} came from {cause}: pass --overwrite, or choose another folder")


def _comes_out_again(written: Cube, cube: Cube, method: str, settings: Mapping[str, Any]) -> bool:
    """The only test for an output without a mark: a NumPy file, or one made outside a batch."""
    assert written.source
    if written.shape != cube.shape:
        return False
    with atomic.staging(written.source.path) as folder:
        again = denoise_file(cube, folder / written.source.path.name, method, **settings).path
        return _cube_checksum(read_back(again, cube)) == _cube_checksum(written)


def _cube_checksum(cube: Cube) -> str:
    """Of every sample, the mask and the metadata."""
    digest = hashlib.sha256(f"{cube.shape} {cube.data.dtype}".encode())
    rasters: list[Raster] = [cube.data] if cube.mask is None else [cube.data, cube.mask]
    for raster in rasters:
        for strip in strips(raster.shape):
            digest.update(np.ascontiguousarray(raster[strip.slices]).data)
    for field in fields(cube):
        if field.name not in ("data", "mask", "source"):
            value = getattr(cube, field.name)
            digest.update(
                ascii(value.tolist() if isinstance(value, np.ndarray) else value).encode()
            )
    return digest.hexdigest()[:16]


def _settings_checksum(method: str, settings: Mapping[str, Any]) -> str:
    """A setting that names a file counts by what the file holds."""
    digest = hashlib.sha256(method.encode())
    for name, value in sorted(settings.items()):
        if name in _INCIDENTAL or value is None:
            continue
        if isinstance(value, Cube):
            value = _cube_checksum(value)
        elif isinstance(value, Survey):
            value = [f"{number:.5g}" for number in (*value.sigma, *value.mean)]
        paths = files_named_in({name: value})
        digest.update(ascii(name if paths else (name, value)).encode())
        for path in sorted(paths):
            for file in filter(Path.is_file, [path, *sorted(path.glob("*"))]):
                digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
