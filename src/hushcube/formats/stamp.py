"""Noticing that an input changed between two reads, which would mix the samples of two files."""

import os
import platform
import stat
from collections.abc import Iterable
from pathlib import Path

from hushcube.errors import InputError
from hushcube.formats.paths import files_under, is_zarr_store


class Stamp:
    """What the file system said about some files when they were opened.

    ``chunks`` adds every file of a Zarr store, which is too many to look at after each read.
    """

    def __init__(self, paths: Iterable[Path], chunks: bool = True) -> None:
        self._machine = platform.node()
        self._seen = {path: path.stat() for path in paths if path.exists()}
        self._stores = {p: _chunks_of(p) for p in self._seen if chunks and is_zarr_store(p)}

    def check(self) -> None:
        # A worker on another machine may have been given its own copy.
        if platform.node() != self._machine:
            return
        changed = [path for path, then in self._seen.items() if _differs(then, path.stat())]
        changed += [path for path, then in self._stores.items() if then != _chunks_of(path)]
        if changed:
            raise InputError(
                f"{changed[0].name} changed after it was opened: start again once it is complete"
            )


def _differs(then: os.stat_result, now: os.stat_result) -> bool:
    written = (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns)
    # Either can change alone: the number on a network drive, the time with the owner.
    replaced = now.st_ino != then.st_ino and (written or now.st_ctime_ns != then.st_ctime_ns)
    return replaced or (written and stat.S_ISREG(now.st_mode))


def _chunks_of(store: Path) -> int:
    """A checksum, in any order, of the names, sizes and times."""
    states = ((file, file.stat()) for file in files_under(store))
    return sum(hash((file, state.st_size, state.st_mtime_ns)) for file, state in states)
