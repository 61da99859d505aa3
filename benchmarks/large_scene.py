"""File to file on a whole scene: time and peak memory, beside Spectral Python's MNF in memory.

    python benchmarks/large_scene.py FOLDER [LAYOUT ...]

A layout is bsq, bil, bip, tif (compressed), mat, faults (bil, with column gains, shot noise and
impulses) or long (ten times the rows; needs 9 GB of disk). Put mnf first to get ratios.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import mirrored_scene, run_measured
from suites import mpsnr

import hushcube as hc

SHAPE = (1000, 1000, 224)
MNF = """
import sys, time, numpy as np, peers, spectral
cube = np.asarray(spectral.open_image(sys.argv[1]).load())
start = time.perf_counter()
peers.spectral_mnf(cube)
print(time.perf_counter() - start)
"""


def make(folder, layout):
    path = folder / (f"scene.{layout}" if layout in ("tif", "mat") else f"{layout}.hdr")
    if path.exists():
        return path
    if layout == "tif":
        import rasterio.shutil

        source = hc.read(make(folder, "bip")).source.files
        data = next(file for file in source if file.suffix != ".hdr")
        rasterio.shutil.copy(
            data, path, driver="GTiff", compress="deflate", predictor=2, zlevel=1, tiled=True
        )
    else:
        rows = SHAPE[0] * (10 if layout == "long" else 1)
        scene = mirrored_scene((rows, *SHAPE[1:]), faults=layout == "faults")
        hc.write(path, hc.Cube(scene, interleave=layout if layout[0] == "b" else "bil"))
    return path


class Counted:
    """Samples that count how many of them are asked for."""

    def __init__(self, data):
        self.data, self.shape, self.dtype, self.sizes = data, data.shape, data.dtype, []

    def __getitem__(self, key):
        block = self.data[key]
        self.sizes.append(block.size)
        return block


def reads_of_survey(path):
    """The samples that are read before the first tile, over those of the scene."""
    cube = hc.read(path)
    data = Counted(cube.data)
    hc.survey(replace(cube, data=data), memory="1GB")
    return sum(data.sizes) / np.prod(cube.shape)


def gain_over_a_crop(path, output):
    """In dB, of the output's middle over the same pixels denoised alone."""
    crop = np.s_[400:600, 400:600]
    clean, noisy = mirrored_scene(SHAPE, noise=0)[crop].compute(), hc.read(path).data[crop]
    whole, alone = hc.read(output).data[crop], hc.denoise(hc.Cube(noisy)).data
    return mpsnr(whole * 1.0, clean) - mpsnr(alone * 1.0, clean)


def main(folder, *layouts):
    folder, peer = Path(folder).resolve(), np.nan
    folder.mkdir(exist_ok=True)
    for layout in layouts or ("mnf", "bsq", "bil", "bip", "tif", "faults"):
        if layout == "mnf":
            command = [sys.executable, "-c", MNF, make(folder, "bil")]
            runs = [run_measured(command, Path(__file__).parent) for _ in range(2)]
            peer, peak = min((float(printed), peak) for _, peak, printed in runs)
            print(f"Spectral Python MNF {peer:6.1f} s {peak / 1e6:6.0f} MB", flush=True)
            continue
        path = make(folder, layout)
        output = path.with_stem("denoised")
        # These come first, and so compile the kernels.
        reads, _ = reads_of_survey(path), hc.denoise(hc.read(path, window="0:200,0:200"))
        command = ["denoise", path, "-o", output, "--memory", "1GB", "--overwrite"]
        runs = range(1 if layout == "long" else 2)
        seconds, peak, _ = min(
            run_measured([sys.executable, "-m", "hushcube", *command]) for _ in runs
        )
        print(
            f"hushcube {layout:<10} {seconds:6.1f} s {peak / 1e6:6.0f} MB, "
            f"{seconds / peer:.2f} times MNF's time, {reads:.2f} reads before the first tile, "
            f"{gain_over_a_crop(path, output):+.2f} dB against a crop alone; "
            f"{hc.read(output).history[-1]}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
