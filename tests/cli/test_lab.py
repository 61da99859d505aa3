"""A folder of captures with their references, from the command line."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from planted import LineCamera, psnr, scene

import hushcube as hc

CLEAN = {"a": scene(32), "b": scene(32, seed=1)}
REFERENCES = "--dark dark-{name}.hdr --white white.hdr"


@pytest.fixture
def captures(command):
    camera, bands = LineCamera(), np.arange(400.0, 710, 10)
    Path("in").mkdir()
    hc.write("white.hdr", hc.Cube(camera.references()["white"], bands, "nm"))
    for name, clean in CLEAN.items():
        hc.write(f"in/{name}.hdr", hc.Cube(camera.record(clean), bands, "nm"))
        hc.write(f"in/dark-{name}.hdr", hc.Cube(camera.references()["dark"], bands, "nm"))


def test_a_batch_writes_everything_sums_up_and_resumes(command, captures):
    Path("in/broken.npy").write_text("no array")
    line = f"denoise in -o out --method nonlocal --shared-survey {REFERENCES} --report pages/ "
    line += "--flags in/more --residual in/more --uncertainty in/more"
    status, said, _ = command(line)
    assert status == 1
    assert re.search(r"a.hdr +written +0.0\d+ +\d+.\d +.*divided_noise", said)
    assert re.search(r"broken.npy +failed", said)
    for name, clean in CLEAN.items():
        result = np.asarray(hc.read(f"out/{name}_denoised.hdr").data)
        assert psnr(result, clean) > 42
        # What was removed from the reflectance, not from the counts.
        assert 0.01 < np.std(hc.read(f"in/more/{name}_residual.hdr").data) < 0.04
        assert hc.read(f"in/more/{name}_flags.hdr").data.dtype == np.uint8
        assert np.median(hc.read(f"in/more/{name}_uncertainty.hdr").data) < 0.01
        assert "calibrated to reflectance" in Path(f"pages/{name}_report.html").read_text("utf-8")
    Path("in/broken.npy").unlink()
    status, said, _ = command(line)
    assert (status, said.count("skipped: finished")) == (0, 2)
    hc.write("white.hdr", hc.Cube(LineCamera().references(9)["white"]), overwrite=True)
    assert "other settings" in command(line)[2]


def test_info_says_what_it_found_and_saves_it(command, captures):
    status, said, _ = command(f"info in/a.hdr {REFERENCES} --save one.survey")
    assert status == 0
    assert re.match(r"Median noise 0.0\d+ in reflectance, SNR \d+.\d.\nFound:\n", said)
    assert not re.search("removed|evened|rebuilt|replaced", said)
    assert command(f"info in --shared-survey {REFERENCES} --save all.survey")[0] == 0
    assert "for 2 captures" in hc.Survey.load("all.survey").notes()[-1]
    assert command(f"denoise in/b.hdr --method svd --survey all.survey {REFERENCES}")[0] == 0
    assert "only the survey was calibrated" in command("denoise in/a.hdr --survey one.survey")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"info in/a.hdr {REFERENCES} --save white.hdr --overwrite", "input"),
        ("info in/a.hdr in/b.hdr", "add --shared-survey"),
        ("denoise in/a.hdr --white white.hdr --reference-window :,3:", "10 x 37 x 31 but"),
        ("denoise in/a.hdr --reference-window :,3:", "give --dark or --white"),
        ("denoise in/a.hdr --dark nothing.hdr", "does not exist"),
        ("denoise in/a.hdr --sigma 0,5", "a number like 0.5"),
        ("denoise in --survey x --shared-survey", "contradict"),
        ("denoise in --flags flags.tif", "give it a folder"),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(command, captures, line, message):
    before = sorted(Path().rglob("*"))
    status, _, complaint = command(line)
    assert (status, complaint.count("\n")) == (1, 1)
    assert message in complaint
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize("suffix", [".hdr", ".tif", ".npy", ".mat", ".h5"])
def test_a_file_is_denoised_without_listing_its_folder(command, suffix, monkeypatch):
    hc.write(f"a{suffix}", hc.Cube(CLEAN["a"]))
    listed = []
    for name in ("listdir", "scandir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda at=".", real=real: listed.append(at) or real(at))
    assert command(f"denoise a{suffix} --method svd")[0] == 0
    assert not [at for at in listed if not isinstance(at, int) and Path(at).resolve() == Path.cwd()]
