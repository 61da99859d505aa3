"""The cells and numbers of a table, as people and spreadsheets save it."""

import csv
import math
import re
import unicodedata
from pathlib import Path

from hushcube.errors import InputError
from hushcube.formats.checks import read_text

_NUMBER = re.compile(
    r"([-+(]?) ?([0-9.,]*[0-9][.,]?|[0-9]{1,3}(?:[ '][0-9]{3})+(?:[.,][0-9]*)?)"
    r"([eEdD][-+]?[0-9]{1,3})? ?(%|nm|[uμ]m)?(\)?)"
)
# Typographic minus signs, dashes and apostrophes, and the space of no width.
_PLAIN = str.maketrans("\u2212\u2013\u2014\u2019", "---'", "\u200b")
# With a point or a comma before its last three digits, it is a thousand here and one there.
_AMBIGUOUS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_BLANK = re.compile(r"|-+|[?.]|#?n/?a|-?nan|null|none", re.IGNORECASE)


def is_blank(cell: str) -> bool:
    return bool(_BLANK.fullmatch(cell))


def read_cells(path: Path) -> list[list[str]]:
    """One list for each line, all of one length. Comments are empty lines."""
    text = read_text(path)
    if "\0" in text:
        raise InputError(f"{path.name} is not UTF-8 text: save it as 'CSV UTF-8'")
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN)
    lines = re.split(r"\r\n?|\n", text)
    delimiter = max("\t;|, ", key=lambda mark: _fit(lines, mark))
    rows = _split(lines, delimiter)
    width = max(map(len, rows))
    if width * len(rows) > 20 * len(text) + 1000:
        raise InputError(f"{path.name} is not a table: its lines differ too much in length")
    return [row + [""] * (width - len(row)) for row in rows]


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    rows = []
    for line in lines:
        line = " ".join(line.split()) if delimiter == " " else line
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        cells = [cell.strip().removeprefix("=").strip("\"'") for cell in cells]
        # np.savetxt puts a # before the column names, which are worth keeping.
        if cells and cells[0].startswith("#") and not _SPREADSHEET_ERROR.fullmatch(cells[0]):
            cells[0] = cells[0].lstrip("# ")
            if delimiter == " " and not cells[0]:
                del cells[0]
            cells = [] if any(map(is_number, cells)) else cells
        rows.append(cells)
    return rows


def _fit(lines: list[str], delimiter: str) -> float:
    """The share of the digits that end up in numbers, less a little if nothing was split."""
    filled = [line for line in lines if line.strip()]
    rows = _split(filled[:: len(filled) // 50 + 1], delimiter)
    cells = [cell for row in rows for cell in row if re.search("[0-9]", cell)]
    share = sum(map(is_number, cells)) / max(len(cells), 1)
    split = sum(len(row) > 1 for row in rows) * 2 >= len(rows)
    # One column of decimal commas splits into a first column of the same few digits.
    firsts = [row[0] for row in rows if len(row) == 2 and row[1].isdigit()]
    if delimiter == "," and len(firsts) > 2 and len(set(firsts)) * 2 < len(firsts):
        return 0
    return round(share, 1) + (0.25 if split else 0)


def is_number(cell: str) -> bool:
    return not math.isnan(_value(cell, "."))


def _decimal_mark(digits: str) -> str | None:
    """The mark that this number proves to be the decimal one."""
    marks = re.findall("[.,]", digits)
    if not marks or _AMBIGUOUS.fullmatch(digits):
        return None
    # A mark that repeats separates thousands.
    return str(marks[-1]) if marks.count(marks[-1]) == 1 else {",": ".", ".": ","}[marks[-1]]


def _value(cell: str, usual_mark: str) -> float:
    match = _NUMBER.fullmatch(cell) if len(cell) < 64 else None
    if not match or (match[1] == "(") != bool(match[5]):
        return math.nan
    sign, digits, exponent, unit, _ = match.groups()
    whole, _, fraction = digits.partition(_decimal_mark(digits) or usual_mark)
    if not re.fullmatch(r"[0-9]*|[1-9][0-9]{0,2}([ '.,][0-9]{3})+", whole) or fraction.strip(
        "0123456789"
    ):
        return math.nan
    value = float(f"{re.sub('[^0-9]', '', whole)}.{fraction}0e{(exponent or 'e0')[1:]}")
    return (-value if sign in ("-", "(") else value) / (100 if unit == "%" else 1)


def numbers_of(cells: list[list[str]], name: str) -> list[list[float]]:
    """NaN where a cell is not a number."""
    found = [
        (line, match[2])
        for line, row in enumerate(cells, 1)
        for cell in row
        if len(cell) < 64 and (match := _NUMBER.fullmatch(cell)) and is_number(cell)
    ]
    marks = {_decimal_mark(digits) for _, digits in found} - {None}
    doubtful = next(((n, d) for n, d in found if _AMBIGUOUS.fullmatch(d) and "," in d), None)
    if doubtful and len(marks) != 1:
        raise InputError(
            f"{doubtful[1]} on line {doubtful[0]} of {name} could have a decimal comma or a "
            "thousands separator: write numbers with a decimal point and no separator"
        )
    mark = "," if marks == {","} else "."
    return [[_value(cell, mark) for cell in row] for row in cells]
