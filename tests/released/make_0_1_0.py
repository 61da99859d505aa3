"""How 0.1.0.zip was made: with that release, in an empty folder, and tests/ on PYTHONPATH."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import tifffile
from hushcube.studies.ablation_file import read_study
from learn.small_cubes import write_cubes
from released.recipes import OUTPUTS, STUDY, described, portable_settings, portable_study

import hushcube as hc
from hushcube.learn import train
from hushcube.studies.ablation import run_study


def stop_at(call):
    calls = iter(range(1, call + 1))

    def progress(stage, done, total):
        if next(calls) == call:
            raise KeyboardInterrupt

    return progress


def write_outputs():
    cube = described()
    hc.write("scene.hdr", cube)
    tifffile.imwrite("pages.tif", cube.data.transpose(2, 0, 1), photometric="minisblack")
    with h5py.File("large.mat", "w", userblock_size=512) as file:
        file.create_dataset("cube", data=cube.data.T).attrs["MATLAB_class"] = np.bytes_("int16")
    with Path("large.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    for output, source in OUTPUTS.items():
        opened = hc.read(source)
        place = None if source == "pages.tif" else cube.georeference
        given = replace(cube, data=opened.data, source=opened.source, georeference=place)
        hc.denoise_file(given, f"files/{output}", "svd", rank=2)
    np.save("files/samples.npy", hc.denoise(cube, "svd", rank=2).data)


def write_runs():
    cubes = write_cubes(Path("cubes"))
    train(portable_settings(), "files/finished")
    with suppress(KeyboardInterrupt):
        train(portable_settings(), "files/stopped", progress=stop_at(2))
    noisy = np.load(cubes / "scene0.npy")[:8, :8]
    np.save("files/estimate.npy", hc.denoise(noisy, "network", weights="files/finished", sigma=0.1))
    Path("files/study.toml").write_text(STUDY)
    study = portable_study(read_study(Path("files/study.toml")))
    run_study(study, Path("whole"))
    shutil.copy("whole/study.csv", "files/unbroken.csv")
    with suppress(KeyboardInterrupt):
        run_study(study, Path("files/results"), progress=stop_at(6))
    # The logs are named after the machine, and the curves are large. Neither is read again.
    for path in Path("files").rglob("curves.png"):
        shutil.rmtree(path.with_name("tensorboard"))
        path.unlink()


if __name__ == "__main__":
    Path("files").mkdir()
    write_outputs()
    write_runs()
    shutil.make_archive(hc.__version__, "zip", "files")
