"""Roots and iterated axes, against NumPy on the square matrix."""

import numpy as np
import pytest

from hushcube.stats.covariance import in_units, is_root, outside, square, strong_axes, twins
from hushcube.stats.moments import Moments
from hushcube.stats.noise_level import estimate_sigma, noise_edge


def spectra(pixels, bands, strengths=(1e8, 1e3, 50, 50, 6)):
    rng = np.random.default_rng(bands)
    axes = np.linalg.qr(rng.normal(size=(bands, len(strengths))))[0]
    signal = rng.normal(size=(pixels, len(strengths))) * np.sqrt(strengths) @ axes.T
    return signal + rng.normal(size=(pixels, bands))


@pytest.mark.parametrize(
    ("pixels", "bands"), [(900, 40), (300, 200), (60, 200), (1000, 900), (800, 1000)]
)
def test_strong_axes_are_numpys(pixels, bands):
    values = spectra(pixels, bands)
    expected, axes = np.linalg.eigh(np.cov(values.T, bias=True))
    edge, scatter = noise_edge(bands, pixels, 3), Moments.of(values).scatter
    assert is_root(scatter) == (pixels < bands)
    for covariance in (scatter, square(scatter)):
        found, vectors = strong_axes(covariance, edge)
        np.testing.assert_allclose(found, expected[expected > edge][::-1], rtol=1e-3)
        np.testing.assert_allclose(
            abs(np.sum(vectors * axes[:, : -len(found) - 1 : -1], 0)), 1, 0.01
        )
        rest = strong_axes(outside(covariance, vectors[:, :2]), edge)[0]
        np.testing.assert_allclose(rest, found[2:], rtol=1e-3)


def test_a_matrix_of_many_strong_axes_gives_them_all():
    assert len(strong_axes(np.diag(np.arange(1.0, 701)), 200.5)[0]) == 500


def test_a_root_pools_and_gives_the_noise_as_its_square_does():
    values = spectra(90, 120) * np.linspace(1, 3, 120)
    for count in (90, 60):
        pooled = Moments.pooled(map(Moments.of, np.split(values[:count], [0, 25, 40])))
        np.testing.assert_allclose(
            pooled.covariance, np.cov(values[:count].T, bias=True), atol=1e-6
        )
    sigma = estimate_sigma(pooled.scatter, 60)
    np.testing.assert_allclose(sigma, estimate_sigma(pooled.covariance, 60), rtol=1e-5)
    units = np.outer(sigma, sigma)
    np.testing.assert_allclose(square(in_units(pooled.scatter, sigma)), pooled.covariance / units)


@pytest.mark.parametrize("pixels", [30, 400])
def test_copies_of_bands_are_found_whatever_their_scale(pixels):
    values, expected = spectra(pixels, 50), np.arange(50)
    values[:, [7, 31, 44]] = values[:, [3, 3, 20]] * [1, -2.5, 1e3] + 9
    expected[[7, 31, 44]] = 3, 3, 20
    np.testing.assert_array_equal(twins(Moments.of(values).scatter), expected)
