"""The folder of a comparison. Nothing appears there before the comparison has ended."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hushcube.cube import Cube
from hushcube.errors import OutputError
from hushcube.formats import atomic, write
from hushcube.studies.comparison.contenders import unused_name
from hushcube.studies.comparison.results import Comparison

FIGURES, ESTIMATES = "figures", "estimates"

_TABLES = {
    "results.csv": Comparison.as_csv,
    "results.md": Comparison.as_markdown,
    "results.tex": Comparison.as_latex,
    "results.json": Comparison.as_json,
}


class EstimateFolder:
    """Saves the cubes of one case, each under a file name of its own."""

    def __init__(self, root: Path, folder: Path, format: str) -> None:
        self._root, self._folder, self._format = root, folder, format
        folder.mkdir(parents=True)

    def save(self, label: str, cube: Cube) -> str:
        """Returns the path within the output folder."""
        name = unused_name(file_name(label), [path.stem for path in self._folder.iterdir()])
        write(path := self._folder / f"{name}.{self._format}", cube)
        return path.relative_to(self._root).as_posix()


def file_name(*parts: str) -> str:
    return "_".join(re.sub(r"[^\w.]+", "-", part[:40]).strip(".-") or "-" for part in parts)


@contextmanager
def drafted(
    comparison: Comparison, output: str | os.PathLike[str], inputs: Sequence[Cube], overwrite: bool
) -> Iterator[Path]:
    """Yield a folder for figures and estimates, which move to ``output`` with the tables."""
    folder = atomic.absolute(output)
    nearest = _check(folder, inputs, overwrite)
    # On the output's own disk, since estimates can be gigabytes.
    with tempfile.TemporaryDirectory(".partial", ".", nearest) as scratch:
        draft = Path(scratch)
        (draft / FIGURES).mkdir()
        yield draft
        with atomic.failure_as_error(folder):
            for name, text_of in _TABLES.items():
                (draft / name).write_text(text_of(comparison), "utf-8")
            for path in sorted(filter(Path.is_file, draft.rglob("*"))):
                target = folder / path.relative_to(draft)
                target.parent.mkdir(parents=True, exist_ok=True)
                path.replace(target)


def _check(folder: Path, inputs: Sequence[Cube], overwrite: bool) -> Path:
    """Refuse now what could not be written later. Returns the nearest folder that exists."""
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    subfolders = [folder / name for name in (FIGURES, ESTIMATES)]
    for there in (nearest, *filter(Path.exists, subfolders)):
        if not there.is_dir() or not os.access(there, os.W_OK):
            raise OutputError(
                f"{there} is not a folder that can be written to: choose another with -o"
            )
    if folder.exists():
        read = [file for cube in inputs if cube.source for file in cube.source.files]
        earlier = (path for there in subfolders for path in there.rglob("*") if path.is_file())
        for path in (*(folder / name for name in _TABLES), *earlier):
            atomic.check_free(path, overwrite)
        atomic.check_not_input(folder / ESTIMATES, read)
    return nearest
