import numpy as np
import pytest
from planted import scene, with_noise

from hushcube.diagnosis.factors import fit_factors
from hushcube.stats.moments import Moments

CLEAN = scene(64, 64, 20)
NOISY = with_noise(CLEAN, 0.05)
MODEL = fit_factors(Moments.of(NOISY.reshape(-1, 20)))


def test_the_residual_is_that_of_a_regression_on_the_other_bands():
    loadings = MODEL.axes * MODEL.sigma[:, None]
    precision = np.linalg.inv(loadings * MODEL.strength @ loadings.T + np.diag(MODEL.sigma**2))
    expected = (NOISY - MODEL.mean) @ precision / np.sqrt(np.diag(precision))
    assert np.abs(MODEL.residual(NOISY) - expected).max() < 1e-3


def test_a_prediction_owes_little_to_its_own_sample_and_knows_its_error():
    guess, doubt = MODEL(np.moveaxis(NOISY, 2, 0))
    errors, noise = guess.T - CLEAN.reshape(-1, 20), (NOISY - CLEAN).reshape(-1, 20)
    assert abs(np.corrcoef(errors.ravel(), noise.ravel())[0, 1]) < 0.1
    assert errors.var() == pytest.approx(doubt.mean(), rel=0.5)
    assert errors.std() < 0.4 * 0.05
