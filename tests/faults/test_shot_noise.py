import numpy as np
import pytest
from planted import psnr, scene, with_noise

import hushcube as hc

LIGHT = np.clip(np.linspace(-0.4, 1.4, 80), 0.02, 1.4)[:, None]
CLEAN = (scene(72, 80, 30) * LIGHT).astype(np.float32)


def counted(photons, read_noise):
    counts = np.random.default_rng(0).poisson(CLEAN * photons)
    return with_noise(counts / photons, read_noise)


@pytest.mark.parametrize("pedestal", [0, 2])
def test_gain_and_offset_of_either_sign_are_estimated(pedestal):
    found = hc.survey(counted(100, 0.02) + pedestal).as_dict()["signal_dependent_noise"]
    assert np.median(found["gain"]) == pytest.approx(0.01, rel=0.12)
    assert np.median(found["offset"]) == pytest.approx(0.02**2 - 0.01 * pedestal, rel=0.15)


@pytest.mark.parametrize(("photons", "read_noise"), [(20, 0), (50, 0.02)])
def test_it_pays_and_dark_areas_get_no_bias(photons, read_noise):
    cube = counted(photons, read_noise)
    result = hc.denoise(cube, "nonlocal")
    assert psnr(result, CLEAN) > psnr(hc.denoise(cube, "nonlocal", repair=False), CLEAN) + 0.5
    assert abs(np.mean((result - CLEAN)[:, :14])) < 0.03 / photons
    assert not any(hc.survey(cube).as_dict()["impulse_share"])


def test_half_a_photon_a_sample_gains_18_decibels():
    cube = counted(1.5, 0)
    assert psnr(hc.denoise(cube, "nonlocal"), CLEAN) > psnr(cube, CLEAN) + 18


def test_photons_in_a_mostly_dark_scene_follow_the_law_of_counts():
    lit = scene(96, 96, 30) * np.where(np.arange(96) < 20, 4, 0.1)[:, None]
    found = hc.survey(np.random.default_rng(0).poisson(lit).astype("u2")).as_dict()
    assert np.median(found["signal_dependent_noise"]["gain"]) == pytest.approx(1, abs=0.1)
    assert np.abs(found["signal_dependent_noise"]["offset"]).max() < 0.01
    assert found["uneven_noise"] is None
