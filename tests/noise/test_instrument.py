import numpy as np
import pytest
from scipy import ndimage

import hushcube as hc
from hushcube.errors import OptionError
from hushcube.noise import parse_noise
from hushcube.noise.notation import parse_gapless_noise
from hushcube.studies.simulation import simulate_file

GREY = np.full((120, 200, 30), 0.5, np.float32)


def noise_of(text, clean=GREY):
    return parse_noise(text).apply(clean, np.random.default_rng(0)).data - clean


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.mark.parametrize(("shared", "flat"), [(0, 0), (0.5, 0), (1, 0), (0, 0.6)])
def test_a_pattern_holds_along_the_track_and_bands_share_what_was_asked(shared, flat):
    noise = noise_of(f"pattern:0.02:shared={shared}:flat={flat}")
    assert (noise == noise[0]).all()
    assert noise.std() == pytest.approx(0.02, rel=0.08)
    # Under a Gaussian blur of 30 / 15 bands, neighbours correlate by exp(-1 / 16).
    near = flat + (1 - flat) * shared * np.exp(-1 / 16)
    assert correlation(noise[0, :, 1:], noise[0, :, :-1]) == pytest.approx(near, abs=0.06)
    assert correlation(noise[0, :, 15:], noise[0, :, :-15]) == pytest.approx(flat, abs=0.08)


def test_a_drifting_pattern_keeps_its_size_and_its_fixed_share():
    noise = noise_of("pattern:0.02:shared=0:drift=0.6")
    assert noise.std(axis=(1, 2)) == pytest.approx(0.02, rel=0.05)
    assert correlation(noise[0], noise[1]) > 0.99
    assert correlation(noise[0], noise[-1]) == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize(("text", "constant"), [("slit", (0, 2)), ("flicker", (1, 2))])
def test_slit_and_flicker_scale_whole_lines(text, constant):
    clean = np.random.default_rng(1).uniform(0.2, 1, GREY.shape)
    gain = noise_of(text, clean) / clean
    assert np.ptp(gain, axis=constant).max() < 1e-5
    assert np.median(np.abs(gain)) == pytest.approx(0.6745 * 0.02, rel=0.25)


def test_dust_shades_its_share_of_the_columns():
    loss = -noise_of("pattern:0:dust=0.05")[0, :, 0] / 0.5
    assert np.count_nonzero(loss) == 10
    assert 0.08 <= loss[loss != 0].min() < loss.max() <= 0.25


def test_taps_are_equal_blocks():
    steps = np.diff(noise_of("taps"), axis=1).any(axis=(0, 2))
    assert np.flatnonzero(steps).tolist() == [49, 99, 149]


@pytest.mark.parametrize("angle", [1, 13, -40, 90])
def test_the_pattern_runs_at_the_angle_of_the_track(angle):
    image = noise_of(f"pattern:0.02+track:{angle}")[..., 0]

    def left_in_column_means(turn):
        return ndimage.rotate(image, -turn, reshape=False, order=1)[20:100, 70:130].mean(0).std()

    assert left_in_column_means(angle) > 0.45 * image.std()
    assert left_in_column_means(angle) > 1.5 * left_in_column_means(angle - 4)


@pytest.mark.parametrize(("nodata", "dtype"), [(None, None), (-9999, None), (None, "uint16")])
def test_a_footprint_is_a_turned_square_and_is_missing_in_the_file(tmp_path, nodata, dtype):
    model = parse_noise("camera+track:45:footprint=true")
    clean = hc.Cube(1000 * GREY[:, :120], nodata=nodata)
    simulate_file(clean, tmp_path / "map.tif", model, dtype=dtype)
    written = hc.read(tmp_path / "map.tif")
    outside = np.isclose(written.data, written.nodata, equal_nan=True).all(axis=2)
    rows, cols = np.indices(outside.shape) - 59.5
    assert np.mean(outside != (np.abs(rows) + np.abs(cols) > 60)) < 0.02
    with pytest.raises(OptionError, match="only simulate"):
        parse_gapless_noise(str(model))


@pytest.mark.parametrize("source", ["gaussian:0.01", "poisson:5000"])
@pytest.mark.parametrize("shape", ["vignette", "mosaic", "smooth"])
def test_uneven_noise_spans_its_ratio_about_the_given_level(source, shape):
    noise = noise_of(f"{source}+uneven:3:shape={shape}")
    level = np.sqrt(ndimage.uniform_filter(np.mean(noise**2, axis=2), 7))
    assert np.exp(np.log(level).mean()) == pytest.approx(0.01, rel=0.03)
    assert level.max() / level.min() == pytest.approx(3, rel=0.2)
    if shape == "vignette":
        assert level[:, [0, -1]].min() > 2 * level[:, 100].max()


def test_uneven_noise_claims_no_level_for_a_band():
    assert parse_noise("gaussian:0.1+uneven").apply(GREY, np.random.default_rng(0)).sigma is None


def test_the_same_elements_blink_all_along_the_track():
    noise = noise_of("blinking:0.05:height=0.25:duty=0.4")
    assert set(np.unique(noise)) == {0, 0.25}
    duty = (noise > 0).mean(axis=0)
    assert (duty > 0).mean() == pytest.approx(0.05, abs=0.01)
    assert duty[duty > 0].mean() == pytest.approx(0.4, abs=0.02)


def test_rays_cover_a_few_adjacent_bands_of_single_pixels():
    noise = noise_of("rays:0.05:height=2:width=4")
    hit = noise[noise.any(axis=2)] > 0
    assert len(hit) / (120 * 200) == pytest.approx(0.05, abs=0.005)
    assert set(hit.sum(axis=1)) == {1, 2, 3, 4}
    assert (np.diff(hit, prepend=False, append=False).sum(axis=1) == 2).all()
    assert 1 <= noise[noise > 0].min() < noise.max() <= 2


def test_rounding_follows_the_noise():
    counts = (noise_of("round:1/50+gaussian:0.1") + GREY) * 50
    assert np.abs(counts - np.rint(counts)).max() < 1e-4
    assert counts.std() == pytest.approx(5, rel=0.02)
