import numpy as np
import pytest
from planted import scene, with_noise

import hushcube as hc
from hushcube.scene.lines import without_thin_lines

CLEAN = scene(48, 56, 24)
NOISY = with_noise(CLEAN, 0.03)


def error(cube, places):
    return np.sqrt(np.mean((hc.denoise(cube, "nonlocal") - CLEAN)[places] ** 2))


@pytest.mark.parametrize("value", [0, 0.5, 1])
@pytest.mark.parametrize("jitter", [0, 0.003])
def test_dead_and_stuck_lines_are_named_and_rebuilt(value, jitter):
    dead = np.zeros(CLEAN.shape, bool)
    dead[:, [0, 7, 8, 9, 30], 5] = dead[20, :, 13] = True
    cube = np.where(dead, with_noise(np.full(CLEAN.shape, value), jitter, seed=5), NOISY)
    assert hc.survey(cube).as_dict()["dead_lines"] == [
        {"along": "columns", "band": 5, "lines": [0, 7, 8, 9, 30]},
        {"along": "rows", "band": 13, "lines": [20]},
    ]
    assert error(cube, dead) < 0.012


def test_a_column_that_is_dead_in_every_band_comes_from_its_neighbours():
    cube = NOISY.copy()
    cube[:, 22] = 0
    assert error(cube, np.s_[:, 22]) < 0.015


def test_dead_pixels_are_rebuilt_and_a_saturated_one_stays():
    cube, dead = NOISY.copy(), np.s_[[5, 17, 40], [9, 33, 2]]
    cube[dead], cube[30, 30] = 0, 1.5
    assert hc.survey(cube).as_dict()["dead_pixel_share"] == pytest.approx(3 / 48 / 56)
    assert error(cube, dead) < 0.02
    assert hc.denoise(cube, "nonlocal")[30, 30].mean() == pytest.approx(1.5, abs=0.03)


def test_a_line_painted_without_noise_is_not_dead():
    cube = NOISY.copy()
    cube[:, 22] = np.linspace(0.1, 0.9, 24)
    assert not hc.survey(cube).as_dict()["dead_lines"]


def test_calm_lines_of_a_coarsely_quantised_band_are_not_dead():
    counts = (NOISY * 200).round()
    counts[..., 3] = np.random.default_rng(0).random((48, 56)) < 0.03
    assert not hc.survey(counts).as_dict()["dead_lines"]


def test_only_thin_lines_between_data_stop_being_fill():
    fill = np.zeros((6, 30), bool)
    fill[0] = fill[:, :2] = fill[:, 10:20] = True
    lined = fill.copy()
    lined[:, 5] = lined[3] = True
    assert np.array_equal(without_thin_lines(lined)[:, 6:], fill[:, 6:])
    assert not without_thin_lines(lined)[[1, 2, 4, 5], 5].any()
