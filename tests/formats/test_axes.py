"""Which array of a file is the cube, and which of its axes holds the bands."""

import logging
from dataclasses import replace

import h5py
import numpy as np
import pytest
import tifffile
import xarray
import zarr
from formats import builders
from planted import scene as planted_scene
from scipy.io import loadmat, savemat

import hushcube as hc
from hushcube import formats
from hushcube.band_axis import warn_if_misplaced
from hushcube.containers import unwrap
from hushcube.errors import InputError, OptionError


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def load_hdf5(path):
    with h5py.File(path) as file:
        return file["Y"][()]


BARE = {
    "a.npy": (np.save, np.load),
    "fortran.npy": (lambda path, array: np.save(path, np.asfortranarray(array)), np.load),
    "a.mat": (lambda path, array: savemat(path, {"Y": array}), lambda path: loadmat(path)["Y"]),
    "v73.mat": (
        lambda path, array: builders.save_matlab_73(path, {"Y": array}),
        lambda path: load_hdf5(path).T,
    ),
    "a.h5": (lambda path, array: save_hdf5(path, {"Y": array}), load_hdf5),
    "a.tif": (
        lambda path, array: tifffile.imwrite(path, array, photometric="minisblack"),
        tifffile.imread,
    ),
}


@pytest.mark.parametrize("name", BARE)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_stated_band_axis_holds_for_the_input_and_for_its_outputs(tmp_path, samples, name, axis):
    save, load = BARE[name]
    save(tmp_path / name, np.moveaxis(samples, 2, axis))
    for top in (0, 2):
        cube = hc.read(tmp_path / name, band_axis=axis, window=f"{top}:,:")
        np.testing.assert_array_equal(cube.data, samples[top:])
        hc.write(output := tmp_path / f"{top}{name}", cube)
        np.testing.assert_array_equal(load(output), np.moveaxis(samples[top:], 2, axis))
        np.testing.assert_array_equal(formats.read_back(output, cube).data, samples[top:])


@pytest.mark.parametrize("name", ["a.npy", "a.mat", "v73.mat", "a.h5"])
def test_axes_of_length_one_do_not_count(tmp_path, samples, name):
    BARE[name][0](tmp_path / name, builders.planes(samples)[None, :, :, None, :, None])
    cube = hc.read(tmp_path / name, band_axis=0)
    hc.write(output := tmp_path / f"b{name}", cube)
    np.testing.assert_array_equal(formats.read_back(output, cube).data, samples)


def test_a_band_axis_that_cannot_apply_is_refused(scene, samples):
    with pytest.raises(OptionError, match="leave out --band-axis"):
        hc.read(scene, band_axis=0)
    with pytest.raises(OptionError, match="0, 1 or 2"):
        unwrap(samples, 3)
    with pytest.raises(OptionError, match=r"hushcube\.read"):
        unwrap(hc.Cube(samples), 0)


def test_arrays_are_dressed_again_with_their_bands_where_they_were(samples):
    import dask.array

    first = builders.planes(samples)
    kinds = (
        first,
        np.ma.masked_equal(first, 12),
        dask.array.asarray(first),
        xarray.DataArray(first),
    )
    for array in kinds:
        cube, dress = unwrap(array, 0)
        np.testing.assert_array_equal(cube.data, samples)
        back = dress(cube)
        assert type(back) is type(array)
        np.testing.assert_array_equal(np.ma.filled(back, -1), np.ma.filled(array, -1))


def test_values_that_plainly_lie_another_way_are_warned_of(tmp_path, caplog):
    clean = planted_scene()
    np.save(tmp_path / "a.npy", builders.planes(clean))
    stated = (unwrap(builders.planes(clean), 2)[0], hc.read(tmp_path / "a.npy", band_axis=2))
    for cube in (hc.Cube(clean), hc.Cube(np.tile(clean, (9, 1, 2))), *stated):
        warn_if_misplaced(cube)
    assert caplog.text == ""
    for cube in (builders.planes(clean), hc.read(tmp_path / "a.npy")):
        hc.survey(cube)
    assert (
        caplog.text.count("taken to have 40 bands, but its shape and values suggest 31, on axis 0")
        == 2
    )


def test_the_chosen_array_is_named_and_a_preview_is_never_chosen(tmp_path, samples, caplog):
    caplog.set_level(logging.INFO)
    hc.read(builders.hdf5(tmp_path, samples))
    assert "Reading Acquisition1/Image (4 x 1 x 1 x 5 x 7) from a.h5" in caplog.text
    path = save_hdf5(tmp_path / "b.h5", {"Preview/Image": samples, "height": samples[..., 0]})
    with pytest.raises(InputError, match=r"only the preview.*--variable"):
        hc.read(path)
    assert hc.read(path, variable="Image").shape == samples.shape
    others = dict.fromkeys(["Rrs_unc", "qual_flags", "cloud_mask"], samples)
    path = save_hdf5(tmp_path / "c.h5", {"Rrs": samples, **others})
    assert hc.read(path).source.variable == "Rrs"
    with pytest.raises(InputError, match="each time or depth apart"):
        hc.read(save_hdf5(tmp_path / "d.h5", {"series": [samples, samples]}))


def test_each_cube_of_a_file_has_its_own_wavelengths(tmp_path, samples):
    lists = {"swir/wavelength": [1000, 1100, 1200, 1300], "vnir/wavelength": [400, 500, 600, 700]}
    path = save_hdf5(tmp_path / "a.h5", {"swir/cube": samples, "vnir/cube": samples, **lists})
    assert [hc.read(path, variable=f"{n}/cube").wavelengths[0] for n in ("swir", "vnir")] == [
        1000,
        400,
    ]


def test_the_smaller_levels_of_an_ome_zarr_image_get_the_new_samples_too(tmp_path, samples):
    cube = hc.read(builders.ome_zarr(tmp_path, samples))
    hc.write(tmp_path / "b.zarr", replace(cube, data=samples + 0.5))
    level = zarr.open_group(tmp_path / "b.zarr", mode="r")["1"][0, :, 0]
    np.testing.assert_array_equal(level, builders.planes(samples[[0, 1, 3]][:, [0, 1, 3, 5]]) + 0.5)


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
@pytest.mark.parametrize(("name", "units"), [("time", "days since 2020-01-01"), ("depth", "m")])
def test_a_time_or_a_depth_is_no_wavelength(tmp_path, samples, name, units):
    scale = {name: (name, [5, 6, 7, 9], {"units": units})}
    xarray.DataArray(samples, scale, ("y", "x", name), "r").to_netcdf(tmp_path / "a.nc")
    assert hc.read(tmp_path / "a.nc").wavelengths is None
