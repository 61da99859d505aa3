"""Remove noise from hyperspectral images: any sensor, any size, no tuning, nothing lost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hushcube._version import __version__

if TYPE_CHECKING:
    from hushcube import metrics
    from hushcube.cube import Cube
    from hushcube.errors import HushcubeError
    from hushcube.estimation import Survey
    from hushcube.file_pipeline import denoise_file
    from hushcube.flags import Flag
    from hushcube.formats import read, write
    from hushcube.pipeline import Restoration, denoise, restore, survey

__all__ = [
    "Cube",
    "Flag",
    "HushcubeError",
    "Restoration",
    "Survey",
    "__version__",
    "denoise",
    "denoise_file",
    "metrics",
    "read",
    "restore",
    "survey",
    "write",
]

# Loaded on first use, so that --help is instant and learn/ runs without GDAL or Dask.
_HOMES = {
    "Cube": "cube",
    "Flag": "flags",
    "HushcubeError": "errors",
    "Survey": "estimation",
    "denoise": "pipeline",
    "denoise_file": "file_pipeline",
    "read": "formats",
    "Restoration": "pipeline",
    "restore": "pipeline",
    "survey": "pipeline",
    "write": "formats",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("hushcube.metrics")
    if name in _HOMES:
        return getattr(import_module(f"hushcube.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'hushcube' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
