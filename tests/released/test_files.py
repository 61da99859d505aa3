"""What 0.1.0 wrote opens whole, and what it began resumes to the end that it would have reached."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from learn.small_cubes import write_cubes
from rasterio.crs import CRS
from released.recipes import OUTPUTS, described, portable_settings, portable_study

import hushcube as hc
from hushcube.formats.georeferencing import crs_of
from hushcube.learn import load_checkpoint, train
from hushcube.studies.ablation.run import run_study
from hushcube.studies.ablation.study import read_study

METADATA = (
    *("wavelengths", "wavelength_units", "fwhm", "good_bands", "nodata", "band_names"),
    *("gains", "offsets", "interleave", "attributes", "band_attributes"),
)


@pytest.fixture(autouse=True)
def _unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("0.1.0.zip"), tmp_path)
    write_cubes(tmp_path / "cubes")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hushcube.learn.run_folder._draw_curves", lambda path, history: None)


def rows_of(table):
    return csv.DictReader(Path(table).read_text("utf-8-sig").splitlines())


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_output_opens_with_its_metadata_and_passes_it_on(name):
    given, stored = described(), hc.read(name)
    np.testing.assert_array_equal(stored.data, np.load("samples.npy"), strict=True)
    again = hc.read(hc.denoise_file(name, method="svd", rank=2).path)
    for cube in (stored, again):
        assert cube.history[:2] == ("calibrated", "hushcube 0.1.0 svd repair=False rank=2")
        for field in METADATA:
            np.testing.assert_equal(getattr(cube, field), getattr(given, field), field)
        if name != "pages.tif":
            assert cube.georeference.transform == given.georeference.transform
            assert CRS.from_user_input(crs_of(cube.georeference)).to_epsg() == 32633


def test_a_checkpoint_gives_the_estimate_that_it_gave():
    noisy = np.load("cubes/scene0.npy")[:8, :8]
    estimate = hc.denoise(noisy, "network", weights="finished", sigma=0.1)
    assert np.std(estimate - noisy) > 1e-3
    np.testing.assert_allclose(estimate, np.load("estimate.npy"), atol=1e-4)


def test_a_finished_run_stays_and_a_stopped_one_catches_up():
    before = Path("finished/last.safetensors").read_bytes()
    assert load_checkpoint("stopped/last.safetensors").notes["record"]["step"] == 2
    finished, resumed = (train(portable_settings(), name) for name in ("finished", "stopped"))
    assert Path("finished/last.safetensors").read_bytes() == before
    for key in ("step", "rate", "loss", "psnr"):
        assert resumed.history[-1][key] == pytest.approx(finished.history[-1][key], rel=1e-3)


def test_a_stopped_study_takes_only_the_steps_that_it_lacks():
    steps, study = [], portable_study(read_study(Path("study.toml")))
    run_study(study, Path("results"), progress=lambda *step: steps.append(step))
    assert len(steps) == 2
    resumed, unbroken = map(rows_of, ("results/study.csv", "unbroken.csv"))
    for new, old in zip(resumed, unbroken, strict=True):
        assert new["augment"] == old["augment"]
        for key in ("psnr", "ssim", "psnr_gain"):
            assert float(new[key]) == pytest.approx(float(old[key]), abs=2e-3)
