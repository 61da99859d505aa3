"""The noise that is left in the references' means, which calibration prints along every line.

Its variance is known, and it is white across the detectors and the bands. The scene's mean line
has far less noise, and little detail outside a few spectral shapes. So a Wiener filter on that
line, shape by shape and wave by wave, takes out what the frames alone could not.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from hushcube.calibration.mean_frame import bridged
from hushcube.cube import Array, Floats
from hushcube.faults.contract import Correction, Finding, Legend
from hushcube.faults.evidence import Evidence
from hushcube.scene.lines import LINES
from hushcube.scene.tiles import Tile
from hushcube.stats.moments import Moments
from hushcube.tiling.windows import Window

_FEWEST_DETECTORS = 16
# The scene's power at a wave is judged from those within about so many waves of it.
_POOLED = 6
# In standard deviations of the error: no more is taken from an element, whatever the scene has.
_MOST = 3.5


@dataclass(frozen=True, eq=False)
class PrintedNoise(Correction):
    """A sample is off by ``offset + gain * value``, which are (detectors, bands)."""

    axis: int
    offset: Floats
    gain: Floats
    # The error's standard deviation over that of the noise, in a typical band.
    size: float

    def apply(self, tile: Tile) -> Tile:
        part = tile.window.slices[1 - self.axis]
        offset, gain = (np.expand_dims(line[part], self.axis) for line in (self.offset, self.gain))
        return tile.destriped(offset + gain * tile.values, np.asarray(self.offset.any(axis=0)))

    def finding(self, legend: Legend) -> Finding:
        along = LINES[self.axis]
        what = f"The references' own noise stripes the {along} ({self.size:.2f} of the scene's)"
        return Finding("reference_error", {"along": along, "size": self.size}, what, "removed")


def detect(evidence: Evidence) -> Correction | None:
    camera, scene = evidence.hints.camera, evidence.scene
    if camera is None or len(camera.dark) < _FEWEST_DETECTORS:
        return None
    usable, units, model = scene.validity.usable, scene.units, evidence.model
    if not (camera.dark_error + camera.white_error)[:, usable].any():
        return None
    line, counts = _mean_line(evidence, camera.axis)
    level = units.to_stored(line.mean(axis=0))
    light = (bridged(camera.response[:, usable]) * units.scale) ** -2.0
    # An error of the dark cancels at the white's level, and one of the white at 0.
    dark_lever, dark_slope = (1 - level, -1) if camera.reflectance else (1, 0)
    dark, white = (error[:, usable] * light for error in (camera.dark_error, camera.white_error))
    error = dark_lever**2 * dark + level**2 * white
    shape = light / light.mean(axis=0)
    total = error + model.sigma**2 * np.sqrt(shape) / np.maximum(counts, 1)[:, None]
    found = _white_part(line, total, evidence.glance) / total
    found = np.clip(found, *(sign * _MOST / np.sqrt(error + 1e-30) for sign in (-1, 1)))
    found *= np.isfinite(camera.response[:, usable]) * (counts > 0)[:, None]
    gain = found * (dark_slope * dark_lever * dark + level * white) * units.scale
    offset = found * error - gain * line.mean(axis=0)
    size = float(np.median(np.sqrt(error.mean(axis=0)) / model.sigma))
    return PrintedNoise(camera.axis, offset.astype(np.float32), gain.astype(np.float32), size)


def _mean_line(evidence: Evidence, axis: int) -> tuple[Floats, Array]:
    """The mean of each detector's pixels, as (detectors, bands), and how many it has."""

    def sums(tile: Tile) -> tuple[slice, Floats, Array]:
        values = evidence.values.clamped(tile.values)
        total = values.sum(axis=axis, dtype=float, where=tile.present[..., None])
        return tile.window.slices[1 - axis], total, tile.present.sum(axis=axis)

    shape = evidence.scene.shape
    totals, counts = np.zeros((shape[1 - axis], shape[2])), np.zeros(shape[1 - axis])
    for part, total, count in evidence.over(Window.whole(shape), sums):
        totals[part] += total
        counts[part] += count
    return bridged(totals / np.where(counts > 0, counts, np.nan)[:, None]), counts


def _white_part(line: Floats, variance: Floats, spectra: Floats) -> Floats:
    """Of a (detectors, bands) line, what is expected to be white noise of that variance."""
    sigma = np.sqrt(np.median(variance, axis=0))
    level = ndimage.gaussian_filter1d(np.median(variance / sigma**2, axis=1), 3)
    scale = np.outer(np.sqrt(level), sigma)
    shapes = np.linalg.eigh(Moments.of(spectra / sigma).covariance)[1]
    waves = fft.dct((line - line.mean(axis=0)) / scale @ shapes, axis=0, norm="ortho")
    power = ndimage.gaussian_filter1d(waves**2, _POOLED, axis=0)
    # The longest waves differ too much in power for their neighbours to speak for them.
    power[:_POOLED] = np.maximum(power, waves**2)[:_POOLED]
    white = fft.idct(waves / np.maximum(power, 1), axis=0, norm="ortho")
    return np.asarray(white @ shapes.T * scale)
