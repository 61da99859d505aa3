"""To a DataArray and back, against rioxarray and GDAL."""

from dataclasses import fields, replace

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray
from formats.builders import GRID, UTM_32N, save_tiff

import hushcube as hc
from hushcube.errors import OutputError
from hushcube.formats.raw import RawRaster

pytestmark = [
    pytest.mark.filterwarnings("ignore:numpy.ndarray size changed"),
    pytest.mark.filterwarnings("ignore:Use `@` matmul"),
]


def rotate(scene):
    scene.write_text(scene.read_text().replace("=Meters", "=Meters, rotation=25"))


def test_it_is_lazy_and_rioxarray_sees_the_map(scene, samples, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(RawRaster, "fill", None)
        array = hc.read(scene).to_xarray()
    np.testing.assert_array_equal(array, samples, strict=True)
    assert (array.dims, array.wavelength[1], array.rio.nodata) == (("y", "x", "band"), 500, -9999)
    with rasterio.open(scene.with_suffix(".img")) as image:
        assert (array.rio.crs, array.rio.transform()) == (image.crs, image.transform)


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("through_a_file", [False, True])
def test_everything_comes_back(scene, samples, rotated, through_a_file):
    if rotated:
        rotate(scene)
    cube = replace(hc.read(scene), history=("one", "two"), band_attributes={"chip": tuple("aabb")})
    cube = replace(cube, attributes={**cube.attributes, "scale_factor": "as a tag"})
    array = cube.to_xarray()
    if through_a_file:
        array.to_netcdf(scene.with_name("a.nc"))
        array = xarray.load_dataarray(scene.with_name("a.nc"), mask_and_scale=False)
    hc.write(scene.with_name("back.zarr"), array.transpose("band", "x", "y"))
    back = hc.read(scene.with_name("back.zarr"))
    for field in fields(cube):
        if field.name != "source":
            np.testing.assert_array_equal(getattr(back, field.name), getattr(cube, field.name))


@pytest.mark.parametrize("rotated", [False, True])
def test_the_map_and_the_lists_follow_a_selection(scene, samples, rotated):
    if rotated:
        rotate(scene)
    part = hc.read(scene).to_xarray().isel(y=slice(4, None, -2), x=slice(3, 6), band=[3, 1])
    hc.write(scene.with_name("a.tif"), part)
    with (
        rasterio.open(scene.with_suffix(".img")) as whole,
        rasterio.open(scene.with_name("a.tif")) as image,
    ):
        np.testing.assert_allclose(image.xy(1, 2), whole.xy(2, 5), rtol=0, atol=1e-6)
        assert image.read()[:, 1, 2].tolist() == samples[2, 5, [3, 1]].tolist()
        assert (image.crs, image.descriptions) == (whole.crs, ("far", "green"))
        assert (image.scales, image.tags(1)["wavelength"]) == ((0.25, 0.5), "1700.25")


@pytest.mark.filterwarnings("ignore:Scales differ")
@pytest.mark.parametrize("scales", [(0.5,) * 4, (1, 2, 3, 4)])
def test_what_rioxarray_opens_keeps_its_map_and_scale(tmp_path, samples, scales):
    with rasterio.open(save_tiff(tmp_path / "a.tif", samples, nodata=1), "r+") as image:
        image.scales, image.descriptions = scales, tuple("abcd")
    with rioxarray.open_rasterio(tmp_path / "a.tif") as array:
        hc.write(tmp_path / "b.tif", array[1:, 2:])
        with pytest.raises(OutputError, match="input"):
            hc.write(tmp_path / "a.tif", array, overwrite=True)
    with rasterio.open(tmp_path / "b.tif") as image:
        assert (image.crs.to_epsg(), image.xy(0, 0)) == (UTM_32N, (GRID[2] + 15, GRID[5] - 75))
        assert (image.scales, image.nodata, image.descriptions) == (scales[1:], 1, tuple("bcd"))


def test_a_scale_that_was_applied_is_not_carried_as_well(tmp_path, samples):
    data = samples.astype("f4")
    hc.write(tmp_path / "a.nc", hc.Cube(data, gains=[0.5] * 4, nodata=1))
    hc.write(tmp_path / "b.hdr", xarray.load_dataset(tmp_path / "a.nc").cube)
    cube = hc.read(tmp_path / "b.hdr")
    np.testing.assert_array_equal(cube.data, np.where(data == 1, np.nan, data / 2))
    assert cube.gains is None
    assert np.isnan(cube.nodata)


def test_a_mask_becomes_a_fill_value_that_no_valid_sample_has():
    data = np.full((2, 2, 2), 255, "u1")
    array = hc.Cube(data, mask=np.eye(2, dtype=bool)[..., None]).to_xarray()
    assert array.attrs["_FillValue"] == 255
    assert array.to_numpy()[..., 0].tolist() == [[255, 254], [254, 255]]


def test_a_denoised_array_is_written_with_its_map_and_history(scene):
    cube = hc.read(scene)
    noisy = np.random.default_rng(0).normal(100, 5, (16, 16, 4)).astype("i2")
    hc.write(scene.with_name("a.tif"), hc.denoise(replace(cube, data=noisy).to_xarray(), "svd"))
    back = hc.read(scene.with_name("a.tif"))
    assert back.georeference.transform == cube.georeference.transform
    assert "svd" in back.history[-1]
