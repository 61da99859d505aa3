"""The files are built here from each producer's description, by libraries other than ours."""

import json
import struct
from dataclasses import replace

import h5py
import numpy as np
import pytest
import rasterio
import xarray
import zarr

import hushcube as hc
from hushcube import formats
from hushcube.errors import InputError, OutputError

pytestmark = [
    pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning"),
    pytest.mark.filterwarnings("ignore:Consolidated metadata"),
    pytest.mark.filterwarnings("ignore:numpy.ndarray size changed"),
]
CENTRES = [400.0, 900.0, 1400.0, 2000.0]


def plus_one(path, dtype=None, **options):
    """Change every sample, and save under the default name."""
    cube = hc.read(path, **options)
    target = formats.default_output(cube)
    hc.write(target, replace(cube, data=cube.data[:] + 1, history=("added one",)), dtype=dtype)
    assert hc.read(target).history == ("added one",)
    return target


@pytest.fixture
def granule(tmp_path, samples):
    import netCDF4

    with netCDF4.Dataset(tmp_path / "EMIT_L2A_RFL.nc", "w") as file:
        axes = [
            file.createDimension(*axis)
            for axis in zip(("downtrack", "crosstrack", "bands"), samples.shape, strict=True)
        ]
        file.setncatts(
            {
                "geotransform": np.arange(6.0),
                "spatial_ref": "WGS 84",
                **{f"key{n}": "text" for n in range(30)},
            }
        )
        file.createVariable("reflectance", "f4", axes, zlib=True, fill_value=-9999)[:] = samples
        bands = file.createGroup("sensor_band_parameters")
        for name, values in (
            ("wavelengths", CENTRES),
            ("fwhm", 8.5),
            ("good_wavelengths", [1, 1, 0, 1]),
        ):
            bands.createVariable(name, "f4", axes[2:])[:] = values
        bands["wavelengths"].units = "nm"
        file.createGroup("location").createVariable("lat", "f8", axes[:2])[:] = samples[..., 0]
    return tmp_path / "EMIT_L2A_RFL.nc"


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


@pytest.mark.parametrize(("level", "dtype"), [("L1", "u2"), ("L2D", "f4")])
def test_prisma(tmp_path, samples, level, dtype):
    data = samples.astype("u2")
    data[0, 0] = 0
    empty = np.full((5, 7), 9, "u2")
    detectors = {
        "VNIR": [empty, data[..., 1], data[..., 0]],
        "SWIR": [data[..., 3], data[..., 2], empty],
    }
    fields = f"HDFEOS/SWATHS/PRS_{level}_HCO/Data Fields"
    with h5py.File(path := tmp_path / "PRS.he5", "w") as file:
        for name, planes in detectors.items():
            file[f"{fields}/{name}_Cube"] = np.stack(planes, 1)
            faults = np.stack(planes, 1) == data[2, 3, 3]
            file[f"{fields}/{name}_PIXEL_{'SAT' if level == 'L1' else 'L2'}_ERR_MATRIX"] = (
                faults.astype("u1")
            )
        file.attrs.update(
            List_Cw_Vnir=[0, 970, 410],
            List_Cw_Swir=[2400, 940, 0],
            List_Fwhm_Vnir=[0, 12, 10],
            List_Fwhm_Swir=[9, 11, 0],
        )
        if level == "L1":
            file.attrs.update(
                ScaleFactor_Vnir=100, ScaleFactor_Swir=50, Offset_Vnir=0, Offset_Swir=-1
            )
        else:
            file.attrs.update(
                L2ScaleVnirMin=0, L2ScaleVnirMax=655.35, L2ScaleSwirMin=1, L2ScaleSwirMax=1311.7
            )
            file.attrs.update(
                Epsg_Code=32632, Product_ULcorner_easting=500015, Product_ULcorner_northing=4e6
            )
    cube = hc.read(path)
    np.testing.assert_array_equal(cube.data, data)
    assert (cube.wavelengths.tolist(), cube.fwhm.tolist()) == (
        [410, 970, 940, 2400],
        [10, 12, 11, 9],
    )
    np.testing.assert_allclose([cube.gains, cube.offsets], [[0.01, 0.01, 0.02, 0.02], [0, 0, 1, 1]])
    np.testing.assert_array_equal(
        cube.mask, (data == data[2, 3, 3]) | (data == 0) * (level == "L2D")
    )
    if level == "L2D":
        assert cube.georeference.transform == (30, 0, 500000, 0, -30, 4000015)
    with h5py.File(plus_one(path, dtype)) as file:
        assert (len(file[fields]), file[f"{fields}/SWIR_Cube"].dtype) == (4, dtype)
        expected = np.stack([empty, data[..., 1] + 1, data[..., 0] + 1], 1)
        np.testing.assert_array_equal(file[f"{fields}/VNIR_Cube"], expected)
        np.testing.assert_array_equal(file[f"{fields}/SWIR_Cube"][:, 0], data[..., 3] + 1)


