"""Noise that adjacent bands share, as after binning or smoothing the spectra."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from hushcube.cube import Floats
from hushcube.faults.contract import Correction, Finding, Legend
from hushcube.faults.evidence import Evidence
from hushcube.scene.tiles import Tile
from hushcube.stats.covariance import strong_axes
from hushcube.stats.moments import Moments, neighbour_correlation
from hushcube.stats.noise_level import bin_pixels, noise_edge

_FEWEST_BANDS = 12
_LEAST_CORRELATION = 0.05
# Of the autoregression along the bands.
_ORDER = 6
# Smoothing leaves some directions without noise, and float32 must not be asked to whiten those.
_LEAST_POWER = 1e-4
_CALM_SHARE = 0.6
# Gaussian noise has 3.
_MOST_KURTOSIS = 4.2


@dataclass(frozen=True, eq=False)
class BandCorrelation(Correction):
    """``(spectra - mean) @ whiten`` has independent noise, and ``colour`` undoes it."""

    mean: Floats
    whiten: Floats
    colour: Floats
    # Typically, between adjacent bands.
    correlation: float
    deviation: Floats

    @property
    def sigma(self) -> Floats:
        # Directions without noise stay so, and would make factor analysis find none anywhere.
        return self.deviation

    def apply(self, tile: Tile) -> Tile:
        def times(values: Floats, matrix: Floats) -> Floats:
            return np.asarray(values.reshape(-1, len(matrix)) @ matrix).reshape(values.shape)

        white = times(tile.values - self.mean, self.whiten)
        return tile.transformed(white, lambda values: times(values, self.colour) + self.mean)

    def finding(self, legend: Legend) -> Finding:
        what = f"Adjacent bands share noise (correlation {self.correlation:.2f})"
        return Finding("band_correlation", self.correlation, what, "whitened for filtering")


def detect(evidence: Evidence) -> Correction | None:
    """Noise that bands share passes for many factors, but ones without spatial structure."""
    model, bands = evidence.model, evidence.bands
    many = max(bands / 16, 4)
    if (
        bands < _FEWEST_BANDS
        or len(model.strength) < many
        or min(evidence.tiles[0].window.shape) < 4
        # Blurred noise has left none in the finest detail.
        or (evidence.chain.noise_reach > 1 and evidence.chain.sigma is not None)
    ):
        return None
    scores = (model.scores(tile.values) * tile.present[..., None] for tile in evidence.tiles)
    structure = np.abs(neighbour_correlation(scores)).max(axis=0)
    grainy = structure < 0.3 * model.strength / (model.strength + 1)
    # Where no factor has any, the pixels are a list of spectra, and this tells nothing.
    if np.count_nonzero(grainy) < many or structure.max() < 0.2:
        return None
    calm = np.concatenate([_calm_detail(tile, evidence) for tile in evidence.tiles])
    fine = Moments.of(calm)
    if fine.pixels < max(1.2 * bands, 200):
        return None
    scale = np.sqrt(np.diag(fine.covariance)) + 1e-6 * model.sigma
    noise = _short_range_part(fine.covariance / np.outer(scale, scale), fine.pixels // 3)
    deviation = np.sqrt(np.diag(noise))
    noise, scale = noise / np.outer(deviation, deviation), scale * deviation
    adjacent = float(np.median(np.diag(noise, 1)))
    # A few materials mixed at random have no spatial structure either, but link distant bands.
    if (
        adjacent < _LEAST_CORRELATION
        or np.abs(noise[np.triu_indices(bands, bands // 2)]).mean() > 0.15
    ):
        return None
    # Texture that the autoregression took for noise gives itself away by its long tails.
    strengths, strongest = (part[..., : int(many)] for part in strong_axes(noise, 0))
    along = calm @ (strongest / scale[:, None])
    power = np.mean(along**2, axis=0)
    textured = np.mean(along**4, axis=0) > _MOST_KURTOSIS * power**2
    if strengths[textured].sum() > 0.5 * bands:
        return None
    # Where an autoregression fits badly, the detail itself is the noise, unless the scene hides it.
    units, least = np.outer(scale, scale), _LEAST_POWER * np.eye(bands)
    detail, total = (
        fine.covariance / units + least,
        4 * Moments.of(evidence.glance).covariance / units,
    )
    ratios, axes = linalg.eigh(total, detail)
    axes = axes[:, ratios > 1.3 * noise_edge(bands, fine.pixels // 4)]
    shares, turn = np.linalg.eigh(axes.T @ noise @ axes)
    scene = detail @ axes @ turn * np.sqrt(np.maximum(1 - shares, 0))
    misfits = linalg.eigvalsh(detail, noise + least) > noise_edge(bands, fine.pixels // 3)
    if fine.pixels > 10 * bands and misfits.sum() - len(shares) > bands / 12:
        noise = detail - scene @ scene.T
    values, vectors = np.linalg.eigh(noise)
    roots = np.sqrt(np.maximum(values, _LEAST_POWER))
    # The symmetric root, which keeps each band's values in and around that band.
    whiten, colour = (
        ((vectors * root) @ vectors.T * scale / scale[:, None]).astype(np.float32)
        for root in (1 / roots, roots)
    )
    return BandCorrelation(model.mean, whiten, colour, adjacent, scale / 2)


def _calm_detail(tile: Tile, evidence: Evidence) -> Floats:
    """The finest diagonal detail, which holds all of the noise, where it holds the least scene."""
    values, absent = evidence.values.clamped(tile.values), tile.absent
    if evidence.chain.sigma is not None:
        # Smoothing across pixels has left the finest detail without noise.
        values, absent = bin_pixels(values, absent)
    detail = np.diff(np.diff(values, axis=0), axis=1)
    present = np.ones(values.shape[:2], bool) if absent is None else ~absent
    present = present[1:] & present[:-1]
    present = present[:, 1:] & present[:, :-1]
    lead = evidence.model.scores(values)[..., :3]
    # The other two coefficients have noise of their own, so choosing by them biases nothing.
    busy = (lead[1:, 1:] - lead[:-1, :-1]) ** 2 + (lead[1:, :-1] - lead[:-1, 1:]) ** 2
    busy = busy.sum(axis=2)
    if present.sum() > 10 * evidence.bands:
        present &= busy <= np.quantile(busy[present], _CALM_SHARE)
    return np.asarray(detail[present])


def _short_range_part(covariance: Floats, pixels: int) -> Floats:
    """An autoregression along the bands, once the few factors that defy it are taken out."""
    bands, left = len(covariance), covariance
    for _ in range(8):
        whiten = _innovations(left + _LEAST_POWER * np.eye(bands))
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
        rows[band, near] = row / np.sqrt(abs(row[-1]))
    return rows
