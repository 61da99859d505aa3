"""A large scene is read little more than twice before its first tile, whatever its faults."""

import numpy as np
import pytest
from planted import scene

from hushcube.cube import Cube
from hushcube.estimation import estimate
from hushcube.faults.stripes.correction import _sections
from hushcube.faults.table import REPAIRS
from hushcube.tiling.windows import Window

SIGMA = 0.02
CLEAN = np.tile(scene(240, 120, 16), (4, 1, 1))
NOISY = (CLEAN + np.random.default_rng(0).normal(0, SIGMA, CLEAN.shape)).astype(np.float32)


class Counted:
    def __init__(self, data):
        self.data, self.shape, self.dtype, self.sizes = data, data.shape, data.dtype, []

    def __getitem__(self, key):
        self.sizes.append(self.data[key].size)
        return self.data[key]


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr("hushcube.faults.evidence._STRIP_SAMPLES", 20_000)
    monkeypatch.setattr("hushcube.faults.sampling._MOMENT_SAMPLES", 100_000)
    monkeypatch.setattr("hushcube.faults.stripes.direction._SIDE", 64)


def test_stripes_both_ways_and_dead_lines_are_repaired_after_two_passes():
    rng = np.random.default_rng(1)
    cube = NOISY + (rng.normal(0, 0.03, (120, 16)) + rng.normal(0, 0.03, (960, 1, 16))).astype("f4")
    cube[:, 50, 3], cube[701, :, 9] = 0, 0
    data = Counted(cube)
    found = estimate(Cube(data), room=200_000, repairs=REPAIRS)
    assert sum(data.sizes) < 2.5 * cube.size
    summary = found.survey.as_dict()
    assert [entry["along"] for entry in summary["stripes"]] == ["columns", "rows"]
    assert [(e["band"], e["lines"]) for e in summary["dead_lines"]] == [(3, [50]), (9, [701])]
    left = found.chain.apply(found.scene.read(Window.whole(cube.shape))).values - NOISY
    assert np.std(left) < 0.3 * np.std(cube - NOISY)


@pytest.mark.parametrize(
    ("shape", "room", "section"),
    [
        ((3000, 1000), 10**9, (1000, 1000)),
        ((3000, 1000), 6e6, (600, 500)),
        ((900, 200), 1, (450, 200)),
    ],
)
def test_the_sections_of_stripes_shrink_with_the_memory(shape, room, section):
    assert {area.shape for area in _sections(shape, 1, int(room))} == {section}


@pytest.mark.parametrize("repairs", [REPAIRS, frozenset()], ids=["repaired", "as it is"])
def test_only_a_search_for_faults_leaves_the_moments_to_a_sample(repairs):
    statistics = estimate(Cube(NOISY), room=200_000, repairs=repairs).statistics
    assert statistics.scene_pixels == 960 * 120
    assert statistics.pixels == (pytest.approx(800 * 16, rel=0.1) if repairs else 960 * 120)
    np.testing.assert_allclose(statistics.mean, CLEAN.mean(axis=(0, 1)), atol=0.02)
    np.testing.assert_allclose(statistics.sigma, SIGMA, rtol=0.05)
