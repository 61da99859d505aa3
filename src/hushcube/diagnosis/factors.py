"""A quick factor model of some spectra, against which faults stand out."""

import numpy as np

from hushcube.noise.predictor import Predictor
from hushcube.stats.moments import Moments
from hushcube.stats.noise_level import estimate_sigma, noise_edge

# Steps times bands. With many bands a step is dear, and the first guess is already close.
_STEP_BUDGET = 500


def fit_factors(moments: Moments) -> Predictor:
    max_iter = max(2, min(_STEP_BUDGET // len(moments.mean), 12))
    sigma = estimate_sigma(moments.covariance, moments.pixels, max_iter)
    values, vectors = np.linalg.eigh(moments.covariance / np.outer(sigma, sigma))
    strong = values > noise_edge(len(sigma), moments.pixels)
    return Predictor(moments.mean, sigma, vectors[:, strong], values[strong] - 1, moments.pixels)
