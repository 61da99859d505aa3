"""Put back whatever in the residual is too strong to be noise.

A subspace drops what is rare: one odd pixel, a faint plume. The residual is searched at several
spatial scales for features of several spectral widths, and for spectra of any shape with too much
energy. What is found passes unfiltered, so its shape is never guessed.
"""

from functools import cache

import numpy as np

from hushcube.compiled import kernel
from hushcube.cube import Floats
from hushcube.tiling.threads import in_threads
from hushcube.tiling.windows import Window, strips

# Block sides 1, 2, 4, 8 and 16.
_SCALES = 5
# Spectral filters: one band, then each the last smoothed by (1, 2, 1) at twice the spacing.
_WIDTHS = 6
_LEAST_SPREAD = (1, 0.9, 0.7, 0.5, 0.45, 0.45)
_MARGIN = 2**_WIDTHS // 2
# In deviations. Noise passes either test at about one pixel in 50,000.
_FEATURE_LIMIT, _ENERGY_LIMIT = 5.4, 4.3
_CALIBRATION_PIXELS = 400


def put_back_signal(noisy: Floats, filtered: Floats, sigma: Floats) -> None:
    """Change ``filtered`` in place. Both are C-contiguous float32 (rows, cols, bands)."""
    rows, cols, bands = noisy.shape
    levels, per_sigma = sigma.astype(np.float32), (1 / sigma).astype(np.float32)
    step = _spacing(rows * cols)
    sample = (noisy.reshape(-1, bands)[::step] - filtered.reshape(-1, bands)[::step]) * per_sigma
    limits = _limits(sample)
    coarse = np.zeros((-(-rows // 2), -(-cols // 2), bands), np.float32)

    def search_strip(window: Window) -> None:
        residual = noisy[window.slices] - filtered[window.slices]
        residual *= per_sigma
        _search(residual, *limits, 1, levels, filtered[window.slices], coarse[window.top // 2 :])

    in_threads(search_strip, strips(noisy.shape, 250_000, multiple=2))
    for scale in range(1, _SCALES):
        residual, cells = coarse, coarse.reshape(-1, bands)
        coarse = np.zeros((-(-len(residual) // 2), -(-residual.shape[1] // 2), bands), np.float32)
        _search(
            residual, *_limits(cells[:: _spacing(len(cells))]), 2**scale, levels, filtered, coarse
        )


def _spacing(pixels: int) -> int:
    # Odd, so that it seldom divides the width and the sample does not run down one column.
    return pixels // _CALIBRATION_PIXELS | 1


@cache
def _filters(bands: int) -> tuple[Floats, Floats]:
    """What ``_search`` computes for each pixel, as widths * bands unit columns, and their norms."""
    response = np.pad(np.eye(bands, dtype=np.float32), ((0, 0), (_MARGIN, _MARGIN)))
    responses = []
    for width in range(_WIDTHS):
        responses.append(response[:, _MARGIN:-_MARGIN])
        response = 2 * response + np.roll(response, 2**width, 1) + np.roll(response, -(2**width), 1)
    filters = np.hstack(responses)
    norms = np.linalg.norm(filters, axis=0)
    return filters / norms, norms


def _limits(sample: Floats) -> tuple[Floats, float]:
    """Thresholds for unit white noise, moved where most of the residual clearly differs."""
    count, bands = sample.shape
    filters, norms = _filters(bands)
    spread = 1.25 * np.abs(sample @ filters).clip(max=3).mean(axis=0)
    # Noise along the basis mostly passes the filter, so wide responses can be well below 1.
    doubt, floors = 3 / np.sqrt(count), np.repeat(_LEAST_SPREAD, bands)
    spread = np.clip(1, spread * (1 - doubt), np.maximum(spread * (1 + doubt / 2), floors))
    features = _FEATURE_LIMIT * norms * spread
    # The cube root of a chi-squared variable is close to normal (Wilson and Hilferty 1931).
    roots = np.cbrt(np.einsum("pb,pb->p", sample, sample))
    middle = max(float(np.median(roots)) if count > 30 else 0, np.cbrt(bands))
    scatter = 1.48 * np.median(np.abs(roots - middle)) * (1 - doubt)
    energy = (middle + _ENERGY_LIMIT * max(scatter, np.cbrt(bands) * np.sqrt(2 / 9 / bands))) ** 3
    return features.astype(np.float32).reshape(_WIDTHS, bands), float(energy)


@kernel(fastmath=True)
def _search(
    residual: Floats,
    features: Floats,
    energy: float,
    side: int,
    sigma: Floats,
    filtered: Floats,
    coarse: Floats,
) -> None:
    """Test each cell of ``side`` pixels, and sum what is left of the residual into ``coarse``."""
    rows, cols, bands = residual.shape
    responses = np.zeros((_WIDTHS, bands + 3 * _MARGIN), np.float32)
    found = np.zeros(bands, np.float32)
    margin, count = np.uint64(3 * _MARGIN // 2), np.uint64(bands)
    for row in range(rows):
        for col in range(cols):
            power, hits = np.float32(0), np.int32(0)
            for band in range(count):
                responses[0, margin + band] = value = residual[row, col, band]
                power += value * value
                coarse[row // 2, col // 2, band] += np.float32(0.5) * value
            for width in range(_WIDTHS):
                for band in range(count):
                    hits = np.int32(
                        hits
                        + np.int32(abs(responses[width, margin + band]) > features[width, band])
                    )
                if width + 1 < _WIDTHS:
                    gap, start = np.uint64(1 << width), np.uint64(_MARGIN)
                    for i in range(count + np.uint64(_MARGIN)):
                        at = start + i
                        responses[width + 1, at] = (
                            responses[width, at - gap]
                            + responses[width, at + gap]
                            + np.float32(2) * responses[width, at]
                        )
            if hits == 0 and power <= energy:
                continue
            _choose(responses[:, margin:], features, found)
            # Only if the features do not explain the excess is the whole spectrum put back.
            left = np.float32(0)
            for band in range(bands):
                left += (residual[row, col, band] - found[band]) ** 2
            for band in range(bands):
                if left > energy:
                    found[band] = residual[row, col, band]
                coarse[row // 2, col // 2, band] -= np.float32(0.5) * found[band]
                found[band] *= sigma[band] / side
            _spread(found, row, col, side, filtered)


@kernel()
def _choose(responses: Floats, features: Floats, found: Floats) -> None:
    """The residual in the bands around each significant response, at its best width; else 0."""
    bands = len(found)
    for band in range(bands):
        found[band] = 0
    for band in range(bands):
        best, ratio = -1, np.float32(1)
        for width in range(_WIDTHS):
            if abs(responses[width, band]) > ratio * features[width, band]:
                best, ratio = width, abs(responses[width, band]) / features[width, band]
        if best < 0:
            continue
        # A wide filter also answers far beside a strong narrow feature; only peaks count.
        peak = True
        for other in range(max(band - (1 << best), 0), min(band + (1 << best) + 1, bands)):
            for width in range(best + 1):
                peak &= (
                    abs(responses[width, other]) <= np.float32(1.2) * ratio * features[width, other]
                )
        reach = (1 << best) + 1
        for other in range(max(band - reach, 0), min(band + reach + 1, bands) if peak else 0):
            found[other] = responses[0, other]


@kernel(fastmath=True)
def _spread(spectrum: Floats, row: int, col: int, side: int, filtered: Floats) -> None:
    """Add a cell's spectrum to its pixels; a large cell fades into its neighbours."""
    rows, cols, bands = filtered.shape
    fade = side // 4
    for i in range(max(row * side - fade, 0), min((row + 1) * side + fade, rows)):
        down = min(i - row * side + fade + 0.5, (row + 1) * side + fade - i - 0.5) / max(
            2 * fade, 0.5
        )
        for j in range(max(col * side - fade, 0), min((col + 1) * side + fade, cols)):
            across = min(j - col * side + fade + 0.5, (col + 1) * side + fade - j - 0.5) / max(
                2 * fade, 0.5
            )
            weight = np.float32(min(down, 1) * min(across, 1))
            for band in range(bands):
                filtered[i, j, band] += weight * spectrum[band]
