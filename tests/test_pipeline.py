import dask.array as da
import numpy as np
import pytest
import xarray as xr
from planted import psnr, scene, with_noise

import hushcube as hc
from hushcube.errors import InputError, OptionError

CLEAN = scene()
NOISY = with_noise(CLEAN)


@pytest.mark.parametrize(
    ("given", "returned"), [("u2", "f4"), ("i8", "f4"), ("f8", "f8"), (">f4", "f4"), ("f2", "f2")]
)
def test_the_type_of_an_array(given, returned):
    result = hc.denoise((1000 + 1000 * NOISY).astype(given))
    assert result.dtype == returned
    assert psnr(result.astype(float) / 1000 - 1, CLEAN) > 32


def test_a_cube_of_integers_is_rounded_clipped_and_kept_off_nodata():
    counts = np.clip(np.rint(with_noise(CLEAN * 900 - 330, 20)), 1, 255).astype(np.uint8)
    counts[5:9, 5:9] = 0
    cube = hc.Cube(counts, nodata=0, wavelengths=np.arange(400, 710, 10))
    result, exact = hc.denoise(cube), hc.denoise(cube, dtype="float32")
    assert exact.data.max() == 255
    expected = np.where(counts == 0, 0, np.clip(np.rint(exact.data), 1, 255))
    np.testing.assert_array_equal(result.data, expected.astype(np.uint8), strict=True)
    np.testing.assert_array_equal(result.wavelengths, cube.wavelengths)
    assert result.history[-1].startswith(f"hushcube {hc.__version__} auto")


def test_nan_and_infinities_come_back_as_they_were():
    cube = NOISY.copy()
    cube[1, 2, 3], cube[4, 5], cube[7, 8, 9] = np.inf, np.nan, -np.inf
    result, missing = hc.denoise(cube), ~np.isfinite(cube)
    np.testing.assert_array_equal(result[missing], cube[missing])
    assert np.isfinite(result[~missing]).all()


def test_nan_gets_a_nodata_value_in_an_integer_result():
    cube = 1000 * NOISY
    cube[4, 5] = np.nan
    result = hc.denoise(hc.Cube(cube), dtype="int16")
    assert result.nodata == -32768
    np.testing.assert_array_equal(result.data == -32768, np.isnan(cube))


def test_fill_rebuilds_gaps_and_bad_bands_but_not_empty_pixels():
    cube = NOISY.copy()
    cube[:, 10:14, 6] = cube[0, 0] = np.nan
    cube[..., 20] = 0
    error = hc.denoise(cube, fill=True) - CLEAN
    assert np.abs(error[:, 10:14, 6]).mean() < 0.03
    assert np.abs(error[1:, :, 20]).mean() < 0.03
    assert np.isnan(error[0, 0, :20]).all()


def test_xarray_keeps_its_axis_order_coordinates_and_attributes():
    array = xr.DataArray(
        NOISY.transpose(2, 0, 1),
        dims=("band", "y", "x"),
        coords={"wavelength": ("band", np.arange(400, 710, 10)), "x": np.arange(40) * 30},
        attrs={"units": "reflectance"},
        name="scene",
    )
    xr.testing.assert_identical(
        hc.denoise(array), array.copy(data=hc.denoise(NOISY).transpose(2, 0, 1))
    )
    with pytest.raises(InputError, match="rename it"):
        hc.denoise(xr.DataArray(NOISY))


@pytest.mark.parametrize("method", ["auto", "lrta"])
def test_dask_input_gives_a_lazy_equal_result(method, tile_side):
    noisy = with_noise(scene(80, 70, 12))
    noisy[30:40, 30:40] = np.nan
    tile_side(32)
    lazy = hc.denoise(xr.DataArray(noisy, dims=("y", "x", "band")).chunk(25), method)
    assert isinstance(lazy.data, da.Array)
    np.testing.assert_allclose(lazy.compute(), hc.denoise(noisy, method), atol=1e-4)


def test_a_masked_dask_array_stays_masked():
    masked = np.ma.masked_greater(NOISY, 0.9)
    result = hc.denoise(da.from_array(masked, chunks=20)).compute()
    np.testing.assert_array_equal(result.mask, masked.mask)
    np.testing.assert_allclose(result.data, hc.denoise(masked).data, atol=1e-4)


def test_a_survey_can_be_reused():
    found = hc.survey(NOISY)
    np.testing.assert_array_equal(hc.denoise(NOISY, survey=found), hc.denoise(NOISY))
    strip = np.s_[:6, :5]
    assert psnr(hc.denoise(NOISY[strip], survey=found), CLEAN[strip]) > 30
    other = with_noise(CLEAN, seed=2)
    other[..., 4] = 0
    assert np.abs(hc.denoise(other, survey=found) - CLEAN)[..., 5:].mean() < 0.02
    with pytest.raises(InputError, match="31 bands but this cube has 30"):
        hc.denoise(NOISY[..., 1:], survey=found)


def test_tiles_without_data_are_not_filtered(tile_side, monkeypatch):
    from hushcube.methods.projection import Projection

    seen = []
    monkeypatch.setattr(Projection, "__call__", lambda self, tile: seen.append(tile.shape) or tile)
    cube = with_noise(scene(64, 64, 8))
    cube[:, 32:] = np.nan
    tile_side(32)
    hc.denoise(cube, "svd")
    assert seen == [(32, 32, 8)] * 2


@pytest.mark.parametrize(
    ("cube", "options", "error", "message"),
    [
        (NOISY[..., 0], {}, InputError, "rows, cols, bands"),
        (NOISY[..., :1], {}, InputError, "2-D image"),
        (NOISY.astype(complex), {}, InputError, "real numbers"),
        ("scene.hdr", {}, InputError, "hushcube.read"),
        (NOISY, {"sigma": -1}, OptionError, "above 0"),
        (NOISY, {"sigma": [1, 2]}, OptionError, "each of 31 bands"),
        (NOISY, {"keep": [1, 2]}, OptionError, "shape"),
        (NOISY, {"ranks": (2, 2)}, OptionError, "auto has no option"),
    ],
)
def test_bad_input_names_its_cause(cube, options, error, message):
    with pytest.raises(error, match=message):
        hc.denoise(cube, **options)


def test_a_reused_survey_does_not_erase_new_materials():
    other = scene(seed=5)
    noisy = with_noise(other, seed=2)
    reused = hc.denoise(noisy, survey=hc.survey(NOISY))
    assert psnr(reused, other) > psnr(hc.denoise(noisy), other) - 1


def test_a_narrow_signature_is_kept_although_it_looks_like_an_impulse():
    cube = NOISY.copy()
    cube[::9, ::9, 12] += 5
    result = hc.denoise(cube, keep=np.eye(31)[12])
    np.testing.assert_allclose(result[..., 12], cube[..., 12], atol=1e-4)


def test_a_written_xarray_keeps_its_wavelengths_and_fill(tmp_path):
    wavelength = ("band", np.arange(400, 710, 10), {"units": "nm"})
    array = xr.DataArray(NOISY, dims=("y", "x", "band"), attrs={"_FillValue": -9999})
    hc.write(tmp_path / "out.hdr", array.assign_coords(wavelength=wavelength).T)
    cube = hc.read(tmp_path / "out.hdr")
    assert (cube.shape, cube.nodata, cube.wavelength_units) == ((48, 40, 31), -9999, "nm")
    assert cube.wavelengths[-1] == 700


def test_a_type_that_loses_the_values_is_warned_of(caplog):
    hc.denoise(NOISY, "svd", dtype="int16")
    assert "not rescaled" in caplog.text
