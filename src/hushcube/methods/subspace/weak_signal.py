"""Put back whatever in the residual is too strong to be noise.

A subspace drops what is rare: one odd pixel, a faint plume. So the residual is summed over cells of
many shapes (pixels, squares, thin strips and the scene's own regions), and each cell's spectrum is
tested for features of several widths, and for too much energy of any shape. What passes is added
back as it is, so its spectrum is never guessed.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hushcube.compiled import kernel
from hushcube.cube import Array, Flags, Floats
from hushcube.methods.subspace.band_runs import RUN, loud_runs
from hushcube.methods.subspace.cells import regions, shapes
from hushcube.stats.covariance import of_rows, strong_axes
from hushcube.stats.limits import normal_limit, spaced
from hushcube.stats.noise_level import bin_pixels
from hushcube.tiling.threads import in_blocks

# Spectral filters: one band, then each the last smoothed by (1, 2, 1) at twice the spacing.
_WIDTHS = 6
_MARGIN = 3 * 2**_WIDTHS // 4
# Noise along the basis mostly passes the filter, so wide responses can be well below 1.
_LEAST_SPREAD = np.array([1, 0.9, 0.7, 0.5, 0.45, 0.45])[:, None]
# The chance that noise passes anywhere in a scene, for each family of cells.
_FALSE_ALARM = 0.005
# Spread over so many pixels, and over one in so many of the image, a false alarm is no anomaly to a
# detector. It may then be as common as this.
_LARGE_CELL, _LARGE_SHARE, _LARGE_FALSE_ALARM = 90, 300, 1.0
# So many of the strongest finds are followed into their faint rims, if they have this much more
# energy than the noise in their bands. There, this many standard deviations show a feature.
_FOLLOWED, _LEAST_ENERGY, _FOLLOWING_LIMIT = 8, 32, 2.5
# A response counts in full once it passes its limit by this share.
_RAMP = 0.12
# The local power, over that of the noise, from which a followed signal passes.
_WIENER = 0.9
# The same for its mean over a Gaussian window so many cells wide.
_BROAD, _BROAD_WIENER = 1.5, 2
_CALIBRATION_CELLS = 400
# Runs of bands are tested where there are so many cells to compare, of so many pixels.
_FEWEST_CELLS, _LEAST_RUN_CELL = 16, 32
# A run put back brings its noise along, which is lost in a filter's error of this variance.
_MASKING_ERROR = 0.17


class Found(NamedTuple):
    """Where weak signal goes: times ``scale`` into (pixels, bands) ``spectra``."""

    spectra: Floats
    scale: Floats
    # The pixels that got any. Few do, and no other is looked at.
    touched: Flags

    @classmethod
    def into(cls, spectra: Floats, scale: Floats) -> "Found":
        return cls(spectra, scale, np.zeros(len(spectra), bool))

    def add(self, pixels: Array, signal: Floats, rows: Array | None = None) -> None:
        """Each pixel gets its row of ``signal``; by default they are in the same order."""
        _add_rows(
            self.spectra,
            pixels,
            signal * self.scale,
            np.arange(len(pixels)) if rows is None else rows,
        )
        self.touched[pixels] = True


def weak_signal(
    residual: Floats, guides: Floats, scene_pixels: int, error: float, found: Found
) -> Flags:
    """Put back the weak signal of a (rows, cols, bands) ``residual``; say what passes unfiltered.

    The residual is in units of the noise, and is overwritten. ``guides`` are the leading
    eigen-images, cleaned. ``error`` is the variance that the filter is expected to leave.
    """
    rows, cols, bands = residual.shape
    flat, tiles = residual.reshape(-1, bands), max(scene_pixels / (rows * cols), 1)
    limits, unfiltered = _limits(flat, scene_pixels), np.zeros(flat.shape, bool)

    def search(block: slice) -> None:
        cells, passed = _passing(flat[block], *limits)
        flat[block][cells] -= passed
        unfiltered[block][cells] = passed != 0
        found.add(block.start + cells, passed)

    in_blocks(search, flat.shape)
    alarms = float(np.clip((error / _MASKING_ERROR) ** 2, _FALSE_ALARM, _LARGE_FALSE_ALARM))
    _sweep(flat, found, regions(guides).ravel(), tiles, 1, alarms)
    if min(rows, cols) > 1:
        smooth = _in_shapes(bin_pixels(residual, None)[0], tiles, alarms)
        cells = np.flatnonzero(smooth.touched)
        row, col = np.divmod(cells, cols // 2)
        pixels = (2 * (row * cols + col))[:, None] + [0, 1, cols, cols + 1]
        found.add(
            pixels.ravel(), smooth.spectra[cells] * np.float32(0.5), np.arange(len(cells)).repeat(4)
        )
    return unfiltered.reshape(residual.shape)


def _in_shapes(binned: Floats, tiles: float, alarms: float) -> Found:
    """The signal in 2x2 sums whose noise has a standard deviation of 1."""
    flat = binned.reshape(-1, binned.shape[2])
    found = Found.into(np.zeros(flat.shape, np.float32), np.ones(1, np.float32))
    for labels, kin in shapes(*binned.shape[:2]):
        _sweep(flat, found, labels.ravel(), tiles * kin, 4, alarms)
    if found.touched.any():
        # A second round finds more of the rim, and more noise, which only a large error hides.
        for _ in range(2 if alarms > _LARGE_FALSE_ALARM / 2 else 1):
            _follow(flat, found, binned.shape[:2], alarms)
    return found


def _follow(residual: Floats, found: Found, shape: tuple[int, ...], alarms: float) -> None:
    """Each strong find's place gives its whole spectrum, and that spectrum its whole extent."""
    cells = np.flatnonzero(found.touched)
    part, bands = found.spectra[cells], residual.shape[1]
    # Where false alarms do little harm, less evidence will do.
    least = _LEAST_ENERGY * (1 - alarms / 2)
    energies, spectra = strong_axes(of_rows(part), least)
    for first, energy in zip(spectra.T[:_FOLLOWED], energies, strict=False):
        held = np.abs(first) > 0.5 / np.sqrt(bands)
        if energy < least + held.sum() * (1 - alarms):
            continue
        place = np.zeros(len(residual), np.float32)
        place[cells] = part @ first / np.sqrt(energy)
        seen = place[None, cells] @ (residual[cells] + part)
        spectrum = _passing(seen, _norms(bands), _FOLLOWING_LIMIT, np.inf, 0.0)[1].sum(axis=0)
        spectrum = np.where(held, seen[0], spectrum)
        unit = spectrum / (np.linalg.norm(spectrum) + np.float32(1e-30))
        left, so_far = ((cube @ unit).reshape(shape) for cube in (residual, found.spectra))
        near = ndimage.maximum_filter(np.abs(place.reshape(shape)) > 0.2 * np.abs(place).max(), 9)
        power = ndimage.gaussian_filter((left + so_far) ** 2, 0.8)
        broad = ndimage.gaussian_filter(left + so_far, _BROAD) ** 2 * (4 * np.pi * _BROAD**2)
        power = np.maximum(power / _WIENER, broad / _BROAD_WIENER)
        more = (left * near * (1 - 1 / np.maximum(power, 1))).ravel()
        added = np.outer(more[near.ravel()], unit)
        # Its extent gives the faint rest of its spectrum, with noise that only a large error hides.
        extent = ndimage.gaussian_filter(so_far + more.reshape(shape), 1)[near]
        extent /= np.linalg.norm(extent) + np.float32(1e-30)
        added += np.outer(np.float32(alarms) * extent, extent @ (residual[near.ravel()] - added))
        residual[near.ravel()] -= added
        found.add(np.flatnonzero(near), added)


