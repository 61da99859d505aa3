"""What the library borrows from the program that calls it, and gives back."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast


@contextmanager
def ignoring_warnings(message: str = "", category: type[Warning] = Warning) -> Iterator[None]:
    """Hide one warning. Unlike ``catch_warnings``, it may be used by several threads at once."""
    filters = cast(list[object], warnings.filters)
    entry = ("ignore", re.compile(message), category, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        # The caller may have reset the filters meanwhile.
        with suppress(ValueError):
            filters.remove(entry)


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Let a user's modules be found: last in line, so that none takes the place of a library."""
    if str(folder) in sys.path:
        yield
        return
    sys.path.append(str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
