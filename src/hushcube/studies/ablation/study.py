"""A study file: the options that all runs share, a grid of those that vary, and the seeds."""

import math
import tomllib
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from hushcube.errors import InputError, OptionError
from hushcube.learn import Settings, make_settings
from hushcube.learn.augment import Copy, Policy, parse_augmentation
from hushcube.learn.settings import PATHS

FORMAT_VERSION = 1
MOST_RUNS = 2000

_KEYS = {"format": int, "title": str, "seeds": list, "train": dict, "grid": dict}


@dataclass(frozen=True)
class Arm:
    """One cell of the grid, to be trained once for each seed."""

    # The grid's options besides the augmentation, as text; arms are compared within a group.
    group: str
    settings: Settings

    @property
    def is_baseline(self) -> bool:
        return self.settings.augment == "none"

    @property
    def baseline(self) -> "Arm":
        return replace(self, settings=replace(self.settings, augment="none"))

    def controls(self, other: "Arm") -> bool:
        """Whether this arm adds as many plain copies as the other adds augmented samples."""
        own, theirs = (parse_augmentation(arm.settings.augment) for arm in (self, other))
        if own is None or theirs is None or own == theirs or self.baseline != other.baseline:
            return False
        return theirs.adds and own == Policy(Copy(theirs.augmentation.p), adds=True)


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    seeds: tuple[int, ...]
    arms: tuple[Arm, ...]


def read_study(path: Path, overrides: dict[str, Any] | None = None) -> Study:
    """Read and check a study. ``overrides`` replace options of its ``[train]`` table."""
    document = _parse(path)
    shared = _located(document.get("train", {}), path.parent)
    overrides = {key: value for key, value in (overrides or {}).items() if value is not None}
    # Two ways of saying one thing: the command line's way wins.
    if "validation" in overrides:
        shared.pop("holdout", None)
    for one, other in (("steps", "epochs"), ("epochs", "steps")):
        if one in overrides:
            shared.pop(other, None)
    shared |= overrides
    grid = {key.replace("-", "_"): values for key, values in document.get("grid", {}).items()}
    seeds = document.get("seeds", [0, 1, 2])
    try:
        _check(shared, grid, seeds, overrides)
        seeds = [make_settings(".", seed=seed).seed for seed in seeds]
        if len(set(seeds)) < len(seeds):
            raise OptionError("seeds repeat, which would understate the spread: list each once")
        arms = _arms(shared, grid, path.parent)
    except OptionError as error:
        raise OptionError(f"{path}: {error}") from None
    return Study(path.stem, document.get("title", path.stem), tuple(seeds), arms)


def _parse(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"there is no study file at {path}")
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
    if isinstance(document.get("format"), int) and document["format"] != FORMAT_VERSION:
        raise InputError(
            f"{path} has study format {document['format']!r}, and this hushcube reads "
            f"format {FORMAT_VERSION}: upgrade hushcube"
        )
    for key, value in document.items():
        if key not in _KEYS:
            raise InputError(
                f"{path}: unknown key {key!r}: a study has {', '.join(_KEYS)}, "
                "and training options go under [train]"
            )
        if not isinstance(value, _KEYS[key]):
            wanted: dict[type, str] = {
                str: "text in quotes",
                list: "a list like [0, 1, 2]",
                dict: "a table",
            }
            raise InputError(f"{path}: {key} must be {wanted.get(_KEYS[key], 'a whole number')}")
    return document


def _located(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Paths in the file start from its own folder, wherever the command runs."""

    def place(value: Any) -> Any:
        if isinstance(value, list):
            return [place(item) for item in value]
        return str(folder / Path(value).expanduser()) if isinstance(value, str) else value

    return {
        key.replace("-", "_"): place(value) if key in PATHS and value != "shipped" else value
        for key, value in options.items()
    }


def _check(
    shared: dict[str, Any], grid: dict[str, Any], seeds: list[Any], overrides: dict[str, Any]
) -> None:
    for key, values in {**grid, "seeds": seeds}.items():
        if not isinstance(values, list) or not values:
            raise OptionError(f"{key} must be a list of at least one value")
        if key in overrides:
            raise OptionError(f"{key} varies in the grid, so it cannot be set for all runs")
    options = shared | grid
    if "cubes" not in options:
        raise OptionError("no cubes are named: set cubes under [train], or pass --cubes")
    if "minutes" in options:
        raise OptionError(
            "arms are compared after the same steps: set steps or epochs, not minutes"
        )
    if "seed" in options:
        raise OptionError("list the seeds as seeds = [0, 1, 2], above the first table")
    if len(seeds) * math.prod(map(len, grid.values())) > MOST_RUNS:
        raise OptionError(f"the grid has more than {MOST_RUNS} runs: split the study")


def _arms(shared: dict[str, Any], grid: dict[str, Any], folder: Path) -> tuple[Arm, ...]:
    """Every cell of the grid, each group led by its arm without augmentation."""
    varied = {key: values for key, values in grid.items() if key != "augment"}
    arms: list[Arm] = []
    for values in product(*varied.values()):
        cell = dict(zip(varied, values, strict=True))
        group = ", ".join(f"{key}={value}" for key, value in cell.items())
        for augment in ("none", *grid.get("augment", [shared.get("augment", "none")])):
            settings = make_settings(**shared | _located(cell, folder) | {"augment": augment})
            arm = Arm(group, settings)
            arms.append(arm if parse_augmentation(settings.augment) else arm.baseline)
    return tuple(dict.fromkeys(arms))
