"""Programs that follow the manual of 0.1.0 keep working. Its commands run on smaller budgets."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from planted import scene, with_noise

import hushcube as hc

_, *SECTIONS = Path(__file__).with_name("examples-0.1.0.md").read_text("utf-8").split("\n## ")
PAGES = {
    text.split()[0]: re.findall(r"^```python\n(.*?)^```", text, re.M | re.S) for text in SECTIONS
}
SMALL = scene(24, 24, 8)
COLUMNS = "cube,noise,seed,method,mpsnr,mssim,mfsim,ergas,ergas_paper,sam,seconds,settings,error"
TINY_RUN = "--width 4 --crop 8 --batch 2 --steps 1 --validation-crop 16"


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, run_examples):
    names, noisy = run_examples(page, PAGES[page])
    np.testing.assert_array_equal(names["noisy"], noisy)


@pytest.fixture
def run(command, monkeypatch):
    """Runs a line that must succeed, among the files that the manual speaks of."""
    monkeypatch.setattr("hushcube.learn.run_folder._draw_curves", lambda path, history: None)
    noisy = hc.Cube(with_noise(SMALL), np.arange(400, 720, 40), "nm")
    for folder in ("captures", "more", "cubes"):
        Path(folder).mkdir()
    for name in ("scene.hdr", "scene.tif", "captures/a.hdr", "more/b.hdr"):
        hc.write(name, noisy)
    for name in ("clean.tif", "cubes/a.npy", "cubes/b.npy"):
        hc.write(name, SMALL)

    def succeed(line):
        status, printed, said = command(line)
        assert status == 0, said
        return printed

    return succeed


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("scene.hdr --memory 1GB", "scene_denoised.hdr"),
        ("scene.tif -o c.tif --report report.html --residual r.tif", "c.tif report.html r.tif"),
        ("scene.hdr --method pca-cp --set ranks=240,22", "scene_denoised.hdr"),
        ("captures/ more/b.hdr -o cleaned/", "cleaned/a_denoised.hdr cleaned/b_denoised.hdr"),
        ("scene.hdr -o a.nc --no-repair --fill --sigma 0.1 --dtype float64 --nodata -1", "a.nc"),
        ("scene.hdr -o a.mat --method mnf --set noise=survey --repair --window 0:20,2:", "a.mat"),
    ],
)
def test_denoise(run, line, written):
    run(f"denoise {line}")
    assert all(Path(name).is_file() for name in written.split())


def test_the_keys_of_info(run):
    keys = """format shape dtype interleave nodata wavelengths wavelength_units georeferenced
        history sigma snr bad_bands missing_pixels undeclared_fill_pixels undeclared_fill_values
        stripes dead_lines dead_pixel_share oblique_stripes impulse_share signal_dependent_noise
        pixel_correlation band_correlation notes"""
    assert set(keys.split()) <= json.loads(run("info scene.hdr --json")).keys()


def test_simulate_and_score(run):
    run("simulate clean.tif -o noisy.tif --noise gaussian:0.1 --seed 0")
    scores = json.loads(run("score noisy.tif clean.tif --json"))
    assert scores["mpsnr"] == pytest.approx(20, abs=0.3)
    assert {"mssim", "mfsim", "ergas", "ergas_paper", "sam", "notes"} <= scores.keys()


def test_the_files_of_compare(run, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path, **__: path.touch())
    run("compare clean.tif --methods svd,lrta:repair=true --noise gaussian:0.1 --band 0 -o out/")
    assert Path("out/results.csv").read_text("utf-8-sig").startswith(COLUMNS)
    assert {"results.md", "results.json"} <= {path.name for path in Path("out").iterdir()}
    kinds = {path.stem.rpartition("_")[2] for path in Path("out/figures").glob("*.png")}
    assert {"images", "residuals", "rows", "columns", "bands"} <= kinds


@pytest.mark.parametrize(
    "recipe",
    [
        "--network qrnn3d --augment patchmask:p=0.5,patches=4x8 --noise gaussian:50/255",
        "--network dncnn --optimizer muon --rate 1.2e-3 --quiet-start --freeze-norm 0.05",
    ],
)
def test_train_and_use_a_network(run, recipe):
    run(f"train cubes/ {recipe} {TINY_RUN} -o run/")
    run("denoise scene.hdr --method network --weights run/best.safetensors")
    assert " network " in hc.read("scene_denoised.hdr").history[-1]
