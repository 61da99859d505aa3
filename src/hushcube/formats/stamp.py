"""Noticing that an input changed between two reads, which would mix the samples of two files."""

import platform
import stat
from collections.abc import Iterable
from pathlib import Path

from hushcube.errors import InputError


class Stamp:
    """What the file system said about some files when they were opened."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._machine = platform.node()
        self._seen = {path: path.stat() for path in paths if path.exists()}

    def check(self) -> None:
        # A worker on another machine may have been given its own copy.
        if platform.node() != self._machine:
            return
        for path, then in self._seen.items():
            now = path.stat()
            # Either can change alone: the number on a network drive, the time with the owner.
            replaced = now.st_ino != then.st_ino and now.st_ctime_ns != then.st_ctime_ns
            written = (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns)
            if replaced or (written and stat.S_ISREG(now.st_mode)):
                raise InputError(
                    f"{path.name} changed after it was opened: start again once it is complete"
                )
