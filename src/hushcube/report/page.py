"""The report: one HTML page that needs nothing else."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from hushcube._version import __version__
from hushcube.containers import as_cube
from hushcube.cube import Raster
from hushcube.errors import InputError
from hushcube.estimation import Survey
from hushcube.formats.atomic import atomic_path
from hushcube.report import display
from hushcube.report.change import Change
from hushcube.tiling.threads import single_threaded_blas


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
    flags: Raster | None = None,
    uncertainty: Raster | None = None,
) -> None:
    """Write a page of at most 25 MB that judges a result, and lets you look at its samples.

    Args:
        path: Where to write.
        before: The noisy cube, of any size.
        after: The denoised cube.
        survey: The survey of ``before``.
        method: The method's name.
        notes: Sentences on what was done; those of the survey are added.
        overwrite: Whether to replace an existing file.
        title: The heading; by default the name of the file that ``before`` came from.
        flags: What was done to each sample, as ``restore`` gives it.
        uncertainty: Each sample's standard deviation, as ``restore`` gives it.
    """
    from jinja2 import Environment, PackageLoader

    from hushcube.report.content import page_content

    change = Change(as_cube(before), as_cube(after), survey.validity)
    for name, layer in {"flags": flags, "uncertainty": uncertainty}.items():
        if layer is not None and tuple(layer.shape) != change.shape:
            raise InputError(f"{name} has shape {layer.shape}: give it the cube's, {change.shape}")
    templates = Environment(loader=PackageLoader("hushcube.report", "assets"), autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    source = change.before.source
    with atomic_path(Path(path), overwrite) as part, single_threaded_blas():
        page = templates.get_template("page.html").render(
            title=title or (source.path.name if source else "Denoising report"),
            method=method,
            names=survey.names,
            every_name=replace(survey.names, in_full=True),
            history=change.after.history[-1:],
            shape=change.shape,
            cropped=source and source.cropped,
            corner=change.corner,
            version=__version__,
            diverging=", ".join(display.DIVERGING),
            **page_content(change, survey, notes, flags, uncertainty),
        )
        # A file name that is not valid Unicode must not cost the page.
        part.write_text(page, "utf-8", "replace")
