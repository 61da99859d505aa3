"""What only GDAL opens, and images at an address, from a server on this machine."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from formats import builders

import hushcube as hc
from hushcube import formats
from hushcube.errors import InputError, OutputError

# In a process of its own, because GDAL may hold the interpreter's lock while it waits.
SERVER = """
import http.server, pathlib, re

class Ranges(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        file = pathlib.Path(self.path.partition("?")[0].lstrip("/"))
        if not file.is_file():
            return self.send_error(404)
        whole = file.read_bytes()
        first, last = map(int, re.findall(r"\\d+", self.headers.get("Range", f"0-{len(whole)}")))
        body = whole[first : last + 1]
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(whole)}")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.command == "GET":
            with open("sent", "a") as tally:
                print(len(body), file=tally)
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *words):
        pass

server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Ranges)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A folder and its address."""
    folder = tmp_path_factory.mktemp("served")
    with subprocess.Popen(
        [sys.executable, "-c", SERVER], cwd=folder, stdout=subprocess.PIPE
    ) as run:
        yield folder, f"http://127.0.0.1:{int(run.stdout.readline())}"
        run.kill()


def test_a_window_of_a_remote_image_fetches_little_and_lands_in_the_current_folder(
    served, tmp_path, monkeypatch
):
    folder, address = served
    data = np.random.default_rng(0).integers(0, 9999, (1024, 1024, 4), "i2")
    plain = builders.save_tiff(tmp_path / "plain.tif", data)
    rasterio.shutil.copy(plain, folder / "big.tif", "COG", blocksize=128, compress="none")
    monkeypatch.chdir(tmp_path)
    # As a Path, which is how the command line hands it over.
    part = hc.read(Path(f"{address}/big.tif?key=secret"), window="500:600,300:400")
    np.testing.assert_array_equal(part.data, data[500:600, 300:400])
    assert sum(map(int, (folder / "sent").read_text().split())) < data.nbytes / 4
    assert "secret" not in repr(part) + repr(part.source.files)
    assert formats.default_output(part) == tmp_path / "big_denoised.tif"
    hc.write("big_denoised.tif", part)
    with rasterio.open("big_denoised.tif") as image:
        assert image.xy(0, 0) == (600000 + 300.5 * 30, 5200000 - 500.5 * 30)


def test_two_addresses_of_one_name_do_not_pass_for_one(served, samples, command):
    folder, address = served
    for day in ("monday", "friday"):
        (folder / day).mkdir()
        builders.save_tiff(folder / day / "a.tif", samples)
    status, _, said = command(f"denoise {address}/monday/a.tif {address}/friday/a.tif --method svd")
    assert (status, "also gives a_denoised.tif" in said) == (1, True)


def test_an_address_without_such_an_image_is_refused(served, samples):
    folder, address = served
    with pytest.raises(InputError, match=r"none\.tif at its address .*404"):
        hc.read(f"{address}/none.tif")
    for build in (builders.tiff_stack, builders.neon, builders.npy):
        with pytest.raises(InputError, match="download"):
            hc.read(f"{address}/{build(folder, samples).name}")


def virtual(path, bands):
    """``bands`` has the attributes and the inner XML of each band."""
    source = '<SimpleSource><SourceFilename relativeToVRT="1">a.tif</SourceFilename><SourceBand>'
    text = "".join(
        f'<VRTRasterBand band="{n}" dataType="Int16" {attributes}>{inner}'
        f"{source}{5 - n}</SourceBand></SimpleSource></VRTRasterBand>"
        for n, (attributes, inner) in enumerate(bands, 1)
    )
    path.write_text(f'<VRTDataset rasterXSize="7" rasterYSize="5">{text}</VRTDataset>')
    return path


def test_a_vrt_with_a_fill_for_each_band(tmp_path, samples):
    builders.save_tiff(tmp_path / "a.tif", samples)
    bands = [("", f"<NoDataValue>{fill}</NoDataValue>") for fill in (4, 13)]
    cube = hc.read(virtual(tmp_path / "a.vrt", bands))
    np.testing.assert_array_equal(cube.data, samples[..., [3, 2]])
    assert np.argwhere(cube.mask[:]).tolist() == [[0, 0, 0], [0, 1, 1]]
    assert formats.default_output(cube).name == "a_denoised.tif"
    with pytest.raises(OutputError, match="input"):
        hc.write(tmp_path / "a.tif", cube, overwrite=True)


def test_the_code_in_a_vrt_is_never_run(tmp_path, samples, monkeypatch):
    monkeypatch.setenv("GDAL_VRT_ENABLE_PYTHON", "YES")
    builders.save_tiff(tmp_path / "a.tif", samples)
    code = (
        "<PixelFunctionType>ones</PixelFunctionType>"
        "<PixelFunctionLanguage>Python</PixelFunctionLanguage>"
        "<PixelFunctionCode>def ones(given, out, *a, **k): out[:] = 1</PixelFunctionCode>"
    )
    path = virtual(tmp_path / "a.vrt", [('subClass="VRTDerivedRasterBand"', code)])
    with pytest.raises(InputError, match="Python"):
        hc.read(path).data[:]


def test_pds_by_its_image_or_its_label(tmp_path, samples):
    image = builders.pds(tmp_path, samples)
    for path in (image, image.with_suffix(".lbl")):
        np.testing.assert_array_equal(hc.read(path).data, samples)
    assert formats.default_output(hc.read(image)).name == "frt_denoised.tif"
    with pytest.raises(InputError, match="without quotes"):
        hc.read(builders.pds(tmp_path, samples, quote=""))


def test_an_esri_header_by_either_file(tmp_path, samples):
    rasterio.shutil.copy(
        builders.save_tiff(tmp_path / "a.tif", samples), tmp_path / "b.bil", "EHdr"
    )
    for name in ("b.bil", "b.hdr"):
        cube = hc.read(tmp_path / name)
        np.testing.assert_array_equal(cube.data, samples)
        assert cube.georeference.transform == builders.GRID


@pytest.mark.parametrize(
    ("name", "cause"), [("a.img", "no ENVI header"), ("a.docx", "not a kind of file")]
)
def test_what_nothing_opens(tmp_path, name, cause, capfd):
    (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=cause):
        hc.read(tmp_path / name)
    assert capfd.readouterr().err == ""
