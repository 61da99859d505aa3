"""The factor model's predictions, against the Gaussian formulas written out."""

import numpy as np
import pytest
from planted import scene
from scipy import ndimage

from hushcube.stats.factors import FactorModel
from hushcube.stats.neighbours import steadied

NOISY = (scene(40, 30, 20) + np.random.default_rng(0).normal(0, 0.02, (40, 30, 20))).astype("f4")
MODEL = FactorModel.fit(NOISY.reshape(-1, 20))


def test_residuals_are_those_of_regressing_each_band_on_the_others():
    precision = np.linalg.inv(MODEL.covariance)
    scale = np.sqrt(np.diag(precision))
    expected = (NOISY - MODEL.mean) @ precision / scale
    some, others = np.array([3, 4, 11]), np.array([4, 19])
    np.testing.assert_allclose(MODEL.residual(NOISY), expected, atol=2e-3)
    np.testing.assert_allclose(MODEL.residual(NOISY, some), expected[..., some], atol=2e-3)
    correlation = (precision / np.outer(scale, scale))[np.ix_(some, others)]
    np.testing.assert_allclose(MODEL.residual_correlation(some, others), correlation, atol=1e-4)


@pytest.mark.parametrize("shape", [(9, 7, 3), (1, 5, 2), (6, 1, 1), (2, 2, 4), (4, 4, 0)])
def test_scores_are_steadied_as_scipys_box_filter_would(shape):
    rng = np.random.default_rng(1)
    scores, shrink = 3 * rng.standard_normal(shape, "f4"), rng.random(shape[2], "f4") / 8

    def box(images):
        return ndimage.convolve(images, np.ones((3, 3, 1)), mode="mirror")

    around = (box(scores) - scores) * shrink
    trust = 1 - 1 / np.maximum(box((scores - around) ** 2) / 9, 1 + shrink)
    for top, bottom in ((0, shape[0]), (shape[0] // 2, shape[0] // 2 + 1)):
        found = steadied(scores, shrink, top, bottom)
        for own, expected in zip(found, (around + trust * (scores - around), trust), strict=True):
            np.testing.assert_allclose(own.ravel(), expected[top:bottom].ravel(), atol=1e-5)


def test_a_regressed_band_is_the_gaussian_conditional_mean():
    bands, precision = np.array([3, 11]), np.linalg.inv(MODEL.covariance)
    guess, doubt = MODEL.regressed(NOISY, bands)
    expected = NOISY - (NOISY - MODEL.mean) @ precision / np.diag(precision)
    np.testing.assert_allclose(guess, expected[..., bands], atol=1e-4)
    variance = 1 / np.diag(precision) - MODEL.sigma**2
    np.testing.assert_allclose(doubt[5, 7], variance[bands], rtol=1e-2)
