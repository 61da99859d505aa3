"""`denoise`, `info`, `methods` and `demo`, through the entry point that users call."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import spectral.io.envi
from planted import psnr, scene, with_noise

import hushcube as hc

CLEAN = scene()
COUNTS = np.rint(with_noise(CLEAN) * 5000).astype(np.int16)
COUNTS[:4, :6] = -9999
WAVELENGTHS = np.arange(400.0, 710, 10)


@pytest.fixture
def run(command):
    """As ``command``, in a folder that holds scene.hdr."""
    hc.write("scene.hdr", hc.Cube(COUNTS, WAVELENGTHS, "nm", nodata=-9999, interleave="bil"))
    return command


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_the_output_opens_in_other_programs_with_nothing_lost(run):
    before = files()
    assert run("denoise scene.hdr --residual removed.tif")[0] == 0
    assert before.items() <= files().items()
    image = spectral.io.envi.open("scene_denoised.hdr")
    with image.fid:
        result = np.array(image.open_memmap())
    assert (image.metadata["interleave"], result.dtype) == ("bil", np.int16)
    assert image.bands.centers == WAVELENGTHS.tolist()
    np.testing.assert_array_equal(result == -9999, COUNTS == -9999)
    assert psnr(result[4:] / 5000, CLEAN[4:]) > 33
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning), rasterio.open("removed.tif") as tif:
        np.testing.assert_array_equal(np.moveaxis(tif.read(), 0, -1), COUNTS - result)


def test_the_settings_are_recorded_and_the_window_and_type_are_honoured(run):
    line = "--method pca-cp --set ranks=30,4 --window 8:40,0:30 --dtype float32"
    assert run(f"denoise scene.hdr -o out.tif {line}")[0] == 0
    result = hc.read("out.tif")
    assert " pca-cp " in result.history[-1]
    assert "ranks=30,4" in result.history[-1]
    expected = hc.denoise(COUNTS[8:40, :30], "pca-cp", ranks=(30, 4))
    np.testing.assert_array_equal(result.data, expected, strict=True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("denoise missing.hdr", "does not exist"),
        ("denoise scene.hdr --method bm4d", "unknown method"),
        ("denoise scene.hdr --set rank=3", "no option 'rank'"),
        ("denoise scene.hdr -o scene.hdr --overwrite", "change the input"),
        ("denoise scene.hdr -o nowhere/out.hdr", "does not exist"),
        ("denoise scene.hdr -o out.hdr --residual out.hdr", "one name"),
        ("denoise scene.hdr --residual scene.hdr --overwrite", "change the input"),
        ("denoise scene.hdr --report scene.txt", ".html"),
        ("denoise scene.hdr --memory 1MB", "too little"),
        ("denoise scene.hdr --keep none.csv", "none.csv"),
        ("denoise scene.hdr --sigma 0", "above 0"),
        ("denoise scene.hdr other.hdr -o out.tif", "folder"),
        ("info missing.tif", "does not exist"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(run, line, cause):
    before = files()
    status, out, said = run(line)
    assert (status, out, said.count("\n")) == (1, "", 1)
    assert cause in said
    assert files() == before


def test_an_output_is_replaced_only_on_request(run):
    run("denoise scene.hdr --method svd")
    assert "--overwrite" in run("denoise scene.hdr")[2]
    assert run("denoise scene.hdr --overwrite")[0] == 0
    assert " auto " in hc.read("scene_denoised.hdr").history[-1]


def test_an_interrupted_run_leaves_nothing(run, tile_side):
    before = files()
    tile_side(16)

    def interrupt(stage, done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hc.denoise_file("scene.hdr", residual="removed.hdr", progress=interrupt)
    assert files() == before


def test_a_batch_skips_what_is_done_and_carries_on_past_a_bad_file(run):
    Path("in").mkdir()
    for name in "abc":
        hc.write(f"in/{name}.hdr", COUNTS[4:])
    next(path for path in Path("in").glob("b*") if path.suffix != ".hdr").write_bytes(b"short")
    status, _, said = run("denoise in -o out --method svd")
    assert status == 1
    assert "1 of 3 inputs failed" in said.splitlines()[-1]
    assert "b.hdr" in said.splitlines()[-1]
    assert sorted(path.name for path in Path("out").glob("*.hdr")) == [
        "a_denoised.hdr",
        "c_denoised.hdr",
    ]
    assert run("denoise in -o out --method svd")[2].count("Skipped") == 2


def test_two_inputs_of_one_name_do_not_pass_for_one(run):
    Path("other").mkdir()
    for path in Path().glob("scene.*"):
        shutil.copy(path, "other")
    status, _, said = run("denoise scene.hdr other/scene.hdr -o out --method svd")
    assert status == 1
    assert "also gives scene_denoised.hdr" in said


def test_a_batch_keeps_subfolders_and_knows_whose_output_it_skips(run):
    for name, counts in {"lab/a": COUNTS[4:], "lab/b": COUNTS[8:]}.items():
        Path(name).mkdir(parents=True)
        hc.write(f"{name}/raw.hdr", counts)
    assert run("denoise lab -o run_0.5/ --method svd")[0] == 0
    assert hc.read("run_0.5/b/raw_denoised.hdr").shape[0] == 40
    status, _, said = run("denoise lab/b -o run_0.5/a --method svd")
    assert (status, "another input" in said) == (1, True)


def test_a_repeated_pattern_does_not_denoise_its_own_outputs(run):
    run("denoise scene.hdr --method svd")
    assert run("denoise scene.hdr scene_denoised.hdr --method svd")[0] == 0
    assert not list(Path().glob("*denoised_denoised*"))


def test_info_gives_the_diagnosis_as_text_and_as_json(run):
    found = json.loads(run("info scene.hdr --json")[1])
    assert (found["shape"], found["nodata"], found["missing_pixels"]) == ([48, 40, 31], -9999, 24)
    np.testing.assert_allclose(found["sigma"], 500, rtol=0.1)
    brief, full = (run(f"info scene.hdr{more}")[1] for more in ("", " --bands"))
    assert brief.startswith("Median noise")
    assert "48 rows x 40 columns x 31 bands" in brief
    assert len(full.splitlines()) == len(brief.splitlines()) + 31


def test_methods_lists_each_with_its_options(run):
    said = run("methods")[1]
    assert all(word in said for word in ("nonlocal", "anlm3d", "ranks", "weights"))


def test_demo_writes_a_picture_and_a_report(run):
    assert run("demo")[0] == 0
    assert Path("demo/before_after.png").read_bytes().startswith(b"\x89PNG")
    assert 1e5 < Path("demo/report.html").stat().st_size < 25e6
    assert run("demo")[0] == 1


def test_the_core_runs_without_loading_torch_and_help_without_numpy(run):
    script = (
        "import sys, hushcube.cli.app; assert 'numpy' not in sys.modules; import hushcube;"
        "hushcube.denoise_file('scene.hdr'); print([*{'torch', 'rasterio'} & set(sys.modules)])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
