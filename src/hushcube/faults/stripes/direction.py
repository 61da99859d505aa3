"""The direction of stripes on a map, from the ray that they draw in the image's spectrum."""

import numpy as np
from scipy import fft

from hushcube.cube import Floats
from hushcube.faults.evidence import Evidence
from hushcube.faults.stripes.lines import Lines
from hushcube.scene.tiles import Tile
from hushcube.stats.limits import normal_limit, quantile, spread
from hushcube.tiling.threads import in_threads

_IMAGES = 12
_SIDE = 512
# The ray must stand this many standard deviations above those in other directions.
_LEAST_PEAK = 8
# In degrees: how far from the angle that the user gave it is sought.
_LEEWAY = 2


def find_direction(evidence: Evidence, near: float | None) -> Lines | None:
    """Of the strongest stripes, unless they run along the rows or the columns."""
    coherence = np.sum([_coherence(part) for part in evidence.residuals], axis=0).max(axis=0)
    coherence /= len(evidence.tiles)
    if near is None and coherence.max() < normal_limit(8 * evidence.bands) / evidence.pixels**0.5:
        return None
    bands, shape = np.argsort(-coherence)[:_IMAGES], evidence.scene.shape
    middle = evidence.tiles[len(evidence.tiles) // 2].window
    whole = len(evidence.tiles) == 1
    area = middle if whole else middle.grown((_SIDE - middle.shape[0]) // 2, shape)

    def images_of(tile: Tile) -> Floats:
        residuals = evidence.model.residual(evidence.values.clamped(tile.values), bands)
        return np.asarray(residuals.clip(-4, 4) * tile.present[..., None])

    images = np.concatenate(list(evidence.over(area, images_of)))
    rays = in_threads(_rays, [images, images.swapaxes(0, 1)])
    found = [Lines(axis, float(slope)) for axis in (0, 1) for slope in rays[axis][0]]
    power = np.concatenate([ray[1] for ray in rays])
    height = (power - np.median(power)) / (spread(power - np.median(power)) + 1e-30)
    if near is not None:
        off = np.abs((np.array([lines.degrees for lines in found]) - near + 90) % 180 - 90)
        height = np.where(off < _LEEWAY, height, -np.inf)
    best = found[int(height.argmax())]
    if height.max() < _LEAST_PEAK:
        return None if near is None else Lines.at(near)
    return best if abs(best.slope) * len(np.swapaxes(images, 0, best.axis)) > 0.5 else None


def _coherence(residuals: Floats) -> Floats:
    """Each band's correlation with the pixel two away, in eight directions."""
    rows, cols, _ = residuals.shape
    inner = residuals[: rows - 2 : 2, 2 : cols - 2]
    lags = [(0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (2, -1), (2, -2), (1, -2)]
    products = [
        np.einsum("ijb,ijb->b", inner, residuals[i : rows - 2 + i : 2, 2 + j : cols - 2 + j])
        for i, j in lags
    ]
    return np.asarray(np.array(products) / (np.einsum("ijb,ijb->b", inner, inner) + 1e-30) / 1.5)


def _rays(images: Floats) -> tuple[Floats, Floats]:
    """Slopes from -1 to 1, and the mean power along each one's ray, relative to its frequency's."""
    length, width = images.shape[:2]
    padded, short = fft.next_fast_len(4 * length), fft.next_fast_len(2 * length)
    frequencies = fft.rfftfreq(width)[max(width // 16, 1) :]
    power = np.zeros((len(frequencies), short), np.float32)
    for image in np.moveaxis(images, 2, 0):
        spectrum = fft.fft(fft.rfft(image)[:, -len(frequencies) :].T, short)
        power += spectrum.real**2 + spectrum.imag**2
    # Twice the length holds every lag, so one more transform gives the power between its points.
    power = fft.hfft(fft.ihfft(power)[:, :length], padded).T
    power /= quantile(power, 0.5) + 1e-30
    slopes = np.linspace(-1, 1, 20 * length + 1)
    places, own = np.outer(slopes, frequencies * padded), np.arange(len(frequencies))
    below = np.floor(places).astype(np.intp)
    lower, upper = power[below % padded, own], power[(below + 1) % padded, own]
    return slopes, np.mean(lower + (upper - lower) * (places - below), axis=1)
