"""The residual, flags, uncertainty and report: each is a file, or a folder for one per input."""

import os
from dataclasses import dataclass
from pathlib import Path

from hushcube.errors import OptionError

SUFFIX = "_denoised"


def names_a_folder(text: str) -> bool:
    path = Path(text)
    if path.suffix.lower() == ".zarr":
        return False
    return text.endswith(("/", os.sep)) or path.is_dir() or not path.suffix


@dataclass(frozen=True)
class SideOutputs:
    # The option's name, and what was typed for it.
    given: dict[str, str]

    def check(self, inputs: int) -> None:
        for name, text in self.given.items():
            if inputs > 1 and not names_a_folder(text):
                raise OptionError(f"--{name} names one file for {inputs} inputs: give it a folder")
            is_page = Path(text).suffix.lower() in (".html", ".htm")
            if name == "report" and not (is_page or names_a_folder(text)):
                raise OptionError(f"the report is a web page: name it {Path(text).stem}.html")

    def beside(self, output: Path, subfolder: Path = Path()) -> dict[str, Path]:
        """The paths that go with this output. Their folders are made."""
        paths = {name: Path(text) for name, text in self.given.items()}
        for name in filter(lambda name: names_a_folder(self.given[name]), self.given):
            suffix = ".html" if name == "report" else output.suffix
            (folder := paths[name] / subfolder).mkdir(parents=True, exist_ok=True)
            paths[name] = folder / f"{output.stem.removesuffix(SUFFIX)}_{name}{suffix}"
        return paths

    def include(self, path: Path) -> bool:
        """Whether an earlier run may have written this, in a folder that is searched."""
        return any(
            path.stem.endswith(f"_{name}") and path.resolve().is_relative_to(Path(text).resolve())
            for name, text in self.given.items()
        )
