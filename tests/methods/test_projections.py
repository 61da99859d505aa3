"""svd and mnf, against NumPy and Spectral Python."""

import numpy as np
import pytest
import spectral
from scipy.ndimage import gaussian_filter

import hushcube as hc


def mixture(sigma, smooth=3.0):
    rng = np.random.default_rng(0)
    abundances = gaussian_filter(rng.normal(size=(60, 50, 4)), (smooth, smooth, 0))
    clean = (abundances / abundances.std() + 3) @ rng.normal(0, 0.2, (4, 30))
    return clean, (clean + rng.normal(0, sigma, clean.shape)).astype(np.float32)


@pytest.mark.parametrize(("options", "rank"), [({"rank": 2}, 2), ({}, 4)])
def test_svd_is_numpys_and_finds_the_planted_rank(options, rank):
    _, noisy = mixture(0.05)
    left, values, right = np.linalg.svd(noisy.reshape(-1, 30).astype(float), full_matrices=False)
    expected = (left[:, :rank] * values[:rank] @ right[:rank]).reshape(noisy.shape)
    np.testing.assert_allclose(hc.denoise(noisy, "svd", **options), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [({}, {"snr": 1}), ({"snr": 15}, {"snr": 15}), ({"components": 2}, {"num": 2})],
)
def test_mnf_is_spectral_pythons(ours, theirs):
    noisy = mixture(0.1)[1].astype(float)
    transform = spectral.mnf(spectral.calc_stats(noisy), spectral.noise_from_diffs(noisy))
    expected = transform.denoise(noisy, **theirs)
    np.testing.assert_allclose(hc.denoise(noisy, "mnf", **ours), expected, atol=1e-3)


@pytest.mark.parametrize("sigma", [0.01, 0])
def test_mnf_does_not_take_texture_for_noise(sigma):
    clean, noisy = mixture(sigma, smooth=0)
    assert np.std(hc.denoise(noisy, "mnf", snr=1) - clean) > 0.1
    assert np.std(hc.denoise(noisy, "mnf", noise="differences") - clean) < 1.01 * sigma + 1e-4
    assert np.std(hc.denoise(noisy, "mnf") - clean) < 0.4 * sigma + 1e-4
    assert np.std(hc.denoise(noisy, "mnf", noise="survey") - clean) < 0.4 * sigma + 1e-4


def test_mnf_takes_no_differences_across_missing_pixels():
    _, noisy = mixture(0.1)
    holed = noisy.copy()
    holed[:, 30:] = np.nan
    expected = hc.denoise(noisy[:, :30], "mnf", components=3)
    np.testing.assert_allclose(hc.denoise(holed, "mnf", components=3)[:, :30], expected, atol=1e-3)
