"""The CF conventions, against the NetCDF library, xarray and GDAL."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
import xarray
from formats.builders import CENTRES, GRID, UTM_32N, planes
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hushcube as hc
from hushcube.missing import declared_missing
from hushcube.tiling.windows import Window

pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
WKT = rasterio.CRS.from_epsg(UTM_32N).to_wkt()
PARAMETERS = {
    "grid_mapping_name": "transverse_mercator",
    "longitude_of_central_meridian": 9.0,
    "false_easting": 500000.0,
    "scale_factor_at_central_meridian": 0.9996,
    "latitude_of_projection_origin": 0.0,
}


def opened(path, mode="r", **options):
    import netCDF4

    return netCDF4.Dataset(path, mode, **options)


def save(path, stored, form="NETCDF4", mapping=None, **attributes):
    with opened(path, "w", format=form) as file:
        axes = {
            "wavelength": np.multiply(CENTRES, 10),
            "y": GRID[5] - 15 - 30 * np.arange(5),
            "x": GRID[2] + 15 + 30 * np.arange(7),
        }
        for name, values in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "i4", [name])[:] = values
        file["wavelength"].setncatts({"scale_factor": 0.1, "units": "nm"})
        fill = attributes.pop("_FillValue", None)
        file.createVariable("r", stored.dtype, list(axes), fill_value=fill)[:] = planes(stored)
        file["r"].setncatts(attributes)
        file.createVariable("height", "f4", ["y", "x"])[:] = 12
        if mapping:
            file.createVariable("crs", "S1").setncatts(mapping)
            file["r"].grid_mapping = "crs"
    return path


def physical(path):
    """As we read it."""
    cube = hc.read(path)
    stored = cube.data[:]
    missing = declared_missing(cube, stored, Window.whole(cube.shape))
    gains = 1 if cube.gains is None else cube.gains
    return np.where(False if missing is None else missing, np.nan, stored * gains)


def by_netcdf(path):
    with opened(path) as file:
        return file["r"][:].astype(float).filled(np.nan).transpose(1, 2, 0)


VALUES = st.sampled_from([-32767, -200, -2, -1, 0, 5, 300, 32767]).map(np.int16)
RULES = st.fixed_dictionaries(
    {},
    optional={
        "_FillValue": VALUES,
        "missing_value": VALUES,
        "valid_min": st.just(np.int16(5)),
        "valid_max": VALUES,
        "_Unsigned": st.just("true"),
        "scale_factor": st.just(0.25),
    },
)


@settings(suppress_health_check=list(HealthCheck))
@given(RULES, st.sampled_from(["NETCDF4", "NETCDF3_CLASSIC"]))
def test_what_is_missing_is_what_netcdf_says_in_the_file_and_in_its_outputs(tmp_path, rules, form):
    stored = np.resize(np.array([-32767, -200, -2, -1, 0, 5, 300, 32767, 17], "i2"), (5, 7, 4))
    expected = by_netcdf(path := save(tmp_path / "a.nc", stored, form, **rules))
    np.testing.assert_array_equal(physical(path), expected)
    cube = hc.read(path)
    np.testing.assert_allclose(cube.wavelengths, CENTRES)
    hc.write(tmp_path / "b.nc", cube, dtype="float32", overwrite=True)
    np.testing.assert_array_equal(by_netcdf(tmp_path / "b.nc"), expected)
    hc.write(tmp_path / "c.hdr", cube, dtype="int32", overwrite=True)
    np.testing.assert_array_equal(physical(tmp_path / "c.hdr"), expected)


@pytest.mark.parametrize(
    "rules",
    [
        {"valid_range": np.array([0, 300], "u2")},
        # In physical units, as some producers give it.
        {"valid_range": np.array([0.0, 3.0]), "scale_factor": 0.01},
    ],
)
def test_a_valid_sample_is_kept_within_the_valid_range(tmp_path, samples, rules):
    cube = hc.read(save(tmp_path / "a.nc", samples.astype("u2"), **rules))
    np.testing.assert_array_equal(cube.mask, samples > 300)
    moved = np.where(samples > 300, samples, samples + 50).astype("u2")
    hc.write(tmp_path / "b.nc", replace(cube, data=moved))
    expected = np.where(samples > 300, samples, np.minimum(samples + 50, 300))
    np.testing.assert_array_equal(hc.read(tmp_path / "b.nc").data, expected)


def test_a_second_fill_that_the_new_type_lacks_becomes_the_first(tmp_path, samples):
    stored = np.where(samples == 12, 65534, samples.astype("u2"))
    path = save(tmp_path / "a.nc", stored, _FillValue=65535, missing_value=np.uint16(65534))
    hc.write(tmp_path / "b.nc", hc.read(path), dtype="int16")
    np.testing.assert_array_equal(by_netcdf(tmp_path / "b.nc"), by_netcdf(path))


def test_classic_netcdf_keeps_its_other_variables(tmp_path, samples):
    path = save(tmp_path / "a.nc", samples, "NETCDF3_CLASSIC", {"crs_wkt": WKT}, units="W")
    hc.write(tmp_path / "b.nc", hc.read(path))
    with xarray.open_dataset(path) as old, xarray.open_dataset(tmp_path / "b.nc") as new:
        xarray.testing.assert_identical(new, old)


@pytest.mark.parametrize("mapping", [{"crs_wkt": WKT}, {"spatial_ref": WKT}, PARAMETERS])
def test_a_map_in_words_or_parameters_reaches_gdal(tmp_path, samples, mapping, caplog):
    part = hc.read(save(tmp_path / "a.nc", samples, mapping=mapping), window="1:5,2:7")
    hc.write(tmp_path / "b.tif", part)
    assert "not the other arrays of a.nc" in caplog.text
    hc.write(tmp_path / "b.nc", part)
    with rasterio.open(tmp_path / "b.tif") as image:
        assert (image.crs.to_epsg(), image.xy(0, 0)) == (UTM_32N, (600075, 5199955))
    with xarray.open_dataset(tmp_path / "b.nc") as new:
        assert (new.x[0], new.y[0]) == (600075, 5199955)
        assert new.spatial_ref.attrs.items() >= PARAMETERS.items()


def test_an_uneven_grid_is_not_taken_for_a_map(tmp_path, samples, caplog):
    with opened(save(tmp_path / "a.nc", samples, mapping={"crs_wkt": WKT}), "a") as file:
        file["x"][3] += 10
    assert hc.read(tmp_path / "a.nc").georeference is None
    assert "no even grid" in caplog.text


def test_gains_by_band_are_variables_and_are_reported(scene, samples, caplog):
    hc.write(scene.with_name("a.nc"), hc.read(scene))
    assert "band_gain and band_offset" in caplog.text
    with xarray.open_dataset(scene.with_name("a.nc")) as dataset:
        scaled = dataset.cube * dataset.band_gain + dataset.band_offset
        np.testing.assert_array_equal(scaled, samples * [0.5, 0.5, 0.25, 0.25] + [0, 1, 2, 3])
        dataset.isel(band=[1, 2]).to_netcdf(scene.with_name("b.nc"))
    assert hc.read(scene.with_name("b.nc")).gains.tolist() == [0.5, 0.25]


def test_the_record_of_the_first_release_still_opens(tmp_path, samples):
    record = (
        '{"version": 1, "shape": [5, 7, 4], "dtype": "int16", "gains": [1, 2, 3, 4], '
        '"history": ["old"], "attributes": {"pilot": "Ada"}, "band_attributes": {}, '
        '"georeference": {"transform": [0.6, 0.8, 10, 0.8, -0.6, 50], "crs": null, '
        '"control_points": [], "rpc": [], "envi": {}}}'
    )
    cube = hc.read(save(tmp_path / "a.nc", samples, hushcube=record))
    assert (cube.gains.tolist(), cube.history) == ([1, 2, 3, 4], ("old",))
    assert cube.attributes == {"pilot": "Ada"}
    assert cube.georeference.transform == (0.6, 0.8, 10, 0.8, -0.6, 50)
