"""Known spectra from a table or an ENVI spectral library, on the bands of a cube."""

import logging
import re
from pathlib import Path

import numpy as np

from hushcube.cube import Array, Cube, Floats, to_nanometres
from hushcube.errors import InputError
from hushcube.formats import spreadsheet
from hushcube.formats.atomic import StrPath, absolute
from hushcube.formats.casting import is_nodata
from hushcube.formats.checks import unreadable_as_error
from hushcube.formats.drivers import envi

log = logging.getLogger(__name__)

_UNIT = re.compile(
    r"(?<![a-z])(nm|[uμ]m|nanomet(?:er|re)s?|micromet(?:er|re)s?|microns?|angstroms?|cm-1|1/cm|wavenumbers?)(?![a-z])"
)
_AXIS_NAME = re.compile(
    r"wave ?(len|num|$)|wellenl|longueur|lambda|λ|^(wl|wvl|wv)(?![a-z])|"
    r"^(band )?cent(er|re)( ?[(_[].*)?$"
)
_NOT_A_SPECTRUM = re.compile(
    r"(fwhm|bbl|index|id|band|channel|no|nr|total|sum|unnamed: 0)([ _.(].*)?"
)
_BROKEN_NUMBER = re.compile(
    r"[0-9]{3}|[0-9][.,][0-9]|^(|#.*[!?]|#?n/?a|nan|inf.{0,5})$", re.IGNORECASE
)
_BAND_NUMBER = re.compile(r"(band|channel)([ _.(].*)?")
_LAYOUT = "give a column of wavelengths, and beside it a column of values for each quantity"
# The USGS library marks a deleted channel with -1.23e34.
_LARGEST_VALUE = 1e30
# From the ultraviolet to the far infrared.
_WIDEST_RATIO = 1000 / 3


def read_spectra(path: StrPath, cube: Cube) -> Floats:
    """The spectra in a CSV file or an ENVI spectral library, as (spectra, bands of the cube)."""
    file = absolute(path)
    with unreadable_as_error(file):
        is_library = file.suffix.lower() in (".hdr", ".sli")
        spectra, centres = _read_library(file) if is_library else read_table(file, cube)[:2]
    spectra = np.where(np.abs(spectra) < _LARGEST_VALUE, spectra, np.nan)
    bands, target = cube.shape[2], cube.nanometres
    by_wavelength = centres is not None
    if centres is None or target is None:
        if spectra.shape[1] != bands:
            lacking = "the cube" if centres is not None else file.name
            raise InputError(
                f"{file.name} has {spectra.shape[1]} values a spectrum for {bands} bands, and "
                f"{lacking} gives no wavelengths to match them by: give one value for each band"
            )
        centres = target = np.arange(bands, dtype=float)
    for number, spectrum in enumerate(spectra, 1):
        if np.isfinite(spectrum).sum() < min(2, bands) or not np.nan_to_num(spectrum).any():
            raise InputError(f"spectrum {number} in {file.name} is empty or all zero: remove it")
    _check_coverage(file, centres, target, cube.good_bands)
    widths = cube.fwhm_nanometres if by_wavelength else None
    widths = np.zeros(bands) if widths is None else widths
    return np.array([_resampled(one, centres, target, widths) for one in spectra])


def _read_library(path: Path) -> tuple[Array, Array | None]:
    path.stat()
    header = path if path.suffix.lower() == ".hdr" else envi.header_of(path)
    if header is None:
        raise InputError(f"{path.name} has no ENVI header: put {path.stem}.hdr beside it")
    fields = envi.read_fields(header)
    data = envi.open_samples(header, fields, path)
    if data.shape[2] != 1:
        raise InputError(f"{header.name} is an image: give a spectral library or a CSV file")
    found = envi.metadata_of(fields, data.shape[1], header.name)
    stored = np.asarray(data)[..., 0]
    missing = is_nodata(stored, found["nodata"])
    if found["good_bands"] is not None:
        missing |= found["good_bands"] == 0
    centres = found["wavelengths"]
    return (
        np.where(missing, np.nan, stored.astype(float)),
        None if centres is None else to_nanometres(centres, found["wavelength_units"]),
    )


