"""The first screen, on results whose faults are planted."""

import html
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import scene, with_noise
from scipy.ndimage import gaussian_filter

import hushcube as hc
from hushcube.report import write_report

CLEAN = scene(80, 80, 24)
SIGMA = 0.01
NOISY = with_noise(CLEAN, SIGMA)


@pytest.fixture(scope="module")
def verdict(tmp_path_factory):
    """The verdict's text, as a reader sees it."""
    path = tmp_path_factory.mktemp("verdict") / "report.html"

    def read(before, after, survey=None, **options):
        survey = survey or hc.survey(before, repair=False)
        write_report(path, before, after, survey, method="auto", overwrite=True, **options)
        markup = re.search(r'id="verdict">(.*?)</ul>', path.read_text("utf-8"), re.DOTALL)[1]
        return " ".join(html.unescape(re.sub("<.*?>", " ", markup)).split())

    return read


def noise_of(kind, clean, rng):
    white = rng.normal(size=clean.shape)
    shaped = {
        "white": white,
        "uneven": white * np.linspace(0.5, 1.5, clean.shape[1])[:, None],
        "growing": white * np.sqrt(np.abs(clean)),
        "shared by pixels": gaussian_filter(white, (0.45, 0.45, 0)),
        "shared by bands": white + 0.3 * np.roll(white, 1, 2),
    }[kind]
    return SIGMA * shaped / shaped.std()


@settings(max_examples=15)
@given(
    kind=st.sampled_from(["white", "uneven", "growing", "shared by pixels", "shared by bands"]),
    shape=st.tuples(st.integers(30, 90), st.integers(30, 90), st.integers(16, 40)),
    left_in=st.sampled_from([0, 0.1, 0.3]),
    seed=st.integers(0, 99),
)
def test_removing_only_noise_is_good(verdict, kind, shape, left_in, seed):
    clean = scene(*shape, seed=seed)
    noise = noise_of(kind, clean, np.random.default_rng(seed + 100))
    said = verdict(clean + noise, clean + left_in * noise, hc.survey(clean + noise))
    assert said.startswith("Good")
    assert "Stripes" not in said


def test_a_ruined_result_is_not_to_be_used(verdict):
    said = verdict(NOISY, hc.denoise(NOISY, "tucker", ranks=(10, 10, 3)))
    assert said.startswith("Do not use")
    assert "Over-smoothed" in said


def test_a_typed_noise_level_is_neither_believed_nor_called_measured(verdict, tmp_path):
    outcome = hc.denoise_file(hc.Cube(NOISY), tmp_path / "out.npy", "nonlocal", sigma=0.5)
    said = verdict(NOISY, gaussian_filter(NOISY, (2, 2, 0)), outcome.survey)
    assert said.startswith("Do not use")
    assert float(re.search(r"Measured noise (\S+)", said)[1]) == pytest.approx(SIGMA, rel=0.1)
    assert "Noise as given 0.5 " in said


def test_one_blurred_band_is_named_and_linked(verdict):
    after = CLEAN.copy()
    after[..., 7] = gaussian_filter(CLEAN[..., 7], 3)
    said = verdict(NOISY, after)
    assert said.startswith("Look closer")
    assert "was taken from band 7, and signal with it. Band 7" in said


@pytest.mark.parametrize(
    ("degrees", "words"),
    [(0, "Stripes along the columns"), (86, "Stripes along the rows"), (-30, "Oblique stripes")],
)
def test_stripes_that_remain_are_named_and_those_removed_are_a_success(verdict, degrees, words):
    rows, cols = np.ogrid[:80, :80]
    line = np.rint(cols * np.cos(np.radians(degrees)) + rows * np.sin(np.radians(degrees)))
    stripes = np.zeros_like(CLEAN)
    stripes[..., 5] = np.random.default_rng(2).normal(0, SIGMA, 200)[line.astype(int)]
    left = verdict(NOISY + stripes, CLEAN + stripes)
    assert left.startswith("Look closer")
    assert f"{words} remain in band 5," in left
    removed = verdict(NOISY + stripes, CLEAN, hc.survey(NOISY + stripes))
    assert removed.startswith("Good")
    assert "Stripes are gone from band 5." in removed


