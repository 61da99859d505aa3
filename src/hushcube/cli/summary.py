"""The table with which a batch ends."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from hushcube.estimation import Survey


class Row(NamedTuple):
    path: Path
    outcome: str
    noise: str = ""
    snr: str = ""
    repairs: str = ""

    @classmethod
    def of(cls, path: Path, survey: "Survey") -> "Row":
        if survey.typical is None:
            return cls(path, "copied: no band varies")
        noise, snr = survey.typical
        return cls(
            path, "written", f"{noise:.3g}", f"{snr:.1f}", ", ".join(survey.repairs) or "none"
        )


def summary_table(rows: Iterable[Row]) -> str:
    lines = [("File", "Outcome", "Noise", "SNR", "Repairs")]
    lines += [(" ".join(str(row.path).splitlines()), *row[1:]) for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(map("{:{}{}}".format, line, "<<>><", widths)).rstrip() for line in lines
    )
