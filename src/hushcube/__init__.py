"""Remove noise from hyperspectral images: any sensor, any size, no tuning, nothing lost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hushcube._version import __version__

if TYPE_CHECKING:
    from hushcube import metrics, noise, report
    from hushcube.cube import Cube
    from hushcube.errors import (
        HushcubeError,
        InputError,
        MissingExtraError,
        OptionError,
        OutputError,
    )
    from hushcube.estimation import Survey
    from hushcube.file_pipeline import denoise_file
    from hushcube.flags import Flag
    from hushcube.formats import read, write
    from hushcube.methods.listing import list_methods
    from hushcube.pipeline import Restoration, denoise, restore, shared_survey, survey

__all__ = [
    "Cube",
    "Flag",
    "HushcubeError",
    "InputError",
    "MissingExtraError",
    "OptionError",
    "OutputError",
    "Restoration",
    "Survey",
    "__version__",
    "denoise",
    "denoise_file",
    "list_methods",
    "metrics",
    "noise",
    "read",
    "report",
    "restore",
    "shared_survey",
    "survey",
    "write",
]

# Loaded on first use, so that --help is instant and learn/ runs without GDAL or Dask.
_HOMES = {
    "Cube": "cube",
    "Flag": "flags",
    "HushcubeError": "errors",
    "InputError": "errors",
    "MissingExtraError": "errors",
    "OptionError": "errors",
    "OutputError": "errors",
    "list_methods": "methods.listing",
    "Survey": "estimation",
    "denoise": "pipeline",
    "denoise_file": "file_pipeline",
    "read": "formats",
    "Restoration": "pipeline",
    "restore": "pipeline",
    "shared_survey": "pipeline",
    "survey": "pipeline",
    "write": "formats",
}


def __getattr__(name: str) -> Any:
    if name in ("metrics", "noise", "report"):
        return import_module(f"hushcube.{name}")
    if name in _HOMES:
        return getattr(import_module(f"hushcube.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'hushcube' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
