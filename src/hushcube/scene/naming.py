"""Band numbers as people read them."""

from collections.abc import Callable, Iterable
from itertools import groupby

BandNamer = Callable[[Iterable[int]], str]

_MOST_RUNS = 8


def name_bands(bands: Iterable[int]) -> str:
    """``[3, 4, 5, 9]`` becomes ``bands 3-5, 9``."""
    ordered = sorted({int(band) for band in bands})
    runs = [
        [band for _, band in run]
        for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
    ]
    if len(runs) > _MOST_RUNS:
        return f"{len(ordered)} bands between {ordered[0]} and {ordered[-1]}"
    text = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
    return f"band {text}" if len(ordered) == 1 else f"bands {text}"
