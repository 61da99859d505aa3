"""Band numbers as people read them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from hushcube.cube import Cube, Floats, as_unicode

_MOST_RUNS = 8
_SHORT_UNITS = {"nanometers": "nm", "micrometers": "µm", "unknown": ""}


def short_units(cube: Cube) -> str:
    units = (cube.wavelength_units or "")[:24]
    return _SHORT_UNITS.get(units.lower(), units)


@dataclass(frozen=True, eq=False)
class BandNames:
    """``[3, 4, 5, 9]`` becomes ``bands 3-5, 9 (430-450, 490 nm)``."""

    wavelengths: Floats | None = None
    units: str = ""
    # Whether a long list is spelt out, in place of its count and its ends.
    in_full: bool = False

    @classmethod
    def of(cls, cube: Cube) -> "BandNames":
        places = cube.wavelengths
        if places is None or not np.isfinite(places).all() or not np.ptp(places):
            return cls()
        # Some headers list the band numbers themselves.
        counted = places[0] <= 1 and (np.diff(places) == 1).all()
        return cls() if counted else cls(places, as_unicode(short_units(cube)))

    def __call__(self, bands: Iterable[int]) -> str:
        ordered = sorted({int(band) for band in bands})
        runs = [
            [band for _, band in run]
            for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
        ]
        if len(runs) > _MOST_RUNS and not self.in_full:
            runs, text = [ordered], f"{len(ordered)} bands between {ordered[0]} and {ordered[-1]}"
        else:
            text = f"band{'s' * (len(ordered) != 1)} {_listed(runs)}"
        if self.wavelengths is None:
            return text
        places = [[f"{self.wavelengths[band]:.5g}" for band in run] for run in runs]
        return f"{text} ({f'{_listed(places)} {self.units}'.strip()})"


def _listed(runs: Iterable[list[int] | list[str]]) -> str:
    return ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


name_bands = BandNames()
