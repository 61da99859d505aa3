"""The flags and the uncertainty of a result, as cubes that are computed when they are read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube
from hushcube.flags import Flag
from hushcube.formats.originals import derived
from hushcube.job import Job
from hushcube.tiling.threads import single_threaded_blas
from hushcube.tiling.windows import Window, grid

_TYPES = {"flags": np.uint8, "uncertainty": np.float32, "residual": np.float32}
_MEANINGS = {
    "flags": "the sum of " + ", ".join(f"{flag.value} {flag.name}".lower() for flag in Flag),
    "uncertainty": "the standard deviation of the output's error",
    "residual": "the input less the output",
}


def layer_like(cube: Cube, name: str) -> Cube:
    """A layer's type and metadata. Differences have the cube's gains, but none of its offsets."""
    scaling = ("offset values", *(("gain values", "scale factor") if name == "flags" else ()))
    return replace(
        derived(cube),
        data=np.broadcast_to(np.zeros((), _TYPES[name]), cube.shape),
        nodata=np.nan if name == "uncertainty" else None,
        gains=None if name == "flags" else cube.gains,
        offsets=None,
        history=(*cube.history, f"{name}: {_MEANINGS[name]}"),
        attributes={k: v for k, v in cube.attributes.items() if not any(s in k for s in scaling)},
    )


@dataclass(frozen=True, eq=False)
class Layer:
    """A ``Raster`` of the flags or the uncertainty."""

    job: Job
    name: str

    @property
    def shape(self) -> tuple[int, ...]:
        return self.job.scene.cube.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(_TYPES[self.name])

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        (top, bottom, down), (left, right, across) = map(slice.indices, key, self.shape)
        layout, area = self.job.layout, Window(top, bottom, left, right)
        block = np.empty((*area.shape, self.shape[2]), self.dtype)
        for part in grid(area.shape, layout.height, layout.width):
            window = Window(top + part.top, top + part.bottom, left + part.left, left + part.right)
            with single_threaded_blas():
                block[part.slices] = getattr(self.job(window, None, (self.name,)), self.name)
        return block[::down, ::across]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self[:, :]
