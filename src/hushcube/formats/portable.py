"""A cube's metadata as JSON, for formats that have no place of their own for all of it."""

import json
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from hushcube.cube import Cube, Georeference
from hushcube.errors import InputError

NAME = "hushcube"
_VERSION = 1
_FIELDS = [field.name for field in fields(Cube) if field.name not in ("data", "mask", "source")]


def to_json(cube: Cube) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return asdict(value) if isinstance(value, Georeference) else dict(value)

    values = {name: value for name in _FIELDS if (value := getattr(cube, name)) is not None}
    return json.dumps(
        {"version": _VERSION, "shape": cube.shape, "dtype": cube.data.dtype.name, **values},
        default=plain,
    )


def from_json(
    text: str | None, shape: tuple[int, ...], dtype: np.dtype[Any] | None
) -> dict[str, Any]:
    """The arguments of a Cube. None if a program has cropped or converted the samples since."""
    if not text:
        return {}
    values = json.loads(text)
    if values["version"] > _VERSION:
        raise InputError("the file comes from a newer hushcube: upgrade to read it")
    if tuple(values["shape"]) != shape or (dtype is not None and values["dtype"] != dtype.name):
        return {}
    found = {name: _with_tuples(values[name]) for name in _FIELDS if name in values}
    if "georeference" in found:
        found["georeference"] = Georeference(**found["georeference"])
    return found


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
