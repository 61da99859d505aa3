"""Finding noise that neighbouring pixels or neighbouring bands share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hushcube.cube import Flags, Floats
from hushcube.noise.predictor import Predictor
from hushcube.noise.whitening import SpatialNoise, SpectralNoise
from hushcube.stats.moments import Moments
from hushcube.stats.noise_level import noise_edge
from hushcube.tiling.windows import grid

Patch = tuple[Floats, Flags | None]

_SIDE = 16
_POWER_SAMPLES = 1_000_000
# With fewer bands, what the others cannot predict is too often the scene itself.
_FEWEST_BANDS = 8
# Even this little makes noise pass for smooth, weak signal.
_LEAST_CORRELATION = 0.045
_ORDER = 6
_FLOOR = 0.01


def neighbour_correlation(images: Sequence[Patch], lag: int = 1) -> Floats:
    """Of zero-mean (rows, cols, n) images, down and across, as (2, n)."""
    products, power = np.zeros((2, images[0][0].shape[2])), 1e-60
    for values, absent in images:
        values = values if absent is None else values * ~absent[..., None]
        products[0] += np.einsum("ijk,ijk->k", values[lag:], values[:-lag])
        products[1] += np.einsum("ijk,ijk->k", values[:, lag:], values[:, :-lag])
        power += np.einsum("ijk,ijk->k", values, values).astype(float)
    return products / power


def find_spatial_noise(residuals: Sequence[Patch]) -> SpatialNoise | None:
    """From what the other bands cannot predict, which is noise and a trace of the scene."""
    if residuals[0][0].shape[2] < _FEWEST_BANDS:
        return None
    # Capped, since the scene's trace is mostly in a few large errors. It also reaches further.
    residuals = [(np.clip(values, -3, 3), absent) for values, absent in residuals]
    near = neighbour_correlation(residuals)
    chance = 3 / np.sqrt(sum(values[..., 0].size for values, _ in residuals))
    if np.quantile(near - neighbour_correlation(residuals, 4), 0.25, axis=1).max() < max(
        _LEAST_CORRELATION, chance
    ):
        return None
    power = _power(residuals)
    # Resampling spreads noise over a few pixels; what reaches further is the scene.
    if power is None or np.median(neighbour_correlation(residuals, 10), axis=1).max() > 0.15:
        return None
    down, across = np.median(near, axis=1)
    if not _is_everywhere(residuals, int(across > down)):
        return None
    return SpatialNoise(power, (float(down), float(across)))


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


def refined(noise: SpatialNoise, residuals: Sequence[Patch]) -> SpatialNoise:
    """Corrected by the residuals that it has whitened, whose spectrum no window blurs."""
    left = _power(residuals)
    power = noise.power if left is None else noise.power * left
    return replace(noise, power=power / power.mean())


def missing_floor(spatial: SpatialNoise | None, spectral: SpectralNoise | None) -> float:
    """The white noise to add before whitening, relative to the noise that is there."""
    least = (spatial.power.min() if spatial else 1) * (spectral.least if spectral else 1)
    return float(np.sqrt(_FLOOR)) if least < _FLOOR else 0.0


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


def find_spectral_noise(
    patches: Sequence[Patch], model: Predictor, spatial: SpatialNoise | None
) -> SpectralNoise | None:
    """Noise that bands share passes for many factors, but factors without any spatial structure."""
    bands = len(model.mean)
    many = max(bands / 16, 4)
    if len(model.strength) < many or min(patches[0][0].shape[:2]) < 2:
        return None
    analysis = (model.axes / model.sigma[:, None]).astype(np.float32)
    mean = model.mean.astype(np.float32)
    scores = [((values - mean) @ analysis, absent) for values, absent in patches]
    usual = np.array(spatial.correlation if spatial else (0, 0))[:, None]
    structure = (np.abs(neighbour_correlation(scores) - usual) / (1 - usual)).max(axis=0)
    signal_share = model.strength / (model.strength + 1)
    # Where no factor has any, the pixels are a list of spectra, and this tells nothing.
    if np.count_nonzero(structure < 0.2 * signal_share) < many or structure.max() < 0.2:
        return None
    return fit_spectral_noise(patches, model)


def fit_spectral_noise(patches: Sequence[Patch], model: Predictor) -> SpectralNoise | None:
    """From the finest spatial detail, which holds all of the noise and little of the scene."""
    bands = len(model.mean)
    fine = Moments.pooled(Moments.of(_diagonal_detail(*patch)) for patch in patches)
    if fine.pixels < max(4 * bands, 400):
        return None
    scale = np.sqrt(np.diag(fine.covariance)) + 1e-6 * model.sigma
    noise = _short_range_part(fine.covariance / np.outer(scale, scale), fine.pixels // 3)
    deviation = np.sqrt(np.diag(noise))
    noise, scale = noise / np.outer(deviation, deviation), scale * deviation
    adjacent = float(np.median(np.diag(noise, 1)))
    # A few materials mixed at random have no spatial structure either, but link distant bands.
    distant = np.abs(noise[np.triu_indices(bands, bands // 2)]).mean()
    if adjacent < _LEAST_CORRELATION or distant > 0.15:
        return None
    values, vectors = np.linalg.eigh(noise)
    roots = np.sqrt(np.maximum(values, _FLOOR / 10))
    whiten, colour = (
        (vectors * r) @ vectors.T * scale / scale[:, None] for r in (1 / roots, roots)
    )
    mean, whiten, colour = (part.astype(np.float32) for part in (model.mean, whiten, colour))
    return SpectralNoise(mean, scale / 2, whiten, colour, adjacent, float(values[0]))


def _diagonal_detail(values: Floats, absent: Flags | None) -> Floats:
    detail = np.diff(np.diff(values, axis=0), axis=1)
    if absent is None:
        return detail.reshape(-1, values.shape[2])
    touched = absent[1:] | absent[:-1]
    return detail[~(touched[:, 1:] | touched[:, :-1])]


def _short_range_part(covariance: Floats, pixels: int) -> Floats:
    """An autoregression along the bands, once the few factors that defy it are taken out."""
    bands, left = len(covariance), covariance
    for _ in range(8):
        whiten = _innovations(left + 1e-4 * np.eye(bands))
        colour = np.linalg.inv(whiten)
        values, vectors = np.linalg.eigh(whiten @ covariance @ whiten.T)
        strong = values > noise_edge(bands, pixels)
        factors = colour @ vectors[:, strong] * np.sqrt(values[strong] - 1)
        left = covariance - factors @ factors.T
    noise: Floats = colour @ colour.T
    return noise


def _innovations(covariance: Floats) -> Floats:
    """Rows that take from each band what the few before it predict, and leave unit variance."""
    rows = np.zeros(covariance.shape)
    for band in range(len(covariance)):
        near = slice(max(band - _ORDER, 0), band + 1)
        row = np.linalg.inv(covariance[near, near])[-1]
        rows[band, near] = row / np.sqrt(row[-1])
    return rows
