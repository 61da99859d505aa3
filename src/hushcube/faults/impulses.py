"""Dense impulses: samples that take a few stuck values, or any value, whatever the scene."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hushcube.cube import Array, Flags, Floats
from hushcube.faults.contract import Correction, Finding, Legend
from hushcube.faults.evidence import Evidence
from hushcube.faults.likelihood import BINS, MOST_SHARE, Mixture, Readings, Samples, improve, start
from hushcube.stats.limits import normal_limit

# Rarer impulses are left to `spikes`.
_LEAST_SHARE = 0.004
_FEWEST_PIXELS = 400
_PIXELS = 4000
_MOST_GAPS = 0.02
# More peaks than this are the steps of a coarse scale.
_MOST_PEAKS = 4
# A bin that holds this share of the predictions is the scene's.
_CROWDED = 0.1
# In log-likelihood for each impulse. Clipped training scenes reach a third of this.
_LEAST_GAIN = 0.12


@dataclass(frozen=True, eq=False)
class Impulses(Readings):
    def own_noise(self, sigma: Floats) -> Floats:
        sigma = sigma.copy()
        sigma[self.bands] *= np.sqrt(self.mixture.efficiency)
        return sigma

    def finding(self, legend: Legend) -> Finding:
        share = self.mixture.share
        what = f"Impulses (up to {100 * share.max():.2g} % of a band)"
        data = legend.per_band(share, self.bands)
        return Finding("impulse_share", data, what, "replaced", legend.numbers(self.bands))


def detect(evidence: Evidence) -> Correction | None:
    """A likelihood-ratio test of the mixture against clipped Gaussian noise, in each band."""
    values, limit = evidence.values, normal_limit(evidence.bands)
    if evidence.pixels < _FEWEST_PIXELS or not len(bands := _suspects(evidence, limit)):
        return None
    samples = Samples.of(evidence, evidence, bands, _PIXELS)
    plain = start(samples, values.floor[bands], values.ceiling[bands])
    _, without = improve(plain, samples, 2 + 12 * bool(values.piled[bands].any()))
    peaks = _peaks(plain, samples.read, samples.guess)
    mixture, likelihood = improve(plain._replace(peaks=peaks), samples, 10)
    # Where no value stands out, the impulses may take any.
    rest = np.flatnonzero(mixture.share < 5 * _LEAST_SHARE)
    anywhere = plain._replace(flat=plain.flat + 0.1 / BINS).only(rest)
    flat, gains = improve(anywhere, Samples._make(part[rest] for part in samples), 14)
    better = gains > likelihood[rest]
    for field, other in zip((*mixture, likelihood), (*flat, gains), strict=True):
        field[rest[better]] = other[better]
    found = (2 * (likelihood - without) > limit**2) & (mixture.share > _LEAST_SHARE)
    # A pile at a limit also fits as impulses, a little better wherever the prediction is poor.
    piled = values.piled[bands] > _LEAST_SHARE
    found &= ~piled | (likelihood - without > _LEAST_GAIN * mixture.share * samples.read.shape[1])
    found &= mixture.share < MOST_SHARE
    found &= np.sqrt(mixture.variance) > 2 * values.step[bands]
    if found.any():
        found[found] = _blind_to_the_scene(evidence, bands[found], mixture.only(found))
    if not found.any():
        return None
    first = Impulses(bands[found], ((evidence.model, mixture.only(found)),), values.clamp)
    return first.refined(evidence, 1 + (mixture.share[found].sum() > 0.01 * evidence.bands))


def _suspects(evidence: Evidence, limit: float) -> Array:
    """The bands with piled values, or whose residuals fail Jarque and Bera's test of normality."""
    errors = evidence.pick(evidence.residuals)
    errors = errors - errors.mean(axis=0)
    squares, count = errors**2, len(errors)
    power = np.maximum(squares.mean(axis=0), 1e-12)
    skew = np.mean(squares * errors, axis=0) / power**1.5 / np.sqrt(6 / count)
    tails = (np.mean(squares**2, axis=0) / power**2 - 3) / np.sqrt(24 / count)
    # Gaps are filled without noise, beside which the real samples would stand out.
    suspect = (np.hypot(skew, tails) > limit + 1) & (evidence.gap_share < _MOST_GAPS)
    suspect |= evidence.values.piled > _LEAST_SHARE
    # What adjacent pixels share both ways is a picture of the band's own.
    suspect &= evidence.coherence.min(axis=0) < 0.15
    return np.flatnonzero(suspect & ~evidence.values.coarse(evidence.model.residual_sigma))


def _peaks(mixture: Mixture, read: Floats, guess: Floats) -> Floats:
    """The share of the samples by which each bin exceeds those around it, if that is plain."""

    def histogram(values: Floats) -> Array:
        places = np.clip((values - mixture.low[:, None]) / mixture.step[:, None], 0, BINS - 1)
        return np.array([np.bincount(row, minlength=BINS) for row in places.astype(int)])

    counts = histogram(read)
    around = ndimage.median_filter(counts, (1, 13))
    # Beside far impulses, a dark band's own scene fills only a few bins.
    crowded = ndimage.maximum_filter1d(histogram(guess), 7)
    around = np.where(crowded > _CROWDED * read.shape[1], np.maximum(around, counts), around)
    peaks = counts - around > normal_limit(counts.size) * np.sqrt(around + 1) + 0.3 * around
    peaks &= np.count_nonzero(np.diff(peaks), axis=1, keepdims=True) <= 2 * _MOST_PEAKS
    # A stuck value may jitter into the next bins.
    mass = np.maximum(counts - around, 1) * ndimage.maximum_filter1d(peaks, 5) / read.shape[1]
    return np.asarray(mass / np.maximum(mass.sum(axis=1, keepdims=True) / 0.8, 1))


def _blind_to_the_scene(evidence: Evidence, bands: Array, mixture: Mixture) -> Flags:
    """Impulses fall anywhere: as often beside one another as not, and on bright as on dark ground.

    Stripes, rare materials and uneven noise also give long tails, but not these two.
    """
    probe = Impulses(bands, ((evidence.model, mixture),), None)
    sums = np.zeros((6, len(bands)))
    for tile in evidence.tiles:
        values = evidence.values.clamped(tile.values)
        guess, _ = evidence.model.predict(values, bands)
        hit = probe.weigh(values, values, evidence.model, mixture)[1] & tile.present[..., None]
        bright = (guess > evidence.model.mean[bands]) & tile.present[..., None]
        shared = hit.sum(axis=2, keepdims=True) - hit
        terms = hit, hit[1:] & hit[:-1], hit[:, 1:] & hit[:, :-1], bright, hit & bright
        sums[:5] += [np.count_nonzero(term, axis=(0, 1)) for term in terms]
        sums[5] += (hit * shared).sum(axis=(0, 1))
    hits, down, across, bright, bright_hits, shared = sums / evidence.pixels
    apart = np.maximum(down, across) < hits * (hits + 0.1 * (1 - hits))
    rates = bright_hits / (bright + 1e-9), (hits - bright_hits) / (1 - bright + 1e-9)
    even = np.minimum(*rates) > 0.3 * np.maximum(*rates)
    unrelated = shared <= 1.5 * hits * (hits.sum() - hits) + 0.05 * hits
    return np.asarray(apart & even & unrelated)
