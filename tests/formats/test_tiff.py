from dataclasses import replace

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from formats.builders import save_tiff
from PIL import Image
from rasterio.control import GroundControlPoint

import hushcube as hc
from hushcube import formats
from hushcube.cube import Georeference
from hushcube.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
GRID = rasterio.Affine(30, 0, 366015, 0, -30, 5809965)


def create(path, samples, **options):
    image = rasterio.open(
        path, "w", "GTiff", *samples.shape[1::-1], samples.shape[2], dtype=samples.dtype, **options
    )
    image.write(samples.transpose(2, 0, 1))
    return image


def test_gdal_sees_the_metadata_of_an_envi_file(scene, samples):
    hc.write(scene.with_name("a.tif"), hc.read(scene))
    with rasterio.open(scene.with_name("a.tif")) as image:
        np.testing.assert_array_equal(image.read().transpose(1, 2, 0), samples)
        assert image.tags(3) == {
            "wavelength": "600",
            "wavelength_units": "Nanometers",
            "fwhm": "6",
            "bbl": "0",
        }
        assert (image.crs.to_epsg(), image.nodata, image.offsets) == (32633, -9999, (0, 1, 2, 3))
        assert image.transform == rasterio.Affine(30, 0, 380952.5, 0, -30, 5820372.25)
        assert image.descriptions == ("blue", "green", "red", "far")


@pytest.mark.parametrize(
    "options",
    [
        {"compress": "lzw", "predictor": 2},
        {"interleave": "band", "tiled": True, "compress": "zstd"},
    ],
)
def test_a_geotiff_keeps_its_form_tags_and_mask(tmp_path, samples, options):
    with create(tmp_path / "a.tif", samples, crs="EPSG:32633", transform=GRID, **options) as image:
        image.update_tags(AREA_OR_POINT="Point", mission="X")
        image.update_tags(ns="OWN", key="value")
        image.update_tags(2, detector="b", STATISTICS_MEAN="3")
        image.units = ["W"] * 4
        image.write_mask(samples[..., 0] > 20)
    cube = hc.read(tmp_path / "a.tif")
    np.testing.assert_array_equal(cube.mask, samples[..., :1] <= 20)
    hc.write(tmp_path / "b.tif", cube)
    with rasterio.open(tmp_path / "a.tif") as old, rasterio.open(tmp_path / "b.tif") as new:
        for name in ("crs", "transform", "units", "compression", "interleaving"):
            assert getattr(new, name) == getattr(old, name)
        assert (new.tags(), new.tags(ns="OWN"), new.tags(2)) == (
            old.tags(),
            {"key": "value"},
            {"detector": "b"},
        )
        np.testing.assert_array_equal(new.read_masks(1), old.read_masks(1))
        np.testing.assert_array_equal(new.read(), old.read())


@pytest.mark.parametrize("cloud_optimised", [False, True])
def test_overviews_colours_and_imagery_tags_come_back(tmp_path, cloud_optimised):
    data = np.random.default_rng(0).integers(0, 999, (300, 260, 4), "u2")
    colours = tuple(rasterio.enums.ColorInterp[n] for n in ("blue", "green", "red", "undefined"))
    with create(path := tmp_path / "a.tif", data, crs="EPSG:32633", transform=GRID) as image:
        image.colorinterp = colours
        for band in image.indexes:
            image.update_tags(band, Wavelength=400 + band, Wavelength_Units="nm")
            image.update_tags(band, "IMAGERY", CENTRAL_WAVELENGTH_UM=f"0.40{band}", FWHM_UM="0.012")
        image.write_mask(data[..., 0] > 20)
        image.build_overviews([2, 4])
    if cloud_optimised:
        rasterio.shutil.copy(path, path := tmp_path / "cog.tif", "COG", predictor="yes")
    cube = hc.read(path)
    np.testing.assert_allclose(cube.fwhm, 12)
    hc.write(tmp_path / "b.tif", replace(cube, data=np.full_like(data, 7)))
    with rasterio.open(path) as old, rasterio.open(tmp_path / "b.tif") as new:
        assert (new.colorinterp, new.overviews(1)) == (colours, [2, 4])
        assert new.tags(ns="IMAGE_STRUCTURE") == old.tags(ns="IMAGE_STRUCTURE")
        assert ("LAYOUT" in new.tags(ns="IMAGE_STRUCTURE")) == cloud_optimised
        assert new.tags(2, "IMAGERY") == old.tags(2, "IMAGERY")
        assert new.tags(2).items() >= old.tags(2).items()
        np.testing.assert_array_equal(new.read_masks(1), old.read_masks(1))
        assert new.read(1, out_shape=(75, 65), masked=True).mean() == 7


