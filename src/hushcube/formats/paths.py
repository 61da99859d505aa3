"""Looking at a file and for its neighbours, without listing a folder that may hold thousands."""

import os
import re
from collections.abc import Hashable, Iterable, Iterator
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
    # A file system that ignores case answers to the first, so the likelier spelling leads.
    cases = (str.upper, str.lower) if path.suffix.isupper() else (str.lower, str.upper)
    spellings = ([path.with_name(stem + case(suffix)) for case in cases] for suffix in suffixes)
    return [file for both in spellings if (file := next(filter(Path.is_file, both), None))]


def identity(path: Path) -> Hashable:
    """The same for any link to a file, and for any spelling of its name."""
    state = path.stat() if path.exists() else None
    # An image on the web has no number, nor has a file on some network drives.
    return (state.st_dev, state.st_ino) if state and state.st_ino else path.resolve()


def identities(paths: Iterable[Path]) -> frozenset[Hashable]:
    return frozenset(map(identity, paths))


def is_zarr_store(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def files_under(folder: Path) -> Iterator[Path]:
    """At any depth, and through links."""
    for place, _, names in os.walk(folder, followlinks=True):
        yield from (Path(place, name) for name in names)


def address_in(path: object) -> str | None:
    """The web address that was given, also if ``Path`` has merged its two slashes."""
    text = path.as_posix() if isinstance(path, Path) else str(path)
    match = re.fullmatch(r"(https?):/+(.+)", text, re.IGNORECASE)
    return f"{match[1].lower()}://{match[2]}" if match else None
