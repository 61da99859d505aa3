import numpy as np
import pytest
from planted import repairs, scene, with_noise
from scipy.ndimage import gaussian_filter1d, rotate

import hushcube as hc

CLEAN = scene(72, 80, 30)
NOISY = with_noise(CLEAN, 0.03)


def repaired(cube):
    result = hc.restore(cube, "nonlocal", strength=0)
    return result.denoised, result.survey.as_dict()


def rms(values):
    return float(np.sqrt(np.mean(values**2)))


@pytest.mark.parametrize(("along", "axis"), [("columns", 0), ("rows", 1)])
def test_offsets_are_recovered_in_either_direction(along, axis):
    rng = np.random.default_rng(0)
    offsets = np.zeros((CLEAN.shape[1 - axis], 30), np.float32)
    for band in (2, 11, 12, 25):
        offsets[rng.choice(len(offsets), 8, replace=False), band] = rng.uniform(-0.2, 0.2, 8)
    offsets = np.expand_dims(offsets, axis)
    result, found = repaired(NOISY + offsets)
    removed = pytest.approx(1, abs=0.05)
    assert found["stripes"] == [
        {"along": along, "bands": [2, 11, 12, 25], "gain": False, "removed": removed}
    ]
    # A few times what the noise leaves in a line's mean.
    assert np.abs(result - NOISY).max() < 6.5 * 0.03 / np.sqrt(CLEAN.shape[axis])


def test_one_stripe_in_one_band_is_found():
    striped = NOISY.copy()
    striped[:, 17, 9] += 0.08
    result, found = repaired(striped)
    assert found["stripes"][0]["bands"] == [9]
    assert np.abs(result - NOISY).max() < 4.5 * 0.03 / np.sqrt(72)


def test_gains_are_recovered():
    rng = np.random.default_rng(1)
    gains = np.ones((80, 30), np.float32)
    for band in range(0, 30, 3):
        gains[rng.choice(80, 10, replace=False), band] = rng.uniform(0.6, 1.4, 10)
    quiet = with_noise(CLEAN, 0.01)
    result, found = repaired(quiet * gains)
    offsets_alone = quiet * gains - (quiet * (gains - 1)).mean(axis=0)
    assert found["stripes"][0]["gain"]
    assert rms(result - quiet) < rms(offsets_alone - quiet) / 2


def test_stripes_on_every_line_of_every_band_mostly_go():
    offsets = np.random.default_rng(2).normal(0, 0.05, (80, 30)).astype(np.float32)
    result, _ = repaired(NOISY + offsets)
    assert rms(result - NOISY) < 0.4 * rms(offsets)


def test_a_weave_stays_unless_the_user_calls_it_stripes():
    threads = (1 + 0.1 * np.sin(np.arange(80) * 1.9))[:, None].astype(np.float32)
    woven = with_noise(CLEAN * threads, 0.03)
    result, found = repaired(woven)
    assert found["stripes"] == []
    assert "--stripes columns" in found["notes"][0]
    np.testing.assert_allclose(result, woven, atol=1e-6)
    assert rms(hc.denoise(woven, stripes="columns") - CLEAN) < 0.5 * rms(CLEAN * (threads - 1))


LONG = scene(256, 80, 30)


