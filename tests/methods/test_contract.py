"""What every row of the method table promises."""

import pickle

import numpy as np
import pytest
from planted import psnr, scene, with_noise

import hushcube as hc
from hushcube.estimation import estimate
from hushcube.methods.options import options_of
from hushcube.methods.table import METHODS

# `network` cannot run without weights; it has test_network.py.
BLIND = [method for method in METHODS if method.name != "network"]
every_method = pytest.mark.parametrize("method", BLIND, ids=lambda method: method.name)

CLEAN = scene()
NOISY = with_noise(CLEAN)


@every_method
def test_gains_four_decibels_with_no_options_and_repeats_exactly(method):
    before = NOISY.copy()
    result = hc.denoise(NOISY, method.name)
    assert psnr(result, CLEAN) > psnr(NOISY, CLEAN) + 4
    np.testing.assert_array_equal(NOISY, before)
    np.testing.assert_array_equal(hc.denoise(NOISY, method.name), result)


@every_method
def test_the_plan_pickles_and_takes_read_only_tiles_of_any_size(method):
    plan = method.plan(estimate(hc.Cube(NOISY)).statistics)
    twin = pickle.loads(pickle.dumps(plan))
    for rows, cols in [(1, 1), (2, 40), (13, 7)]:
        tile = NOISY[:rows, :cols].copy()
        tile.flags.writeable = False
        result = plan(tile)
        assert (result.shape, result.dtype) == (tile.shape, np.float32)
        assert np.isfinite(result).all()
        np.testing.assert_array_equal(twin(tile), result)


@every_method
def test_missing_samples_come_back_and_their_values_change_nothing(method):
    mask = np.zeros(NOISY.shape, bool)
    mask[10:20, 5:15] = mask[30, :, 7] = mask[..., 20] = True
    first, second = (
        hc.denoise(np.ma.MaskedArray(np.where(mask, hidden, NOISY), mask), method.name)
        for hidden in (np.float32(-9999), np.float32(3e38))
    )
    np.testing.assert_array_equal(first.mask, mask)
    np.testing.assert_array_equal(first.data[mask], -9999)
    np.testing.assert_array_equal(first.data[~mask], second.data[~mask])
    assert np.sqrt(np.mean((first.data - CLEAN)[~mask] ** 2)) < 0.07


@every_method
def test_tiled_is_as_good_as_untiled(method, tile_side):
    clean = scene(128, 96, 16)
    noisy = with_noise(clean)
    whole = hc.denoise(noisy, method.name)
    tile_side(64)
    tiled = hc.denoise(noisy, method.name)
    is_global = method.footprint.halo is None
    assert psnr(tiled, clean) > psnr(whole, clean) - (1.5 if is_global else 0.05)
    steps = np.abs(np.diff(tiled - clean, axis=0)).mean(axis=(1, 2))
    assert steps[63] < 1.25 * np.median(steps)


@every_method
@pytest.mark.parametrize("shape", [(1, 1, 5), (1, 60, 12), (5, 3, 40), (24, 20, 3), (9, 9, 2)])
def test_tiny_cubes_come_to_no_harm(method, shape):
    noisy = with_noise(scene(*shape), 0.05)
    result = hc.denoise(noisy, method.name)
    assert result.shape == shape
    assert np.sqrt(np.mean((result - noisy) ** 2)) < 0.15


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_every_option_has_help(method):
    assert [option.name for option in options_of(method).values() if not option.help] == []
