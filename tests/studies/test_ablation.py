import csv
from pathlib import Path

import pytest
from learn.small_cubes import write_cubes
from typer.testing import CliRunner

from hushcube.cli.commands import app
from hushcube.errors import HushcubeError
from hushcube.learn import run_folder
from hushcube.studies.ablation import run
from hushcube.studies.ablation.results import write_results
from hushcube.studies.ablation.run import run_name
from hushcube.studies.ablation.study import read_study

SHIPPED = Path(__file__).parents[2] / "studies"
STUDY = """
seeds = [0, 1]
[train]
cubes = "cubes"
network = "dncnn"
width = 4
crop = 8
batch = 2
steps = 2
validations = 1
[grid]
augment = ["patchmask:p=0", "mixup:p=1,partner=clean"]
"""


def study_file(folder, text=STUDY):
    (folder / "study.toml").write_text(text, "utf-8")
    return folder / "study.toml"


def test_a_study_pairs_its_runs_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(run_folder, "_draw_curves", lambda path, history: None)
    write_cubes(tmp_path / "cubes")
    command = ["ablate", str(study_file(tmp_path)), "-o", str(tmp_path / "out")]
    first = CliRunner().invoke(app, command, catch_exceptions=False)
    with (tmp_path / "out/study.csv").open() as file:
        gains = {(r["augment"][:5], r["seed"]): float(r["psnr_gain"]) for r in csv.DictReader(file)}
    # An augmentation that never acts must tie with none exactly, or the runs are not paired.
    assert gains["patch", "0"] == gains["patch", "1"] == 0
    assert gains["mixup", "0"] != 0
    lost, *kept = sorted((tmp_path / "out/runs").glob("*/last.safetensors"))
    written = [path.stat().st_mtime_ns for path in kept]
    lost.unlink()
    lost.with_name("best.safetensors").unlink()
    assert CliRunner().invoke(app, command, catch_exceptions=False).stdout == first.stdout
    assert [path.stat().st_mtime_ns for path in kept] == written


def test_runs_with_the_old_and_the_new_case5_are_not_paired(tmp_path, monkeypatch):
    records = (run_folder.Record(version=version) for version in (1, 2))
    monkeypatch.setattr(run, "train", lambda *_, **__: next(records))
    study = read_study(study_file(tmp_path, STUDY.replace("[grid]", 'noise = "case5"\n[grid]')))
    with pytest.raises(HushcubeError, match="before case5 was clipped"):
        run.run_study(study, tmp_path / "out")


def test_the_spread_is_that_of_the_paired_differences(tmp_path):
    study = read_study(study_file(tmp_path))
    scores = [(30, 35, 40), (30.1, 35.2, 40.3), (30, 35, 40)]
    histories = {
        arm: {seed: [{"step": 1, "loss": 1, "psnr": psnr}] for seed, psnr in enumerate(runs)}
        for arm, runs in zip(study.arms, scores, strict=True)
    }
    row = write_results(study, histories, tmp_path).splitlines()[3]
    # Student's t for two degrees of freedom is 4.303.
    cells = [cell.strip() for cell in row.split("|")[3:6]]
    assert cells == ["35.20 ± 5.10", "", "+0.20 (-0.05 to +0.45)"]
    assert (tmp_path / "study.png").read_bytes().startswith(b"\x89PNG")


def test_added_samples_are_also_set_against_as_many_plain_copies(tmp_path):
    arms = '["patchmask:add=true", "patchmask", "copy:p=0.5,add=true", "copy:p=0.3,add=true"]'
    text = STUDY.replace("steps = 2", "fixed_crops = 9\nepochs = 2").split("augment")[0]
    study = read_study(study_file(tmp_path, f"{text}augment = {arms}"))
    gains = [(0, 0), (0.3, 0.5), (9, 9), (9, 9), (0.2, 0.2)]
    histories = {
        arm: {
            seed: [{"step": 1, "loss": 1, "psnr": 30 + gain, "ssim": 0.9 - gain / 10}]
            for seed, gain in enumerate(runs)
        }
        for arm, runs in zip(study.arms, gains, strict=True)
    }
    (row,) = write_results(study, histories, tmp_path).splitlines()[7:]
    # Student's t for one degree of freedom is 12.706.
    assert [cell.strip() for cell in row.split("|") if cell.strip()] == [
        "patchmask:add=true over copy:p=0.3,add=true",
        "+0.20 (-1.07 to +1.47)",
        "-0.0200 (-0.1471 to +0.1071)",
    ]


def test_steps_on_the_command_line_replace_a_budget_in_epochs():
    settings = read_study(SHIPPED / "table4-probability.toml", {"steps": 5}).arms[1].settings
    assert (settings.steps, settings.epochs) == (5, None)


def test_the_shipped_studies_cover_six_tables_and_share_runs():
    studies = [read_study(path) for path in sorted(SHIPPED.glob("table*.toml"))]
    assert [len(study.arms) for study in studies] == [5, 2, 10, 12, 5, 6]
    assert len({run_name(arm.settings) for study in studies for arm in study.arms}) == 32
    assert len(read_study(SHIPPED / "small.toml").arms) == 5
    assert [len(read_study(path).arms) for path in SHIPPED.glob("replace-or-add*.toml")] == [4, 4]


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    plain = read_study(study_file(tmp_path))
    assert read_study(study_file(tmp_path, "\ufeff" + STUDY.replace("\n", "\r\n"))) == plain


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[train]", "[train", "not TOML.*line 3"),
        ("[train]", "", "go under \\[train\\]"),
        ("seeds = [0, 1]", "format = 2", "upgrade"),
        ("[0, 1]", "3", "seeds must be a list"),
        ("[0, 1]", "[1, 1]", "seeds repeat"),
        ("[0, 1]", '[1, "1"]', "seeds repeat"),
        ("[0, 1]", '["a"]', "whole number"),
        ('cubes = "cubes"', "", "no cubes"),
        ("steps", "minutes", "not minutes"),
        ("width", "widht", "no option 'widht'"),
        ("p=0", "q=0", "no option 'q'"),
        ("[grid]", "[grid]\nrate = 0.1", "rate must be a list"),
        ("[grid]", f"[grid]\nsteps = {list(range(1, 999))}", "more than 2000 runs"),
    ],
)
def test_a_bad_study_is_refused_before_any_training(tmp_path, old, new, cause):
    with pytest.raises(HushcubeError, match=cause):
        read_study(study_file(tmp_path, STUDY.replace(old, new)))
