"""The report: one HTML page that needs nothing else."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hushcube._version import __version__
from hushcube.containers import as_cube
from hushcube.estimation import Survey
from hushcube.formats.atomic import atomic_path
from hushcube.report import display
from hushcube.report.change import Change
from hushcube.report.residual import PATTERN_LIMIT, REACH, Residual, judge, measure_residual


def write_report(
    path: str | PathLike[str],
    before: Any,
    after: Any,
    survey: Survey,
    *,
    method: str,
    notes: Sequence[str] = (),
    overwrite: bool = False,
    title: str | None = None,
) -> None:
    """Write a page of at most about 5 MB that shows what denoising did to a cube of any size.

    Args:
        path: Where to write.
        before: The noisy cube.
        after: The denoised cube.
        survey: The survey of ``before``.
        method: The method's name.
        notes: Sentences on what was done; those of the survey are added.
        overwrite: Whether to replace an existing file.
        title: The heading; by default the name of the file that ``before`` came from.
    """
    from jinja2 import Environment, PackageLoader

    templates = Environment(loader=PackageLoader("hushcube.report", "assets"), autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    with atomic_path(Path(path), overwrite) as part:
        change = Change(as_cube(before), as_cube(after), survey.validity)
        source = change.cubes[0].source
        page = templates.get_template("page.html").render(
            title=title or (source.path.name if source else "Denoising report"),
            method=method,
            notes=_story(change, survey, notes),
            history=change.cubes[1].history[-1:],
            shape=change.shape,
            version=__version__,
            diverging=", ".join(display.DIVERGING),
            **(_findings(change, survey) if len(change.numbers) else {}),
        )
        # A file name that is not valid Unicode must not cost the page.
        part.write_text(page, "utf-8", "replace")


def _story(change: Change, survey: Survey, notes: Sequence[str]) -> list[str]:
    story = [*survey.notes(), *notes]
    if missing := change.validity.absent_pixels - change.validity.fill_pixels:
        story.append(f"{missing:,} pixels hold no data. They are left out, and drawn hatched.")
    if len(change.numbers):
        story.append(f"The noise of {len(change.numbers):,} bands was measured and then filtered.")
    return list(dict.fromkeys(story))


def _findings(change: Change, survey: Survey) -> dict[str, Any]:
    from hushcube.report.views import build_profiles, build_views

    residual, usable = measure_residual(change), change.numbers
    views = build_views(change, residual.by_change())
    sigma, first = survey.sigma[usable], int(residual.by_change()[0])
    return {
        "verdict": judge(residual, change, sigma),
        "usable": len(usable),
        "sigma": np.median(sigma),
        "snr": np.median(survey.snr[usable]),
        "removed": np.median(residual.size * change.span / sigma),
        "first": int(usable[first]),
        "data": {
            "first": first,
            "views": views,
            "profiles": build_profiles(change, views),
            **_curves(change, survey, residual),
        },
    }


def _curves(change: Change, survey: Survey, residual: Residual) -> dict[str, Any]:
    from hushcube.report.encoding import listed

    cube, usable = change.cubes[0], change.numbers
    wavelengths = np.zeros(1) if cube.wavelengths is None else cube.wavelengths[usable]
    known = np.isfinite(wavelengths).all() and np.ptp(wavelengths) > 0
    units = display.short_units(cube)
    return {
        "numbers": usable.tolist(),
        "labels": [display.band_label(cube, band) for band in usable],
        "axis": listed(wavelengths if known else usable, 7),
        "axisName": "Band" if not known else f"Wavelength ({units})" if units else "Wavelength",
        "sigma": listed(survey.sigma[usable]),
        "snr": listed(survey.snr[usable]),
        "removed": listed(residual.size * change.span),
        "neighbours": [listed(values, 3) for values in residual.neighbours],
        "patternLimit": PATTERN_LIMIT,
        "histogram": listed(residual.histogram),
        "reach": REACH,
    }
