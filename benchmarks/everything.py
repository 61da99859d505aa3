"""Time every feature, through Python and through the command line, beside its peer.

    python benchmarks/everything.py [--sizes small,wide,long,large] [--only TEXT] [--limit 120]

Each entry runs in a process of its own. A Python entry is timed after a rehearsal on a corner of
the cube, and its peak memory includes the cubes that it was given. A command is timed whole.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from common import best_time, mirrored_scene, run_measured

import hushcube as hc
from hushcube.methods.table import METHODS

SIZES = {
    "small": (100, 100, 31),
    "wide": (64, 64, 600),
    "long": (4000, 64, 120),
    "large": (1000, 1000, 224),
}
BLIND = [method.name for method in METHODS if method.name != "network"]
SUFFIXES = ("hdr", "tif", "mat", "npy", "nc", "h5", "zarr")
COMMANDS = {
    "--help": "--help",
    "methods": "methods",
    "demo": "demo --overwrite",
    "info": "info noisy.hdr",
    "denoise": "denoise noisy.hdr --overwrite",
    "denoise faults": "denoise faulty.hdr --overwrite",
    "denoise map": "denoise map.hdr --overwrite",
    "denoise --stripes": "denoise faulty.hdr --stripes columns --overwrite",
    "denoise --flags": "denoise faulty.hdr --flags flags.hdr --overwrite",
    "denoise --uncertainty": "denoise faulty.hdr --uncertainty sigma.hdr --overwrite",
    "denoise --keep": "denoise noisy.hdr --keep target.csv --overwrite",
    "denoise --dark": "denoise faulty.hdr --dark dark.hdr --white white.hdr --overwrite",
    "denoise --survey": "denoise noisy.hdr --survey noisy.survey --overwrite",
    "denoise --shared-survey": "denoise noisy.hdr faulty.hdr --shared-survey -o {new}",
    "info --save": "info faulty.hdr --save {new}/faulty.survey",
    "check": "check noisy.hdr",
    "denoise --report": "denoise noisy.hdr --report report.html --overwrite",
    **{f"denoise {m}": f"denoise noisy.hdr --method {m} --overwrite" for m in BLIND[1:]},
    "simulate": "simulate clean.hdr --noise case5 --overwrite",
    "score": "score noisy.hdr clean.hdr",
    "compare": "compare clean.hdr --methods auto,mnf --noise gaussian:0.1 -o {new}",
    "train": "train clean.hdr --width 4 --crop 32 --crop-bands 31 --batch 2 --steps 10"
    " --validations 1 -o {new}",
    "ablate": "ablate study.toml -o {new}",
}
STUDY = """
format = 1
seeds = [0]
[train]
cubes = "clean.hdr"
width = 4
crop = 32
crop_bands = 31
batch = 2
steps = 10
validations = 1
[grid]
augment = ["none", "patchmask"]
"""


def load(name, corner):
    return np.asarray(hc.read(f"{name}.hdr", window="0:32,0:32" if corner else None).data)


def on_cube(work, name="noisy"):
    return lambda corner: partial(work, load(name, corner))


def calibration(corner):
    scene, dark, white = (load(name, corner) for name in ("faulty", "dark", "white"))
    return partial(hc.denoise, scene, dark=dark, white=white)


def on_pair(work):
    return lambda corner: partial(work, load("noisy", corner), load("clean", corner))


def reader(suffix, read):
    def prepare(corner):
        hc.write(f"in.{suffix}", load("noisy", corner), overwrite=True)
        return partial(read, f"in.{suffix}")

    return prepare


def on_batch(make):
    """``make(bands)`` gives a function of noisy and clean tensors; it gets 64 x 64 crops."""

    def prepare(corner):
        import torch

        noisy, clean = (
            torch.tensor(load(name, corner)[:64, :64] / 5000.0).float().permute(2, 0, 1)[None]
            for name in ("noisy", "clean")
        )
        return partial(torch.no_grad()(make(noisy.shape[1])), noisy, clean)

    return prepare


def network(name, bands):
    from hushcube.learn import build_network

    model = build_network(name, bands=bands).eval()
    return lambda noisy, clean: model(noisy)


def augmentation(name, bands):
    from hushcube import learn

    return getattr(learn, name)(p=1, seed=0)


def peer(name, *arguments):
    import peers

    return getattr(peers, name)(*arguments)


def python_entries():
    entries = {"survey": on_cube(hc.survey)}
    entries["auto, faults"] = on_cube(hc.denoise, "faulty")
    entries["auto, map"] = on_cube(hc.denoise, "map")
    entries["auto, dark"] = calibration
    entries["flags"] = on_cube(lambda cube: np.asarray(hc.restore(cube).flags), "faulty")
    entries["uncertainty"] = on_cube(
        lambda cube: np.asarray(hc.restore(cube).uncertainty), "faulty"
    )
    entries["shared survey"] = on_cube(lambda cube: hc.shared_survey([cube, cube[::-1]]))
    for method in BLIND:
        entries[method] = on_cube(partial(hc.denoise, method=method))
    for metric in ("mpsnr", "mssim", "mfsim", "ergas", "sam"):
        entries[metric] = on_pair(getattr(hc.metrics, metric))
    for suffix in SUFFIXES:
        entries[f"read {suffix}"] = reader(suffix, lambda path: np.asarray(hc.read(path).data))
        entries[f"write {suffix}"] = on_cube(partial(hc.write, f"out.{suffix}", overwrite=True))
    for name in ("PatchMask", "CutBlur", "Cutout", "Mixup", "FlipRotate"):
        entries[name] = on_batch(partial(augmentation, name))
    for name in ("dncnn", "cbdnet", "hsid-cnn", "mprnet", "qrnn3d"):
        entries[name] = on_batch(partial(network, name))
    entries["mnf: peer"] = on_cube(partial(peer, "spectral_mnf"))
    for metric in ("mpsnr", "mssim"):
        entries[f"{metric}: peer"] = on_pair(partial(peer, f"skimage_{metric}"))
    for suffix in ("hdr", "tif", "mat"):
        entries[f"read {suffix}: peer"] = reader(suffix, partial(peer, f"read_{suffix}"))
        entries[f"write {suffix}: peer"] = on_cube(partial(peer, f"write_{suffix}"))
    return entries


def time_entry(name):
    warnings.simplefilter("ignore")
    prepare = python_entries()[name]
    prepare(corner=True)()
    work = prepare(corner=False)
    seconds = best_time(work, repeats=1)[0]
    print(min(seconds, best_time(work)[0]) if seconds < 0.3 else seconds)


def measure(name, folder, limit):
    """One cell of the table."""
    command = [sys.executable, Path(__file__).resolve(), "--entry", name]
    if name.startswith("$ "):
        words = COMMANDS[name[2:]].format(new=tempfile.mkdtemp(dir=folder)).split()
        command = [sys.executable, "-m", "hushcube", *words]
    try:
        seconds, peak, printed = run_measured(["timeout", limit, *command], folder)
    except subprocess.CalledProcessError as error:
        return f"over {limit} s" if "status 124" in error.stderr else "failed"
    return f"{seconds if name.startswith('$ ') else float(printed):.3f} s {peak / 1e6:5.0f} MB"


def write_inputs(folder, shape):
    rows, cols, bands = shape
    noisy, rng = mirrored_scene(shape, noise=40).compute(), np.random.default_rng(0)
    # A swath across a map, with fill that the file does not declare.
    outside = np.abs(np.linspace(-1, 1, cols) - np.linspace(-0.2, 0.2, rows)[:, None]) > 0.8
    cubes = {
        "clean": mirrored_scene(shape, noise=0),
        "noisy": noisy,
        "faulty": mirrored_scene(shape, noise=40, faults=True),
        "map": noisy * ~outside[..., None],
        "dark": rng.normal(0, 18, (32, cols, bands)).astype(np.int16),
        "white": rng.normal(8000, 110, (32, cols, bands)).astype(np.int16),
    }
    for name, cube in cubes.items():
        hc.write(folder / f"{name}.hdr", cube)
    np.savetxt(folder / "target.csv", noisy[0, 0] * np.linspace(1, 2, bands))
    hc.survey(noisy).save(folder / "noisy.survey")
    (folder / "study.toml").write_text(STUDY)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", default=",".join(SIZES))
    parser.add_argument("--only", default="", help="parts of names, with commas between")
    parser.add_argument("--limit", type=int, default=120, help="seconds allowed to each entry")
    parser.add_argument("--entry", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.entry:
        time_entry(given.entry)
        return
    entries = python_entries()
    names = [n for own in entries if ":" not in own for n in (own, f"{own}: peer") if n in entries]
    names += [f"$ {name}" for name in COMMANDS]
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, size) for size in given.sizes.split(",")]
        for folder in folders:
            folder.mkdir()
            write_inputs(folder, SIZES[folder.name])
        print(f"{'':26}" + "".join(f"{folder.name:>20}" for folder in folders))
        for name in names:
            if any(part in name for part in given.only.split(",")):
                cells = (f"{measure(name, folder, given.limit):>20}" for folder in folders)
                print(f"{name:26}" + "".join(cells), flush=True)


if __name__ == "__main__":
    main()
