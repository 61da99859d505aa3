import gzip
import subprocess
import sys

import numpy as np
import pytest
import rasterio
import spectral
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hushcube as hc
from hushcube.errors import InputError
from hushcube.formats.drivers import envi_header

ORDERS = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}


def edit(header, old, new):
    text = header.read_text()
    assert old in text
    header.write_bytes(text.replace(old, new).encode())


@pytest.mark.filterwarnings("ignore:Parameters with non-lowercase names")
@pytest.mark.parametrize("interleave", ORDERS)
def test_reads_big_endian_after_an_odd_offset_and_writes_what_others_read(
    scene, samples, interleave
):
    edit(scene, "bil\nbyte order = 0", f"{interleave.title()}\nBYTE ORDER = 1")
    edit(scene, "offset = 0", "offset = 3")
    stored = samples.transpose(ORDERS[interleave]).astype(">i2")
    scene.with_suffix(".img").write_bytes(b"abc" + stored.tobytes())
    cube = hc.read(scene)
    assert cube.data[:].dtype == np.dtype("=i2")
    hc.write(scene.with_name("out.hdr"), cube)

    peer = spectral.open_image(str(scene.with_name("out.hdr")))
    np.testing.assert_array_equal(peer.open_memmap(), samples)
    peer.fid.close()
    assert peer.bands.centers == [400.5, 500, 600, 1700.25]
    assert peer.metadata["interleave"] == interleave
    assert peer.metadata["bbl"] == [1, 1, 0, 1]
    assert peer.metadata["pilot name"] == "Ada"
    with rasterio.open(scene.with_name("out.img")) as image:
        np.testing.assert_array_equal(image.read().transpose(1, 2, 0), samples)
        assert (image.nodata, image.crs.to_epsg()) == (-9999, 32633)
        assert image.scales == (0.5, 0.5, 0.25, 0.25)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("ENVI\nd", "\ufeffENVI\nd"),
        ("wavelength = {", "wavelength =\n{"),
        ("400.5, 500, 600, 1700.25}", "\n400.5\n,500\n; a note\n,600\n,1700.25,\n}"),
        ("{400.5, 500, 600, 1700.25}", "[ 400.5   500.\n  600.   1700.25]"),
        ("400.5, 500,", "np.float64(400.5), np.float64(500.0),"),
        ("{400.5, 500, 600, 1700.25}", "['400.5', '500', '600', '1700.25']"),
        ("samples = 7", "; note = { unclosed\nSamples   =\t7 "),
        ("= -9999", "= {-9999}"),
        ("byte order = 0\n", ""),
    ],
)
def test_headers_as_programs_write_them(scene, samples, old, new):
    edit(scene, old, new)
    cube = hc.read(scene)
    np.testing.assert_array_equal(cube.data, samples)
    assert (cube.wavelengths.tolist(), cube.nodata) == ([400.5, 500, 600, 1700.25], -9999)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("lines = 5", "lines = 6", "has 280 bytes but its header needs 336"),
        ("samples = 7", "samples = 6", "describes 240"),
        ("data type = 2", "data type = 1", "describes 140"),
        ("lines = 5", "lines = 99999999999", "limit"),
        ("lines = 5", "lines = 0", "at least 1"),
        ("lines = 5", "lines = -5", "whole number"),
        ("lines = 5", "lines = 5\nlines = 4", "twice"),
        ("data type = 2", "data type = 6", "complex"),
        ("data type = 2\n", "", "does not give 'data type'"),
        ("interleave = bil\n", "", "no interleave"),
        ("= bil", "= bup", "unknown interleave 'bup'"),
        ("byte order = 0", "byte order = 2", "use 0 or 1"),
        ("400.5, ", "", "3 values for 4 bands"),
        ("400.5", "blue", "'blue', which is not a number"),
        ("1700.25}", "1700.25", "never closed"),
        ("ENVI\nd", "NCOLS 7\nd", "ESRI"),
    ],
)
def test_a_wrong_header_is_refused_with_its_cause(scene, old, new, cause):
    edit(scene, old, new)
    with pytest.raises(InputError, match=cause):
        hc.read(scene)


def test_wavelengths_in_the_names_of_the_bands(scene):
    edit(scene, "wavelength = {400.5, 500, 600, 1700.25}\n", "")
    edit(scene, "blue, green, red, far", ",\n".join(f"0.{n} Micrometers" for n in (4, 5, 6, 75)))
    assert hc.read(scene).nanometres.tolist() == [400, 500, 600, 750]


@pytest.mark.parametrize("name", ["crop.img", "crop.tif"])
@pytest.mark.parametrize("units", ["Seconds", "Minutes", "Degrees"])
def test_geographic_units_are_those_that_gdal_reads(scene, name, units):
    edit(
        scene,
        "UTM, 1, 1, 380952.5, 5820372.25, 30, 30, 33, North",
        "Geographic Lat/Lon, 2, 1, -72, 36, 1, 1",
    )
    edit(scene, "units=Meters", f"units={units}")
    hc.write(scene.with_name(name), hc.read(scene, window="2:5,3:6"))
    with (
        rasterio.open(scene.with_suffix(".img")) as whole,
        rasterio.open(scene.with_name(name)) as crop,
    ):
        np.testing.assert_allclose(crop.xy(1, 2), whole.xy(3, 5), rtol=1e-12)


