import numpy as np
import pytest
from planted import psnr, repairs, scene, with_noise
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

import hushcube as hc

CLEAN = scene(64, 72, 36)
WHITE = np.random.default_rng(3).normal(size=CLEAN.shape)
NOISES = {
    "blurred": (gaussian_filter(WHITE, (1, 1, 0), mode="wrap"), (0.78, 0.78), None),
    "along rows": (WHITE + np.roll(WHITE, 1, axis=1), (0, 0.5), None),
    "faintly": (gaussian_filter(WHITE, (0.45, 0.45, 0), mode="wrap"), (0.17, 0.17), None),
    "binned bands": (gaussian_filter(WHITE, (0, 0, 1), mode="wrap"), None, 0.78),
    "autoregressive": (lfilter([1], [1, -0.6], WHITE, axis=2), None, 0.6),
}


@pytest.mark.parametrize("kind", NOISES)
def test_correlated_noise_is_measured_and_removed(kind):
    noise, pixels, bands = NOISES[kind]
    cube = (CLEAN + 0.05 * noise / noise.std()).astype(np.float32)
    found = hc.survey(cube)
    facts = found.as_dict()
    measured = facts["pixel_correlation"] and tuple(facts["pixel_correlation"].values())
    assert measured == pytest.approx(pixels, abs=0.05)
    assert facts["band_correlation"] == pytest.approx(bands, abs=0.05)
    assert np.median(found.sigma) == pytest.approx(0.05, rel=0.1)
    as_white = psnr(hc.denoise(cube, "nonlocal", repair=False), CLEAN)
    assert psnr(hc.denoise(cube, "nonlocal"), CLEAN) > as_white + 2


@pytest.mark.parametrize("sigma", [0, 0.01, 0.2])
def test_materials_mixed_at_random_are_not_correlated_noise(sigma):
    rng = np.random.default_rng(0)
    spectra = np.exp(-0.5 * ((np.arange(60) - np.linspace(0, 60, 12)[:, None]) / 5) ** 2)
    assert not repairs(with_noise(rng.random((64, 64, 12)) @ spectra, sigma))


def test_heavily_blurred_noise_keeps_its_level_and_passes_for_no_signal():
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(80, 80, 100)), (1.6, 1.6, 0))
    noisy = (scene(80, 80, 100) + 0.05 * noise / noise.std()).astype(np.float32)
    found = hc.survey(noisy)
    assert found.repairs == ["pixel_correlation"]
    assert np.median(found.sigma) == pytest.approx(0.05, rel=0.1)
