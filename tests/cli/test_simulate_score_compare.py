import json
import logging
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from typer.testing import CliRunner

import hushcube as hc
from hushcube.cli.commands import app
from hushcube.errors import HushcubeError

_i, _j, _b = np.ogrid[:32, :40, :10]
CLEAN = (2000 + 900 * np.sin(_i / 3) * np.cos(_b / 3) + 900 * np.cos(_j / 4 + _b / 9)).astype("u2")


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_clean_cube(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    logger = logging.getLogger("hushcube")
    monkeypatch.setattr(logger, "handlers", [])
    hc.write("clean.hdr", hc.Cube(CLEAN, np.linspace(400, 900, 10), "nm"))
    level = logger.level
    yield
    logger.setLevel(level)


def run(command):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_simulate_and_score_agree_on_the_scale():
    said = run("simulate clean.hdr --noise gaussian:0.1")
    assert f"1 stands for {CLEAN.max()}" in said
    assert hc.read("clean_noisy.hdr").wavelengths[-1] == 900
    scores = json.loads(run("score clean_noisy.hdr clean.hdr --json"))
    assert scores["mpsnr"] == pytest.approx(20, abs=0.25)
    assert len(scores["ssim"]) == 10
    text = run(f"score clean_noisy.hdr clean.hdr --peak {10 * int(CLEAN.max())}")
    assert text.split()[:3] == ["MPSNR", "(dB)", f"{scores['mpsnr'] + 20:.2f}"]


@pytest.mark.parametrize("estimate", [CLEAN + 10, CLEAN[4:24, :30] + 10])
def test_score_takes_a_variable_and_a_window_where_they_apply(estimate):
    savemat("both.mat", {"truth": CLEAN, "other": CLEAN // 2})
    np.save("estimate.npy", estimate)
    said = run("score estimate.npy both.mat --variable truth --window 4:24,0:30 --peak 1000 --json")
    assert json.loads(said)["mpsnr"] == pytest.approx(40)


def test_compare_runs_a_users_file_and_prints_the_table():
    Path("level.py").write_text("GREY = 0.5")
    Path("mine.py").write_text("from level import GREY\ndef flat(x): return x * 0 + GREY")
    said = run("compare clean.hdr --methods svd:rank=3,mine.py:flat --noise gaussian:0.1")
    rows = [[cell.strip() for cell in line.split("|")] for line in said.splitlines() if "|" in line]
    scores = {row[1]: float(row[2]) for row in rows[2:]}
    assert scores["svd:rank=3"] > scores["noisy"] + 4
    assert scores["mine.py:flat"] == pytest.approx(
        hc.metrics.mpsnr(np.full(CLEAN.shape, 0.5), CLEAN / CLEAN.max()), abs=0.01
    )


def test_stored_pairs_are_matched_by_name_and_not_by_sorting():
    for folder in ("truth", "seen"):
        Path(folder).mkdir()
    for name, cube in (("a", CLEAN), ("a_b", CLEAN[::-1])):
        np.save(f"truth/{name}.npy", cube)
        np.save(f"seen/{name}_noisy.npy", cube + 10)
    said = run("compare truth --noisy seen --methods svd --peak 1000")
    assert "40.00" in next(line for line in said.splitlines() if line.startswith("| noisy"))


def test_a_test_file_of_qrnn3d_holds_both_cubes_and_is_never_scored_against_itself():
    truth = (CLEAN - CLEAN.min()) / np.ptp(CLEAN)
    for name in ("a.mat", "copy.mat"):
        savemat(name, {"gt": truth, "input": truth + 0.1, "sigma": 25.5})
    both = "--variable gt --noisy-variable input"
    assert json.loads(run(f"score a.mat a.mat {both} --json"))["mpsnr"] == pytest.approx(20)
    for pairing in ("", "--noisy copy.mat", "--protocol icvl"):
        said = run(f"compare a.mat {pairing} {both} --methods numpy:copy")
        assert [row.split()[3] for row in said.splitlines() if "| noisy" in row] == ["20.00"]
    for command in (
        "score a.mat ./a.mat",
        "compare a.mat --noisy a.mat",
        "compare a.mat --noisy copy.mat",
    ):
        with pytest.raises(HushcubeError, match="--noisy-variable input"):
            run(f"{command} --variable gt")


def test_the_papers_table_runs_every_method():
    said = run("compare clean.hdr --paper --window 0:16,0:16")
    assert "Failures" not in said
    assert "(35.82)" in said
    assert said.count("pca-cp, published ranks") == 4


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("simulate clean.hdr --noise gaussian:50", "50/255"),
        ("simulate clean.hdr --noise case1 -o clean.hdr --overwrite", "change the input"),
        ("simulate clean.hdr --noise case1 --peak 0", "above 0"),
        ("score clean.hdr absent.tif", "does not exist"),
        ("compare clean.hdr --methods svd --seeds one", "0,1,2"),
        ("score clean.hdr clean.hdr", "against itself"),
        ("compare clean.hdr --methods svd --pixel 1;2", "120,45"),
        ("compare clean.hdr --paper --noise case1", "leave out --noise"),
        ("compare clean.hdr --methods svd -o clean.hdr", "not a folder"),
        ("compare clean.hdr --methods svd --noisy a.tif --noisy b.tif", "cannot pair"),
        ("compare clean.hdr --methods math:sqrt --noise case1", "every method failed"),
    ],
)
def test_mistakes_change_no_file(command, words):
    files = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(HushcubeError, match=words):
        run(command)
    assert {path: path.read_bytes() for path in Path().iterdir()} == files
