"""Files as instruments and programs wrote them, against GDAL, SciPy and Pillow."""

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from scipy.io import loadmat

import hushcube as hc
from hushcube import formats
from hushcube.errors import InputError
from hushcube.formats.spectra import read_spectra

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture
def folder(shared_data):
    return shared_data / "formats"


def test_images_and_their_copies_equal_gdal(folder, tmp_path):
    patterns = ["*.img", "*.dat", "*.raw", "*.tif", "fakelan.lan", "darkReference", "envistat"]
    paths = [path for pattern in patterns for path in folder.glob(f"*/{pattern}")]
    paths = [path for path in paths if path.parent.name not in ("as_saved", "built")]
    assert len(paths) == 18
    for path in paths:
        cube = hc.read(path)
        hc.write(
            copy := tmp_path / f"{path.stem}.{'bsq' if path.suffix == '.tif' else 'tif'}", cube
        )
        with (
            rasterio.Env(GDAL_PAM_ENABLED="NO"),
            rasterio.open(path) as old,
            rasterio.open(copy) as new,
        ):
            np.testing.assert_array_equal(cube.data, old.read().transpose(1, 2, 0), strict=True)
            np.testing.assert_array_equal(new.read(), old.read(), strict=True)
            assert new.transform.almost_equals(old.transform), path
            assert (new.nodata, new.scales) == (old.nodata, old.scales)
            assert not old.rpcs or old.rpcs.line_num_coeff == new.rpcs.line_num_coeff
            if old.crs and path.suffix != ".lan":
                assert new.crs.to_dict() == old.crs.to_dict(), path


def test_matlab_and_png(folder):
    path = folder / "matlab_v5/an_hsi_image_sub_for_demo.mat"
    np.testing.assert_array_equal(hc.read(path).data, loadmat(path)["hsi_img_sub"])
    path = folder / "matlab_v5/jasperRidge2_R198.mat"
    np.testing.assert_array_equal(hc.read(path).data[3, 7], loadmat(path)["Y"][:, 703])
    path = folder / "cave_png/feathers_ms"
    with Image.open(path / "feathers_ms_10.png") as band:
        np.testing.assert_array_equal(hc.read(path).data[..., 9], band)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("matlab_v73/*.mat", "holds no cube"),
        ("georeader_emit/*.nc", "companion file"),
        ("enmapbox/library_berlin.*", "spectral library"),
        ("enmapbox/[ce]*.hdr", "no data file"),
        ("plantcv_headwall/*arcgis.hdr", "ESRI"),
        ("plantcv_headwall/darkReference[23].hdr", "no data file"),
        ("plantcv_headwall/darkReference4.hdr", "unknown interleave"),
        ("gdal/fakelan4bit.lan", "4 bits"),
    ],
)
def test_files_without_a_cube_name_the_cause(folder, pattern, cause):
    paths = list(folder.glob(pattern))
    assert paths
    for path in paths:
        with pytest.raises(InputError, match=cause):
            hc.read(path)


@pytest.mark.parametrize(
    ("name", "shape", "first_centre", "nodata"),
    [
        ("formats/as_saved/delmic.h5", (4, 4, 512), 3.76316e-7, None),
        ("formats/as_saved/eels.hspy", (50, 40, 162), 700, None),
        ("formats/as_saved/cells38.lsm", (256, 256, 28), 422.8088, None),
        ("formats/as_saved/ang20160910t185702_2rdn_img", (25, 30, 425), 376.44, -9999),
        ("formats/as_saved/frt0001e5c3_07_if124s_trr3_cropped.img", (1, 640, 107), None, 65535),
        ("real/neon.h5", (30, 30, 426), 383.5343, -9999),
        ("formats/built/PACE_OCI.L2.OC_AOP.nc", (48, 40, 172), 346, -32767),
        ("formats/built/AV3_L2A_RFL_ORT.nc", (48, 40, 284), 389.7, -9999),
        ("formats/built/enmap_noprefix", (48, 40, 218), 423.03, -32768),
        ("formats/built/wyvern", (48, 40, 31), 445, -9999),
    ],
)
def test_files_as_saved_go_back_as_floats(shared_data, tmp_path, name, shape, first_centre, nodata):
    cube = hc.read(shared_data / name)
    hc.write(output := tmp_path / formats.default_output(cube).name, cube, dtype="float32")
    back = hc.read(output)
    np.testing.assert_array_equal(back.data, cube.data)
    assert (back.shape, back.nodata) == (shape, nodata)
    assert first_centre is None or back.wavelengths[0] == pytest.approx(first_centre, rel=1e-5)


def test_zeiss_equals_tifffile(folder):
    path = folder / "as_saved/cells38.lsm"
    np.testing.assert_array_equal(hc.read(path).data, tifffile.imread(path).transpose(1, 2, 0))


def test_a_real_granule_takes_new_samples(folder, tmp_path):
    import h5py

    path = next(folder.glob("georeader_emit/*OBS*"))
    cube = hc.read(path, variable="obs")
    hc.write(tmp_path / "a.nc", cube)
    with h5py.File(path) as old, h5py.File(tmp_path / "a.nc") as new:
        for name in ("obs", "location/glt_x"):
            np.testing.assert_array_equal(new[name], old[name])


def test_a_library_in_micrometres_on_a_cube_in_nanometres(folder):
    stored = np.fromfile(folder / "enmapbox/library_berlin.sli").reshape(75, 177)
    cube = hc.Cube(np.ones((1, 1, 2)), [460, 465], "nm")
    np.testing.assert_allclose(
        read_spectra(folder / "enmapbox/library_berlin.sli", cube), stored[:, :2]
    )
