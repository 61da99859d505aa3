"""Looking at a file and for its neighbours, without listing a folder that may hold thousands."""

import re
from collections.abc import Iterable
from pathlib import Path

_HEAD_BYTES = 1024


def head(path: Path) -> bytes:
    """The first bytes of a file, and none of anything else."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def beside(path: Path, stem: str, suffixes: Iterable[str]) -> list[Path]:
    """The files of this stem next to the path: one for each suffix, in either case."""
    spellings = (
        (path.with_name(stem + suffix.lower()), path.with_name(stem + suffix.upper()))
        for suffix in suffixes
    )
    return [file for both in spellings if (file := next(filter(Path.is_file, both), None))]


def address_in(path: object) -> str | None:
    """The web address that was given, also if ``Path`` has merged its two slashes."""
    text = path.as_posix() if isinstance(path, Path) else str(path)
    match = re.fullmatch(r"(https?):/+(.+)", text, re.IGNORECASE)
    return f"{match[1].lower()}://{match[2]}" if match else None
