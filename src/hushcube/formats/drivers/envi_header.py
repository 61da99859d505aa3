"""The text of an ENVI header: keys and values in, keys and values out."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from hushcube.cube import Floats
from hushcube.errors import InputError
from hushcube.formats.paths import head

# Instruments keep their settings in comments, so those travel as one more field.
COMMENTS = "header comments"
# GDAL drops a line of 10,000 characters, and every key after it.
_LONGEST_LINE = 4000
_ESRI_KEYS = re.compile(r"^\s*(ncols|nrows)\b", re.IGNORECASE | re.MULTILINE)
# What Python puts around the numbers of a list or an array that it prints.
_PRINTED = re.compile(r"np\.\w+\(|[][()'\",]")


def is_envi(header: Path) -> bool:
    return b"ENVI" in head(header).lstrip()[:16].upper()


def is_esri(header: Path) -> bool:
    return not is_envi(header) and bool(_ESRI_KEYS.search(head(header).decode("latin-1")))


def parse(text: str, name: str) -> dict[str, str]:
    """The fields, with keys as spelled and the braces of lists kept."""
    lines = [line.strip() for line in re.split(r"\r\n?|\n", text.strip().strip("\0\x1a"))]
    if not lines[0].upper().startswith("ENVI"):
        if _ESRI_KEYS.search(text):
            raise InputError(
                f"{name} is an ESRI header, not an ENVI one: give the .bil, .bip or .bsq file"
            )
        raise InputError(f"{name} is not an ENVI header: its first line must be 'ENVI'")
    fields: dict[str, str] = {}
    spelling: dict[str, str] = {}
    comments = []
    rest = [line for line in reversed(lines[1:]) if line]
    while rest:
        line = rest.pop()
        key, equals, value = (part.strip() for part in line.partition("="))
        if line.startswith(";") or not equals or not key:
            comments.append(line.removeprefix(";").strip())
            continue
        if not value and rest and rest[-1].startswith("{"):
            value = rest.pop()
        if value.startswith("{"):
            value = _braced(value, rest, f"'{key[:40]}' in {name}")
        # NumPy wraps a long array when it prints one.
        while value.startswith("[") and "]" not in value and rest and "=" not in rest[-1]:
            value += f" {rest.pop()}"
        key = spelling.setdefault(plain_key(key), key)
        if fields.setdefault(key, value) != value:
            if plain_key(key) in STRUCTURE:
                raise InputError(f"{name} gives '{key}' twice with different values: remove one")
            fields[key] = value
    return fields | ({COMMENTS: "\n".join(comments)} if comments else {})


STRUCTURE = (
    "samples",
    "lines",
    "bands",
    "header offset",
    "file type",
    "data type",
    "interleave",
    "byte order",
    "file compression",
)


def plain_key(key: str) -> str:
    return " ".join(key.lower().split())


def _braced(first: str, rest: list[str], where: str) -> str:
    lines = [first]
    while "}" not in lines[-1]:
        if not rest:
            raise InputError(f"the brace of {where} is never closed: add '}}', or copy it again")
        line = rest.pop()
        # An unclosed list would otherwise swallow the next one, wavelengths and all.
        if re.match(r"[\w ]{1,40}= *\{", line):
            raise InputError(f"the brace of {where} is never closed: add '}}'")
        if not line.startswith(";") or "}" in line:
            lines.append(line)
    value = "\n".join(lines)
    return value[: value.rindex("}") + 1]


def unbraced(value: str) -> str:
    return value.removeprefix("{").removesuffix("}").strip()


def items(value: str) -> list[str]:
    return [" ".join(item.split()) for item in unbraced(value).strip(", \n").split(",")]


def numbers(value: str, where: str) -> Floats:
    words = _PRINTED.sub(" ", unbraced(value)).split()
    try:
        return np.array([float(word) for word in words])
    except ValueError as error:
        word = str(error).partition(": ")[2][:40]
        raise InputError(f"{where} holds {word}, which is not a number: correct it") from None


def number_text(value: float) -> str:
    return str(value) if isinstance(value, int) else repr(float(value)).removesuffix(".0")


def braced(values: Iterable[str | float]) -> str:
    """A list, wrapped between its items."""
    lines = [""]
    for value in values:
        word = inert(value).replace(",", ";") if isinstance(value, str) else number_text(value)
        if len(lines[-1]) + len(word) > 76 and lines[-1]:
            lines.append("")
        lines[-1] += f"{word}, "
    return "{\n" + "\n".join(line.rstrip() for line in lines).removesuffix(",") + "}"


def inert(text: str) -> str:
    """One line that cannot open or close a list."""
    return " ".join(text.replace("{", "(").replace("}", ")").replace("\0", " ").split())


def render(fields: Mapping[str, str]) -> str:
    lines = ["ENVI"]
    for key, value in fields.items():
        if key != COMMENTS:
            name = inert(key).replace("=", "-").lstrip("; ") or "unnamed"
            lines.append(f"{name} = {_render_value(value)}")
    # Last, because GDAL takes a brace in a comment for the start of a list.
    lines += [f"; {line}" for line in fields.get(COMMENTS, "").splitlines()]
    return "\n".join(lines) + "\n"


def _render_value(value: str) -> str:
    value = value.replace("\0", " ").strip()
    is_list = value.startswith("{") and value.endswith("}")
    if not is_list and len(value) < _LONGEST_LINE and not re.search("[\r\n]", value):
        return inert(value) if value.count("{") > value.count("}") or value[:1] == "{" else value
    inner = (value[1:-1] if is_list else value).replace("{", "(").replace("}", ")")
    lines = []
    for line in re.split(r"\r\n?|\n", inner):
        if len(line) > _LONGEST_LINE:
            lines += textwrap.wrap(re.sub(", ?", ", ", line), 200, break_on_hyphens=False)
        else:
            lines.append(line)
    # A semicolon would turn a line into a comment.
    return "{" + re.sub(r"\n[ \t]*;[; \t]*", "\n", "\n".join(lines)).replace("\n", "\n ") + "}"
