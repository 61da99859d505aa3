import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from hushcube.cube import Cube
from hushcube.report.change import Change
from hushcube.report.residual import BINS, REACH, judge, measure_residual
from hushcube.scene.validity import find_validity

SIGMA = np.where(np.arange(12) == 2, 90.0, 20.0)


def measured(before, after):
    change = Change(Cube(before), Cube(after), find_validity(Cube(before)))
    residual = measure_residual(change)
    return change, residual, judge(residual, change, SIGMA)


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_removing_exactly_the_noise(scene, whole_numbers):
    cubes = [cube.round().astype("i2") if whole_numbers else cube for cube in scene(100, 100)]
    change, residual, verdict = measured(*cubes)
    assert residual.size * change.span == pytest.approx(SIGMA, rel=0.03)
    assert np.abs(residual.neighbours).max() < 0.04
    centres = np.linspace(-REACH, REACH, 2 * BINS + 1)[1::2]
    bell = np.exp(-(centres**2) / 2) / np.sqrt(2 * np.pi)
    assert residual.histogram == pytest.approx(bell, abs=0.02)
    assert "looks like noise in every band" in verdict.headline
    assert verdict.details == []


def test_a_blur_is_found_out(scene):
    before, _ = scene()
    verdict = measured(before, gaussian_filter(before, (3, 3, 0)))[2]
    assert "more than plain noise in 12 of 12" in verdict.headline
    assert "detail was lost" in verdict.details[0]


@pytest.mark.parametrize(
    ("shape", "words"), [(56, "down the columns"), ((40, 1), "along the rows")]
)
def test_mended_stripes_are_told_from_lost_detail(scene, shape, words):
    before, after = scene()
    before[..., 5] += np.random.default_rng(1).choice([-14, 14], shape)
    verdict = measured(before, after)[2]
    assert "every band" in verdict.headline
    assert [f"{words} in band 5," in detail for detail in verdict.details] == [True]


def test_doing_nothing_is_not_praised(scene):
    before, after = scene()
    assert measured(before, before)[2].headline == "Nothing was removed."
    assert "Less than a third" in measured(before, 0.9 * before + 0.1 * after)[2].details[0]
