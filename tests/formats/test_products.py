"""The files are built here from each producer's description, by libraries other than ours."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
import rasterio
import xarray
import zarr
from formats import builders
from formats.builders import CENTRES, enmap_xml, save_tiff

import hushcube as hc
from hushcube import formats
from hushcube.errors import InputError, OutputError

pytestmark = [
    pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning"),
    pytest.mark.filterwarnings("ignore:Consolidated metadata"),
    pytest.mark.filterwarnings("ignore:numpy.ndarray size changed"),
]


def plus_one(path, dtype=None, **options):
    """Change every sample, and save under the default name."""
    cube = hc.read(path, **options)
    target = formats.default_output(cube)
    hc.write(target, replace(cube, data=cube.data[:] + 1, history=("added one",)), dtype=dtype)
    assert hc.read(target).history == ("added one",)
    return target


@pytest.fixture
def granule(tmp_path, samples):
    return builders.emit(tmp_path, samples)


@pytest.mark.parametrize("dtype", ["f4", "f8", "u2"])
def test_emit_comes_back_as_a_granule(granule, samples, dtype):
    cube = hc.read(granule)
    assert (cube.wavelengths.tolist(), cube.wavelength_units, cube.nodata) == (CENTRES, "nm", -9999)
    assert (cube.good_bands.tolist(), cube.georeference) == ([True, True, False, True], None)
    with (
        xarray.open_datatree(granule) as old,
        xarray.open_datatree(plus_one(granule, dtype)) as new,
    ):
        assert new["reflectance"].encoding["dtype"] == dtype
        assert new["reflectance"].encoding["_FillValue"] == (65535 if dtype == "u2" else -9999)
        assert new["reflectance"].encoding["zlib"]
        np.testing.assert_array_equal(new["reflectance"], samples + 1)
        assert new["reflectance"].dims == ("downtrack", "crosstrack", "bands")
        assert all(new[group].identical(old[group]) for group in old.children)
        assert set(new.attrs) == {*old.attrs, "hushcube_history"}


def test_a_part_of_a_granule_is_a_plain_netcdf(granule, samples, caplog):
    with xarray.open_dataset(plus_one(granule, window="1:3,0:7")) as part:
        np.testing.assert_array_equal(part["reflectance"], samples[1:3] + 1)
        assert part["reflectance"].wavelength.values.tolist() == CENTRES
    assert "not the other arrays" in caplog.text


def test_a_residual_is_not_a_copy_of_the_granule(granule, caplog):
    hc.write(granule.with_name("residual.nc"), formats.derived(hc.read(granule)))
    with h5py.File(granule.with_name("residual.nc")) as file:
        assert "location" not in file
    assert caplog.text == ""


@pytest.mark.parametrize(("level", "missing"), [("L1", (1, 4)), ("L2D", (1,))])
def test_prisma(tmp_path, samples, level, missing):
    data, codes = samples.astype("u2"), samples % 5
    data[0, 0] = 0
    cube = hc.read(path := builders.prisma(tmp_path, data, level, codes))
    assert cube.fwhm.tolist() == [10, 12, 11, 9]
    np.testing.assert_allclose([cube.gains, cube.offsets], [[0.01, 0.01, 0.02, 0.02], [0, 0, 1, 1]])
    np.testing.assert_array_equal(
        cube.mask, np.isin(codes, missing) | (data == 0) * (level == "L2D")
    )
    with h5py.File(plus_one(path, "f4")) as file:
        fields = file[f"HDFEOS/SWATHS/PRS_{level}_HCO/Data Fields"]
        expected = np.stack([np.full((5, 7), 9), data[..., 1] + 1, data[..., 0] + 1], 1)
        np.testing.assert_array_equal(fields["VNIR_Cube"], expected.astype("f4"), strict=True)
        np.testing.assert_array_equal(fields["SWIR_Cube"][:, 0], data[..., 3] + 1)
        assert len(fields) == 4


@pytest.mark.parametrize("name", ["a.img", "a.tif"])
def test_the_border_of_prisma_becomes_nodata_and_a_clipped_sample_does_not(
    tmp_path, samples, name, caplog
):
    data = samples.astype("u2")
    data[0], data[1, 1, 2], data[2, 2, 2] = 0, 0, 65535
    cube = hc.read(builders.prisma(tmp_path, data, codes=2 * (data == 0)), mask=np.eye(5, 7))
    hc.write(tmp_path / name, cube)
    with rasterio.open(tmp_path / name) as image:
        written = image.read(masked=True).transpose(1, 2, 0)
    assert np.flatnonzero(written.mask).tolist() == list(range(28))
    assert (written[1, 1, 2], written[2, 2, 2]) == (0, 65534)
    assert "28 samples under it now hold the nodata value 65535" in caplog.text


def test_pace_has_each_detector_put_back_or_one_read_alone(tmp_path, samples):
    path = builders.pace(tmp_path, samples)
    assert hc.read(path, variable="rhot_red").wavelengths.tolist() == [900]
    with xarray.open_dataset(plus_one(path), group="observation_data") as new:
        detectors = [new[f"rhot_{name}"] for name in ("blue", "red", "SWIR")]
        np.testing.assert_array_equal(np.vstack(detectors), builders.planes(samples) + 1)
        assert not new.qual_red.any()


def test_the_scales_of_neon_and_desis_reach_gdal(tmp_path, samples):
    for build, nodata in ((builders.neon, -9999), (builders.desis, -32768)):
        hc.write(tmp_path / "a.tif", hc.read(build(tmp_path, samples)), overwrite=True)
        with rasterio.open(tmp_path / "a.tif") as image:
            assert (image.scales, image.nodata) == ((1e-4,) * 4, nodata)


def test_enmap_by_its_image_xml_or_folder(tmp_path, samples):
    enmap_xml(xml := tmp_path / "ENMAP01-L2A-METADATA.XML")
    save_tiff(image := tmp_path / "ENMAP01-L2A-SPECTRAL_IMAGE.TIF", samples)
    save_tiff(tmp_path / "ENMAP01-L2A-QL_VNIR.TIF", samples[..., :3])
    assert formats.find_cubes(tmp_path) == [image]
    for path in (xml, image, tmp_path):
        cube = hc.read(path)
        assert (cube.wavelengths.tolist(), cube.nodata, cube.gains[0]) == (CENTRES, -32768, 1e-4)
    assert hc.read(plus_one(xml)).wavelengths.tolist() == CENTRES
    assert hc.read(tmp_path).source.path == image
    save_tiff(image, samples[..., :3])
    with pytest.raises(InputError, match="4 bands but the image has 3"):
        hc.read(image)
    xml.write_text(xml.read_text()[:99])
    with pytest.raises(InputError, match=r"METADATA\.XML, which is truncated"):
        hc.read(image)


@pytest.mark.parametrize("corner", [0, -32768])
def test_enmap_takes_its_fill_from_the_xml_unless_the_image_shows_another(
    tmp_path, samples, corner
):
    xml = enmap_xml(tmp_path / "METADATA.XML")
    xml.write_text(
        xml.read_text().replace("<specific>", "<specific><backgroundValue>0</backgroundValue>")
    )
    samples[0, 0] = corner
    assert hc.read(save_tiff(tmp_path / "SPECTRAL_IMAGE.TIF", samples)).nodata == corner


def test_enmap_detectors_apart_and_together(tmp_path, samples):
    enmap_xml(xml := tmp_path / "E-METADATA.XML")
    save_tiff(tmp_path / "E-SPECTRAL_IMAGE_VNIR.TIF", samples[..., :1])
    save_tiff(swir := tmp_path / "E-SPECTRAL_IMAGE_SWIR.TIF", samples[..., 1:])
    assert hc.read(swir).wavelengths.tolist() == CENTRES[1:]
    np.testing.assert_array_equal(hc.read(xml).data, samples)


def test_gaofen_is_one_cube_by_either_file(tmp_path, samples):
    vn = builders.gaofen(tmp_path, samples)
    sw = vn.with_name(vn.name.replace("VN", "SW"))
    np.testing.assert_array_equal(hc.read(sw).data, samples)
    with pytest.raises(OutputError, match="input"):
        hc.write(sw, hc.read(vn), overwrite=True)


@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize(("magic", "kind"), [(b"HEAD74", "i"), (b"HEADER", "f")])
def test_erdas(tmp_path, samples, endian, magic, kind):
    path = builders.erdas(tmp_path, samples, endian, magic, kind)
    np.testing.assert_array_equal(hc.read(path).data, samples)


@pytest.mark.parametrize("kind", ["netcdf4", "scipy", "zarr2", "zarr3"])
@pytest.mark.parametrize("axes", [("wavelength", "y", "x"), ("x", "y", "wavelength")])
def test_what_xarray_saves(tmp_path, samples, kind, axes):
    coordinates = {
        "wavelength": ("wavelength", CENTRES, {"units": "nm"}),
        "x": 15 + 30.0 * np.arange(7),
        "y": 985 - 30.0 * np.arange(5),
    }
    coordinates["spatial_ref"] = ((), 0, {"crs_wkt": rasterio.CRS.from_epsg(32633).to_wkt()})
    array = xarray.DataArray(samples.astype("f4"), coordinates, ("y", "x", "wavelength"))
    dataset = xarray.Dataset(
        {"rho": array.transpose(*axes), "height": array[..., 0].drop_vars("wavelength")}
    )
    encoding = {"rho": {"_FillValue": -1.0}}
    if kind.startswith("zarr"):
        dataset.to_zarr(path := tmp_path / "a.zarr", zarr_format=int(kind[-1]), encoding=encoding)
    else:
        dataset.to_netcdf(path := tmp_path / "a.nc", engine=kind, encoding=encoding)
    cube = hc.read(path)
    np.testing.assert_array_equal(cube.data, samples)
    assert (cube.nanometres.tolist(), cube.nodata) == (CENTRES, -1)
    assert cube.georeference.transform == (30, 0, 0, 0, -30, 1000)
    with xarray.open_dataset(plus_one(path)) as new:
        assert new.equals(dataset.assign(rho=dataset.rho + 1))


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_xarray_opens_a_new_file_and_may_crop_it(scene, samples, name):
    hc.write(scene.with_name(name), replace(hc.read(scene), nodata=1))
    with xarray.open_dataset(scene.with_name(name)) as dataset:
        np.testing.assert_array_equal(dataset.cube, np.where(samples == 1, np.nan, samples))
        assert (dataset.x[0], dataset.cube.wavelength[0]) == (380967.5, 400.5)
        dataset.isel(x=slice(2, 6), band=[0, 3]).to_netcdf(scene.with_name("part.nc"))
    part = hc.read(scene.with_name("part.nc"))
    assert (part.wavelengths.tolist(), part.georeference.transform[2]) == (
        [400.5, 1700.25],
        381012.5,
    )


@pytest.mark.parametrize("kind", ["netcdf4", "zarr2", "zarr3"])
def test_packed_counts_saved_as_floats_keep_the_other_arrays(tmp_path, samples, kind):
    values = np.where(samples == 12, np.nan, samples / 4)
    notes = {"units": "W", "valid_range": np.array([0, 999], "i2"), "µ": "é"}
    dataset = xarray.Dataset(
        {"rho": (("y", "x", "band"), values, notes), "height": (("y", "x"), samples[..., 0])},
        {"x": np.arange(7)},
        {"title": "a flight"},
    )
    encoding = {"rho": {"_FillValue": -1, "dtype": "i2", "scale_factor": 0.25}}
    if kind == "netcdf4":
        dataset.to_netcdf(path := tmp_path / "a.nc", encoding=encoding, unlimited_dims="y")
    else:
        dataset.to_zarr(path := tmp_path / "a.zarr", zarr_format=int(kind[-1]), encoding=encoding)
    cube, target = hc.read(path), path.with_stem("b")
    stored = np.where(cube.data[:] == -1, -1, cube.data[:] + np.float32(0.5))
    hc.write(target, replace(cube, data=stored))
    with xarray.open_dataset(target) as new:
        assert new.rho.encoding["dtype"] == "f4"
        xarray.testing.assert_identical(
            new, dataset.assign(rho=dataset.rho.copy(data=values + 0.125))
        )


def test_every_name_of_a_dataset_leads_to_the_retyped_one(tmp_path, samples):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["detector/counts"] = samples
        file["entry/data"] = file["detector/counts"]
    with h5py.File(plus_one(tmp_path / "a.h5", "f4")) as file:
        assert file["entry/data"] == file["detector/counts"]
        np.testing.assert_array_equal(file["entry/data"], samples + np.float32(1), strict=True)


def test_bare_arrays_find_their_band_axis_by_the_wavelengths(tmp_path, samples):
    planes = samples.transpose(2, 0, 1)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["scan/data"], file["scan/Wavelength"] = planes, CENTRES
    zarr.create_array(tmp_path / "a.zarr", data=planes, attributes={"wavelengths": CENTRES})
    for name in ("a.h5", "a.zarr"):
        cube = hc.read(plus_one(tmp_path / name))
        np.testing.assert_array_equal(cube.data, samples + 1)
        assert (cube.nodata, cube.wavelengths.tolist()) == (None, CENTRES)


def test_files_that_point_elsewhere_or_hold_code_are_refused(tmp_path, samples):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("cube", data=samples, external=[(tmp_path / "other.bin", 0, 280)])
    with pytest.raises(InputError, match="points to other files"):
        hc.read(tmp_path / "a.h5")
    zarr.create_array(tmp_path / "a.zarr", data=samples, zarr_format=2)
    manifest = tmp_path / "a.zarr" / ".zarray"
    manifest.write_text(
        json.dumps(json.loads(manifest.read_text()) | {"compressor": {"id": "pickle"}})
    )
    with pytest.raises(InputError, match="pickle"):
        hc.read(tmp_path / "a.zarr")