def _sweep(
    residual: Floats, found: Found, labels: Array, repeats: float, pixels: int, alarms: float
) -> None:
    """Move each cell's significant mean out of ``residual``. Label -1 is no cell.

    Each row of them is a sum of so many ``pixels``, and the scene has ``repeats`` such sweeps, in
    which a run of bands may raise so many false ``alarms``.
    """
    counts = np.bincount(labels + 1)[1:]
    if not (used := np.flatnonzero(counts)).size:
        return
    labels = np.where(labels < 0, -1, np.cumsum(counts > 0)[labels] - 1)
    roots = np.sqrt(counts[used], dtype=np.float32)[:, None]
    sums = np.zeros((len(used), residual.shape[1]), np.float32)
    _add_rows(sums, labels, residual, np.arange(len(labels)))
    sums /= roots
    large, tests = (
        pixels * counts[used] >= max(_LARGE_CELL, pixels * len(labels) / _LARGE_SHARE),
        repeats * len(used),
    )
    spreads, strict, energy, skew = _limits(sums, tests)
    lenient = normal_limit(2 * tests * sums.shape[1], _LARGE_FALSE_ALARM)
    cells, passed = _passing(sums, spreads, np.where(large, lenient, strict), energy, skew)
    finds = [(cells, passed)]
    wide = pixels * np.median(counts[used]) >= _LEAST_RUN_CELL
    if wide and len(used) >= _FEWEST_CELLS and sums.shape[1] >= 2 * RUN:
        loud, weights = loud_runs(sums, np.where(large, alarms, _FALSE_ALARM) / tests)
        sums[cells] -= passed
        finds.append((loud, sums[loud] * weights))
    for cells, passed in (find for find in finds if len(find[0])):
        places = np.full(len(used) + 1, -1)
        places[cells] = np.arange(len(cells))
        members, means = np.flatnonzero(places[labels] >= 0), passed / roots[cells]
        _add_rows(residual, members, -means, places[labels[members]])
        found.add(members, means, places[labels[members]])


