"""From a user's options to checked and complete settings."""

import math
import os
from pathlib import Path
from typing import Any

from hushcube.errors import OptionError
from hushcube.learn.augment import parse_augmentation
from hushcube.learn.networks import MAX_WIDTH, network_class
from hushcube.learn.settings import DEFAULT_RATES, DEFAULT_STEPS, PATHS, Settings
from hushcube.noise.notation import parse_gapless_noise
from hushcube.options import options_in, read_options

_RANGES: dict[str, tuple[float, float]] = {
    "width": (4, MAX_WIDTH),
    "crop": (8, 4096),
    "crop_bands": (1, math.inf),
    "fixed_crops": (1, 10_000_000),
    "epochs": (1, math.inf),
    "batch": (1, 65536),
    "steps": (1, math.inf),
    "freeze_norm": (0, 1),
    "seed": (0, 2**63 - 1),
    "holdout": (1, math.inf),
    "validation_crop": (16, 4096),
    "validations": (1, 10_000),
}
_POSITIVE = ("peak", "minutes", "rate")
_CHOICES = {"optimizer": tuple(DEFAULT_RATES), "precision": ("auto", "mixed", "float32")}


def make_settings(cubes: Any, **options: Any) -> Settings:
    """Check the options, and fill those left out (or None) with the network's defaults.

    Args:
        cubes: A folder or file of clean cubes, or several.
        **options: Fields of ``Settings``.
    """
    known = options_in(Settings)
    del known["cubes"]
    given = read_options("train", known, {key: v for key, v in options.items() if v is not None})
    for name in ("network", *_CHOICES):
        if name in given and ":" not in given[name]:
            given[name] = given[name].strip().lower()
    given = {**network_class(given.get("network", Settings.network)).defaults, **given}
    _check_values(given)
    given.setdefault("rate", DEFAULT_RATES[given.get("optimizer", Settings.optimizer)])
    if not given.keys() & {"minutes", "epochs"}:
        given.setdefault("steps", DEFAULT_STEPS)
    for name in PATHS:
        if name in given and (name, given[name]) != ("init", "shipped"):
            given[name] = _absolute(given[name])
    paths = [cubes] if isinstance(cubes, str | os.PathLike) else cubes
    if not isinstance(paths, list | tuple) or not paths:
        raise OptionError("cubes must name a folder of clean cubes, or several")
    return Settings(tuple(map(_absolute, paths)), **given)


def _absolute(path: object) -> str:
    return str(Path(str(path)).expanduser().resolve())


def _check_values(given: dict[str, Any]) -> None:
    for name, value in given.items():
        low, high = _RANGES.get(name, (None, math.inf))
        if low is not None and not low <= value <= high:
            wanted = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise OptionError(f"{name} must be {wanted}, not {value}")
        if name in _POSITIVE and not 0 < value < math.inf:
            raise OptionError(f"{name} must be a number above 0, not {value}")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise OptionError(f"unknown {name} {value!r}: choose from {', '.join(_CHOICES[name])}")
    for one, other in (("noise", "noisy"), ("validation", "holdout"), ("steps", "epochs")):
        if one in given and other in given:
            raise OptionError(f"{one} and {other} exclude each other: give one of them")
    policy = parse_augmentation(given.get("augment", Settings.augment))
    if "fixed_crops" not in given and ("epochs" in given or (policy and policy.adds)):
        raise OptionError("epochs and add=true need a fixed set: give its size as fixed_crops")
    parse_gapless_noise(given.get("noise", Settings.noise))
