"""Noise that a floor or a ceiling has clipped, which biases every mean near it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hushcube.faults.contract import Correction, Finding, Legend
from hushcube.faults.evidence import Evidence
from hushcube.faults.likelihood import Readings, Samples, improve, start

# With less of a band clipped, its error changes by under 0.02 dB.
_LEAST_SHARE = 0.005
_FEWEST_PIXELS = 400
# With fewer bands, nothing predicts what lies past the limit.
_FEWEST_BANDS = 6
_PIXELS = 4000


@dataclass(frozen=True, eq=False)
class Clipping(Readings):
    def finding(self, legend: Legend) -> Finding:
        what, bands = "Samples clipped at a floor or a ceiling", legend.numbers(self.bands)
        return Finding("clipped_bands", bands, what, "the bias of that undone", bands)


def detect(evidence: Evidence) -> Correction | None:
    """A censored regression (Tobin 1958) of each piled band, kept where it explains the pile."""
    values = evidence.values
    # Bands that an earlier correction has read anew no longer sit on their limits.
    piled = np.mean((evidence.glance == values.floor) | (evidence.glance == values.ceiling), axis=0)
    coarse = values.coarse(evidence.model.residual_sigma)
    bands = np.flatnonzero((piled > _LEAST_SHARE) & ~coarse & (not evidence.photon_counts))
    if not len(bands) or evidence.pixels < _FEWEST_PIXELS or evidence.bands < _FEWEST_BANDS:
        return None
    samples = Samples.of(evidence, evidence, bands, _PIXELS)
    fit, _ = improve(start(samples, values.floor[bands], values.ceiling[bands]), samples, 12)
    mean = fit.intercept[:, None] + fit.slope[:, None] * samples.guess
    deviation = np.sqrt(fit.variance[:, None] + samples.doubt)
    # Counts pile up at 0 too, but their noise shrinks there: they stay nearer the floor than
    # clipped noise would.
    below = (fit.floor[:, None].clip(-1e30) - mean) / deviation
    near = below > -1
    expected = np.exp(-0.5 * below.clip(-9, 9) ** 2) * 0.3989 - below * special.ndtr(-below)
    seen = (samples.read - fit.floor[:, None].clip(-1e30)) / deviation
    squares = [
        np.sum(np.where(near, term, 0), axis=1)
        for term in (
            np.square(seen.clip(0, 9)),
            special.ndtr(-below) - below.clip(-9, 9) * expected.clip(0, 9),
        )
    ]
    fits = (squares[0] > 0.6 * squares[1]) | (near.sum(axis=1) == 0)
    # A lone band that is mostly noise is a product's artefact, seldom Gaussian: it keeps its mean.
    fits &= (mean.var(axis=1) > 2 * fit.variance) | (len(bands) > evidence.bands / 4)
    if not fits.any():
        return None
    first = Clipping(bands[fits], ((evidence.model, fit.only(fits)),), values.clamp)
    return first.refined(evidence, 1)
