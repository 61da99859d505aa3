"""Noise that adjacent bands share, as after binning or smoothing the spectra."""

from dataclasses import dataclass

import numpy as np

from hushcube.cube import Floats
from hushcube.faults.contract import Correction, Finding, Legend
from hushcube.faults.evidence import Evidence
from hushcube.scene.tiles import Tile
from hushcube.stats.moments import Moments
from hushcube.stats.noise_level import noise_edge

_FEWEST_BANDS = 12
_LEAST_CORRELATION = 0.05
# The longest autoregression along the bands.
_ORDER = 16
# Smoothing leaves some directions without noise, and float32 must not be asked to whiten those.
_LEAST_POWER = 1e-4
_CALM_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class BandCorrelation(Correction):
    """``(spectra - mean) @ whiten`` has independent noise, and ``colour`` undoes it."""

    mean: Floats
    whiten: Floats
    colour: Floats
    # Typically, between adjacent bands.
    correlation: float

    def apply(self, tile: Tile) -> Tile:
        def times(values: Floats, matrix: Floats) -> Floats:
            return np.asarray(values.reshape(-1, len(matrix)) @ matrix).reshape(values.shape)

        white = times(tile.values - self.mean, self.whiten)
        return tile.transformed(white, lambda values: times(values, self.colour) + self.mean)

    def finding(self, legend: Legend) -> Finding:
        sentence = f"Adjacent bands share noise (correlation {self.correlation:.2f})"
        return Finding("band_correlation", self.correlation, f"{sentence}: whitened for filtering.")


def detect(evidence: Evidence) -> Correction | None:
    """Noise that bands share passes for many factors, but ones without spatial structure."""
    model, bands = evidence.model, evidence.bands
    many = max(bands / 16, 4)
    if (
        bands < _FEWEST_BANDS
        or len(model.strength) < many
        or min(evidence.tiles[0].window.shape) < 4
    ):
        return None
    products = np.zeros((3, len(model.strength)))
    for tile in evidence.tiles:
        scores = model.scores(tile.values) * tile.present[..., None]
        pairs = (scores, scores), (scores[1:], scores[:-1]), (scores[:, 1:], scores[:, :-1])
        products += [np.einsum("ijk,ijk->k", *pair) for pair in pairs]
    structure = np.abs(products[1:]).max(axis=0) / (products[0] + 1e-30)
    grainy = structure < 0.3 * model.strength / (model.strength + 1)
    # Where no factor has any, the pixels are a list of spectra, and this tells nothing.
    if np.count_nonzero(grainy) < many or structure.max() < 0.2:
        return None
    fine = Moments.pooled(Moments.of(_calm_detail(tile, evidence)) for tile in evidence.tiles)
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
    values, vectors = np.linalg.eigh(noise)
    roots = np.sqrt(np.maximum(values, _LEAST_POWER))
    # The symmetric root, which keeps each band's values in and around that band.
    whiten, colour = (
        ((vectors * root) @ vectors.T * scale / scale[:, None]).astype(np.float32)
        for root in (1 / roots, roots)
    )
    return BandCorrelation(model.mean, whiten, colour, adjacent)


def _calm_detail(tile: Tile, evidence: Evidence) -> Floats:
    """The finest diagonal detail, which holds all of the noise, where it holds the least scene."""
    detail = np.diff(np.diff(evidence.values.fenced(tile.values), axis=0), axis=1)
    present = tile.present[1:] & tile.present[:-1]
    present = present[:, 1:] & present[:, :-1]
    lead = evidence.model.scores(tile.values)[..., :3]
    # The other two coefficients have noise of their own, so choosing by them biases nothing.
    busy = (lead[1:, 1:] - lead[:-1, :-1]) ** 2 + (lead[1:, :-1] - lead[:-1, 1:]) ** 2
    busy = busy.sum(axis=2)
    if present.sum() > 10 * evidence.bands:
        present &= busy <= np.quantile(busy[present], _CALM_SHARE)
    return np.asarray(detail[present])


def _short_range_part(covariance: Floats, pixels: int) -> Floats:
    """An autoregression along the bands, once the few factors that defy it are taken out."""
    bands, left = len(covariance), covariance
    longest = int(np.clip(min(bands // 6, pixels // 40), 2, _ORDER))
    # A short one first, since a long one would take the scene's smooth factors for noise.
    for order in [min(2, longest)] * 3 + [min(6, longest)] * 3 + [longest] * 2:
        whiten = _innovations(left + 1e-6 * np.eye(bands), order)
        colour = np.linalg.inv(whiten)
        values, vectors = np.linalg.eigh(whiten @ covariance @ whiten.T)
        strong = values > noise_edge(bands, pixels)
        factors = colour @ vectors[:, strong] * np.sqrt(values[strong] - 1)
        left = covariance - factors @ factors.T
    noise: Floats = colour @ colour.T
    return noise


def _innovations(covariance: Floats, order: int) -> Floats:
    """Rows that take from each band what the few before it predict, and leave unit variance."""
    rows = np.zeros(covariance.shape)
    for band in range(len(covariance)):
        near = slice(max(band - order, 0), band + 1)
        row = np.linalg.inv(covariance[near, near])[-1]
        rows[band, near] = row / np.sqrt(abs(row[-1]))
    return rows