def test_a_header_beside_a_tiff_counts_only_if_it_is_that_tiffs(scene, samples, caplog):
    create(tiff := scene.with_suffix(".tif"), samples).close()
    assert hc.read(tiff).wavelengths is None
    scene.with_suffix(".img").unlink()
    for path in (tiff, scene):
        cube = hc.read(path)
        assert (cube.wavelengths[0], cube.gains[0], cube.nodata) == (400.5, 0.5, -9999)
        assert cube.georeference.transform[2] == 380952.5
    create(tiff, samples[1:]).close()
    assert hc.read(tiff).wavelengths is None
    assert "scene.hdr is ignored" in caplog.text


@pytest.mark.parametrize("name", ["crop.img", "crop.tif"])
@pytest.mark.parametrize("rotation", ["", ", rotation=-66", ", rotation=180"])
def test_a_crop_lies_where_gdal_puts_that_part(scene, name, rotation):
    scene.write_text(
        scene.read_text()
        .replace("UTM, 1, 1", "UTM, 1.5, 2.5")
        .replace("=Meters", f"=Meters{rotation}")
    )
    hc.write(scene.with_name(name), hc.read(scene, window="2:5,3:6"))
    with (
        rasterio.open(scene.with_suffix(".img")) as whole,
        rasterio.open(scene.with_name(name)) as crop,
    ):
        np.testing.assert_allclose(crop.xy(1, 2), whole.xy(3, 5), rtol=0, atol=1e-6)
        assert crop.crs.to_epsg() == 32633


@pytest.mark.parametrize("crs", ["EPSG:32733", "EPSG:4326", "EPSG:3035"])
def test_a_rotated_geotiff_to_envi_and_back(tmp_path, samples, crs):
    grid = rasterio.Affine(0.6, 0.8, 10, 0.8, -0.6, 50)
    create(tmp_path / "a.tif", samples, crs=crs, transform=grid).close()
    hc.write(tmp_path / "b.hdr", hc.read(tmp_path / "a.tif"))
    hc.write(tmp_path / "c.tif", hc.read(tmp_path / "b.hdr"))
    with rasterio.open(tmp_path / "b.img") as envi, rasterio.open(tmp_path / "c.tif") as back:
        assert envi.transform.almost_equals(grid)
        assert back.transform.almost_equals(grid)
        assert back.crs.to_string() == crs


def test_control_points_and_polynomials_follow_a_crop(tmp_path, samples):
    points = [
        GroundControlPoint(row, col, 10 + col, 50 - row) for row, col in ((0, 0), (4, 1), (3, 6))
    ]
    create(tmp_path / "a.tif", samples, gcps=points, crs="EPSG:4326").close()
    hc.write(tmp_path / "b.hdr", hc.read(tmp_path / "a.tif", window="1:5,2:7"))
    hc.write(tmp_path / "c.tif", hc.read(tmp_path / "b.hdr"))
    for name in ("b.img", "c.tif"):
        with rasterio.open(tmp_path / name) as image:
            last = image.gcps[0][2]
            assert (last.row, last.col, last.x, last.y) == (2, 4, 16, 47)
    rpc = Georeference(rpc=tuple(np.arange(1.0, 91)))
    hc.write(tmp_path / "d.tif", hc.Cube(samples, georeference=rpc))
    hc.write(tmp_path / "e.hdr", hc.read(tmp_path / "d.tif", window="1:5,3:7"))
    with rasterio.open(tmp_path / "e.img") as image:
        assert (image.rpcs.line_off, image.rpcs.samp_off, image.rpcs.samp_den_coeff[-1]) == (
            0,
            -1,
            90,
        )


def test_wavelengths_from_descriptions_imagery_tags_or_a_header(tmp_path, samples):
    with create(tmp_path / "a.tif", samples) as image:
        image.descriptions = [f"band {n} (4{n}0.5 Nanometers)" for n in range(4)]
    with create(tmp_path / "b.tif", samples) as image:
        for n in range(4):
            image.update_tags(n + 1, "IMAGERY", CENTRAL_WAVELENGTH_UM=f"0.4{n}05")
    create(tmp_path / "c.tif", samples).close()
    (tmp_path / "c.hdr").write_text(
        "ENVI\nfile type = TIFF\nwavelength = {400.5,410.5,420.5,430.5}"
    )
    for path in formats.find_cubes(tmp_path):
        np.testing.assert_allclose(hc.read(path).nanometres, [400.5, 410.5, 420.5, 430.5])


@pytest.mark.parametrize("kind", ["plain", "zlib", "imagej", "ome", "lzw", "bands last"])
def test_a_stack_of_pages_comes_back_as_one(tmp_path, samples, kind):
    data, path = samples.astype("u2"), tmp_path / "a.tif"
    planes = data.transpose(2, 0, 1)
    if kind == "lzw":
        first, *rest = (Image.fromarray(plane.copy()) for plane in planes)
        first.save(path, save_all=True, append_images=rest, compression="tiff_lzw")
    elif kind == "bands last":
        planes = data
        tifffile.imwrite(path, data, photometric="minisblack", metadata={"axes": "YXC"})
    else:
        options = {"zlib": {"compression": "zlib"}, "plain": {"byteorder": ">"}}.get(
            kind, {kind: True}
        )
        tifffile.imwrite(path, planes, photometric="minisblack", **options)
    cube = hc.read(path)
    np.testing.assert_array_equal(cube.data, data)
    hc.write(tmp_path / "b.tif", hc.Cube(cube.data, history=("done",), source=cube.source))
    with tifffile.TiffFile(tmp_path / "b.tif") as file:
        assert (len(file.pages), file.is_imagej) == (len(planes), kind == "imagej")
        np.testing.assert_array_equal(file.asarray(), planes)
    assert hc.read(tmp_path / "b.tif").history == ("done",)


