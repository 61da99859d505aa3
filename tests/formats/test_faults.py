import errno
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import hushcube as hc
from hushcube import formats
from hushcube.errors import OutputError
from hushcube.formats.atomic import atomic_path
from hushcube.tiling.windows import Window

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals, links and limits")


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@posix
@pytest.mark.parametrize(
    "name",
    ["scene.hdr", "scene.img", "scene.dat", "scene.img.hdr", "link.hdr", "hard.bsq", "mask.npy"],
)
def test_no_name_reaches_an_input(scene, name):
    scene.with_name("link.hdr").symlink_to(scene)
    scene.with_name("hard.bsq").hardlink_to(scene.with_suffix(".img"))
    np.save(scene.with_name("mask.npy"), np.zeros((5, 7)))
    cube, before = hc.read(scene, mask=scene.with_name("mask.npy")), contents(scene.parent)
    with pytest.raises(OutputError, match=r"would (change the input|share its header)"):
        hc.write(scene.with_name(name), cube, overwrite=True)
    assert contents(scene.parent) == before


@pytest.mark.parametrize("name", ["a.hdr", "a.tif", "a.zarr"])
def test_replacing_needs_overwrite(tmp_path, samples, name):
    hc.write(tmp_path / name, samples)
    names = set(contents(tmp_path))
    with pytest.raises(OutputError, match="--overwrite"):
        hc.write(tmp_path / name, samples)
    if name != "a.zarr":
        (tmp_path / f"{name.replace('hdr', 'img')}.aux.xml").write_text("stale")
    hc.write(tmp_path / name, samples[:2] + 1, overwrite=True)
    np.testing.assert_array_equal(hc.read(tmp_path / name).data, samples[:2] + 1)
    assert set(contents(tmp_path)) == names


def test_overwrite_spares_a_folder_that_is_no_store(tmp_path, samples):
    (tmp_path / "a.zarr").mkdir()
    (tmp_path / "a.zarr" / "thesis.tex").write_text("years")
    with pytest.raises(OutputError, match="folder"):
        hc.write(tmp_path / "a.zarr", samples, overwrite=True)


@pytest.mark.parametrize(
    ("name", "cause"), [("a.xyz", "end it in"), ("no/a.hdr", "does not exist")]
)
def test_a_bad_destination(tmp_path, samples, name, cause):
    with pytest.raises(OutputError, match=cause):
        formats.check_destination(tmp_path / name, hc.Cube(samples))


def test_free_space_is_checked_first(tmp_path, samples, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=279))
    with pytest.raises(OutputError, match="free"):
        formats.check_destination(tmp_path / "a.hdr", hc.Cube(samples))


@pytest.mark.parametrize(
    ("fault", "seen"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, "No space"), OutputError),
        (None, ValueError),
    ],
)
def test_a_broken_run_leaves_the_old_output(tmp_path, samples, fault, seen):
    hc.write(tmp_path / "a.hdr", samples)
    before = contents(tmp_path)

    def run():
        with formats.open_writer(tmp_path / "a.hdr", hc.Cube(samples), overwrite=True) as writer:
            writer.write(Window(0, 2, 0, 7), samples[:2] * 0)
            if fault:
                raise fault

    with pytest.raises(seen):
        run()
    assert contents(tmp_path) == before


HANG = """
import sys, hushcube as hc, hushcube.formats as formats
with formats.open_writer(sys.argv[2], hc.read(sys.argv[1])):
    print("writing", flush=True)
    sys.stdin.read()
"""


@posix
def test_a_live_run_is_left_alone_and_a_killed_one_is_cleaned_up(scene):
    before, target = set(contents(scene.parent)), scene.with_name("out.hdr")
    command = [sys.executable, "-c", HANG, scene, target]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        with pytest.raises(OutputError, match="another run"):
            hc.write(target, hc.read(scene))
        run.kill()
    assert formats.find_cubes(scene.parent) == [scene]
    assert list(scene.parent.rglob("*.img")) == [scene.with_suffix(".img")]
    hc.write(target, hc.read(scene))
    assert set(contents(scene.parent)) == before | {"out.hdr", "out.img"}


# The samples fit, so the limit strikes inside the library that builds the output.
FILL_UP = """
import resource, sys, numpy as np, hushcube as hc
data = np.random.default_rng(0).integers(0, 2**16, (60, 50, 40), "u2")
for suffix in (".tif", ".mat", ".nc", ".npy"):
    resource.setrlimit(resource.RLIMIT_FSIZE, (data.nbytes + 50, resource.RLIM_INFINITY))
    try:
        hc.write(sys.argv[1] + suffix, data)
    except hc.HushcubeError as error:
        print(error)
"""


@posix
def test_a_disk_that_fills_leaves_nothing(tmp_path):
    command = [sys.executable, "-B", "-c", FILL_UP, tmp_path / "a"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stdout.count("cannot write"), contents(tmp_path)) == (0, 4, {})
    assert "Traceback" not in run.stderr


def test_an_output_that_another_program_holds_is_named_as_the_cause(tmp_path, samples, monkeypatch):
    def deny(source, target):
        raise PermissionError(errno.EACCES, "Access is denied")

    hc.write(tmp_path / "a.npy", samples)
    before = contents(tmp_path)
    monkeypatch.setattr("pathlib.Path.replace", deny)
    with pytest.raises(OutputError, match="close any program"):
        hc.write(tmp_path / "a.npy", samples + 1, overwrite=True)
    assert contents(tmp_path) == before


def test_atomic_path(tmp_path):
    with atomic_path(tmp_path / "page.html") as draft:
        draft.write_text("whole")
        assert not (tmp_path / "page.html").exists()
    assert contents(tmp_path) == {"page.html": b"whole"}
