"""Which samples of a cube are data: not nodata, not masked, not fill, not in a bad band."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from hushcube.cube import Array, Cube, Flags, Floats
from hushcube.missing import declared_missing
from hushcube.scene.lines import row_steps, without_thin_lines
from hushcube.tiling.threads import in_threads
from hushcube.tiling.windows import Window, strips

# Resampling repeats a pixel two or three times; only fill repeats it this often along an edge.
_FILL_RUN = 8
# What programs write for "no data", often without saying so; so is anything past _ABSURD.
_CUSTOMARY_FILLS = (-999, -9999, -32767, -32768, -99999, -999999, -(2**31))
_ABSURD = 1e30
# A band with a smaller share of the fullest band's samples is mostly stand-ins to a filter.
_LEAST_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Validity:
    """What one pass over the scene shows about its samples."""

    # Band number (from 0) -> why it is left out.
    bad_bands: dict[int, str]
    # The numbers of the other bands, and their least and greatest valid values.
    usable: Array
    low: Floats
    high: Floats
    # Bit-packed along the columns, so that a flight line's map stays small.
    packed_absent: Array | None
    # Pixels without any valid sample, and how many of those are fill that nobody declared.
    absent_pixels: int
    fill_pixels: int
    # Whether some pixels lack only some of the usable bands.
    has_gaps: bool
    # Values that mark missing samples although the cube does not say so.
    fill_values: tuple[float, ...]
    # The ``row_steps`` of all the bands, which spare the search for dead rows a pass of its own.
    row_steps: Floats | None = None

    def missing(self, cube: Cube, stored: Array, window: Window) -> Flags | None:
        """True where a stored sample is declared missing or is one of the ``fill_values``."""
        return _missing(cube, self.fill_values, stored, window)

    def without(self, bands: Array, reason: str) -> "Validity":
        """With these of the usable bands left out too."""
        bad = self.bad_bands | dict.fromkeys(self.usable[bands].tolist(), reason)
        usable, low, high = (np.delete(part, bands) for part in (self.usable, self.low, self.high))
        return replace(self, bad_bands=bad, usable=usable, low=low, high=high)

    @property
    def runs(self) -> list[tuple[slice, slice]]:
        """Each run of adjacent usable bands, among all the bands and among the usable ones.

        Slices copy several times faster than a list of bands.
        """
        usable, starts = self.usable, np.flatnonzero(np.diff(self.usable, prepend=-2) != 1)
        return [
            (slice(usable[start], usable[stop - 1] + 1), slice(start, stop))
            for start, stop in pairwise([*starts, len(usable)])
        ]

    def of_usable(self, samples: Array) -> Array:
        """The usable bands of a (rows, cols, bands) array: itself, if all are."""
        if not self.bad_bands:
            return samples
        return np.concatenate([samples[..., run] for run, _ in self.runs], axis=2)

    def absent(self, window: Window) -> Flags | None:
        """True at pixels with no valid sample; None if the window has no such pixel."""
        if self.packed_absent is None:
            return None
        rows, cols = window.slices
        flags = np.unpackbits(self.packed_absent[rows], axis=1)[:, cols].view(bool)
        return flags if flags.any() else None


@dataclass(frozen=True, eq=False)
class _Strip:
    low: Floats
    high: Floats
    # Per band, how many samples are valid, and whether any is missing at a pixel that has others.
    counts: Array
    gaps: Array
    absent: Flags
    # Stored spectra along the left and right edges, with NaN where missing.
    edges: tuple[Floats, Floats]
    row_steps: Floats


def find_validity(cube: Cube) -> Validity:
    bands = cube.shape[2]
    good = np.ones(bands, bool) if cube.good_bands is None else np.asarray(cube.good_bands, bool)
    parts, counted = _scan(cube, good, None, ()), good
    usable = _reasons(good, parts) == ""
    fill = _find_fill(cube, usable, parts)
    if fill is not None:
        parts, counted = _scan(cube, usable, fill, ()), usable
        usable = _reasons(good, parts) == ""
    fill_values = _suspect_values(parts, usable)
    if fill_values:
        rest = _scan(cube, usable, fill, fill_values)
        if _lie_far_from(fill_values, rest, usable):
            parts, counted = rest, usable
        else:
            fill_values = ()
    reasons = _reasons(good, parts)
    usable = reasons == ""
    # A pixel whose only samples lie in bad bands has no data either.
    if (counted & ~usable).any() and any(part.gaps[usable].any() for part in parts):
        parts = _scan(cube, usable, fill, fill_values)
    low, high = _lowest(parts), _highest(parts)
    absent = np.concatenate([part.absent for part in parts])
    return Validity(
        bad_bands={band: str(reason) for band, reason in enumerate(reasons) if reason},
        usable=np.flatnonzero(usable),
        low=low[usable],
        high=high[usable],
        packed_absent=np.packbits(absent, axis=1) if absent.any() else None,
        absent_pixels=int(absent.sum()),
        fill_pixels=0 if fill is None else int(fill.sum()),
        has_gaps=any(part.gaps[usable].any() for part in parts),
        fill_values=fill_values,
        row_steps=np.concatenate([part.row_steps for part in parts]),
    )


def _reasons(good: Flags, parts: list[_Strip]) -> Array:
    """Why each band is left out; empty text for the others."""
    low, high = _lowest(parts), _highest(parts)
    counts = np.sum([part.counts for part in parts], axis=0)
    sparse = counts < _LEAST_SHARE * np.max(counts, where=good & (low < high), initial=0)
    return np.select(
        [~good, counts == 0, low == high, sparse],
        ["declared bad", "no valid samples", "constant", "too few valid samples"],
        "",
    )


def _suspect_values(parts: list[_Strip], usable: Flags) -> tuple[float, ...]:
    low, high = _lowest(parts)[usable], _highest(parts)[usable]
    ends = np.concatenate(
        [low[np.isin(low, _CUSTOMARY_FILLS) | (low < -_ABSURD)], high[high > _ABSURD]]
    )
    # Real values of such size differ from band to band.
    values = np.unique(ends)
    return tuple(values.tolist()) if len(values) <= 2 else ()


def _lie_far_from(values: tuple[float, ...], parts: list[_Strip], usable: Flags) -> bool:
    """Whether the values are much further below zero than other samples, or absurdly large."""
    low, high = _lowest(parts)[usable].min(), _highest(parts)[usable].max()
    return all(value < 3 * min(low, 0) if value < 0 else value > 1e3 * high for value in values)


def _missing(
    cube: Cube, fill_values: tuple[float, ...], stored: Array, window: Window
) -> Flags | None:
    missing = declared_missing(cube, stored, window)
    for value in fill_values:
        if (found := stored == stored.dtype.type(value)).any():
            missing = found if missing is None else missing | found
    return missing


def _lowest(parts: list[_Strip]) -> Floats:
    lowest: Floats = np.min([part.low for part in parts], axis=0)
    return lowest


def _highest(parts: list[_Strip]) -> Floats:
    highest: Floats = np.max([part.high for part in parts], axis=0)
    return highest


def _scan(cube: Cube, good: Flags, fill: Flags | None, values: tuple[float, ...]) -> list[_Strip]:
    return in_threads(partial(_scan_strip, cube, good, fill, values), strips(cube.shape))


def _scan_strip(
    cube: Cube, good: Flags, fill: Flags | None, values: tuple[float, ...], window: Window
) -> _Strip:
    stored = np.asarray(cube.data[window.slices])
    missing = _missing(cube, values, stored, window)
    left, right = (_edge(stored, missing, (slice(None), side)) for side in (0, -1))
    if fill is not None and fill[window.slices].any():
        filled = np.broadcast_to(fill[window.slices][..., None], stored.shape)
        missing = filled if missing is None else missing | filled
    counts = np.full(stored.shape[2], stored[..., 0].size)
    lines = (left, right), row_steps(stored, missing)
    if missing is None:
        low, high = stored.min(axis=0).min(axis=0), stored.max(axis=0).max(axis=0)
        absent, gaps = np.zeros(window.shape, bool), np.zeros(len(counts), bool)
        return _Strip(low.astype(float), high.astype(float), counts, gaps, absent, *lines)
    limits = np.finfo(stored.dtype) if stored.dtype.kind == "f" else np.iinfo(stored.dtype)
    low = np.where(missing, limits.max, stored).min(axis=0).min(axis=0).astype(float)
    high = np.where(missing, limits.min, stored).max(axis=0).max(axis=0).astype(float)
    absent = np.asarray((missing | ~good).all(axis=2))
    counts -= missing.sum(axis=0, dtype=np.int32).sum(axis=0)
    return _Strip(low, high, counts, np.asarray(missing[~absent].any(axis=0)), absent, *lines)


def _edge(stored: Array, missing: Flags | None, line: tuple[slice | int, slice | int]) -> Floats:
    spectra = stored[line].astype(float)
    return spectra if missing is None else np.where(missing[line], np.nan, spectra)


def _find_fill(cube: Cube, varying: Flags, parts: list[_Strip]) -> Flags | None:
    """Regions that touch the border and repeat one spectrum, which no sensor with noise does."""
    if varying.sum() < 2:
        return None
    rows, cols, _ = cube.shape
    edges = [np.concatenate([part.edges[side] for part in parts]) for side in (0, 1)]
    for window in (Window(0, 1, 0, cols), Window(rows - 1, rows, 0, cols)):
        stored = np.asarray(cube.data[window.slices])
        edges.append(_edge(stored, declared_missing(cube, stored, window), (0, slice(None))))
    spectra = np.concatenate([_repeated(edge[:, varying]) for edge in edges])
    if not len(spectra):
        return None
    spectra, counts = np.unique(spectra, axis=0, return_counts=True)
    spectra = spectra[np.argsort(-counts, kind="stable")[:4]]
    bands = np.flatnonzero(varying)

    def matches(window: Window) -> tuple[Flags, Flags]:
        """The pixels that have such a spectrum, and those that share much of one."""
        stored = np.asarray(cube.data[window.slices])
        chosen = stored.take(bands, axis=2)
        alike = (chosen == spectrum.astype(stored.dtype) for spectrum in spectra)
        shares = np.max([part.sum(axis=2, dtype=np.int32) for part in alike], axis=0) / len(bands)
        missing = declared_missing(cube, stored, window)
        if missing is not None:
            shares[missing[..., bands].any(axis=2)] = 0
        return shares == 1, shares > 0.2

    from scipy.ndimage import binary_dilation, label

    same, nearly = map(np.concatenate, zip(*in_threads(matches, strips(cube.shape)), strict=True))
    regions, count = label(same, np.ones((3, 3)))
    at_border = np.zeros(count + 1, bool)
    at_border[np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]])] = True
    at_border[0] = False
    fill = without_thin_lines(at_border[regions])
    # Sparse counts, shadows and saturation repeat a spectrum too, but so, nearly, do their rims.
    rim = binary_dilation(fill) & ~same
    return fill if rim.any() and nearly[rim].mean() < 0.3 else None


def _repeated(edge: Floats) -> Floats:
    """The spectra on this edge that look like fill: one value in every band, or a long run."""
    flat = (edge == edge[:, :1]).all(axis=1) & (edge.shape[1] >= _FILL_RUN)
    same = (edge[1:] == edge[:-1]).all(axis=1)
    run = np.concatenate([[0], np.cumsum(~same)])
    repeated: Floats = edge[flat | (np.bincount(run)[run] >= _FILL_RUN)]
    return repeated
