"""Many inputs in one command: skip what is finished, carry on past what fails."""

import logging
import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from hushcube.cli.captures import References
from hushcube.cli.console import FORESEEN, complain, explain
from hushcube.cli.side_outputs import SUFFIX, SideOutputs
from hushcube.cli.summary import Row, summary_table
from hushcube.errors import InputError, OutputError

if TYPE_CHECKING:
    from hushcube.cube import Cube, Source
    from hushcube.estimation import Survey

log = logging.getLogger(__name__)


def expand(
    inputs: list[Path], is_side_output: Callable[[Path], bool] = lambda path: False
) -> dict[Path, Path]:
    """Each cube, with the subfolder that it was found in. Searches leave out earlier outputs."""
    from hushcube.formats import find_cubes

    cubes: dict[Path, Path] = {}
    for given in inputs:
        found = find_cubes(given) if given.is_dir() else [given]
        if len(found) == 1 and found[0].resolve() == given.resolve():
            cubes[given] = Path()
            continue
        found = [path for path in found if not (path.stem.endswith(SUFFIX) or is_side_output(path))]
        if not found:
            raise InputError(f"{given} holds no cube that hushcube reads: name a file")
        cubes |= {
            path: Path(os.path.relpath(path.parent.resolve(), given.resolve())) for path in found
        }
    return cubes


@dataclass(frozen=True)
class Batch:
    open_cube: Callable[[Path], "Cube"]
    # Writes the output and the side outputs, by this method with these settings.
    clean: Callable[["Cube", Path, str, dict[str, Path], dict[str, Any]], "Survey"]
    method: str
    settings: dict[str, Any]
    references: References
    side_outputs: SideOutputs

    def run(self, paths: dict[Path, Path], folder: Path | None) -> None:
        from hushcube.formats import default_output
        from hushcube.formats.paths import identities

        # Without --overwrite no existing file is written, input or not.
        inputs = identities(self._files_of(paths) if self.settings["overwrite"] else ())
        usual_outputs = {(path.parent, path.stem + SUFFIX) for path in paths}
        claimed: dict[Path, Source] = {}
        rows, failed = [], []
        for path, subfolder in paths.items():
            try:
                cube = self.open_cube(path)
                # A shell pattern that is repeated after a run also matches that run's outputs.
                if (path.parent, path.stem) in usual_outputs and _may_be_a_result(cube):
                    log.info("Left out %s: it is named as the output of another input.", path)
                    continue
                output = default_output(cube)
                if folder is not None:
                    output = folder / subfolder / output.name
                    output.parent.mkdir(parents=True, exist_ok=True)
                assert cube.source
                first = claimed.setdefault(output, cube.source)
                if first is cube.source:
                    survey = self._bring_up_to_date(cube, output, subfolder, inputs)
                    rows.append(Row.of(path, survey) if survey else Row(path, "skipped: finished"))
                # A header and its data file, as a shell pattern gives them, are one cube.
                elif identities(first.files) != identities(cube.source.files):
                    raise OutputError(f"{first.path} also gives {output.name}: rename one")
            except FORESEEN as error:
                if len(paths) == 1:
                    raise
                complain(f"{path}: {explain(error)}")
                failed.append(str(path))
                rows.append(Row(path, "failed"))
        typer.echo(f"\n{summary_table(rows)}")
        if failed:
            raise InputError(f"{len(failed)} of {len(paths)} inputs failed: {', '.join(failed)}")

    def _files_of(self, paths: Iterable[Path]) -> Iterator[Path]:
        for path in paths:
            yield path
            # A cube that does not open is reported when its turn comes.
            with suppress(*FORESEEN):
                source = self.open_cube(path).source
                yield from source.files if source else ()

    def _bring_up_to_date(
        self, cube: "Cube", output: Path, subfolder: Path, inputs: frozenset[Hashable]
    ) -> "Survey | None":
        from hushcube.cli.resume import check_result, mark_of
        from hushcube.formats.paths import identity
        from hushcube.formats.writing import files_of

        sides = self.side_outputs.beside(output, subfolder)
        settings = self.settings | self.references.of(cube)
        cubes = [output, *(path for name, path in sides.items() if name != "report")]
        files = [file for path in cubes for file in files_of(path, cube)]
        if taken := [file for file in files if identity(file) in inputs]:
            raise OutputError(
                f"writing {output.name} would change the input {taken[0].name}: "
                "leave that out, or choose a folder with -o"
            )
        if all(map(Path.exists, [output, *sides.values()])) and not settings["overwrite"]:
            check_result(output, cube, self.method, settings)
            log.info("Skipped %s: it is finished.", output)
            return None
        marked = replace(cube, history=(*cube.history, mark_of(cube, self.method, settings)))
        log.info("Denoising %s", cube.source and cube.source.path.name)
        return self.clean(marked, output, self.method, sides, settings)


def _may_be_a_result(cube: "Cube") -> bool:
    """A NumPy file has no history that could tell."""
    ours = any(line.startswith("hushcube ") for line in cube.history)
    return ours or (cube.source is not None and cube.source.format == "NumPy")
