"""The one parser of ``name=value`` options: of methods, augmentations, noise and training."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike, fspath
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from hushcube.errors import OptionError

REQUIRED = inspect.Parameter.empty

_WORDS = {"true": True, "yes": True, "on": True, "1": True}
_WORDS |= {"false": False, "no": False, "off": False, "0": False}
_NOUNS = {int: "a whole number", float: "a number", bool: "true or false"}


@dataclass(frozen=True)
class Option:
    name: str
    # A type hint. A class of the caller's own is read from text by its ``from_text``.
    kind: Any
    default: Any
    help: str = ""


def options_in(source: Callable[..., object]) -> dict[str, Option]:
    """The fields of a dataclass, or the keyword-only parameters of a function."""
    kinds, helps = get_type_hints(source), _helps(source)
    return {
        name: Option(name, kinds[name], parameter.default, helps.get(name, ""))
        for name, parameter in inspect.signature(source).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY or isinstance(source, type)
    }


def read_options(
    owner: str, known: Mapping[str, Option], given: Mapping[str, Any]
) -> dict[str, Any]:
    """The options in the types that ``owner`` takes. Each may be a value, or text for one."""
    checked = {}
    for name, value in given.items():
        if name not in known:
            choices = f"choose from {', '.join(known)}" if known else "it takes none"
            raise OptionError(f"{owner} has no option {name[:40]!r}: {choices}")
        try:
            checked[name] = _convert(value, known[name].kind)
        except OptionError:
            raise
        except (TypeError, ValueError, OverflowError, ZeroDivisionError):
            shown = " ".join(str(value).split())[:40]
            raise OptionError(
                f"{name}={shown} does not suit {owner}: give {describe(known[name].kind)}"
            ) from None
    for option in known.values():
        if option.default is REQUIRED and option.name not in checked:
            raise OptionError(f"{owner} needs {option.name}: {option.help}")
    return checked


def split_settings(settings: Iterable[str], unnamed: str | None = None) -> dict[str, str]:
    """``["max-iter = 5"]`` becomes ``{"max_iter": "5"}``. A bare value is that of ``unnamed``."""
    pairs = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals and unnamed:
            name, value = unnamed, setting
        elif not equals or not name.strip():
            raise OptionError(f"cannot read {setting[:40]!r}: write name=value")
        name = name.strip().lower().replace("-", "_")
        if unnamed and name in pairs:
            raise OptionError(f"{name[:40]!r} is given twice: name the others, as in option=value")
        pairs[name] = value.strip()
    return pairs


def split_name(text: str, separators: str = ":") -> tuple[str, dict[str, str]]:
    """``name:a=1:b=2,3`` becomes the name and its settings. Only ``word=`` starts a setting."""
    name, *settings = re.split(rf"\s*[{separators}]\s*(?=[\w-]+\s*=)", text.strip())
    return name, split_settings(settings)


def read_number(text: str) -> float:
    """A decimal, or a fraction such as ``50/255``."""
    top, slash, bottom = text.partition("/")
    # Adding zero turns -0.0, which NumPy refuses as the width of a range, into 0.0.
    return float(top) / (float(bottom) if slash else 1.0) + 0.0


def spell(value: object) -> str:
    """A value as it is typed."""
    if isinstance(value, tuple | list | np.ndarray):
        return ",".join(map(spell, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def describe(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(describe(part) for part in parts if part is not NoneType))
    if origin is Literal:
        return " or ".join(map(str, parts))
    if origin is tuple:
        count = "several" if Ellipsis in parts else len(parts)
        return f"{count} {describe(parts[0]).removeprefix('a ')}s with commas between"
    return _NOUNS.get(kind, getattr(kind, "described", "a name"))


def _convert(value: Any, kind: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    word = value.strip().lower() if isinstance(value, str) else None
    truth = isinstance(value, bool | np.bool_)
    if origin in (Union, UnionType):
        if NoneType in parts and (value is None or (word in ("none", "auto") and str not in parts)):
            return None
        for part in parts:
            try:
                return _convert(value, part)
            except (TypeError, ValueError):
                continue
    elif origin is Literal:
        if word in parts:
            return word
    elif origin is tuple:
        items = list(value) if word is None else re.split(r"\s*[,;x]\s*|\s+", word.strip("()[] "))
        kinds = [parts[0]] * len(items) if Ellipsis in parts else parts
        return tuple(_convert(item, part) for item, part in zip(items, kinds, strict=True))
    elif kind is bool:
        if word in _WORDS or truth:
            return _WORDS[word] if word else bool(value)
    elif kind is int:
        if word or (isinstance(value, Integral) and not truth):
            return int(value)
    elif kind is float:
        number = read_number(word) if word else value
        if isinstance(number, Real) and not truth and math.isfinite(number):
            return float(number)
    elif kind in (str, Path) or (origin or kind) is PathLike:
        return Path(value) if kind is Path else fspath(value)
    elif isinstance(value, origin or kind):
        return value
    elif word is not None and hasattr(kind, "from_text"):
        return kind.from_text(word)
    raise ValueError(value)


def _helps(source: Callable[..., object]) -> dict[str, str]:
    section = (inspect.getdoc(source) or "").partition("Args:\n")[2].partition("\n\n")[0]
    entries = re.findall(r"^ {4}(\w+): (.*(?:\n {5,}.*)*)", section, re.MULTILINE)
    return {name: " ".join(text.replace("``", "").split()) for name, text in entries}
