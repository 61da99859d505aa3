"""What every row of the fault table promises."""

import json
import pickle

import numpy as np
import pytest
from planted import scene
from scipy.ndimage import gaussian_filter

import hushcube as hc
from hushcube.cube import Cube
from hushcube.estimation import estimate
from hushcube.faults.table import FAULTS, REPAIRS
from hushcube.tiling.windows import Window

CLEAN = scene(96, 88, 30)
SIGMA = 0.03
ROWS, COLS = np.indices(CLEAN.shape[:2])
WHITE = np.random.default_rng(1).normal(size=CLEAN.shape)
NOISY = CLEAN + SIGMA * WHITE


def random(*shape):
    return np.random.default_rng(2).random(shape)


def offsets(lines):
    return np.random.default_rng(3).normal(0, 0.03, (200, 30))[lines]


def replaced(where, value):
    cube = NOISY.copy()
    cube[where] = value
    return cube


def smoothed(widths):
    noise = gaussian_filter(WHITE, widths, mode="wrap")
    return CLEAN + SIGMA * noise / noise.std()


LIT = CLEAN * np.linspace(0.05, 1.4, 88)[:, None]
HIT = (random(*CLEAN.shape) < 0.3) & (np.arange(30) % 3 == 0)
# Fault -> its key, the cube that has it, and the truth.
PLANTED = {
    "dead columns": ("dead_lines", replaced(np.s_[:, [7, 8, 40], 5], 0), CLEAN),
    "dead rows": ("dead_lines", replaced(np.s_[35, :, 13], 1), CLEAN),
    "dead pixels": ("dead_pixel_share", replaced(np.s_[[5, 40, 70], [9, 43, 2]], 0), CLEAN),
    "impulses": ("impulse_share", replaced(HIT, random(HIT.sum()).round()), CLEAN),
    "clipping": ("clipped_bands", np.maximum(CLEAN + 0.1 * WHITE, 0.3), np.maximum(CLEAN, 0.3)),
    "spikes": ("impulse_share", NOISY + 0.6 * (random(*CLEAN.shape) < 0.0005), CLEAN),
    "oblique stripes": (
        "oblique_stripes",
        NOISY + offsets(np.rint(COLS + 0.3 * ROWS).astype(int)),
        CLEAN,
    ),
    "column stripes": ("stripes", NOISY + offsets(COLS), CLEAN),
    "row stripes": ("stripes", NOISY + offsets(ROWS), CLEAN),
    "shot noise": ("signal_dependent_noise", np.random.default_rng(4).poisson(LIT * 60) / 60, LIT),
    "uneven noise": (
        "uneven_noise",
        CLEAN + SIGMA * WHITE * (1 + 3 * (ROWS > 50))[..., None],
        CLEAN,
    ),
    "pixel correlation": ("pixel_correlation", smoothed((0.6, 0.6, 0)), CLEAN),
    "band correlation": ("band_correlation", smoothed((0, 0, 1)), CLEAN),
}
every_fault = pytest.mark.parametrize("name", PLANTED)


def test_every_row_has_a_planted_fault():
    assert {fault.name for fault in FAULTS} == {*PLANTED, "references"}


@every_fault
def test_it_is_found_and_no_other_is(name):
    key, cube, _ = PLANTED[name]
    found = hc.survey(cube)
    assert {finding.key for finding in found.findings} == {key}
    json.dumps(found.as_dict(), allow_nan=False)


@every_fault
def test_repairing_it_pays(name):
    _, cube, truth = PLANTED[name]
    errors = [np.mean((hc.denoise(cube, "nonlocal", repair=r) - truth) ** 2) for r in (True, False)]
    assert errors[0] < 0.95 * errors[1]


@every_fault
def test_a_pickled_chain_corrects_a_window_as_it_does_the_whole(name):
    cube = PLANTED[name][1].astype(np.float32)
    before = cube.copy()
    found = estimate(Cube(cube), repairs=REPAIRS)
    chain, window = pickle.loads(pickle.dumps(found.chain)), Window(32, 56, 36, 60)
    context = window.grown(chain.halo, cube.shape)
    part = chain.apply(found.scene.read(context)).values[window.inside(context)]
    assert np.std(part - found.statistics.sample[0][window.slices]) < 0.02 * SIGMA
    np.testing.assert_array_equal(cube, before)


@every_fault
def test_it_is_found_in_a_scene_that_is_sampled_and_streamed(name, monkeypatch):
    monkeypatch.setattr("hushcube.faults.evidence._STRIP_SAMPLES", 50_000)
    monkeypatch.setattr("hushcube.scene.tiles._SAMPLE_SIDE", 48)
    key, cube, _ = PLANTED[name]
    found = estimate(Cube(cube), room=500_000, repairs=REPAIRS)
    assert key in {finding.key for finding in found.survey.findings}


@pytest.mark.parametrize("name", ["dead columns", "impulses", "column stripes", "shot noise"])
def test_only_the_repairs_that_are_named_are_made(name):
    key, cube, _ = PLANTED[name]
    group = next(fault.repair for fault in FAULTS if fault.name == name)
    assert key in {finding.key for finding in hc.survey(cube, repair=[group]).findings}
    assert key not in {
        finding.key for finding in hc.survey(cube, repair=REPAIRS - {group}).findings
    }