def test_an_ome_description_follows_a_new_type(tmp_path, samples):
    notes = {"axes": "CYX", "PhysicalSizeX": 0.25}
    tifffile.imwrite(
        tmp_path / "a.tif", samples.T, ome=True, photometric="minisblack", metadata=notes
    )
    hc.write(tmp_path / "b.tif", hc.read(tmp_path / "a.tif"), dtype="float32")
    with tifffile.TiffFile(tmp_path / "b.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert (pixels["Type"], pixels["PhysicalSizeX"]) == ("float", 0.25)
        np.testing.assert_array_equal(file.asarray(), samples.T)


def test_a_stack_cut_between_pages_is_not_a_shorter_stack(tmp_path, samples):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for band in range(4):
            file.write(samples[..., band], metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        cut = file.pages[3].offset
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:cut])
    with pytest.raises(InputError, match="truncated"):
        hc.read(tmp_path / "a.tif")


def test_a_folder_of_bands(tmp_path, samples):
    data = samples.astype("u2") + 40000
    for band, centre in enumerate((450, 900, 1000, 2100)):
        Image.fromarray(data[..., band]).save(tmp_path / f"toy2_{centre}nm.png")
    Image.new("RGB", (3, 3)).save(tmp_path / "toy2_RGB.bmp")
    cube = hc.read(tmp_path)
    np.testing.assert_array_equal(cube.data, data, strict=True)
    assert cube.wavelengths.tolist() == [450, 900, 1000, 2100]
    assert formats.find_cubes(tmp_path) == [tmp_path]
    Image.new("L", (7, 5)).save(tmp_path / "toy2_2200nm.png")
    with pytest.raises(InputError, match="one size and type"):
        hc.read(tmp_path).data[:]


@pytest.mark.parametrize("fills", [(1, 1, 1, 1), (1, 2, None, 14)])
def test_each_image_of_a_folder_keeps_its_scale_wavelength_and_fill(tmp_path, samples, fills):
    for band, fill in enumerate(fills):
        path = save_tiff(tmp_path / f"b{band}.tif", samples[..., [band]], nodata=fill)
        with rasterio.open(path, "r+") as image:
            image.scales, image.offsets = [0.5 + band], [band]
            image.update_tags(1, wavelength=400 + band, wavelength_units="nm")
    cube = hc.read(tmp_path)
    assert (cube.gains.tolist(), cube.offsets.tolist()) == ([0.5, 1.5, 2.5, 3.5], [0, 1, 2, 3])
    assert cube.nanometres.tolist() == [400, 401, 402, 403]
    hc.write(tmp_path / "whole.tif", cube)
    with rasterio.open(tmp_path / "whole.tif") as image:
        missing = image.read(masked=True).mask.transpose(1, 2, 0)
    np.testing.assert_array_equal(missing, samples == np.array(fills, float))


def test_a_shorter_series_is_not_left_out_in_silence(tmp_path, caplog):
    for name in ("vnir1", "vnir2", "vnir3", "vnir4", "swir1", "swir2"):
        Image.new("L", (7, 5)).save(tmp_path / f"{name}.png")
    assert hc.read(tmp_path).shape == (5, 7, 4)
    assert "2 images like swir1.png" in caplog.text


def test_gdal_sees_the_nodata_of_a_stack_of_pages(tmp_path, samples):
    tifffile.imwrite(tmp_path / "a.tif", samples.transpose(2, 0, 1), photometric="minisblack")
    hc.write(tmp_path / "b.tif", hc.read(tmp_path / "a.tif", nodata=-9999))
    with rasterio.open(f"GTIFF_DIR:3:{tmp_path / 'b.tif'}") as page:
        assert page.nodata == -9999


def test_equal_channels_are_a_band_but_cubes_are_not(tmp_path, samples):
    for number in (1, 2):
        Image.new("RGBA", (7, 5), (number, number, number, 255)).save(tmp_path / f"b{number}.png")
    assert hc.read(tmp_path).data[0, 0].tolist() == [1, 2]
    (cubes := tmp_path / "cubes").mkdir()
    for number in (1, 2):
        hc.write(cubes / f"scene{number}.tif", samples)
    assert len(formats.find_cubes(cubes)) == 2
    with pytest.raises(InputError, match="several cubes"):
        hc.read(cubes)
