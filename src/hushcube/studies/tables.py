"""Tables as Markdown, LaTeX and CSV, in which a user's text stays text."""

import csv
import io
import math
import re
from collections.abc import Container, Iterable, Sequence

_LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row these would belong to the line break before it.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
}


def markdown_text(text: str) -> str:
    # An underscore within a word has no meaning in Markdown, and file names are full of them.
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """Aligned, so that it reads well as it is. Columns after the first ``labels`` are numbers."""
    lines = [[markdown_text(cell) for cell in line] for line in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    rule = [("" if at < labels else ":").rjust(width, "-") for at, width in enumerate(widths)]
    padded = [
        [
            cell.ljust(width) if place < labels else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(line, widths, strict=True))
        ]
        for line in (lines[0], rule, *lines[1:])
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX)).replace("--", "-{}-")


def latex_table(
    caption: str,
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    bold: Container[tuple[int, int]] = (),
) -> str:
    """In the style of booktabs. ``bold`` holds the (row, column) of cells to stress."""

    def line(row: int, cells: Sequence[str]) -> str:
        texts = [
            rf"\textbf{{{text}}}" if (row, column) in bold else text
            for column, text in enumerate(map(latex_text, cells))
        ]
        return " & ".join(texts) + r" \\"

    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering\footnotesize",
            rf"\caption{{{latex_text(caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            r"\toprule",
            line(-1, header),
            r"\midrule",
            *(line(row, cells) for row, cells in enumerate(rows)),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}",
        ]
    )


def csv_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(map(_cell, row) for row in (header, *rows))
    return file.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float) and math.isnan(value):
        return ""
    # A spreadsheet would run such text as a formula.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