def test_a_trailer_is_ignored_with_a_warning(scene, samples, caplog):
    with scene.with_suffix(".img").open("ab") as file:
        file.write(bytes(101))
    np.testing.assert_array_equal(hc.read(scene).data, samples)
    assert "381 bytes" in caplog.text


def test_gzip(scene, samples):
    data = scene.with_suffix(".img")
    data.write_bytes(packed := gzip.compress(data.read_bytes()))
    edit(scene, "bands = 4", "bands = 4\nfile compression = 1")
    np.testing.assert_array_equal(hc.read(scene).data, samples)
    data.write_bytes(packed[:100])
    with pytest.raises(InputError, match="truncated"):
        hc.read(scene).data[:]


def test_two_data_files_are_ambiguous_until_one_is_named(scene, samples):
    scene.with_suffix(".dat").write_bytes(bytes(280))
    with pytest.raises(InputError, match=r"scene\.dat or scene\.img"):
        hc.read(scene)
    np.testing.assert_array_equal(hc.read(scene.with_suffix(".img")).data, samples)


def test_latin_1_bytes_pass_through(scene):
    scene.write_bytes(scene.read_bytes().replace(b"Nanometers", b"\xb5m"))
    cube = hc.read(scene)
    hc.write(scene.with_name("out.hdr"), cube)
    hc.write(scene.with_name("out.tif"), cube)
    assert b"= \xb5m\n" in scene.with_name("out.hdr").read_bytes()
    assert hc.read(scene.with_name("out.tif")).wavelength_units == "µm"
    assert cube.nanometres[1] == 500_000
    assert "µm" in cube._repr_html_()


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_long_lists_are_wrapped_so_that_gdal_reads_on(tmp_path):
    centres = np.linspace(400, 2500, 900) + np.pi
    extra = {"factors": "{" + ",".join(map(str, centres)) + "}", "last": "kept"}
    hc.write(tmp_path / "a.hdr", hc.Cube(np.ones((2, 3, 900), "f4"), centres, attributes=extra))
    with rasterio.open(tmp_path / "a.img") as image:
        assert float(image.tags(900)["wavelength"]) == centres[-1]
        assert image.tags(ns="ENVI")["last"] == "kept"


def test_reading_imports_no_heavy_library(scene):
    code = """import sys, hushcube as hc
hc.read(sys.argv[1], window="1:3,2:5").data[:]
print(*sys.modules)"""
    run = subprocess.run(
        [sys.executable, "-c", code, scene], capture_output=True, text=True, check=True
    )
    assert not {"rasterio", "h5py", "scipy", "tifffile", "zarr", "PIL"} & set(run.stdout.split())


PIECES = st.sampled_from(
    [
        *"{}=,;\n\r\0 -.e9",
        "nan",
        "1e999",
        "٣",
        "9" * 40,
        "rotation=inf",
        "bands = 1",
        "bbl = {",
        "geo points = {1}",
    ]
)
TEXT = st.lists(PIECES | st.text(max_size=3), max_size=6).map("".join)
REUSING_FILES = settings(max_examples=200, suppress_health_check=list(HealthCheck))


@REUSING_FILES
@given(st.lists(st.tuples(st.integers(0, 560), st.integers(0, 12), TEXT), min_size=1, max_size=3))
def test_a_mangled_header_is_refused_in_one_line_or_survives_a_round_trip(scene, changes):
    text = scene.read_text()
    for at, length, new in changes:
        text = text[:at] + new + text[at + length :]
    mangled = scene.with_name("mangled.hdr")
    mangled.write_bytes(text.encode())
    mangled.with_suffix(".img").write_bytes(scene.with_suffix(".img").read_bytes())
    try:
        cube = hc.read(mangled)
    except InputError as error:
        message = str(error)
        assert "\n" not in message
        assert "damaged" not in message, "the parser tripped instead of naming the cause"
        return
    hc.write(scene.with_name("out.hdr"), cube, overwrite=True)
    again = hc.read(scene.with_name("out.hdr"))
    np.testing.assert_array_equal(again.data, cube.data)
    np.testing.assert_array_equal(again.wavelengths, cube.wavelengths)


@REUSING_FILES
@given(TEXT | st.just("Byte_Order"), TEXT)
def test_text_never_becomes_a_key(tmp_path, samples, key, text):
    cube = hc.Cube(
        samples,
        attributes={key: text},
        history=(text,),
        band_names=(text,) * 4,
        wavelength_units=text,
    )
    hc.write(tmp_path / "a.hdr", cube, overwrite=True)
    fields = envi_header.parse((tmp_path / "a.hdr").read_text(), "a.hdr")
    assert len(fields) == 11 + bool(text)
    np.testing.assert_array_equal(hc.read(tmp_path / "a.hdr").data, samples)
