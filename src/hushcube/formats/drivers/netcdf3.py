"""Classic NetCDF, the kind that is not HDF5 underneath. It comes back as NetCDF-4."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube
from hushcube.errors import InputError
from hushcube.formats import cf, originals
from hushcube.formats.contract import Request
from hushcube.formats.drivers import hdf5
from hushcube.formats.paths import head
from hushcube.formats.variables import Variable, text_of
from hushcube.tiling.windows import STRIP_SAMPLES


def recognises(path: Path) -> bool:
    return head(path)[:4] in (b"CDF\1", b"CDF\2", b"CDF\5")


@contextmanager
def _mapped(path: Path) -> Iterator[Any]:
    from scipy.io import netcdf_file

    with path.open("rb") as stream, netcdf_file(stream, mmap=True) as file:
        yield file


def _fetch(path: Path, name: str, index: Any) -> Array:
    with _mapped(path) as file:
        # No view may outlive the map.
        return np.array(file.variables[name].data[index])


def _contents(path: Path) -> tuple[list[Variable], dict[str, Any]]:
    with _mapped(path) as file:
        found = [
            Variable(
                name,
                one.shape,
                one.data.dtype,
                partial(_fetch, path, name),
                _with_text(one._attributes),
                one.dimensions,
                prefilled=True,
            )
            for name, one in file.variables.items()
        ]
        return found, _with_text(file._attributes)


def _with_text(attributes: dict[str, Any]) -> dict[str, Any]:
    return {k: text_of(v) if isinstance(v, bytes) else v for k, v in attributes.items()}


def read(request: Request) -> Cube:
    if head(request.path).startswith(b"CDF\5"):
        raise InputError(f"{request.path.name} is CDF-5: convert it with nccopy -k nc4")
    return cf.read(request, *_contents(request.path))


def _save_copy(path: Path, cube: Cube) -> None:
    assert cube.source
    found, root = _contents(cube.source.path)
    with hdf5.writable(path, "w", track_order=True) as file:
        hdf5.set_attributes(file, root)
        hdf5.declare(file, found)
        for one in found:
            if one.name != cube.source.variable and 0 not in one.shape:
                for piece in _pieces(one.shape):
                    file[one.name][piece] = one.fetch(piece)
        hdf5.replace_samples(file, cube)


def _pieces(shape: tuple[int, ...]) -> list[Any]:
    if not shape:
        return [...]
    step = max(STRIP_SAMPLES // math.prod(shape[1:]), 1)
    return [slice(start, start + step) for start in range(0, shape[0], step)]


COPY = originals.copying(hdf5.NEW, _save_copy)
