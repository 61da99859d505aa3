"""No run loses, mixes or wrongly skips a user's files, however it is started or stopped."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from planted import scene, with_noise
from spectral.io import envi

import hushcube as hc
from hushcube.errors import InputError, OutputError

NOISY = with_noise(scene(24, 20, 12))
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, links or renames")


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def python(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, env=os.environ | environment)


@pytest.mark.parametrize(
    ("first", "second"),
    [("a.tif", "a_denoised.tif"), ("a.npy", "a_denoised.npy"), ("a.hdr", "a_denoised.img")],
)
def test_one_input_is_never_replaced_by_the_output_of_another(command, first, second):
    hc.write(first, NOISY)
    hc.write(second, NOISY[::-1])
    before = contents()
    status, _, said = command(f"denoise {first} {second} --overwrite --method svd")
    assert (status, "would change the input a_denoised" in said) == (1, True)
    assert before.items() <= contents().items()


@posix
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_nor_is_one_that_is_reached_through_a_link(command, link):
    hc.write("a.hdr", NOISY)
    hc.write("a_denoised.hdr", NOISY[::-1])
    Path("a_denoised.hdr").rename("b.hdr")
    link(Path("b.img"), "a_denoised.img")
    before = contents()
    assert command("denoise a.hdr b.hdr --overwrite --method svd")[0] == 1
    assert before.items() <= contents().items()


def test_a_scene_that_is_only_named_like_an_output_is_denoised(command):
    hc.write("a.tif", NOISY)
    hc.write("a_denoised.tif", NOISY[::-1])
    assert command("denoise a.tif a_denoised.tif -o out --method svd")[0] == 0
    assert len(list(Path("out").iterdir())) == 2


@pytest.mark.parametrize("keep", ["lib.sli", "lib.hdr"])
@pytest.mark.parametrize("written", ["output", "residual"])
def test_neither_half_of_a_spectral_library_is_replaced(command, keep, written):
    hc.write("a.hdr", NOISY)
    envi.SpectralLibrary(NOISY[0, :2]).save("lib")
    before = contents()
    with pytest.raises(OutputError, match="would change the input lib"):
        hc.denoise_file("a.hdr", keep=keep, overwrite=True, **{written: "lib.hdr"})
    assert contents() == before


def changed_in_one_corner():
    other = NOISY.copy()
    other[0, 0, 0] += 1
    return other


@pytest.mark.parametrize("suffix", [".npy", ".tif", ".hdr", ".mat"])
def test_a_batch_skips_only_this_inputs_result_under_these_settings(command, suffix):
    hc.write(f"a{suffix}", NOISY)
    line = f"denoise a{suffix} -o out --method svd --set rank="
    assert command(line + "3")[0] == 0
    done = contents()
    status, _, said = command(line + "3 --memory 2GB")
    assert (status, "Skipped" in said) == (0, True)
    for change in ("4", "3 --dtype float64", "3 --window 0:20,0:20"):
        status, _, said = command(line + change)
        assert (status, f"a_denoised{suffix} came from" in said) == (1, True)
    assert command(line + "3 --report report.html")[0] == 1
    assert contents() == done
    hc.write(f"a{suffix}", changed_in_one_corner(), overwrite=True)
    status, _, said = command(line + "3")
    assert (status, "another input" in said) == (1, True)


def test_a_batch_knows_targets_by_their_values(command):
    hc.write("a.tif", NOISY)
    statuses = []
    for spectrum in (NOISY[0, 0], NOISY[0, 0], NOISY[9, 9]):
        np.savetxt("keep.csv", spectrum)
        statuses.append(command("denoise a.tif -o out --method svd --keep keep.csv")[0])
    assert statuses == [0, 0, 1]


def test_a_batch_knows_the_result_of_a_single_run(command):
    hc.write("a.tif", NOISY)
    command("denoise a.tif --method svd")
    assert command("denoise . --method svd")[0] == 0
    assert command("denoise . --method svd --set rank=1")[0] == 1


@pytest.mark.parametrize("suffix", [".npy", ".tif", ".nc", ".zarr"])
def test_a_handle_does_not_read_the_file_that_took_its_place(command, suffix):
    hc.write(f"a{suffix}", NOISY)
    cube = hc.read(f"a{suffix}")
    hc.write(f"a{suffix}", NOISY[::-1], overwrite=True)
    with pytest.raises(InputError, match="changed after it was opened"):
        cube.data[:4]


@pytest.mark.parametrize("change", ["written", "removed", "added"])
def test_a_zarr_chunk_that_changes_during_a_run_stops_it(command, change):
    hc.write("a.zarr", NOISY)
    chunk = Path("a.zarr/cube/c/0/0/0")
    whole = chunk.read_bytes()
    os.utime(chunk, (1e9, 1e9))
    if change == "added":
        chunk.unlink()

    def disturb(stage, done, total):
        if stage == "Saving":
            chunk.unlink() if change == "removed" else chunk.write_bytes(whole)

    with pytest.raises(InputError, match=r"a\.zarr changed"):
        hc.denoise_file("a.zarr", method="svd", progress=disturb)
    assert list(Path().iterdir()) == [Path("a.zarr")]


@posix
def test_an_input_that_is_replaced_during_a_run_stops_it(command, tile_side, monkeypatch):
    hc.write("a.npy", NOISY)
    hc.write("b.npy", NOISY[::-1])
    tile_side(8)
    monkeypatch.setattr("hushcube.file_pipeline._READ_ONCE_BYTES", 0)

    def swap(stage, done, total):
        if done == 1:
            Path("b.npy").replace("a.npy")

    with pytest.raises(InputError, match=r"a\.npy changed"):
        hc.denoise_file("a.npy", method="svd", progress=swap)
    assert list(contents()) == [Path("a.npy")]


@pytest.mark.parametrize("after_the_rename", [False, True])
def test_outputs_appear_together_whichever_rename_is_interrupted(
    command, monkeypatch, after_the_rename
):
    hc.write("a.hdr", NOISY)

    def run(rank):
        def note(path, outcome, denoised):
            path.write_text(denoised.history[-1])

        others = {"residual": "less.tif", "companions": {Path("note.txt"): note}}
        hc.denoise_file("a.hdr", "out.hdr", "svd", rank=rank, overwrite=True, **others)

    run(2)
    new = contents()
    run(1)
    Path("less.tif.aux.xml").write_text("statistics")
    old, rename = contents(), Path.replace
    # Five old files move aside, and four new ones take their places.
    for fatal in range(9):
        calls = iter(range(99))

        def interrupted(source, target, calls=calls, fatal=fatal):
            if next(calls) != fatal:
                return rename(source, target)
            if after_the_rename:
                rename(source, target)
            raise KeyboardInterrupt

        monkeypatch.setattr(Path, "replace", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run(2)
        assert contents() == (new if after_the_rename and fatal == 8 else old)


@posix
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM", "SIGINT"])
def test_a_signal_during_the_report_leaves_nothing(command, monkeypatch, name):
    hc.write("a.hdr", NOISY)
    before, number = contents(), signal.Signals[name]
    # A test run in the background inherits signals that are ignored.
    signal.signal(number, signal.SIG_DFL)
    monkeypatch.setattr(
        "hushcube.report.write_report", lambda *_, **__: signal.raise_signal(number)
    )
    status, *_ = command("denoise a.hdr --method svd --residual less.hdr --report page.html")
    assert (status, contents()) == (128 + number, before)


INTERRUPTED_IMPORT = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class Interrupter:
    def find_spec(self, name, *_):
        if name == "typer":
            signal.raise_signal(signal.SIGINT)
sys.meta_path.insert(0, Interrupter())
from hushcube.cli.app import main
main()
"""


