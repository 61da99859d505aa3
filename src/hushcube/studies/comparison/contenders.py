"""The denoisers of a comparison: our methods with options, checkpoints, and users' functions."""

import importlib
import re
import runpy
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Array, Cube, Floats
from hushcube.errors import InputError, OptionError
from hushcube.host import importing_from
from hushcube.methods.options import check_options
from hushcube.methods.table import find_method
from hushcube.options import split_name
from hushcube.pipeline import denoise

Denoiser = Callable[[Array], Any]

_WARM_UP_SIDE = 24


@dataclass(frozen=True, eq=False)
class Contender:
    label: str
    # A name from the table of methods, or the user's function.
    method: str | Denoiser
    options: dict[str, Any] = field(default_factory=dict)
    # The one noise case that it takes part in, for settings that suit no other.
    only_for: str | None = None

    def warm_up(self, noisy: Cube) -> None:
        """Keep imports and compilation out of the time. A corner may be too small to work on."""
        if isinstance(self.method, str):
            with suppress(Exception):
                self.run(Cube(noisy.data[:_WARM_UP_SIDE, :_WARM_UP_SIDE]))

    def run(self, noisy: Cube) -> tuple[Floats, float, str]:
        """The estimate, the seconds it took, and the settings that the method chose."""
        samples, settings = np.array(noisy.data), ""
        valid = ~np.isnan(samples)
        start = time.perf_counter()
        if isinstance(self.method, str):
            result = denoise(noisy, self.method, **self.options)
            estimate, settings = result.data, result.history[-1]
        else:
            estimate = self.method(samples)
        seconds = time.perf_counter() - start
        if np.shape(estimate) != noisy.shape:
            got = "None" if estimate is None else f"shape {tuple(np.shape(estimate))}"
            raise InputError(f"it returned {got}, not an array of shape {noisy.shape}")
        values = np.ma.filled(np.ma.asarray(estimate, samples.dtype), np.nan)
        # Scores leave missing samples out, so a method could otherwise gain by giving up.
        if lost := int((valid & ~np.isfinite(values)).sum()):
            raise InputError(f"it returned NaN or infinity for {lost:,} valid samples")
        return np.where(valid, values, np.nan), seconds, settings


def split_methods(text: str) -> list[str]:
    """Split at commas, except those within an option such as ``ranks=240,22``."""
    parts = re.split(r",(?!\s*[\d.]+\s*(?:[,:]|$))", text)
    return [part.strip() for part in parts if part.strip()]


def as_contenders(methods: Iterable[str | Denoiser | Contender]) -> list[Contender]:
    contenders: list[Contender] = []
    for method in dict.fromkeys(methods):
        if isinstance(method, Contender):
            contenders.append(method)
        elif isinstance(method, str):
            contenders.append(_parse(method.strip()))
        else:
            name = getattr(method, "__name__", type(method).__name__)
            contenders.append(Contender(unused_name(name, [c.label for c in contenders]), method))
    if not contenders:
        raise OptionError("there is no method to compare: name some, like auto,pca-cp")
    return contenders


def unused_name(name: str, taken: Iterable[str]) -> str:
    """``name``, numbered if need be. Case does not count, as in many file systems."""
    used = {other.casefold() for other in taken}
    choices = (name if count == 1 else f"{name}-{count}" for count in range(1, len(used) + 2))
    return next(choice for choice in choices if choice.casefold() not in used)


def _parse(text: str) -> Contender:
    name, settings = split_name(text)
    options: dict[str, Any] = dict(settings)
    if name.lower().endswith(".safetensors"):
        name, options = "network", {"weights": name, **options}
    elif ":" in name and not settings:
        return Contender(text, _load_function(*name.rsplit(":", 1)))
    elif name.lower().endswith(".py"):
        raise OptionError(f"name the function in {name}, as in {name}:denoise")
    method, repair = find_method(name), options.pop("repair", None)
    options = check_options(method, options)
    if repair is not None:
        if repair.lower() not in ("true", "false"):
            raise OptionError(f"repair={repair} does not suit {method.name}: give true or false")
        options["repair"] = repair.lower() == "true"
    return Contender(text, method.name, options)


def _load_function(place: str, name: str) -> Denoiser:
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
    function: Denoiser = importing_from(folder)(found[name])
    return function


def describe_failure(error: BaseException) -> str:
    own = type(error).__module__ == InputError.__module__
    text = str(error) if own else f"{type(error).__name__}: {error}"
    return " ".join(text.split())[:300]
