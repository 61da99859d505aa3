import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushcube.errors import InputError
from hushcube.noise import parse_noise

GREY = np.full((120, 100, 31), 0.5, np.float32)
EVERYTHING = (
    "poisson:100+gaussian:0.1:spatial=1:spectral=1+bandwise:0..0.1+stripes:gain=0.1:along=rows"
    "+stripes+deadlines:along=rows+impulses:values=random+camera+flicker+taps+rays:0.2+blinking:0.3"
    "+pattern:drift=0.5+uneven:shape=smooth+uneven:shape=mosaic+track:20"
)


def noise_of(text, clean=GREY, seed=0):
    return parse_noise(text).apply(clean, np.random.default_rng(seed)).data - clean


def bands_hit(noise):
    return np.flatnonzero(noise.any(axis=(0, 1)))


def test_gaussian_terms_add_in_variance_and_nothing_is_clipped():
    noisy = parse_noise("gaussian:0.3+gaussian:0.4").apply(GREY, np.random.default_rng(0))
    assert noisy.data.dtype == np.float32
    assert noisy.sigma == pytest.approx(np.full(31, 0.5))
    assert noisy.data.std() == pytest.approx(0.5, rel=0.01)
    assert noisy.data.min() < 0 < 1 < noisy.data.max()
    assert (GREY == 0.5).all()


def test_case1_draws_each_band_from_the_set_and_blind_one_level_from_the_range():
    noisy = parse_noise("case1").apply(GREY, np.random.default_rng(0))
    assert set(np.round(noisy.sigma * 255)) == {10, 30, 50, 70}
    assert noisy.data.std(axis=(0, 1)) == pytest.approx(noisy.sigma, rel=0.03)
    rng = np.random.default_rng(0)
    levels = np.array([parse_noise("blind").apply(GREY[:1], rng).sigma for _ in range(100)]) * 255
    assert (levels == levels[:, :1]).all()
    assert 10 < levels.min() < 14
    assert 66 < levels.max() < 70


def test_shot_noise_follows_the_clean_signal_in_whichever_order_it_is_written():
    clean = GREY * np.repeat([0.0, 0.2, 2.0], 40)[:, None, None]
    noise = noise_of("gaussian:0.02+poisson:100", clean).reshape(3, -1)
    assert noise.var(axis=1) == pytest.approx([0.0004, 0.0014, 0.0104], rel=0.02)
    assert noise.mean(axis=1) == pytest.approx(0, abs=1e-3)


def test_correlated_noise_keeps_its_deviation_up_to_the_edges():
    noise = noise_of("gaussian:0.1:spatial=1:spectral=2")
    assert [noise.std(), noise[0].std(), noise[..., 0].std()] == pytest.approx([0.1] * 3, rel=0.1)
    # Under a Gaussian blur of width w, neighbours correlate by exp(-1 / (4 w^2)).
    for axis, width in enumerate([1, 1, 2]):
        moved = np.moveaxis(noise, axis, 0)
        correlation = np.corrcoef(moved[1:].ravel(), moved[:-1].ravel())[0, 1]
        assert correlation == pytest.approx(np.exp(-1 / (4 * width**2)), abs=0.015)


def test_stripes_shift_5_to_15_percent_of_the_columns_in_a_third_of_the_bands():
    counts = set()
    for seed in range(10):
        noise = noise_of("stripes", GREY[:3], seed)
        assert (noise == noise[0]).all()
        assert 0.2 < np.abs(noise).max() <= 0.25
        assert len(bands_hit(noise)) == 10
        counts |= set(np.count_nonzero(noise[0], axis=0))
    assert counts == {0, *range(5, 16)}


def test_gain_stripes_along_rows_scale_the_signal():
    clean = GREY * np.linspace(0.5, 2, 100, dtype=np.float32)[:, None]
    gain = noise_of("stripes:0:gain=0.2:along=rows:lines=1:bands=1", clean) / clean
    assert np.ptp(gain, axis=1).max() < 1e-6
    assert gain.std() == pytest.approx(0.2 / np.sqrt(3), rel=0.05)


@pytest.mark.parametrize("values", ["saturated", "random"])
def test_impulses(values):
    noisy = noise_of(f"impulses:0.3:bands=1:values={values}") + GREY
    hits = noisy[noisy != 0.5]
    assert hits.size / GREY.size == pytest.approx(0.3, abs=0.005)
    expected = [0.5, 0, 0, 0.5] if values == "saturated" else [0.25] * 4
    assert np.histogram(hits, 4, (0, 1))[0] / hits.size == pytest.approx(expected, abs=0.01)


def test_the_faults_of_the_mixture_take_different_bands():
    noisy = noise_of("stripes+deadlines+impulses") + GREY
    dead = (noisy == 0).all(axis=0).any(axis=0)
    impulsive = (noisy == 1).any(axis=(0, 1))
    striped = ~np.isin(noisy, [0, 0.5, 1]).all(axis=(0, 1))
    assert [dead.sum(), impulsive.sum(), striped.sum()] == [10, 10, 10]
    assert (dead | impulsive | striped).sum() == 30


@given(st.tuples(*[st.integers(1, 9)] * 3), st.integers(1, 9), st.integers(0, 99))
def test_strips_get_exactly_the_noise_of_the_whole(shape, height, seed):
    model = pickle.loads(pickle.dumps(parse_noise(EVERYTHING)))
    clean = np.random.default_rng(1).random(shape)
    scene = model.draw(shape, np.random.default_rng(seed))
    strips = [scene(clean[top : top + height]) for top in range(0, shape[0], height)]
    assert (np.concatenate(strips) == model.apply(clean, np.random.default_rng(seed)).data).all()


def test_an_image_is_refused():
    with pytest.raises(InputError, match="rows, cols, bands"):
        noise_of("gaussian:0.1", GREY[0])


@pytest.mark.parametrize(("case", "unclipped"), [("case4", "case1+impulses"), ("case5", "mixed")])
def test_the_named_cases_clip_the_bands_with_impulses_and_no_others(case, unclipped):
    clipped, plain = (
        parse_noise(text).apply(GREY, np.random.default_rng(0)).data for text in (case, unclipped)
    )
    impulsive = (plain == 1).mean((0, 1)) > 0.02
    assert impulsive.sum() == 10
    assert plain[..., impulsive].min() < 0
    assert np.array_equal(clipped, np.where(impulsive, plain.clip(0, 1), plain))


def test_clipping_comes_last_wherever_it_is_written():
    plain = noise_of("gaussian:0.3+stripes")
    assert noise_of("gaussian:0.3+stripes+clip") == pytest.approx(plain.clip(-0.5, 0.5), abs=1e-6)
    narrow = noise_of("clip:0.6:low=0.2+gaussian:0.3+stripes")
    assert narrow == pytest.approx(plain.clip(-0.3, 0.1), abs=1e-6)
