"""File to file on a whole scene: time and peak memory, beside Spectral Python's MNF in memory.

    python benchmarks/large_scene.py FOLDER [LAYOUT ...]

A layout is bsq, bil, bip, tif (compressed) or long (ten times the rows; needs 9 GB of disk).
"""

import sys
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
    path = folder / ("scene.tif" if layout == "tif" else f"{layout}.hdr")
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
        scene = mirrored_scene((rows, *SHAPE[1:]))
        hc.write(path, hc.Cube(scene, interleave="bil" if layout == "long" else layout))
    return path


def main(folder, *layouts):
    folder = Path(folder).resolve()
    folder.mkdir(exist_ok=True)
    for layout in layouts or ("mnf", "bsq", "bil", "bip", "tif"):
        if layout == "mnf":
            _, peak, printed = run_measured(
                [sys.executable, "-c", MNF, make(folder, "bip")], Path(__file__).parent
            )
            print(f"Spectral Python MNF {float(printed):6.1f} s {peak / 1e6:6.0f} MB")
            continue
        path = make(folder, layout)
        output = path.with_stem("denoised")
        command = ["denoise", path, "-o", output, "--memory", "1GB", "--overwrite"]
        seconds, peak, _ = run_measured([Path(sys.executable).with_name("hushcube"), *command])
        crop = np.s_[400:600, 400:600]
        clean, noisy = mirrored_scene(SHAPE, noise=0)[crop].compute(), hc.read(path).data[crop]
        whole, alone = hc.read(output).data[crop], hc.denoise(hc.Cube(noisy)).data
        gain = mpsnr(whole * 1.0, clean) - mpsnr(alone * 1.0, clean)
        print(
            f"hushcube {layout:<10} {seconds:6.1f} s {peak / 1e6:6.0f} MB, {gain:+.2f} dB against "
            f"the crop alone; {hc.read(output).history[-1]}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
