"""Add simulated noise to a file of any size."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from hushcube._version import __version__
from hushcube.cube import Cube
from hushcube.formats import check_destination, open_writer
from hushcube.formats.casting import to_stored
from hushcube.metrics.pair import Pair
from hushcube.missing import declared_missing
from hushcube.noise import NoiseModel
from hushcube.tiling.windows import STRIP_SAMPLES, strips


def simulate_file(
    cube: Cube,
    path: Path,
    model: NoiseModel,
    *,
    seed: int = 0,
    peak: float | None = None,
    dtype: str | None = None,
    overwrite: bool = False,
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> float:
    """Write ``cube`` with noise, in its own units, and return the value that 1 stood for.

    The output holds floats unless ``dtype`` says otherwise, since clipping would change the
    noise. What a score leaves out (missing samples, bad bands, bands of fill) stays as it is.
    """
    exact = np.result_type(cube.data.dtype, np.float32)
    check_destination(path, cube, dtype=dtype or exact, overwrite=overwrite)
    itself = Pair(cube, cube)
    peak = itself.peak(peak)
    record = f"hushcube {__version__} simulate noise={model} seed={seed} peak={peak:.9g}"
    add_noise = model.draw(cube.shape, np.random.default_rng(seed))
    fill = np.nan if cube.nodata is None else cube.nodata
    footprint = add_noise.swath.inscribed
    like = replace(cube, history=(*cube.history, record), nodata=fill if footprint else cube.nodata)
    windows = strips(cube.shape, STRIP_SAMPLES // 4)
    with open_writer(path, like, dtype=dtype or exact, overwrite=overwrite) as writer:
        for done, window in enumerate(windows):
            progress("Adding noise", done, len(windows))
            stored = np.asarray(cube.data[window.slices])
            missing = declared_missing(cube, stored, window)
            kept = itself.left_out_bands if missing is None else itself.left_out_bands | missing
            noisy = add_noise(np.where(kept, 0, stored).astype(exact, copy=False) / peak)
            block = to_stored(noisy.astype(exact, copy=False) * peak, exact, cube.nodata)
            np.copyto(block, stored, where=kept)
            if footprint:
                block[np.isnan(noisy)] = fill
            writer.write(window, block)
    return peak
