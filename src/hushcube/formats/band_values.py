"""A table with one value for each band, such as the standard deviation of the noise."""

import re

import numpy as np

from hushcube.cube import Cube, Floats
from hushcube.errors import InputError
from hushcube.formats.atomic import StrPath, absolute
from hushcube.formats.checks import unreadable_as_error
from hushcube.formats.spectra import read_table

_NOISE = re.compile(r"sigma|noise|σ|std|deviation|(?<![a-z])sd(?![a-z])|rms|nedl|nesr")  # noqa: RUF001


def read_sigma(path: StrPath, cube: Cube) -> Floats:
    """NaN where a cell is empty. Nothing is interpolated: noise is no smooth spectrum."""
    file, bands = absolute(path), cube.shape[2]
    with unreadable_as_error(file):
        columns, centres, headings = read_table(file, cube)
    named = [at for at, heading in enumerate(headings) if _NOISE.search(heading)]
    if len(columns) > 1 and len(named) != 1:
        raise InputError(
            f"{file.name} has {len(columns)} columns of values: keep one, or head one 'sigma'"
        )
    values = columns[named[0] if len(columns) > 1 else 0]
    if len(values) != bands:
        raise InputError(
            f"{file.name} has {len(values)} values for {bands} bands: give a number for each "
            "band, with 0 for a bad one"
        )
    if centres is None or (wanted := cube.nanometres) is None:
        return np.asarray(values)
    ordered = np.empty((2, bands))
    ordered[:, np.argsort(wanted, kind="stable")] = np.array([centres, values])[
        :, np.argsort(centres, kind="stable")
    ]
    if np.abs(ordered[0] - wanted).max() > 0.6 * np.ptp(wanted) / (bands - 1):
        raise InputError(
            f"{file.name} covers {centres.min():g} to {centres.max():g} nm, at other wavelengths "
            f"than the cube's {wanted.min():g} to {wanted.max():g} nm: give the cube's own"
        )
    return np.asarray(ordered[1])
