import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from planted import scene, with_noise

import hushcube as hc
from hushcube.stats.moments import Moments


def planted_sigma(bands):
    return np.random.default_rng(bands).uniform(0.02, 0.1, bands)


def median_error(noisy, sigma):
    return np.median(np.abs(hc.survey(noisy).sigma / sigma - 1))


@pytest.mark.parametrize(
    "shape", [(64, 64, 10), (64, 64, 31), (50, 50, 200), (40, 40, 600), (12, 14, 300)]
)
def test_sigma_is_within_five_percent(shape):
    sigma = planted_sigma(shape[2])
    assert median_error(with_noise(scene(*shape), sigma), sigma) < 0.05


@pytest.mark.parametrize(
    ("name", "step"), [("cave/train/beads", 3), ("airborne/train/pavia_centre", 10)]
)
def test_sigma_on_ten_bands_of_a_real_scene(shared_data, name, step):
    clean = np.moveaxis(tifffile.imread(shared_data / f"{name}.tif"), 0, -1)[..., ::step][..., :10]
    sigma = planted_sigma(10)
    assert median_error(with_noise(clean / clean.max(), sigma), sigma) < 0.05


def test_constant_and_duplicate_bands():
    sigma = planted_sigma(31)
    noisy = with_noise(scene(64, 64), sigma)
    noisy[..., 3], noisy[..., 11], sigma[11] = 7, noisy[..., 10], sigma[10]
    found = hc.survey(noisy)
    assert (found.bad_bands, found.sigma[3]) == ([3], 0)
    np.testing.assert_allclose(np.delete(found.sigma, 3), np.delete(sigma, 3), rtol=0.12)


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_scattered_gaps_do_not_bias_sigma(share):
    sigma = planted_sigma(60)
    noisy = with_noise(scene(64, 64, 60), sigma)
    noisy[np.random.default_rng(5).random(noisy.shape) < share] = np.nan
    assert median_error(noisy, sigma) < 0.05


def test_a_band_with_a_picture_of_its_own_is_not_taken_for_noise():
    clean = scene(64, 64)
    clean[..., 30] = 3 * scene(64, 64, seed=9)[..., 0]
    assert hc.survey(with_noise(clean, 0.01)).sigma[30] < 0.015


@given(st.integers(0, 300), st.integers(0, 2**16))
def test_pooled_moments_equal_numpy(split, seed):
    spectra = np.random.default_rng(seed).normal(1e4, 1, (300, 4)).astype(np.float32)
    pooled = Moments.pooled([Moments.of(spectra[:split]), Moments.of(spectra[split:])])
    np.testing.assert_allclose(pooled.covariance, np.cov(spectra.T, bias=True), atol=1e-9)
    np.testing.assert_allclose(pooled.mean, spectra.mean(axis=0, dtype=float))


def test_a_streamed_survey_equals_one_in_memory(monkeypatch):
    noisy = with_noise(scene(130, 140, 20))
    whole = hc.survey(noisy)
    monkeypatch.setattr("hushcube.run.survey_room", lambda budget: 300_000)
    streamed = hc.survey(noisy)
    np.testing.assert_allclose(streamed.sigma, whole.sigma, rtol=0.02)
    np.testing.assert_allclose(streamed.moments.covariance, whole.moments.covariance, atol=1e-7)


@pytest.mark.parametrize("last", [12, 14])
def test_interpolated_bands_do_not_hide_the_noise(last):
    noisy = with_noise(scene(64, 64), 0.05)
    noisy[..., 10 : last + 1] = np.linspace(noisy[..., 10], noisy[..., last], last - 9, axis=2)
    sigma = hc.survey(noisy, repair=False).sigma
    np.testing.assert_allclose(np.delete(sigma, range(11, last)), 0.05, rtol=0.1)
    # The mean of two bands has their noise over the root of 2.
    assert (sigma[11:last] > 0.05 / np.sqrt(2)).all()


def test_little_memory_changes_nothing_in_a_scene_of_modest_size(monkeypatch):
    noisy = with_noise(scene(130, 140, 20))
    expected = hc.denoise(noisy)
    monkeypatch.setattr("hushcube.run.survey_room", lambda budget: 400_000)
    np.testing.assert_allclose(hc.denoise(noisy), expected, atol=1e-4)
