"""A study's tables and its plot.

Scores are those of the last step, not the best, so nothing is chosen on the scenes scored.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import LogFormatter
from scipy.special import stdtrit

from hushcube.cube import Floats
from hushcube.formats.atomic import atomic_path
from hushcube.report.canvas import drawing
from hushcube.studies.ablation.study import Arm, Study
from hushcube.studies.tables import csv_table, markdown_table, markdown_text

# Arm -> seed -> one row for each validation.
Histories = dict[Arm, dict[int, list[dict[str, float]]]]


class Spread(NamedTuple):
    mean: float
    # The sample deviation over the seeds, and half the mean's 95 % interval; NaN for one seed.
    deviation: float
    margin: float

    @classmethod
    def of(cls, values: Floats) -> "Spread":
        count = len(values)
        deviation = float(np.std(values, ddof=1)) if count > 1 else math.nan
        margin = float(stdtrit(max(count - 1, 1), 0.975)) * deviation / math.sqrt(count)
        return cls(float(np.mean(values)), deviation, margin)

    def text(self, style: str) -> str:
        spread = "" if math.isnan(self.deviation) else f" ± {self.deviation:{style.lstrip('+')}}"
        return "" if math.isnan(self.mean) else f"{self.mean:{style}}{spread}"

    def interval(self) -> str:
        low, high = self.mean - self.margin, self.mean + self.margin
        return "" if math.isnan(self.margin) else f"{low:+.2f} to {high:+.2f}"


def write_results(study: Study, histories: Histories, folder: Path) -> str:
    """Write NAME.md, NAME.csv (one line for each run) and NAME.png; return the table."""
    table = _summary(histories)
    seeds = ", ".join(map(str, histories[study.arms[0]]))
    page = (
        f"# {markdown_text(study.title)}\n\n{table}\n\n"
        f"Validation scores after the last step, as mean ± deviation over the seeds {seeds}. "
        "A gain is the difference from the run without augmentation that has the same seed, and "
        "so the same initial weights, crops and noise. The interval is Student's, for the mean "
        "gain; if it includes zero, the gain may be chance.\n"
    )
    for suffix, text in (("md", page), ("csv", _runs(histories))):
        with atomic_path(folder / f"{study.name}.{suffix}", overwrite=True) as draft:
            draft.write_text(text, "utf-8")
    _plot(histories, folder / f"{study.name}.png")
    return table


def _curves(histories: Histories, arm: Arm, key: str) -> Floats:
    """(seeds, validations)."""
    return np.array([[row.get(key, math.nan) for row in rows] for rows in histories[arm].values()])


def _gains(histories: Histories, arm: Arm, key: str) -> Floats:
    return _curves(histories, arm, key) - _curves(histories, arm.baseline, key)


def _summary(histories: Histories) -> str:
    rows = []
    for arm in histories:
        psnr, ssim = (Spread.of(_curves(histories, arm, key)[:, -1]) for key in ("psnr", "ssim"))
        gain, other = (Spread.of(_gains(histories, arm, key)[:, -1]) for key in ("psnr", "ssim"))
        gains = [gain.text("+.2f"), gain.interval(), other.text("+.4f")]
        scores = [psnr.text(".2f"), ssim.text(".4f"), *([""] * 3 if arm.is_baseline else gains)]
        rows.append([arm.group, arm.settings.augment, *scores])
    header = ["Options", "Augmentation", "PSNR", "SSIM", "Gain, dB", "95 % interval", "SSIM gain"]
    first = 0 if any(arm.group for arm in histories) else 1
    return markdown_table(header[first:], [row[first:] for row in rows], labels=2 - first)


def _runs(histories: Histories) -> str:
    rows = []
    for arm, runs in histories.items():
        columns = [
            measure(histories, arm, key)[:, -1].tolist()
            for measure in (_curves, _gains)
            for key in ("psnr", "ssim")
        ]
        rows += [
            [arm.group, arm.settings.augment, *run] for run in zip(runs, *columns, strict=True)
        ]
    return csv_table(["options", "augment", "seed", "psnr", "ssim", "psnr_gain", "ssim_gain"], rows)


def _plot(histories: Histories, path: Path) -> None:
    groups = list(dict.fromkeys(arm.group for arm in histories))
    titles = ("Training loss", "Validation PSNR (dB)", "Gain over none (dB), range of seeds")
    with drawing(path, (12, min(3.4 * len(groups), 200)), overwrite=True) as figure:
        for group, panels in zip(
            groups, figure.subplots(len(groups), 3, squeeze=False), strict=True
        ):
            loss, psnr, gain = panels
            arms = [arm for arm in histories if arm.group == group]
            for index, arm in enumerate(arms):
                steps = _curves(histories, arm, "step")[0]
                style = {"color": "black" if arm.is_baseline else f"C{index - 1}", "marker": "."}
                gains = _gains(histories, arm, "psnr")
                loss.plot(steps, _curves(histories, arm, "loss").mean(0), **style)
                psnr.plot(steps, _curves(histories, arm, "psnr").mean(0), **style)
                gain.plot(steps, gains.mean(0), **style)
                gain.fill_between(steps, gains.min(0), gains.max(0), fc=style["color"], alpha=0.12)
            for axes, title in zip(panels, titles, strict=True):
                axes.set(title=title, xlabel="Step")
            positive = all((line.get_ydata() > 0).all() for line in loss.lines)
            loss.set(ylabel=group, yscale="log" if positive else "linear")
            # The usual labels of a logarithmic axis are mathematics, which the style turns off.
            loss.yaxis.set_major_formatter("{x:g}")
            loss.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.4)))
            psnr.legend(psnr.lines, [arm.settings.augment for arm in arms], loc="lower right")
