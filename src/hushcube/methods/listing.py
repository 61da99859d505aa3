"""The methods as users see them."""

from dataclasses import dataclass

from hushcube.methods.options import options_of
from hushcube.methods.table import METHODS
from hushcube.options import Option


@dataclass(frozen=True, repr=False)
class MethodInfo:
    """A method of ``denoise``.

    Attributes:
        name: What ``denoise`` takes as ``method``.
        summary: What it does, in one line.
        repairs: Whether sensor faults are repaired first by default.
        options: Its keyword arguments by name, each with a ``default`` and its ``help``.
    """

    name: str
    summary: str
    repairs: bool
    options: dict[str, Option]

    def __repr__(self) -> str:
        return f"<{self.name}({', '.join(self.options)}): {self.summary}>"


def list_methods() -> list[MethodInfo]:
    """Every method with its options, the default first."""
    return [MethodInfo(one.name, one.summary, one.repairs, options_of(one)) for one in METHODS]
