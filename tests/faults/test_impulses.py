import numpy as np
import pytest
from planted import psnr, repairs, scene, with_noise

import hushcube as hc

CLEAN = scene(72, 72, 30)
NOISY = with_noise(CLEAN, 0.04)
BANDS = np.arange(30)


def hit(cube, shares, kind="saturated", seed=0):
    rng = np.random.default_rng(seed)
    values = rng.random(cube.shape)
    if kind != "random":
        values = values.round() + rng.normal(0, 0.003 * (kind == "jittered"), cube.shape)
    return np.where(rng.random(cube.shape) < shares, values, cube).astype(np.float32)


@pytest.mark.parametrize(("kind", "most"), [("saturated", 0.7), ("jittered", 0.7), ("random", 0.3)])
def test_dense_impulses_are_counted_and_cost_little(kind, most):
    shares = np.zeros(30)
    shares[1::3] = np.linspace(0.05, most, 10)
    cube = hit(NOISY, shares, kind)
    found = hc.survey(cube)
    np.testing.assert_allclose(found.as_dict()["impulse_share"], shares, atol=0.025)
    assert found.sigma == pytest.approx(0.04, rel=0.15)
    without = psnr(hc.denoise(NOISY, "nonlocal"), CLEAN)
    assert psnr(hc.denoise(cube, "nonlocal"), CLEAN) > without - (2 if kind == "jittered" else 1.3)


def test_impulses_in_every_band():
    without = psnr(hc.denoise(NOISY, "nonlocal"), CLEAN)
    assert psnr(hc.denoise(hit(NOISY, 0.2), "nonlocal"), CLEAN) > without - 1.5


def test_rare_impulses_go_one_by_one():
    cube = hit(NOISY, 0.002)
    repaired = hc.denoise(cube, "nonlocal", strength=0)
    assert np.abs(repaired - CLEAN)[cube != NOISY].mean() < 0.03
    assert np.mean((abs(repaired - cube) > 1e-5) & (cube == NOISY)) < 2e-4


@pytest.mark.parametrize("value", [3, 5000, -1e9])
def test_one_wild_sample_goes_and_harms_nothing(value):
    cube = NOISY.copy()
    cube[5, 5, 20] = value
    assert np.abs(hc.denoise(cube, "nonlocal") - hc.denoise(NOISY, "nonlocal")).max() < 0.03


def test_a_few_targets_of_one_band_are_not_spikes():
    cube = NOISY.copy()
    cube[np.arange(5, 72, 7), np.arange(5, 72, 7) * 3 % 72, 20] -= 12 * 0.04
    assert not repairs(cube)


@pytest.mark.parametrize("shares", [0.002, 0.3 * (BANDS % 3 == 0)], ids=["rare", "dense"])
def test_objects_and_spectral_features_stay_among_impulses(shares):
    signal = np.zeros(CLEAN.shape, np.float32)
    dip = np.exp(-0.5 * ((BANDS - 15) / 2) ** 2)
    signal[6::12, 20] = -12 * 0.04 * dip / np.linalg.norm(dip)
    signal[6::12, 50] = 0.4
    change = hc.denoise(hit(NOISY + signal, shares), "nonlocal")
    change -= hc.denoise(hit(NOISY, shares), "nonlocal")
    for col in (20, 50):
        assert np.vdot(change[:, col], signal[:, col]) > 0.85 * np.sum(signal[:, col] ** 2)


def test_saturated_highlights_and_clipped_shadows_are_not_impulses():
    low, high = np.quantile(CLEAN, [0.05, 0.95])
    assert not any(hc.survey(np.clip(NOISY, low, high)).as_dict()["impulse_share"])


@pytest.mark.parametrize("seed", range(4))
def test_regions_of_a_rare_colour_in_three_bands_are_not_impulses(seed):
    assert not repairs(with_noise(scene(48, 40, 3, seed=seed), 0.02))


def test_cosmic_rays_go_and_an_emitter_that_recurs_stays():
    rng, clean = np.random.default_rng(0), scene(40, 40, 200)
    rays, emitters = np.zeros((2, *clean.shape), np.float32)
    for row, col, band in zip(*rng.integers(0, 40, (2, 30)), rng.integers(0, 90, 30), strict=True):
        rays[row, col, band : band + rng.integers(1, 5)] = rng.uniform(0.5, 3)
    emitters[3::8, rng.permutation(40)[:1].item() :: 9, 150:152] = 0.6
    emitters[5::8, 2::9, 150:152] = 0.6
    added = hc.denoise(with_noise(clean + rays + emitters, 0.02), "nonlocal") - clean
    assert added[rays > 0].max() < 0.1
    assert added[emitters > 0].min() > 0.5


@pytest.mark.parametrize("height", [0.3, 30])
def test_a_small_spot_in_one_band_stays(height):
    cube = NOISY.copy()
    cube[30:33, 30:33, 15] += height
    assert (
        np.mean(hc.denoise(cube, "nonlocal")[30:33, 30:33, 15] - CLEAN[30:33, 30:33, 15])
        > 0.9 * height
    )


@pytest.mark.parametrize("stuck", [8000, 65535])
def test_far_impulses_in_a_dark_band_go(stuck):
    clean = scene(96, 96, 30) * np.where(np.arange(30) < 20, 5000, 300)
    noisy, bands = with_noise(clean, 20), [5, 22, 27]
    for band in bands:
        noisy[..., band][np.random.default_rng(band).random((96, 96)) < 0.01] = stuck
    assert np.std((hc.denoise(noisy, "nonlocal") - clean)[..., bands], axis=(0, 1)).max() < 12
