"""A command's captures: their references, and the survey that they share."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hushcube.cli.console import FORESEEN, explain, progress_bar, quiet_log
from hushcube.errors import InputError, OptionError

if TYPE_CHECKING:
    from hushcube.cube import Cube
    from hushcube.estimation import Estimate, Survey

_NAME = "{name}"


@dataclass(frozen=True)
class References:
    """``--dark`` and ``--white``. With ``{name}``, each capture has its own, beside it."""

    dark: Path | None
    white: Path | None
    window: str | None

    def __post_init__(self) -> None:
        if self.window is not None and not (self.dark or self.white):
            raise OptionError("--reference-window crops the references: give --dark or --white")

    def paths(self, capture: Path) -> dict[str, Path]:
        given = {"dark": self.dark, "white": self.white}
        return {
            kind: capture.parent / str(path).replace(_NAME, capture.stem)
            if _NAME in str(path)
            else path
            for kind, path in given.items()
            if path is not None
        }

    def of(self, cube: "Cube") -> dict[str, Any]:
        """The arguments ``dark`` and ``white`` for this capture."""
        from hushcube.calibration.references import open_reference

        assert cube.source
        paths = self.paths(cube.source.path)
        return {
            kind: open_reference(paths[kind], cube, window=self.window) if kind in paths else None
            for kind in ("dark", "white")
        }

    def without_them(self, found: dict[Path, Path]) -> dict[Path, Path]:
        """A folder or a shell pattern gives the references along with the captures."""
        # A header and its data file differ in their suffix.
        taken = {own.resolve().with_suffix("") for p in found for own in self.paths(p).values()}
        rest = {
            path: at for path, at in found.items() if path.resolve().with_suffix("") not in taken
        }
        return rest or found


def survey_together(
    paths: Iterable[Path],
    open_cube: Callable[[Path], "Cube"],
    references: References,
    repair: Any = True,
    stripes: str | None = None,
    memory: str | None = None,
    skip_failures: bool = True,
) -> "Survey":
    """A batch skips the captures that fail here, and reports them when their turn comes."""
    from hushcube.formats.paths import identities
    from hushcube.run import calibrated, survey_cube
    from hushcube.sharing import share
    from hushcube.tiling.layout import memory_budget

    listed, budget = list(paths), memory_budget(memory)
    surveyed: dict[frozenset[Hashable], Path] = {}
    errors: list[BaseException] = []

    def estimates() -> "Iterator[Estimate]":
        for done, path in enumerate(listed):
            advance("Surveying together", done, len(listed))
            try:
                cube = open_cube(path)
                assert cube.source
                # A header and its data file, as a shell pattern gives them, are one capture.
                if (files := identities(cube.source.files)) in surveyed:
                    continue
                cube, camera = calibrated(cube, **references.of(cube))
                found = survey_cube(cube, budget, repair, stripes, camera=camera, spectra=True)
            except FORESEEN as error:
                errors.append(error)
                if skip_failures:
                    continue
                raise InputError(f"{path}: {explain(error)}") from None
            surveyed[files] = path
            yield found

    with progress_bar() as advance, quiet_log():
        try:
            return share(estimates())
        except InputError as error:
            if errors and not skip_failures:
                raise
            if not surveyed:
                raise errors[0] from None
            raise InputError(f"{list(surveyed.values())[-1]}: {error}") from None
