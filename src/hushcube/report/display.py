"""How values become colours, alike in every picture."""

import numpy as np

from hushcube.cube import Cube, Floats
from hushcube.scene.naming import short_units

BEFORE, AFTER, INK = "#d9731a", "#0b7a75", "#1c2430"
# For residuals: blue below zero, red above.
DIVERGING = ("#14407a", "#5b9bd0", "#f6f5f2", "#e0805c", "#8c1327")


def grey_limits(image: Floats) -> tuple[float, float]:
    """The values to show as black and white: all but the extreme 1 % at each end."""
    values = image[np.isfinite(image)]
    if not values.size:
        return 0.0, 1.0
    for tail in (1, 0):
        low, high = np.percentile(values, [tail, 100 - tail])
        if high > low:
            return float(low), float(high)
    margin = abs(float(low)) or 1.0
    return float(low) - margin, float(low) + margin


def shared_limits(before: Floats, after: Floats) -> tuple[float, float]:
    """One scale for both. It suits the result, but leaves room for noise that drowned the band."""
    (noisy_low, noisy_high), (low, high) = grey_limits(before), grey_limits(after)
    return min(low, low + (noisy_low - low) / 4), max(high, high + (noisy_high - high) / 4)


def residual_limit(residual: Floats) -> float:
    """The size of residual to show in full colour: three times its root mean square."""
    values = residual[np.isfinite(residual)].astype(float)
    largest = float(np.abs(values).max(initial=0))
    return 3 * largest * float(np.sqrt(np.mean((values / largest) ** 2))) if largest else 1.0


def band_label(cube: Cube, band: int) -> str:
    if cube.wavelengths is None:
        return f"Band {band}"
    return f"Band {band} · {cube.wavelengths[band]:.5g} {short_units(cube)}".rstrip()


def oddness(images: Floats) -> Floats:
    """How far each pixel of (rows, cols, bands) stands out from its four neighbours."""
    padded = np.pad(images, ((1, 1), (1, 1), (0, 0)), "edge")
    around = (padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2]) / 4
    return np.asarray(np.nansum(np.abs(images - around), axis=2))


def busiest_corner(odd: Floats, side: int) -> tuple[int, int]:
    """The top left of the square with most detail. The root keeps one bright spot from winning."""
    sums = np.pad(np.sqrt(odd, dtype=float).cumsum(0).cumsum(1), (1, 0))
    down, across = (min(side, size) for size in odd.shape)
    bands = sums[down:] - sums[:-down]
    squares = bands[:, across:] - bands[:, :-across]
    top, left = np.unravel_index(squares.argmax(), squares.shape)
    return int(top), int(left)
