import numpy as np
import pytest
from planted import scene, with_noise

import hushcube as hc

NOISY = with_noise(scene())
CORNER = np.add.outer(np.arange(48), np.arange(40)) < 14


@pytest.mark.parametrize("fill", [0, -9999, -0.9999 * np.linspace(1, 1.1, 31)])
def test_undeclared_fill_is_reported_and_treated_as_if_declared(fill):
    filled, declared = NOISY.copy(), NOISY.copy()
    filled[CORNER], declared[CORNER] = fill, np.nan
    filled[..., 5] = declared[..., 5] = -32768
    found = hc.survey(filled)
    assert found.bad_bands == [5]
    assert "105 pixels of undeclared fill" in " ".join(found.notes())
    result = hc.denoise(filled)
    np.testing.assert_array_equal(result[CORNER], filled[CORNER])
    np.testing.assert_array_equal(result[~CORNER], hc.denoise(declared)[~CORNER])


def test_a_flat_region_inside_the_scene_is_not_fill():
    cube = NOISY.copy()
    cube[20:25, 20:25] = 1
    assert hc.survey(cube).as_dict()["undeclared_fill_pixels"] == 0


def test_a_band_of_pure_noise_is_not_a_bad_band():
    cube = NOISY.copy()
    cube[..., 8] = np.random.default_rng(0).normal(0, 50, (48, 40))
    assert hc.survey(cube).bad_bands == []


def test_nodata_is_compared_in_the_stored_type():
    cube = NOISY.copy()
    cube[3, 4, 5] = cube[..., 9] = -0.01
    result = hc.denoise(hc.Cube(cube, nodata=-0.01)).data
    np.testing.assert_array_equal(result == np.float32(-0.01), cube == np.float32(-0.01))


@pytest.mark.parametrize("value", [np.nan, 7.0])
def test_a_cube_with_nothing_in_it_comes_back(value):
    cube = np.full((6, 5, 4), value)
    np.testing.assert_array_equal(hc.denoise(cube), cube)


@pytest.mark.parametrize("method", ["auto", "pca-cp"])
@pytest.mark.parametrize("value", [-9999, np.finfo("f4").min, 9.96921e36])
def test_a_customary_fill_value_inside_the_scene_is_missing(method, value):
    filled, declared = NOISY.copy(), NOISY.copy()
    filled[5, 5] = filled[20, 9, 30] = value
    declared[filled != NOISY] = np.nan
    expected = np.where(filled != NOISY, filled, hc.denoise(declared, method))
    np.testing.assert_array_equal(hc.denoise(filled, method), expected)
    assert "Taken for missing" in hc.survey(filled).notes()[0]


def test_a_customary_value_among_its_like_is_data():
    counts = np.rint(1000 * NOISY)
    assert hc.survey(counts - counts.min() - 999).as_dict()["undeclared_fill_values"] == []


def test_a_nearly_empty_band_is_left_alone():
    cube = NOISY.copy()
    cube[1:, :, 7] = cube[0, 2:, 7] = np.nan
    result = hc.denoise(cube)
    np.testing.assert_array_equal(result[..., 7], cube[..., 7])
    np.testing.assert_array_equal(np.delete(result, 7, 2), hc.denoise(np.delete(cube, 7, 2)))