def planted_pattern(kind):
    rng = np.random.default_rng(4)
    own, shared, other = rng.normal(0, 0.02, (3, 80, 30))
    along = np.linspace(0, 1.5, 256)[:, None, None]
    return {
        "slit": LONG * own[:, :1],
        "flicker": LONG * rng.normal(0, 0.03, (256, 1, 1)),
        "taps": (own[:4] - own[:4].mean(axis=0))[np.arange(80) // 20] + 0 * LONG,
        "shared": own + 3 * gaussian_filter1d(shared, 2, axis=1) + 0 * LONG,
        "drift": own * np.cos(along) + other * np.sin(along),
    }[kind]


@pytest.mark.parametrize("kind", ["slit", "flicker", "taps", "shared", "drift"])
def test_most_of_an_instruments_pattern_goes(kind):
    pattern, noisy = planted_pattern(kind), with_noise(LONG, 0.03)
    assert rms(repaired(noisy + pattern)[0] - noisy) < 0.5 * rms(pattern)


def test_deep_dust_on_the_slit_is_not_overcorrected():
    gains = 1 + np.random.default_rng(5).normal(0, 0.02, (80, 1))
    gains[[20, 47]] = 0.7
    noisy = with_noise(LONG * gains, 0.01)
    left = (repaired(noisy)[0] - LONG).mean(axis=(0, 2)) / LONG.mean(axis=(0, 2))
    assert np.abs(left[[20, 47]] - left[[21, 48]]).max() < 0.02


def test_gains_of_smooth_shapes_go_where_little_of_the_scene_is_lit():
    lit = LONG * np.where(np.arange(256) < 40, 1, 0.03)[:, None, None]
    smooth = gaussian_filter1d(np.random.default_rng(6).normal(size=(80, 30)), 1.5, axis=1)
    pattern, noisy = lit * 0.04 * smooth / smooth.std(), with_noise(lit, 0.01)
    result, found = repaired(noisy + pattern)
    assert found["stripes"][0]["gain"]
    assert rms(result - noisy) < 0.6 * rms(pattern)


def test_the_share_said_to_be_removed_is_about_right():
    pattern, noisy = planted_pattern("shared"), with_noise(LONG, 0.03)
    result, found = repaired(noisy + pattern)
    removed = 1 - (rms(result - noisy) / rms(pattern)) ** 2
    assert found["stripes"][0]["removed"] == pytest.approx(removed, abs=0.08)


@pytest.mark.parametrize("degrees", [1, -13, 40, 75])
def test_stripes_on_a_map_are_found_at_their_angle(degrees):
    pattern = np.random.default_rng(4).normal(0, 0.03, (80, 30))
    inside = rotate(np.ones((256, 80)), degrees, order=1) > 0.999
    clean, striped = (rotate(LONG + extra, degrees, order=0) for extra in (0, pattern))
    cube = np.where(inside[..., None], with_noise(striped, 0.03), np.nan)
    result = hc.restore(cube, "nonlocal")
    found = result.survey.as_dict()["oblique_stripes"]
    assert found["from_columns"] == pytest.approx(degrees, abs=0.1)
    assert rms((result.denoised - clean)[inside]) < 0.015


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("kind", ["brighter", "other material", "rough spectrum", "narrow dip"])
def test_straight_roads_stay(kind, width):
    bands = np.arange(30)
    roads = CLEAN.copy()
    for road in (np.s_[:, 20 : 20 + width], np.s_[:, 55 : 55 + width], np.s_[30 : 30 + width]):
        roads[road] = {
            "brighter": CLEAN[road] + 0.2,
            "other material": 0.3 + 0.2 * np.sin(bands / 3),
            "rough spectrum": np.random.default_rng(0).random(30),
            "narrow dip": CLEAN[road] - 0.15 * np.exp(-0.5 * ((bands - 14) / 2) ** 2),
        }[kind]
    assert not repairs(with_noise(roads, 0.03))


def test_field_edges_stay():
    spectra = scene(1, 200, 30, materials=8)[0, ::25]
    fields = spectra[np.arange(80) // 10][None].repeat(72, axis=0)
    assert not repairs(with_noise(fields, 0.01))


def test_masked_samples_make_no_stripes():
    patchy = np.where(np.random.default_rng(0).random(NOISY.shape) < 0.3, np.nan, NOISY)
    patchy[:40, 10:30] = np.nan
    assert not repairs(patchy)


@pytest.mark.parametrize("slope", [0.4, -2.5])
def test_oblique_stripes_go_and_a_small_object_stays(slope):
    rows, cols = np.indices(CLEAN.shape[:2])
    line = np.floor((rows - slope * cols) / max(abs(slope), 1) + 200.3).astype(int)
    clean = CLEAN.copy()
    clean[30, 40] += 0.4
    striped = with_noise(clean, 0.03)
    for band in (4, 20):
        striped[..., band] += np.random.default_rng(band).normal(0, 0.15, 400)[line]
    found = hc.survey(striped).as_dict()["oblique_stripes"]
    assert found["bands"] == [4, 20]
    assert found["angle"] == pytest.approx(np.degrees(np.arctan(slope)), abs=1.5)
    result = hc.denoise(striped, "nonlocal")
    # The stripes' own mean cannot be told from the band's.
    assert np.std((result - clean)[..., [4, 20]], axis=(0, 1)).max() < 0.15 / 7
    assert np.mean(result[30, 40] - CLEAN[30, 40]) > 0.36


def test_crop_rows_in_all_bands_stay():
    rows, cols = np.indices(CLEAN.shape[:2])
    crops = CLEAN * (1 + 0.2 * ((rows + cols // 2) % 5 == 0))[..., None]
    assert not repairs(with_noise(crops, 0.03))


@pytest.mark.parametrize("seed", [0, 1])
def test_faint_stripes_in_many_bands_do_not_take_rough_ground_with_them(seed):
    rng = np.random.default_rng(seed)
    texture = gaussian_filter1d(rng.normal(size=(96, 60, 1)), 2, axis=0)
    noisy = with_noise(scene(96, 60, 200) * (1 + 0.04 * texture), 0.005)
    stripes = rng.normal(0, 0.0015, (60, 200))
    result, found = repaired((noisy + stripes).astype(np.float32))
    assert found["stripes"]
    # The mean of the bands holds the ground's brightness, and next to none of the stripes.
    assert rms((result - noisy).mean(axis=2)) < 4 * rms(stripes.mean(axis=1))


def test_stripes_that_are_named_go_from_ground_without_any_feature():
    stripes = np.random.default_rng(0).normal(0, 0.03, (80, 30))
    flat = with_noise(np.full(CLEAN.shape, 0.5), 0.03)
    result = hc.denoise(flat + stripes, "nonlocal", strength=0, stripes="columns")
    assert rms(result - flat) < 0.4 * 0.03