def save_tiff(path, data):
    with rasterio.open(path, "w", "GTiff", 7, 5, data.shape[2], dtype=data.dtype) as image:
        image.write(data.transpose(2, 0, 1))


def enmap_xml(path):
    bands = "".join(
        f'<bandID number="{n}"><wavelengthCenterOfBand>{centre}</wavelengthCenterOfBand>'
        f"<FWHMOfBand>7</FWHMOfBand><GainOfBand>0.0001</GainOfBand><OffsetOfBand>0</OffsetOfBand></bandID>"
        for n, centre in enumerate(CENTRES, 1)
    )
    path.write_text(
        '<?xml version="1.0" encoding="UTF-8"?><level_X><specific>'
        f"<bandCharacterisation>{bands}</bandCharacterisation></specific></level_X>"
    )


def test_enmap_by_its_image_xml_or_folder(tmp_path, samples):
    enmap_xml(xml := tmp_path / "ENMAP01-L2A-METADATA.XML")
    save_tiff(image := tmp_path / "ENMAP01-L2A-SPECTRAL_IMAGE.TIF", samples)
    save_tiff(tmp_path / "ENMAP01-L2A-QL_VNIR.TIF", samples[..., :3])
    assert formats.find_cubes(tmp_path) == [image]
    for path in (xml, image, tmp_path):
        cube = hc.read(path)
        assert (cube.wavelengths.tolist(), cube.nodata, cube.gains[0]) == (CENTRES, -32768, 1e-4)
    assert hc.read(plus_one(xml)).wavelengths.tolist() == CENTRES
    save_tiff(image, samples[..., :3])
    with pytest.raises(InputError, match="4 bands but the image has 3"):
        hc.read(image)


def test_enmap_detectors_apart_and_together(tmp_path, samples):
    enmap_xml(xml := tmp_path / "E-METADATA.XML")
    save_tiff(tmp_path / "E-SPECTRAL_IMAGE_VNIR.TIF", samples[..., :1])
    save_tiff(swir := tmp_path / "E-SPECTRAL_IMAGE_SWIR.TIF", samples[..., 1:])
    assert hc.read(swir).wavelengths.tolist() == CENTRES[1:]
    np.testing.assert_array_equal(hc.read(xml).data, samples)


def test_gaofen_is_one_cube_by_either_file(tmp_path, samples):
    save_tiff(vn := tmp_path / "GF5_AHSI_VN.geotiff", samples[..., :1])
    save_tiff(sw := tmp_path / "GF5_AHSI_SW.geotiff", samples[..., 1:])
    (tmp_path / "GF5_AHSI_Spectralresponse_VNIR.raw").write_text("400,4.4\n")
    (tmp_path / "GF5_AHSI_Spectralresponse_SWIR.raw").write_text("900,8\n1400,8\n2000,8\n\n")
    assert formats.find_cubes(tmp_path) == [vn]
    target = plus_one(sw)
    assert target.name == "GF5_AHSI_denoised.geotiff"
    np.testing.assert_array_equal(hc.read(target).data, samples + 1)
    assert hc.read(target).wavelengths.tolist() == CENTRES
    with pytest.raises(OutputError, match="input"):
        hc.write(sw, hc.read(vn), overwrite=True)


@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize(("magic", "kind"), [(b"HEAD74", "i"), (b"HEADER", "f")])
def test_erdas(tmp_path, samples, endian, magic, kind):
    header = struct.pack(f"{endian}6s2h6x2{kind}", magic, 2, 4, 7, 5).ljust(128, b"\0")
    (tmp_path / "a.lan").write_bytes(
        header + samples.transpose(0, 2, 1).astype(endian + "i2").tobytes()
    )
    np.testing.assert_array_equal(hc.read(plus_one(tmp_path / "a.lan")).data, samples + 1)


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
