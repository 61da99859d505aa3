"""What every row of the table must do."""

import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rasterio
from formats.builders import BUILDERS, CENTRES, GRID, UTM_32N

import hushcube as hc
from hushcube import formats
from hushcube.formats import georeferencing
from hushcube.formats.table import FORMATS

pytestmark = [
    pytest.mark.filterwarnings("ignore:numpy.ndarray size changed"),
    pytest.mark.parametrize("row", [row.name for row in FORMATS if row.name != "picture"]),
]


@pytest.fixture
def path(row, tmp_path, samples):
    return BUILDERS[row][0](tmp_path, samples)


def check(cube, row, samples, top=0, left=0):
    np.testing.assert_array_equal(cube.data, samples)
    if "wavelengths" in BUILDERS[row][1]:
        np.testing.assert_allclose(cube.nanometres, CENTRES)
    if "map" in BUILDERS[row][1]:
        east, north = GRID[2] + 30 * left, GRID[5] - 30 * top
        assert cube.georeference.transform == (30, 0, east, 0, -30, north)
        crs = rasterio.CRS.from_user_input(georeferencing.crs_of(cube.georeference))
        assert crs.to_epsg() == UTM_32N


def test_a_file_is_its_folders_one_scene_and_is_read_by_its_row(row, path, samples):
    # The twins that macOS leaves on other systems' disks.
    for file in list(path.parent.glob("[!.]*")):
        file.with_name(f"._{file.name}").write_bytes(b"\0\5\x16\7")
    assert formats.find_cubes(path.parent) == [path]
    for given in (path, path.parent):
        cube = pickle.loads(pickle.dumps(hc.read(given)))
        assert cube.source.format == row
        check(cube, row, samples)


@pytest.mark.parametrize("dtype", [None, "float32"])
def test_new_samples_go_back_in_the_same_form(row, path, samples, dtype):
    cube = hc.read(path)
    target, step = formats.default_output(cube), 0.5 if dtype else 1
    assert target.name == BUILDERS[row][2]
    hc.write(target, replace(cube, data=cube.data[:] + step, history=("added",)), dtype=dtype)
    back = formats.read_back(target, cube)
    check(back, row, samples + step)
    assert back.data.dtype == (dtype or cube.data.dtype)
    if row != "NumPy":
        assert (back.history, back.nodata) == (("added",), cube.nodata)
        np.testing.assert_array_equal(back.gains, cube.gains)
    check(hc.read(path), row, samples)


@pytest.mark.parametrize("suffix", [None, ".tif"])
def test_a_window_keeps_its_place_and_wavelengths(row, path, samples, suffix):
    part = hc.read(path, window="1:4,2:7")
    target = formats.default_output(part)
    hc.write(target := target.with_suffix(suffix or target.suffix), part)
    check(formats.read_back(target, part), row, samples[1:4, 2:], top=1, left=2)


def test_neither_reading_nor_writing_lists_the_folder(row, path, monkeypatch):
    """A batch would take time by the square of its length."""
    listed = []
    for name in ("scandir", "listdir"):

        def spy(folder=".", lister=getattr(os, name)):  # noqa: B008
            listed.append(folder)
            return lister(folder)

        monkeypatch.setattr(os, name, spy)
    cube = hc.read(path)
    for _ in range(2):
        hc.write(formats.default_output(cube), cube, overwrite=True)
    assert listed
    assert path.parent not in [Path(folder) for folder in listed if not isinstance(folder, int)]
