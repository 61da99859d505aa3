"""The outcome of a comparison, as Markdown, CSV and JSON."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

from hushcube.metrics.scores import COLUMNS, Scores, json_number
from hushcube.studies.tables import csv_table, markdown_table, markdown_text

FORMAT_VERSION = 1
NOISY = "noisy"

_COLUMNS = COLUMNS | {
    "removed": ("Removed / noise", 2),
    "correlation": ("Residual correlation", 2),
    "seconds": ("Seconds", 2),
}


@dataclass(frozen=True, eq=False)
class Trial:
    """One method on one noisy cube."""

    cube: str
    noise: str
    seed: int | None
    method: str
    # The metrics and the seconds; empty if the method failed.
    values: dict[str, float] = field(default_factory=dict)
    scores: Scores | None = None
    # What the method chose for itself.
    settings: str = ""
    error: str | None = None


@dataclass(eq=False)
class Comparison:
    """``trials`` holds every run, and ``mean`` averages them."""

    protocol: list[str]
    trials: list[Trial] = field(default_factory=list)
    cubes: dict[str, dict[str, Any]] = field(default_factory=dict)
    figures: list[str] = field(default_factory=list)
    # Markdown that follows the table of means.
    remarks: str = ""

    def mean(self, method: str, metric: str = "mpsnr", noise: str | None = None) -> float:
        """Over cubes and seeds. NaN if the method failed once, as its mean would not compare."""
        trials = [t for t in self.trials if t.method == method and noise in (None, t.noise)]
        return _mean(trials, metric)

    def summary(self) -> str:
        """The means for each noise case, the failures and the protocol, as Markdown."""
        parts = []
        for noise, trials in _grouped(self.trials, "noise").items():
            parts += [f"## Noise: {markdown_text(noise)}", self._means(trials)]
        if failed := [trial for trial in self.trials if trial.error]:
            lines = (f"{t.method} on {t.cube} ({t.noise}): {t.error}" for t in failed)
            parts += ["## Failures", _bullets(dict.fromkeys(lines))]
        parts += [self.remarks, "## Protocol", _bullets(self.protocol)]
        return "\n\n".join(filter(None, parts))

    def as_markdown(self) -> str:
        parts = ["# Comparison of denoisers", self.summary()]
        if len(self.cubes) > 1:
            for cube, trials in _grouped(self.trials, "cube").items():
                for noise, some in _grouped(trials, "noise").items():
                    parts += [f"## {markdown_text(f'{cube}, {noise}')}", self._means(some)]
        if self.figures:
            parts += ["## Figures", *(f"![]({figure})" for figure in self.figures)]
        return "\n\n".join(parts) + "\n"

    def as_csv(self) -> str:
        names = self._measured()
        rows = (
            [t.cube, t.noise, t.seed, t.method, *map(t.values.get, names), t.settings, t.error]
            for t in self.trials
        )
        return csv_table(["cube", "noise", "seed", "method", *names, "settings", "error"], rows)

    def as_json(self) -> str:
        trials = [
            {
                key: getattr(t, key)
                for key in ("cube", "noise", "seed", "method", "settings", "error")
            }
            | {name: json_number(value) for name, value in t.values.items()}
            | (t.scores.as_dict() if t.scores else {})
            for t in self.trials
        ]
        stored = {"format": FORMAT_VERSION, "protocol": self.protocol, "cubes": self.cubes}
        return json.dumps(stored | {"trials": trials, "figures": self.figures}, indent=1) + "\n"

    def _measured(self) -> list[str]:
        return [name for name in _COLUMNS if any(name in trial.values for trial in self.trials)]

    def _means(self, trials: Sequence[Trial]) -> str:
        names, rows = self._measured(), []
        for method, own in _grouped(trials, "method").items():
            cells = [spell_value(_mean(own, name), name) for name in names]
            by_seed = [_mean(some, "mpsnr") for some in _grouped(own, "seed").values()]
            if len(by_seed) > 1 and all(map(math.isfinite, by_seed)):
                cells[0] += f" ± {stdev(by_seed):.2f}"
            failures = sum(trial.error is not None for trial in own)
            rows.append(
                [f"{method} ({failures} of {len(own)} failed)" if failures else method, *cells]
            )
        return markdown_table(["Method", *(_COLUMNS[name][0] for name in names)], rows)


def spell_value(value: float, name: str) -> str:
    return "-" if math.isnan(value) else f"{value:.{_COLUMNS[name][1]}f}"


def _mean(trials: Sequence[Trial], name: str) -> float:
    return fmean([trial.values.get(name, math.nan) for trial in trials] or [math.nan])


def _grouped(trials: Iterable[Trial], key: str) -> dict[Any, list[Trial]]:
    groups: dict[Any, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(getattr(trial, key), []).append(trial)
    return groups


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {markdown_text(line)}" for line in lines)