def read_table(path: Path, cube: Cube) -> tuple[Array, Array | None, list[str]]:
    """The spectra, their wavelengths in nanometres if the table has them, and their headings."""
    rows = spreadsheet.read_cells(path)
    cells, values = np.array(rows, object), np.array(spreadsheet.numbers_of(rows, path.name))
    if not np.isfinite(values).any():
        raise InputError(f"{path.name} holds no numbers: {_LAYOUT}")
    lines = np.broadcast_to(np.arange(1, len(rows) + 1)[:, None], values.shape)
    # Spectra run down the columns, or along the rows: then the table is read on its side.
    views = [(cells, values, lines), (cells.T, values.T, lines.T)]
    lengths = [int(np.isfinite(view[1]).sum(0).max()) for view in views]
    axes = [_wavelength_column(view[0], view[1], cube, lengths) for view in views]
    scores = [
        (*_evidence(view[0], view[1], axis, cube), length == cube.shape[2], length)
        for view, axis, length in zip(views, axes, lengths, strict=True)
    ]
    side = int(scores[1] > scores[0])
    return _columns(path, *views[side], axes[side])


def _evidence(cells: Array, values: Array, axis: int | None, cube: Cube) -> tuple[bool, ...]:
    """How sure it is that the column holds wavelengths, strongest sign first."""
    if axis is None:
        return False, False, False
    centres = values[np.isfinite(values[:, axis]), axis]
    return _names_axis(_heading(cells, values, axis)), _spans_the_bands(centres, cube), True


def _names_axis(heading: str) -> bool:
    return bool(_AXIS_NAME.search(heading) or _UNIT.fullmatch(heading))


def _heading(cells: Array, values: Array, column: int) -> str:
    """The two texts nearest above the column's numbers: a name, and perhaps a unit."""
    first = int(np.isfinite(values[:, column]).argmax())
    return " ".join([cell for cell in cells[:first, column] if cell][-2:]).casefold()


def _wavelength_column(cells: Array, values: Array, cube: Cube, lengths: list[int]) -> int | None:
    counts = np.isfinite(values).sum(0)
    columns = np.flatnonzero(counts * 2 > counts.max()).tolist()
    headings = {column: _heading(cells, values, column) for column in columns}
    columns = [column for column in columns if not _is_label(headings[column], values[:, column])]
    named = [c for c in columns if _names_axis(headings[c])]
    leftmost = columns[:1] if len(columns) > 1 else []
    for column in named or leftmost:
        centres = values[np.isfinite(values[:, column]), column]
        if len(centres) < 2 or centres.min() * _WIDEST_RATIO <= centres.max() or centres.min() <= 0:
            continue
        # Overlapping detectors step back once or twice.
        ordered = abs(np.sign(np.diff(centres)).mean()) > 0.8
        # In a table of one value per band, a rising spectrum or band can pass for wavelengths.
        doubtful = cube.shape[2] in lengths and not _spans_the_bands(centres, cube)
        if named or (ordered and not doubtful):
            return int(column)
    return None


def _spans_the_bands(centres: Array, cube: Cube) -> bool:
    found, target = to_nanometres(centres, None), cube.nanometres
    if found is None or len(centres) < 10 <= cube.shape[2]:
        return False
    if target is None:
        return len(centres) >= 10 or bool(centres.min() > 100)
    return bool(np.mean((target > 0.99 * found.min()) & (target < 1.01 * found.max())) > 0.8)


def _counts(numbers: Array) -> bool:
    return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def _is_label(heading: str, column: Array) -> bool:
    numbers = column[np.isfinite(column)]
    if len(numbers) > 2 and _counts(numbers):
        return True
    is_axis = _AXIS_NAME.search(heading) or _UNIT.search(heading)
    return "fwhm" in heading or bool(_NOT_A_SPECTRUM.fullmatch(heading) and not is_axis)


