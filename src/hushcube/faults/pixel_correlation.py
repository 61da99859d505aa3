"""Noise that adjacent pixels share, as after resampling: whitened by its measured spectrum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from hushcube.cube import Flags, Floats
from hushcube.faults.contract import Correction, Finding, Legend
from hushcube.faults.evidence import Evidence
from hushcube.scene.tiles import Tile
from hushcube.stats.limits import normal_limit
from hushcube.stats.moments import Moments, neighbour_correlation
from hushcube.stats.noise_level import Patch, bin_pixels, estimate_sigma, present_spectra
from hushcube.tiling.windows import grid

_SIDE = 16
_POWER_SAMPLES = 1_000_000
# With fewer bands, what the others cannot predict is too often the scene itself.
_FEWEST_BANDS = 8
# Even this little makes noise pass for smooth, weak signal.
_LEAST_CORRELATION = 0.045
# Smoothing leaves some frequencies without noise, and what is there must not be raised for ever.
_LEAST_POWER = 0.01


@dataclass(frozen=True, eq=False)
class PixelCorrelation(Correction):
    # The noise's power at the frequencies of a small 2-D cosine transform; its mean is 1.
    power: Floats
    # Between adjacent pixels of a column, and of a row.
    correlation: tuple[float, float]
    deviation: Floats | None = None

    @property
    def noise_reach(self) -> int:
        return _SIDE // 2

    @property
    def sigma(self) -> Floats | None:
        return self.deviation

    @property
    def halo(self) -> int:
        return _SIDE // 2

    def apply(self, tile: Tile) -> Tile:
        logs = -0.5 * np.log(np.maximum(self.power, _LEAST_POWER))
        down, across = (_resampling(len(logs), length) for length in tile.window.shape)
        gains = np.exp(down @ logs @ across.T).astype(np.float32)
        return tile.transformed(_filtered(tile.values, gains), lambda v: _filtered(v, 1 / gains))

    def finding(self, legend: Legend) -> Finding:
        down, across = self.correlation
        what = (
            f"Adjacent pixels share noise (correlation {down:.2f} along columns, {across:.2f} "
            "along rows)"
        )
        data = {"columns": down, "rows": across}
        return Finding("pixel_correlation", data, what, "whitened for filtering")


def detect(evidence: Evidence) -> Correction | None:
    """From what the other bands cannot predict, which is noise and a trace of the scene."""
    if evidence.bands < _FEWEST_BANDS or min(evidence.tiles[0].window.shape) < _SIDE:
        return None
    if np.median(evidence.coherence, axis=1).max() < _LEAST_CORRELATION:
        return None
    residuals = _patches(evidence)
    images = [values for values, _ in residuals]
    near = neighbour_correlation(images)
    chance = normal_limit(2) / np.sqrt(evidence.pixels)
    # The scene's trace reaches further than resampling does.
    drop = np.quantile(near - neighbour_correlation(images, 4), 0.25, axis=1).max()
    if drop < max(_LEAST_CORRELATION, chance):
        return None
    power, (down, across) = _power(residuals), np.median(near, axis=1)
    if power is None or np.median(neighbour_correlation(images, 10), axis=1).max() > 0.15:
        return None
    if not _is_everywhere(residuals, int(across > down)):
        return None
    found = PixelCorrelation(power, (float(down), float(across)))
    # What it has whitened has a spectrum that no window blurs, and so corrects it.
    left = _power(_patches(evidence.after(found)))
    power = power if left is None else power * left
    found = replace(found, power=power / power.mean())
    if found.power.min() >= _LEAST_POWER:
        return found
    # Frequencies without noise stay so: only the coarser ones, in sums of pixels, show its level.
    binned = (bin_pixels(tile.values, tile.absent) for tile in evidence.after(found).tiles)
    coarse = Moments.pooled(Moments.of(present_spectra(*patch)) for patch in binned)
    # The sums still pass some of them.
    passed = 1 + np.cos(np.pi * (np.arange(_SIDE) + 0.5) / _SIDE)
    shown = passed @ np.minimum(found.power / _LEAST_POWER, 1) @ passed / _SIDE**2
    return replace(found, deviation=estimate_sigma(coarse.scatter, coarse.pixels) / np.sqrt(shown))


def _patches(evidence: Evidence) -> list[Patch]:
    """Capped, since the scene's trace is mostly in a few large errors."""
    pairs = zip(evidence.residuals, evidence.tiles, strict=True)
    step = -(-evidence.bands // 48)
    return [(np.clip(residuals[..., ::step], -3, 3), tile.absent) for residuals, tile in pairs]


def _is_everywhere(residuals: Sequence[Patch], axis: int) -> bool:
    """A sensor correlates its noise alike all over; the scene, only where it is busy."""
    found = []
    for values, absent in residuals:
        for window in grid(values.shape, _SIDE, _SIDE):
            if min(window.shape) == _SIDE and (absent is None or not absent[window.slices].any()):
                block = np.moveaxis(values[window.slices], axis, 0)
                block = block - block.mean(axis=(0, 1))
                found.append(np.mean(block[1:] * block[:-1]) / (np.mean(block**2) + 1e-30))
    return len(found) < 8 or bool(np.quantile(found, 0.1) > 0.4 * np.quantile(found, 0.9))


def _power(residuals: Sequence[Patch]) -> Floats | None:
    """The spectrum that the bands typically have, with a mean of 1."""
    step = sum(values.size for values, _ in residuals) // _POWER_SAMPLES + 1
    blocks = np.concatenate([_whole_blocks(v[..., ::step], absent) for v, absent in residuals])
    if len(blocks) * blocks.shape[1] < 64:
        return None
    # Waves at half-integer frequencies under a window: unlike a cosine transform, it leaks little.
    places = np.arange(_SIDE) + 0.5
    waves = np.exp(1j * np.pi * np.outer(places, places) / _SIDE) * np.sin(np.pi * places / _SIDE)
    parts = np.concatenate([waves.real, waves.imag]).astype(np.float32)
    squares = np.mean((parts @ blocks @ parts.T) ** 2, axis=0, dtype=float)
    power = squares.reshape(-1, 2, _SIDE, 2, _SIDE).sum(axis=(1, 3)) + 1e-60
    typical: Floats = np.median(power / power.mean(axis=(1, 2), keepdims=True), axis=0)
    typical /= typical.mean()
    return typical


def _whole_blocks(values: Floats, absent: Flags | None) -> Floats:
    """Squares without an absent pixel, as (squares, bands, _SIDE, _SIDE)."""
    rows, cols = (length // _SIDE for length in values.shape[:2])
    area, shape = (slice(rows * _SIDE), slice(cols * _SIDE)), (rows, _SIDE, cols, _SIDE)
    blocks = values[area].reshape(*shape, values.shape[2]).transpose(0, 2, 4, 1, 3)
    if absent is None:
        return blocks.reshape(rows * cols, *blocks.shape[2:])
    return blocks[~absent[area].reshape(shape).any(axis=(1, 3))]


def _resampling(known: int, length: int) -> Floats:
    """From a spectrum at ``known`` frequencies to a smooth one at ``length`` of them."""
    lags = np.arange(known // 2)
    analysis = np.cos(np.pi * np.outer(lags, np.arange(known) + 0.5) / known) * 2 / known
    analysis[0] /= 2
    matrix: Floats = np.cos(np.pi * np.outer(np.arange(length), lags) / length) @ analysis
    return matrix


def _filtered(values: Floats, gains: Floats) -> Floats:
    spectrum = fft.dctn(values, axes=(0, 1), norm="ortho")
    spectrum *= gains[..., None]
    filtered: Floats = fft.idctn(spectrum, axes=(0, 1), norm="ortho", overwrite_x=True)
    return filtered
