"""A scene less the dark and over the response, worked out for each part as it is read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hushcube.containers import is_lazy
from hushcube.cube import Array, Floats, Raster


def calibrated_view(stored: Raster, dark: Floats, response: Floats, nodata: float | None) -> Raster:
    """In float32, with NaN for nodata. A Dask array stays one."""
    view: Raster = (_calibrated if is_lazy(stored) else _Calibrated)(stored, dark, response, nodata)
    return view


def _calibrated(stored: Any, dark: Floats, response: Floats, nodata: float | None) -> Any:
    """Of a NumPy or a Dask array."""
    exact = np.result_type(stored.dtype, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        dark, response = (part.astype(exact, copy=False) for part in (dark, response))
        values = (stored.astype(exact, copy=False) - dark) / response
        if nodata is not None:
            values = np.where(stored == float(nodata), np.nan, values)
        return values.astype(np.float32, copy=False)


@dataclass(frozen=True, eq=False)
class _Calibrated:
    """A ``Raster``. ``dark`` and ``response`` are one line long."""

    stored: Raster
    dark: Floats
    response: Floats
    nodata: float | None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32)

    def __getitem__(self, key: Any, /) -> Array:
        exact = np.result_type(self.stored.dtype, np.float32)
        dark, response = (
            np.broadcast_to(line.astype(exact), self.shape)[key]
            for line in (self.dark, self.response)
        )
        return np.asarray(_calibrated(np.asarray(self.stored[key]), dark, response, self.nodata))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:, :], dtype)