def _passing(
    cells: Floats, spreads: Floats, limit: Floats | float, energy: float, skew: float
) -> tuple[Array, Floats]:
    """The cells of which a part passes the ``_limits``, and those parts."""
    places, parts = np.empty(len(cells), np.intp), np.empty_like(cells)
    count = _search(cells, spreads, np.full(len(cells), limit), energy, skew, places, parts)
    return places[:count], parts[:count]


def _limits(cells: Floats, tests: float) -> tuple[Floats, float, float, float]:
    """Limits for unit white noise, moved where most cells plainly differ from that.

    They are each response's standard deviation; how many of those a feature needs; the energy of a
    spectrum; and how much higher one band must be, where the noise is as lopsided as counts are.
    """
    sample, bands = np.ascontiguousarray(spaced(cells, _CALIBRATION_CELLS)), cells.shape[1]
    norms, doubt = _norms(bands), 3 / np.sqrt(len(sample))
    spread = 1.25 * _mean_sizes(sample, norms)
    spread = np.clip(1, spread * (1 - doubt), np.maximum(spread * (1 + doubt / 2), _LEAST_SPREAD))
    spread = np.maximum(spread, _LEAST_SPREAD)
    limit = normal_limit(2 * tests * bands, _FALSE_ALARM)
    # The cube root of a chi-squared variable is close to normal (Wilson and Hilferty 1931).
    roots = np.cbrt(np.einsum("pb,pb->p", sample, sample))
    middle = max(float(np.median(roots)) if len(sample) > 30 else 0, np.cbrt(bands))
    scatter = 1.48 * np.median(np.abs(roots - middle)) * (1 - doubt)
    scatter = max(scatter, np.cbrt(bands) * np.sqrt(2 / 9 / bands))
    energy = (middle + normal_limit(tests, _FALSE_ALARM) * scatter) ** 3
    # The first term of Cornish and Fisher's expansion.
    skew = max(
        float(np.median(np.mean(sample * sample * sample, axis=0))) - doubt / np.sqrt(bands) * 4, 0
    )
    return (norms * spread).astype(np.float32), limit, float(energy), skew * limit**2 / 4


@cache
def _norms(bands: int) -> Floats:
    """Of the filter behind each response, as (widths, bands)."""
    taps, norms = np.ones(1), []
    for width in range(_WIDTHS):
        norms.append(np.sqrt(ndimage.convolve1d(np.ones(bands), taps**2, mode="constant")))
        taps = np.convolve(taps, np.insert([1.0, 2, 1], np.repeat([1, 2], 2**width - 1), 0))
    return np.array(norms, np.float32)


@kernel(fastmath=True)
def _add_rows(target: Floats, places: Array, source: Floats, rows: Array) -> None:
    """Add rows of ``source`` to those of ``target`` at ``places``, of which -1 is none."""
    for at in range(len(places)):
        if places[at] >= 0:
            place, row = np.uint64(places[at]), np.uint64(rows[at])
            for band in range(target.shape[1]):
                target[place, band] += source[row, band]


