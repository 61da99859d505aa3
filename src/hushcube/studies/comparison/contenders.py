"""The denoisers of a comparison: our methods with options, checkpoints, and users' functions."""

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hushcube.cube import Cube, Floats
from hushcube.errors import InputError, OptionError
from hushcube.methods.options import options_of
from hushcube.methods.table import find_method
from hushcube.options import Option, read_options, split_name
from hushcube.pipeline import denoise
from hushcube.studies.comparison.own import Denoiser, load_function
from hushcube.studies.comparison.results import CLEAN, NOISY

_WARM_UP_SIDE = 24
_REPAIRS = {"usual": (), "all": (True,), "none": (False,), "both": (False, True)}


@dataclass(frozen=True, eq=False)
class Contender:
    label: str
    # A name from the table of methods, or the user's function.
    method: str | Denoiser
    options: dict[str, Any] = field(default_factory=dict)
    # The one noise case that it takes part in, for settings that suit no other.
    only_for: str | None = None

    @property
    def repairs(self) -> bool:
        """Whether hushcube's repair stage runs before it."""
        if not isinstance(self.method, str):
            return False
        asked = self.options.get("repair")
        return find_method(self.method).repairs if asked is None else bool(asked)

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


Methods = str | Iterable[str | Denoiser | Contender] | Mapping[str, str | Denoiser]


def split_methods(text: str) -> list[str]:
    """Split at commas, except those within an option such as ``ranks=240,22``."""
    parts = re.split(r",(?!\s*-?[\d.]+(?:e-?\d+)?\s*(?:[,:]|$))", text)
    return [part.strip() for part in parts if part.strip()]


def as_contenders(methods: Methods, repair: str = "usual") -> list[Contender]:
    if repair not in _REPAIRS:
        raise OptionError(f"repair is {' or '.join(_REPAIRS)}, not {repair!r}")
    if isinstance(methods, Mapping):
        methods = [replace(_contender(each, []), label=str(key)) for key, each in methods.items()]
    contenders: list[Contender] = []
    for entry in dict.fromkeys(split_methods(methods) if isinstance(methods, str) else methods):
        taken = [CLEAN, NOISY, *(other.label for other in contenders)]
        for each in _with_repairs(_contender(entry, taken), _REPAIRS[repair]):
            if each.label in taken and each.only_for is None:
                raise OptionError(f"the label {each.label!r} is taken: give each method its own")
            contenders.append(each)
    if not contenders:
        raise OptionError("there is no method to compare: name some, like auto,pca-cp")
    return contenders


def unused_name(name: str, taken: Iterable[str]) -> str:
    """``name``, numbered if need be. Case does not count, as in many file systems."""
    used = {other.casefold() for other in taken}
    choices = (name if count == 1 else f"{name}-{count}" for count in range(1, len(used) + 2))
    return next(choice for choice in choices if choice.casefold() not in used)


def _contender(method: str | Denoiser | Contender, taken: list[str]) -> Contender:
    if isinstance(method, Contender):
        return method
    if isinstance(method, str):
        return _parse(method.strip())
    return Contender(unused_name(getattr(method, "__name__", type(method).__name__), taken), method)


def _with_repairs(contender: Contender, ways: tuple[bool, ...]) -> list[Contender]:
    """The contender in each of these ways, unless it has no repair stage or says which itself."""
    if not ways or not isinstance(contender.method, str) or "repair" in contender.options:
        return [contender]
    suffix = {False: ", no repair", True: ", repair"} if len(ways) > 1 else {}
    return [
        replace(
            contender,
            label=contender.label + suffix.get(way, ""),
            options=contender.options | {"repair": way},
        )
        for way in ways
    ]


def _parse(text: str) -> Contender:
    label, (name, settings) = text, split_name(text)
    # Folders of training runs often have names like rate=0.1.
    if "=" in name and not any(Path(place).is_file() for place in (name, name.rpartition(":")[0])):
        label, name = (part.strip() for part in name.split("=", 1))
    if name.lower().endswith(".safetensors"):
        name, settings = "network", {"weights": name, **settings}
    elif ":" in name:
        place, function = name.rsplit(":", 1)
        return Contender(label or text, load_function(place, function, settings))
    elif name.lower().endswith(".py"):
        raise OptionError(f"name the function in {name}, as in {name}:denoise")
    method = find_method(name)
    known = options_of(method) | {"repair": Option("repair", bool, method.repairs)}
    return Contender(label or text, method.name, read_options(method.name, known, settings))
