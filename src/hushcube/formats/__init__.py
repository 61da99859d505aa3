"""Reading and writing cubes by windows: ``drivers/``, ``products/`` and the table of them."""

from hushcube.formats.finding import find_cubes
from hushcube.formats.originals import derived
from hushcube.formats.reading import parse_window, read, read_back
from hushcube.formats.writing import Writer, check_destination, default_output, open_writer, write

__all__ = [
    "Writer",
    "check_destination",
    "default_output",
    "derived",
    "find_cubes",
    "open_writer",
    "parse_window",
    "read",
    "read_back",
    "write",
]