def test_ctrl_c_during_imports_is_silent():
    run = python(INTERRUPTED_IMPORT)
    assert (run.returncode, run.stderr) == (130, b"")


def test_running_out_of_memory_is_one_line(command, monkeypatch):
    hc.write("a.hdr", NOISY)
    monkeypatch.setattr("hushcube.file_pipeline.prepare", lambda *_, **__: np.empty(2**60, "u1"))
    status, _, said = command("denoise a.hdr")
    assert (status, said.count("\n"), "out of memory" in said) == (1, 1, True)


def test_a_name_that_the_stream_cannot_spell_is_escaped(command):
    hc.write("\u6e56.npy", NOISY)
    script = "from hushcube.cli.app import *; sys.argv[1:] = 'info', '\\u6e56.npy'; main()"
    run = python(script, PYTHONIOENCODING="cp1252")
    assert (run.returncode, b"\\u6e56.npy" in run.stdout) == (0, True)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
def test_a_latin_1_name_works_or_is_named_as_the_cause(command):
    name = os.fsdecode(b"caf\xe9")
    hc.write(f"{name}.tif", NOISY)
    Path(f"{name}.tif").rename("plain.tif")
    np.testing.assert_array_equal(hc.read("plain.tif").data, NOISY)
    Path("plain.tif").rename(f"{name}.tif")
    with pytest.raises(InputError, match="not UTF-8"):
        hc.read(f"{name}.tif")
    Path(name).mkdir()
    with pytest.raises(OutputError, match="not UTF-8"):
        hc.write(f"{name}/a.tif", NOISY)