def _columns(
    path: Path, cells: Array, values: Array, lines: Array, axis: int | None
) -> tuple[Array, Array | None, list[str]]:
    finite = np.isfinite(values)
    columns = [
        column
        for column in np.flatnonzero(finite.sum(0) > 1).tolist()
        if column != axis and not _is_label(_heading(cells, values, column), values[:, column])
    ]
    filled = finite[:, columns].any(1)
    body: Array = np.asarray(filled & finite[:, axis] if axis is not None else filled)
    if not body.any():
        raise InputError(f"{path.name} holds no spectrum or other values: {_LAYOUT}")
    first, last = np.flatnonzero(body)[[0, -1]]
    columns = [column for column in columns if finite[body, column].any()]
    for row in range(len(cells)):
        if not finite[row].any():
            continue
        suspects = [] if axis is None else [axis]
        if first <= row <= last:
            suspects[:0] = [c for c in columns if not spreadsheet.is_blank(cells[row, c])]
        else:
            # Headings and totals lie outside the body, but so does a mistyped first wavelength.
            lost = finite[row, columns].all() and not _counts(values[row, columns])
            suspects = [c for c in suspects if lost and _BROKEN_NUMBER.search(cells[row, c])]
        for column in suspects:
            if not finite[row, column]:
                raise InputError(
                    f"'{cells[row, column][:40]}' on line {lines[row, column]} of {path.name} "
                    "is not a number: correct it"
                )
    headings = [_heading(cells, values, column) for column in columns]
    if axis is None:
        for column in range(values.shape[1]):
            numbered = _BAND_NUMBER.fullmatch(_heading(cells, values, column))
            if numbered and column not in columns and (np.diff(values[body, column]) <= 0).any():
                raise InputError(f"the bands in {path.name} are out of order: sort them by number")
        return values[body][:, columns].T, None, headings
    body[first:last] |= finite[first:last, axis]
    if any(map(_AXIS_NAME.match, headings)):
        raise InputError(f"{path.name} has several columns of wavelengths: keep one")
    unit = _UNIT.search(f"{cells[first, axis]} {_heading(cells, values, axis)}".casefold())
    return values[body][:, columns].T, to_nanometres(values[body, axis], unit and unit[1]), headings


def _check_coverage(path: Path, centres: Array, target: Array, good: Array | None) -> None:
    used = target if good is None or not good.any() else target[good]
    margin = np.ptp(used) / len(used)
    outside = np.count_nonzero((used < centres.min() - margin) | (used > centres.max() + margin))
    spans = (
        f"{path.name} covers {centres.min():g} to {centres.max():g} nm "
        f"and the cube {used.min():g} to {used.max():g} nm"
    )
    if len(used) - outside < min(2, len(used)):
        raise InputError(f"{spans}: check the wavelengths and name their unit in the heading")
    if outside:
        log.warning("%s: each spectrum keeps its end value over %d bands", spans, outside)


def _resampled(spectrum: Array, centres: Array, target: Array, widths: Array) -> Array:
    known = np.isfinite(spectrum)
    positions, which = np.unique(centres[known], return_inverse=True)
    values = np.bincount(which, spectrum[known]) / np.bincount(which)
    result = np.interp(target, positions, values)
    # Bands of two detectors can share a wavelength, so the cube's own grid is matched by position.
    if len(centres) == len(target) and np.allclose(centres, target, rtol=1e-4):
        return np.where(known, spectrum, result)
    # A band sees the average over its response, which matters once the spectrum is much finer.
    steps = np.interp(target, positions, np.gradient(positions)) if len(positions) > 1 else np.inf
    fine = widths > 2 * steps
    offsets = np.linspace(-1.5, 1.5, 121)
    weights = np.exp(-4 * np.log(2) * offsets**2)
    samples = np.interp(target[fine, None] + widths[fine, None] * offsets, positions, values)
    result[fine] = samples @ weights / weights.sum()
    return np.asarray(result)