def test_a_few_long_objects_in_one_band_are_not_stripes(verdict):
    objects = np.zeros_like(CLEAN)
    for row, col in [(12, 10), (40, 50), (63, 25)]:
        objects[row, col : col + 12, 5] = 15 * SIGMA
    assert "Stripes" not in verdict(NOISY + objects, CLEAN + objects)


def test_oblique_stripes_are_no_excuse_for_a_blur(verdict, monkeypatch):
    rows, cols = np.ogrid[:80, :80]
    line = np.rint(0.866 * cols + 0.5 * rows).astype(int)
    before = NOISY + np.random.default_rng(2).normal(0, SIGMA, (200, 24)).astype("f4")[line]
    survey = hc.survey(NOISY)
    found = survey.as_dict() | {"oblique_stripes": {"bands": list(range(24))}}
    monkeypatch.setattr(hc.Survey, "as_dict", lambda self: found)
    assert verdict(before, CLEAN, survey).startswith("Good")
    assert verdict(before, gaussian_filter(CLEAN, (2, 2, 0)), survey).startswith("Do not use")


def test_replaced_impulses_are_a_success(verdict):
    before = NOISY.copy()
    before[..., 3:6][np.random.default_rng(3).random((80, 80, 3)) < 0.1] = 1
    assert verdict(before, CLEAN, hc.survey(before)).startswith("Good")


def test_a_lost_plume_is_found_where_it_lies(verdict):
    before = NOISY.copy()
    before[50:60, 21:31, 9:12] -= 1.5 * SIGMA
    said = verdict(before, CLEAN)
    assert said.startswith("Look closer")
    band, row, col = map(int, re.search(r"Band (\d+) at row (\d+), column (\d+)", said).groups())
    assert (9 <= band < 12, 50 <= row < 60, 21 <= col < 31) == (True, True, True)


def test_signal_lost_along_a_thin_shape_is_found_by_its_region(verdict):
    rows, cols = np.ogrid[:80, :80]
    road = np.abs(rows - cols - 0.5) < 1
    clean = np.where(road[..., None], np.linspace(0.9, 1.2, 24, dtype="f4"), CLEAN)
    before = with_noise(clean, SIGMA)
    before[road, 14] -= SIGMA
    assert f"over {road.sum()} pixels of band 14," in verdict(before, clean)


def test_a_cube_that_was_left_as_it_was_has_a_gain_of_zero(verdict):
    found = hc.survey(NOISY, repair=False)
    said = verdict(NOISY, NOISY, found, uncertainty=np.full(NOISY.shape, 1.0001) * found.sigma)
    assert "gain in SNR +0.0 dB" in said
    assert "larger than the noise" not in said


def test_the_gain_is_near_the_true_one_even_if_the_uncertainty_is_too_small(verdict):
    uncertainty = np.full(CLEAN.shape, SIGMA / 4, "f4")
    for after in (CLEAN + (NOISY - CLEAN) / 4, gaussian_filter(CLEAN, (2, 2, 0))):
        said = verdict(NOISY, after, uncertainty=uncertainty)
        true = -10 * np.log10(np.median(np.mean((after - CLEAN) ** 2, (0, 1))) / SIGMA**2)
        assert float(re.search(r"gain in SNR (\S+) dB", said)[1]) == pytest.approx(true, abs=0.5)
    assert verdict(NOISY, CLEAN, uncertainty=8 * uncertainty).startswith("Look closer")
    assert "gain in SNR not known" in verdict(NOISY, CLEAN)


def test_doing_little_is_not_praised(verdict):
    assert "Nothing was removed" in verdict(NOISY, NOISY)
    said = verdict(NOISY, 0.9 * NOISY + 0.1 * CLEAN)
    assert said.startswith("Look closer")
    assert "Little was removed: 10%" in said


@pytest.mark.parametrize(
    ("settings", "level", "words"),
    [
        ({}, ("Good", "Look closer"), "Stripes are gone from"),
        ({"repair": False}, "Look closer", "Band 106"),
        ({"sigma": 30}, "Do not use", "Over-smoothed"),
    ],
)
def test_a_real_striped_scene(verdict, shared_data, tmp_path, settings, level, words):
    cube = hc.read(shared_data / "noisy/abu_beach_3.tif")
    outcome = hc.denoise_file(cube, tmp_path / "out.npy", **settings)
    said = verdict(cube, hc.read(outcome.path), outcome.survey)
    assert (said.startswith(level), words in said) == (True, True)
