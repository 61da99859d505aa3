"""A user's own denoiser, named as ``file.py:function:option=value``."""

import importlib
import inspect
import runpy
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from hushcube.cube import Array
from hushcube.errors import HushcubeError, OptionError
from hushcube.host import importing_from
from hushcube.options import Option, read_options

Denoiser = Callable[[Array], Any]

# A value is the first of these that it can be read as, or else text.
_GUESSES = int | float | bool | tuple[int, ...] | tuple[float, ...] | None


def load_function(place: str, name: str, settings: dict[str, str]) -> Denoiser:
    is_file = place.lower().endswith(".py")
    # As for `python file.py`, what lies beside the file can be imported.
    folder = Path(place).resolve().parent if is_file else Path.cwd()
    try:
        with importing_from(folder):
            found = runpy.run_path(place) if is_file else vars(importlib.import_module(place))
    except Exception as error:
        raise OptionError(
            f"cannot load {place} ({describe_failure(error)}): write METHOD:option=value for one "
            "of hushcube's methods, or FILE.py:FUNCTION for your own"
        ) from error
    if not callable(found.get(name)):
        raise OptionError(f"{place} has no function {name!r}: check the name after the colon")
    options = _keywords(name, found[name], settings) if settings else {}
    function: Denoiser = importing_from(folder)(partial(found[name], **options))
    return function


def _keywords(name: str, function: Denoiser, settings: dict[str, str]) -> dict[str, Any]:
    try:
        signature = inspect.signature(function)
    except ValueError:
        raise OptionError(f"{name} does not say what options it takes: wrap it") from None
    # Settings come in lower case, and a function may have a parameter K.
    parameters = {key.lower(): each for key, each in signature.parameters.items()}
    keywords: dict[str, Any] = {}
    for key, text in settings.items():
        parameter = parameters.get(key)
        key = parameter.name if parameter else key
        keywords[key] = text
        # Our own options read "auto" as None, which the user's function would not expect.
        if text.lower() != "auto" and not (parameter and isinstance(parameter.default, str)):
            with suppress(OptionError):
                keywords |= read_options(name, {key: Option(key, _GUESSES, None)}, {key: text})
    try:
        signature.bind(None, **keywords)
    except TypeError as error:
        raise OptionError(f"{name} cannot be called with these options: {error}") from None
    return keywords


def describe_failure(error: BaseException) -> str:
    text = str(error) if isinstance(error, HushcubeError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())[:300]
