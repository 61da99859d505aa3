import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hushcube as hc
from hushcube import formats
from hushcube.errors import InputError, OptionError
from hushcube.formats import raw, unpacking
from hushcube.tiling.windows import grid

SUFFIXES = [".hdr", ".tif", ".mat", ".nc", ".zarr"]
REUSING_FILES = settings(max_examples=60, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_envi_to_any_format_and_back_loses_nothing(scene, samples, suffix):
    cube = replace(hc.read(scene), history=("pca-cp ranks=240,22", "second"))
    hc.write(scene.with_name(f"between{suffix}"), cube)
    hc.write(scene.with_name("back.hdr"), hc.read(scene.with_name(f"between{suffix}")))
    hc.write(scene.with_name("direct.hdr"), cube)
    back = hc.read(scene.with_name("back.hdr"))
    np.testing.assert_array_equal(back.data, samples, strict=True)
    assert back.history == cube.history
    lines = [
        sorted(scene.with_name(name).read_text().lower().split("\n"))
        for name in ("back.hdr", "direct.hdr")
    ]
    assert lines[0] == lines[1]
    assert {"pilot name = ada", "; lens = 23 mm", "interleave = bil"} < set(lines[0])


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".npy"])
def test_windows_in_any_order_and_handles_in_threads(tmp_path, monkeypatch, suffix):
    # Small enough that every loop over pieces and blocks runs many times.
    monkeypatch.setattr(raw, "_PIECE_BYTES", 200)
    monkeypatch.setattr(unpacking, "_UNIT_BYTES", 300)
    monkeypatch.setattr(unpacking, "_SMALL_BYTES", 0)
    data = np.random.default_rng(0).normal(size=(11, 9, 5)).astype("f4")
    windows = grid(data.shape, 4, 5)[::-1]
    with formats.open_writer(tmp_path / f"a{suffix}", hc.Cube(data)) as writer:
        for window in windows:
            writer.write(window, data[window.slices])
    monkeypatch.chdir(tmp_path)
    handle = hc.read(f"a{suffix}").data
    handle[:2]
    monkeypatch.chdir(tmp_path.parent)
    handle = pickle.loads(pickle.dumps(handle))
    with ThreadPoolExecutor(3) as pool:
        blocks = list(pool.map(lambda window: handle[window.slices], windows))
    for window, block in zip(windows, blocks, strict=True):
        np.testing.assert_array_equal(block, data[window.slices], strict=True)


def index(size):
    position = st.integers(-size, size - 1)
    return st.slices(size) | position | st.lists(position, min_size=2, max_size=2)


@REUSING_FILES
@given(st.tuples(index(40), index(7), index(4)), st.sampled_from(["bsq", "bil", "bip", "F"]))
def test_a_handle_slices_like_its_array(tmp_path, key, layout):
    data = np.arange(40 * 7 * 4, dtype="u2").reshape(40, 7, 4)
    if layout == "F":
        np.save(path := tmp_path / "a.npy", np.asfortranarray(data.astype(">u2")))
    else:
        hc.write(path := tmp_path / "a.hdr", hc.Cube(data, interleave=layout), overwrite=True)
    handle = hc.read(path).data
    for some in (key, key[:2], key[0], (..., key[2])):
        np.testing.assert_array_equal(handle[some], data[some], strict=True)


def test_bare_masked_dask_and_labelled_arrays(tmp_path, samples):
    import dask.array
    import xarray

    lazy = dask.array.from_array(samples, chunks=(2, 3, 2))
    labelled = xarray.DataArray(lazy.transpose(2, 0, 1), dims=("wavelength", "y", "x"))
    for array in (samples, lazy, labelled, hc.Cube(lazy)):
        hc.write(tmp_path / "a.npy", array, overwrite=True)
        np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), samples, strict=True)
    hc.write(tmp_path / "a.hdr", np.ma.masked_equal(samples, 1))
    cube = hc.read(tmp_path / "a.hdr")
    assert cube.data[0, 0].tolist() == [-32768, 2, 3, 4]
    assert cube.nodata == -32768


def test_window_and_masks(scene, samples):
    from PIL import Image

    clouds = np.zeros((5, 7), "u1")
    clouds[2, 3] = 255
    Image.fromarray(clouds).save(scene.with_name("clouds.png"))
    np.save(scene.with_name("clouds.npy"), clouds > 0)
    hc.write(scene.with_name("clouds.tif"), clouds[..., None])
    files = [scene.with_name(f"clouds.{suffix}") for suffix in ("png", "npy", "tif")]
    for mask in (*files, clouds, clouds[1:4, 2:]):
        cube = hc.read(scene, window=" 1:4, 2: ", mask=mask, nodata=7)
        assert np.argwhere(cube.mask[:]).tolist() == [[1, 1, 0]]
    np.testing.assert_array_equal(cube.data, samples[1:4, 2:])
    assert cube.georeference.transform == (30, 0, 381012.5, 0, -30, 5820342.25)
    assert (cube.attributes["x start"], cube.nodata) == ("13", 7)
    with pytest.raises(InputError, match="same rows and columns"):
        hc.read(scene, mask=clouds.T)


@pytest.mark.parametrize(
    "option",
    [
        *(
            {"window": w}
            for w in ("0:9,0:2", "2:2,0:3", "0:3", "-1:3,0:2", "a:b,c:d", (0, 1.5, 0, 2))
        ),
        {"nodata": 0.5},
        {"nodata": 40000},
        {"variable": "Y"},
    ],
)
def test_an_option_that_cannot_apply_is_refused(scene, option):
    with pytest.raises(OptionError):
        hc.read(scene, **option)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones((3, 4)), "2-D image"),
        (np.ones((2, 2, 2, 2)), "rows, cols, bands"),
        (np.ones((2, 2, 2), complex), "real numbers"),
        (np.full((2, 2, 2), None), "real numbers"),
    ],
)
def test_npy_that_is_no_cube(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        hc.read(tmp_path / "a.npy")


@pytest.mark.parametrize("suffix", [".tif", ".mat", ".nc", ".npy"])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.97])
def test_a_truncated_file_is_refused_at_once(tmp_path, suffix, share, capfd):
    path = tmp_path / f"a{suffix}"
    hc.write(path, np.ones((30, 20, 10), "f4"))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"truncated|empty"):
        hc.read(path)
    assert capfd.readouterr().err == ""


def test_default_names_and_finding_cubes(scene, samples):
    folder = scene.parent
    (folder / "deeper").mkdir()
    for name in ("b.v2.tif", "deeper/c.zarr", "deeper/d.bil", ".hidden.npy"):
        hc.write(folder / name, samples)
    (folder / "notes.txt").write_text("nothing")
    found = formats.find_cubes(folder)
    assert [str(formats.default_output(hc.read(path)).relative_to(folder)) for path in found] == [
        "b.v2_denoised.tif",
        "deeper/c_denoised.zarr",
        "deeper/d_denoised.hdr",
        "scene_denoised.hdr",
    ]
