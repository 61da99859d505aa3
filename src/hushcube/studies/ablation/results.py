"""A study's tables and its plot.

Scores are those of the last step, not the best, so nothing is chosen on the scenes scored.
"""

import math
from itertools import product
from pathlib import Path

import numpy as np

from hushcube.cube import Floats
from hushcube.formats.atomic import atomic_path
from hushcube.report.canvas import drawing
from hushcube.studies.ablation.study import Arm, Study
from hushcube.studies.intervals import Spread
from hushcube.studies.tables import csv_table, latex_table, markdown_table, markdown_text

# Arm -> seed -> one row for each validation.
Histories = dict[Arm, dict[int, list[dict[str, float]]]]

_DIGITS = {"psnr": 2, "ssim": 4}


def write_results(study: Study, histories: Histories, folder: Path) -> str:
    """Write NAME.md, NAME.tex, NAME.csv (one line for each run) and NAME.png; return the table."""
    header, *rows = _summary(histories)
    table = markdown_table(header, rows, labels=header.index("Steps"))
    seeds = ", ".join(map(str, histories[study.arms[0]]))
    page = (
        f"# {markdown_text(study.title)}\n\n{table}\n\n"
        f"Validation scores after the last step, as mean ± standard deviation over the seeds "
        f"{seeds}. "
        "A gain is the difference from the run without augmentation that has the same seed, and "
        "so the same initial weights and crops. In brackets is Student's 95 % interval for the "
        "mean gain; if it includes zero, the gain may be chance.\n"
    )
    latex = latex_table(study.title, header, rows) + "\n"
    for suffix, text in (("md", page), ("tex", latex), ("csv", _runs(histories))):
        with atomic_path(folder / f"{study.name}.{suffix}", overwrite=True) as draft:
            draft.write_text(text, "utf-8")
    _plot(histories, folder / f"{study.name}.png")
    return table


def _curves(histories: Histories, arm: Arm, key: str) -> Floats:
    """(seeds, validations)."""
    return np.array([[row.get(key, math.nan) for row in rows] for rows in histories[arm].values()])


def _gains(histories: Histories, arm: Arm, key: str, over: Arm | None = None) -> Floats:
    # A run of fewer steps than validations has fewer rows than one with added samples.
    own, other = (_curves(histories, each, key) for each in (arm, over or arm.baseline))
    shared = min(own.shape[1], other.shape[1])
    return own[:, -shared:] - other[:, -shared:]


def _summary(histories: Histories) -> list[list[str]]:
    """The header, and then the rows."""

    def gains(arm: Arm, over: Arm) -> list[str]:
        spreads = {key: Spread.of(_gains(histories, arm, key, over)[:, -1]) for key in _DIGITS}
        return ["" if arm == over else spreads[key].as_difference(_DIGITS[key]) for key in _DIGITS]

    rows = [["Options", "Augmentation", "Steps", "PSNR", "SSIM", "Gain, dB", "SSIM gain"]]
    for arm in histories:
        steps = f"{_curves(histories, arm, 'step')[0, -1]:.0f}"
        scores = [
            Spread.of(_curves(histories, arm, k)[:, -1]).as_score(n) for k, n in _DIGITS.items()
        ]
        rows.append([arm.group, arm.settings.augment, steps, *scores, *gains(arm, arm.baseline)])
    for arm, control in product(histories, repeat=2):
        if control.controls(arm):
            label = f"{arm.settings.augment} over {control.settings.augment}"
            rows.append([arm.group, label, "", "", "", *gains(arm, control)])
    return rows if any(arm.group for arm in histories) else [row[1:] for row in rows]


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
                # Added samples make an epoch longer, and it is at equal epochs that arms compare.
                times = steps * (arm.settings.epochs or steps[-1]) / steps[-1]
                style = {"color": "black" if arm.is_baseline else f"C{index - 1}", "marker": "."}
                gains = _gains(histories, arm, "psnr")
                loss.plot(times, _curves(histories, arm, "loss").mean(0), **style)
                psnr.plot(times, _curves(histories, arm, "psnr").mean(0), **style)
                times = times[-gains.shape[1] :]
                gain.plot(times, gains.mean(0), **style)
                gain.fill_between(times, gains.min(0), gains.max(0), fc=style["color"], alpha=0.12)
            for axes, title in zip(panels, titles, strict=True):
                axes.set(title=title, xlabel="Epoch" if arms[0].settings.epochs else "Step")
            losses = np.concatenate([line.get_ydata() for line in loss.lines])
            loss.set(
                ylabel=group, yscale="log" if 0 < 30 * losses.min() < losses.max() else "linear"
            )
            # The usual labels of a logarithmic axis are mathematics, which the style turns off.
            loss.yaxis.set_major_formatter("{x:g}")
            psnr.legend(psnr.lines, [arm.settings.augment for arm in arms], loc="lower right")