@kernel(fastmath=True, inline="always")
def _respond(spectrum: Floats, responses: Floats) -> None:
    margin, count = np.uint64(_MARGIN), np.uint64(len(spectrum))
    for band in range(count):
        responses[0, margin + band] = spectrum[band]
    for width in range(_WIDTHS - 1):
        gap, start = np.uint64(1 << width), np.uint64(2 * _MARGIN // 3)
        for i in range(count + start):
            at = start + i
            sides = responses[width, at - gap] + responses[width, at + gap]
            responses[width + 1, at] = sides + np.float32(2) * responses[width, at]


@kernel(fastmath=True)
def _mean_sizes(cells: Floats, norms: Floats) -> Floats:
    responses = np.zeros((_WIDTHS, cells.shape[1] + 2 * _MARGIN), np.float32)
    sizes = np.zeros(norms.shape, np.float32)
    for cell in range(len(cells)):
        _respond(cells[cell], responses)
        for width in range(_WIDTHS):
            for band in range(np.uint64(cells.shape[1])):
                size = abs(responses[width, np.uint64(_MARGIN) + band]) / norms[width, band]
                sizes[width, band] += min(size, np.float32(3))
    return sizes / len(cells)


@kernel(fastmath={"reassoc", "contract"})
def _search(
    cells: Floats,
    spreads: Floats,
    limits: Floats,
    energy: float,
    skew: float,
    places: Array,
    parts: Floats,
) -> int:
    bands, margin = cells.shape[1], np.uint64(_MARGIN)
    responses = np.zeros((_WIDTHS, bands + 2 * _MARGIN), np.float32)
    per_limit, ratios = np.empty_like(spreads), np.empty_like(spreads)
    weights, count = np.empty(bands, np.float32), 0
    for cell in range(len(cells)):
        if cell == 0 or limits[cell] != limits[cell - 1]:
            for width in range(_WIDTHS):
                needed = np.float32(limits[cell] + skew * 0.7**width)
                for band in range(bands):
                    per_limit[width, band] = np.float32(1) / (spreads[width, band] * needed)
        spectrum, power, hits = cells[cell], np.float32(0), np.int32(0)
        _respond(spectrum, responses)
        for band in range(bands):
            power += spectrum[band] * spectrum[band]
        for width in range(_WIDTHS):
            for band in range(np.uint64(bands)):
                ratios[width, band] = abs(responses[width, margin + band]) * per_limit[width, band]
                hits = np.int32(hits + np.int32(ratios[width, band] > np.float32(1)))
        if hits == 0 and power <= energy:
            continue
        _weigh(ratios, weights)
        # Only if the features do not explain the excess is the whole spectrum put back.
        left = np.float32(0)
        for band in range(bands):
            left += (spectrum[band] * (1 - weights[band])) ** 2
        whole = min(float(left / energy - 1) / (_RAMP / 2), 1.0)
        for band in range(bands):
            parts[count, band] = spectrum[band] * max(weights[band], whole)
        places[count] = cell
        count += 1
    return count


@kernel()
def _weigh(ratios: Floats, weights: Floats) -> None:
    """Up to 1 in the bands around each response past its limit, at its best width; else 0."""
    bands = len(weights)
    for band in range(bands):
        weights[band] = 0
    for band in range(bands):
        best, ratio = -1, np.float32(1)
        for width in range(_WIDTHS):
            if ratios[width, band] > ratio:
                best, ratio = width, ratios[width, band]
        if best < 0:
            continue
        # A wide filter also answers far beside a strong narrow feature; only peaks count.
        rival, reach = np.float32(0), (1 << best) + 1
        for other in range(max(band - reach, 0), min(band + reach + 1, bands)):
            for width in range(min(best + 2, _WIDTHS)):
                rival = max(rival, ratios[width, other])
        if rival <= np.float32(1.2) * ratio:
            for other in range(max(band - reach, 0), min(band + reach + 1, bands)):
                weights[other] = max(weights[other], min(float(ratio - 1) / _RAMP, 1.0))
