"""The footprints of the classical methods, at a high SNR, where their ranks are highest."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import hushcube as hc
from hushcube.estimation import estimate
from hushcube.methods.table import find_method


@pytest.mark.parametrize("name", ["pca-cp", "tucker", "lrta", "svd", "tsvd", "mnf"])
@pytest.mark.parametrize("shape", [(200, 180, 40), (600, 400, 3)])
def test_the_table_states_the_peak(name, shape):
    cube = np.random.default_rng(0).random(shape, np.float32)
    method = find_method(name)
    options = {"max_iter": 1} if name in ("tucker", "lrta") else {}
    statistics = replace(estimate(hc.Cube(cube)).statistics, sigma=np.full(shape[2], 0.01))
    plan = method.plan(statistics, **options)
    tracemalloc.start()
    plan(cube)
    peak = cube.nbytes + tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    stated = method.footprint
    per_pixel = stated.copies * 4 * shape[2] + stated.pixel_bytes
    assert peak < per_pixel * shape[0] * shape[1] + stated.fixed_bytes + 100_000
