from dataclasses import replace

import h5py
import numpy as np
import pytest
from formats.builders import save_matlab_73
from scipy.io import loadmat, matlab, savemat, whosmat

import hushcube as hc
from hushcube.errors import InputError, OptionError
from hushcube.formats.drivers import matlab as hushcube_matlab


def forms(samples):
    matrix = samples.reshape(35, 4, order="F")
    return {"cube": samples, "bands x pixels": matrix.T, "pixels x bands": matrix}


@pytest.mark.parametrize("form", ["cube", "bands x pixels", "pixels x bands"])
@pytest.mark.parametrize("version", ["6", "7", "7.3"])
def test_the_file_comes_back_in_its_form_with_its_other_variables(tmp_path, samples, form, version):
    stored = forms(samples)[form]
    variables = {
        "Y": stored,
        "nRow": np.uint8(5),
        "nCol": np.uint8(7),
        "bands": [400, 410, 420, 430],
    }
    if version == "7.3":
        save_matlab_73(tmp_path / "a.mat", variables)
    else:
        savemat(
            tmp_path / "a.mat", {"note": {"by": "Ada"}, **variables}, do_compression=version == "7"
        )
    cube = hc.read(tmp_path / "a.mat")
    np.testing.assert_array_equal(cube.data[1:4, 2:6, 1:], samples[1:4, 2:6, 1:], strict=True)
    assert cube.wavelengths.tolist() == [400, 410, 420, 430]
    hc.write(tmp_path / "b.mat", hc.Cube(samples + 1, history=("done",), source=cube.source))
    if version == "7.3":
        with h5py.File(tmp_path / "b.mat") as file:
            saved = {name: file[name][()].T for name in file}
    else:
        saved = loadmat(tmp_path / "b.mat")
        assert saved["note"]["by"].item() == "Ada"
    np.testing.assert_array_equal(saved["Y"], stored + 1, strict=True)
    assert saved["nCol"] == 7
    assert hc.read(tmp_path / "b.mat").history == ("done",)


def test_a_large_cube_is_saved_as_version_73(tmp_path, samples, monkeypatch):
    monkeypatch.setattr(hushcube_matlab, "_LARGEST_BEFORE_HDF5", 100)
    hc.write(tmp_path / "a.mat", samples)
    assert matlab.matfile_version(str(tmp_path / "a.mat")) == (2, 0)
    with h5py.File(tmp_path / "a.mat") as file:
        np.testing.assert_array_equal(file["cube"][()].T, samples)
        assert file["cube"].attrs["MATLAB_class"] == b"int16"
        # matio takes a variable whose class is padded with nulls for an empty one.
        assert (
            file["cube"].attrs.get_id("MATLAB_class").get_type().get_strpad()
            == h5py.h5t.STR_NULLTERM
        )


def test_choosing_a_variable(tmp_path, samples):
    savemat(
        path := tmp_path / "a.mat", {"input": samples, "gt": samples + 1, "label": samples[..., 0]}
    )
    with pytest.raises(InputError, match=r"input \(5 x 7 x 4\), gt .*--variable"):
        hc.read(path)
    with pytest.raises(OptionError, match="choose from input"):
        hc.read(path, variable="truth")
    with pytest.raises(InputError, match="2-D image"):
        hc.read(path, variable="label")
    assert hc.read(path, variable="gt").data[0, 0, 0] == 2
    savemat(path, {"rad": samples, "rgb": samples[..., :3]})
    assert hc.read(path).source.variable == "rad"
    savemat(path, {"Y": np.ones((4, 900))})
    with pytest.raises(InputError, match="nRow and nCol"):
        hc.read(path)


def test_doubles_that_matlab_stored_as_bytes_are_doubles(tmp_path, samples):
    savemat(path := tmp_path / "a.mat", {"counts": (samples % 3).astype("u1")})
    saved = bytearray(path.read_bytes())
    # The class is the first byte of the array's flags.
    saved[144] = 6
    path.write_bytes(saved)
    cube = hc.read(path)
    np.testing.assert_array_equal(cube.data, loadmat(path, mat_dtype=True)["counts"], strict=True)
    hc.write(tmp_path / "b.mat", replace(cube, data=cube.data[:] / 4))
    assert ("counts", (5, 7, 4), "double") in whosmat(tmp_path / "b.mat")
    np.testing.assert_array_equal(loadmat(tmp_path / "b.mat")["counts"], samples % 3 / 4)
