"""The outcome of a comparison, as Markdown, LaTeX, CSV and JSON."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

from hushcube.metrics.scores import COLUMNS, Scores, json_number
from hushcube.studies.intervals import Spread
from hushcube.studies.tables import csv_table, latex_table, markdown_table, markdown_text

FORMAT_VERSION = 1
CLEAN, NOISY = "clean", "noisy"
# Marks a method that ran after the repair stage, where a column cannot.
DAGGER = "†"

_COLUMNS = COLUMNS | {
    "removed": ("Removed / noise", 2),
    "correlation": ("Residual correlation", 2),
    "seconds": ("Seconds", 2),
}
_BEST = {"mpsnr": max, "mssim": max, "mfsim": max, "ergas": min, "ergas_paper": min, "sam": min}
_DETAILS = ("settings", "error", "repair", "file")
_PAIRED = ("mpsnr", "mssim", "sam")
_REPAIR = "hushcube's repair stage, which removes stripes, dead lines and impulses"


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
    # Whether hushcube's repair stage ran first.
    repair: bool = False
    # Where the estimate is saved, within the output folder.
    file: str | None = None

    @property
    def marked(self) -> str:
        return f"{self.method} {DAGGER}" if self.repair else self.method


@dataclass(eq=False)
class Comparison:
    """``trials`` holds every run, and ``mean`` averages them."""

    protocol: list[str]
    trials: list[Trial] = field(default_factory=list)
    cubes: dict[str, dict[str, Any]] = field(default_factory=dict)
    figures: list[str] = field(default_factory=list)
    # Markdown that follows the table of means.
    remarks: str = ""
    # The method that the tables take paired differences from.
    against: str = NOISY

    def mean(self, method: str, metric: str = "mpsnr", noise: str | None = None) -> float:
        """Over cubes and seeds. NaN if the method failed once, as its mean would not compare."""
        trials = [t for t in self.trials if t.method == method and noise in (None, t.noise)]
        return _mean(trials, metric)

    def difference(
        self, method: str, other: str, metric: str = "mpsnr", noise: str | None = None
    ) -> Spread:
        """``method`` less ``other``, paired by cube: a ``mean`` and its 95 % ``margin``."""
        trials = [t for t in self.trials if noise in (None, t.noise)]
        return Spread.of(_differences(trials, method, other, metric))

    def summary(self) -> str:
        """The means for each noise case, the failures and the protocol, as Markdown."""
        parts = []
        for noise, trials in _grouped(self.trials, "noise").items():
            parts += [f"## Noise: {markdown_text(noise)}", self._means(trials)]
            if len(self.cubes) > 1:
                parts += self._paired(trials)
        if any(trial.repair for trial in self.trials):
            parts.append(
                f"Repair is {_REPAIR}. On such noise it can be worth more than the choice of "
                "method: --repair both runs each of hushcube's methods with and without it."
            )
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
            parts += ["## Figures", *map(_link, self.figures)]
        return "\n\n".join(parts) + "\n"

    def as_latex(self) -> str:
        """A table of means for each noise case, with the best of each metric in bold."""
        tables = []
        for noise, trials in _grouped(self.trials, "noise").items():
            names, groups = self._measured(), _grouped(trials, "marked")
            rows = [[label, *self._cells(own)] for label, own in groups.items()]
            bold = set()
            for column, name in enumerate(names, 1):
                # As printed, so that figures which look equal are treated alike.
                shown = {
                    row: round(mean, _COLUMNS[name][1])
                    for row, own in enumerate(groups.values())
                    if own[0].method != NOISY and not math.isnan(mean := _mean(own, name))
                }
                if name in _BEST and shown:
                    best = _BEST[name](shown.values())
                    bold |= {(row, column) for row, value in shown.items() if value == best}
            caption = f"Noise: {noise}."
            if any(trial.repair for trial in trials):
                caption += f" {DAGGER} After {_REPAIR}."
            header = ["Method", *(_COLUMNS[name][0] for name in names)]
            tables.append(latex_table(caption, header, rows, bold))
        return "\n\n".join(["% Needs \\usepackage{booktabs}.", *tables]) + "\n"

    def as_csv(self) -> str:
        names = self._measured()
        rows = (
            [t.cube, t.noise, t.seed, t.method, *map(t.values.get, names)]
            + [getattr(t, key) for key in _DETAILS]
            for t in self.trials
        )
        return csv_table(["cube", "noise", "seed", "method", *names, *_DETAILS], rows)

    def as_json(self) -> str:
        trials = [
            {key: getattr(t, key) for key in ("cube", "noise", "seed", "method", *_DETAILS)}
            | {name: json_number(value) for name, value in t.values.items()}
            | (t.scores.as_dict() if t.scores else {})
            for t in self.trials
        ]
        stored = {"format": FORMAT_VERSION, "protocol": self.protocol, "cubes": self.cubes}
        return json.dumps(stored | {"trials": trials, "figures": self.figures}, indent=1) + "\n"

    def _measured(self) -> list[str]:
        return [name for name in _COLUMNS if any(name in trial.values for trial in self.trials)]

    def _cells(self, own: Sequence[Trial]) -> list[str]:
        cells = [spell_value(_mean(own, name), name) for name in self._measured()]
        by_seed = [_mean(some, "mpsnr") for some in _grouped(own, "seed").values()]
        if len(by_seed) > 1 and all(map(math.isfinite, by_seed)):
            cells[0] += f" ± {stdev(by_seed):.2f}"
        return cells

    def _means(self, trials: Sequence[Trial]) -> str:
        rows = [["Method", *(_COLUMNS[name][0] for name in self._measured()), "Repair"]]
        for method, own in _grouped(trials, "method").items():
            failures = sum(trial.error is not None for trial in own)
            label = f"{method} ({failures} of {len(own)} failed)" if failures else method
            rows.append([label, *self._cells(own), "yes" if own[0].repair else "no"])
        if not any(trial.repair for trial in trials):
            rows = [row[:-1] for row in rows]
        return markdown_table(rows[0], rows[1:])

    def _paired(self, trials: Sequence[Trial]) -> list[str]:
        rows = []
        for method in _grouped(trials, "method"):
            gaps = {name: _differences(trials, method, self.against, name) for name in _PAIRED}
            if method not in (NOISY, self.against) and all(map(math.isfinite, gaps["mpsnr"])):
                cells = [Spread.of(gaps[name]).as_difference(_COLUMNS[name][1]) for name in gaps]
                ahead = f"{sum(gap > 0 for gap in gaps['mpsnr'])} of {len(gaps['mpsnr'])}"
                rows.append([f"{method} - {self.against}", *cells, ahead])
        header = ["Difference", *(_COLUMNS[name][0] for name in _PAIRED), "Higher MPSNR"]
        note = "Paired by cube, with Student's 95 % interval over the cubes:"
        return [note, markdown_table(header, rows)] if rows else []


def spell_value(value: float, name: str) -> str:
    return "-" if math.isnan(value) else f"{value:.{_COLUMNS[name][1]}f}"


def _mean(trials: Sequence[Trial], name: str) -> float:
    return fmean([trial.values.get(name, math.nan) for trial in trials] or [math.nan])


def _differences(trials: Sequence[Trial], method: str, other: str, name: str) -> list[float]:
    """One for each cube. Seeds are averaged first, since they repeat the same scene."""
    by_cube = [_grouped(some, "method") for some in _grouped(trials, "cube").values()]
    return [_mean(of.get(method, []), name) - _mean(of.get(other, []), name) for of in by_cube]


def _link(figure: str) -> str:
    return f"[{markdown_text(figure)}]({figure})" if figure.endswith(".pdf") else f"![]({figure})"


def _grouped(trials: Iterable[Trial], key: str) -> dict[Any, list[Trial]]:
    groups: dict[Any, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(getattr(trial, key), []).append(trial)
    return groups


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {markdown_text(line)}" for line in lines)
