"""The default never makes a cube worse, and reports no fault that is not there."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import scene, with_noise
from scipy.ndimage import gaussian_filter

import hushcube as hc
from hushcube.faults.guard import harmed_bands

KINDS = ["gaussian", "bandwise", "counts", "steps", "saturated", "gaps"]
# The findings that say a sample or a line was wrong, as against describing the noise.
FAULTY = {"dead_lines", "dead_pixel_share", "impulse_share", "stripes", "oblique_stripes"}


def rms(values):
    return float(np.sqrt(np.nanmean(np.square(values))))


def noisy(truth, kind, rng):
    """The truth in the noisy cube's units, and that cube."""
    cube = truth + rng.normal(0, rng.choice([0.003, 0.02, 0.1]), truth.shape)
    if kind == "bandwise":
        cube = truth + rng.normal(size=truth.shape) * rng.uniform(0.01, 0.2, truth.shape[2])
    elif kind == "counts":
        truth = truth.clip(0) * 10 ** rng.uniform(-1.5, 2.5)
        cube = rng.poisson(truth).astype(float)
    elif kind == "steps":
        truth = truth * rng.choice([3, 10, 30])
        cube = np.rint(truth + rng.normal(0, 0.2, truth.shape))
    elif kind == "saturated":
        ceiling = np.quantile(truth, rng.uniform(0.5, 0.95))
        truth, cube = np.minimum(truth, ceiling), np.minimum(cube, ceiling)
    elif kind == "gaps":
        cube[rng.random(cube.shape) < rng.uniform(0, 0.4)] = np.nan
    return truth, cube


SIDES = st.sampled_from([5, 16, 24, 33, 48])


@pytest.mark.parametrize("kind", KINDS)
@given(SIDES, SIDES, st.sampled_from([3, 5, 8, 16, 31]), st.integers(0, 999))
def test_never_worse_than_the_input(kind, rows, cols, bands, seed):
    rng = np.random.default_rng(seed)
    truth = scene(rows, cols, bands, seed=seed).astype(float)
    truth[:, cols // 2] += 0.2 * np.linspace(0.5, 1, bands)
    truth[1:4, 1:4, bands // 2] += 0.5
    truth, cube = noisy(truth, kind, rng)
    assert rms(hc.denoise(cube, "nonlocal") - truth) <= 1.1 * rms(cube - truth)


def test_at_most_two_of_200_faultless_cubes_report_a_fault():
    rng, alarms = np.random.default_rng(0), []
    for seed in range(200):
        shape = (*rng.choice([16, 24, 40, 64], 2), rng.choice([3, 6, 12, 31, 60]))
        kind = KINDS[seed % len(KINDS)]
        findings = hc.survey(noisy(scene(*shape, seed=seed), kind, rng)[1]).findings
        faults = FAULTY if kind in ("counts", "saturated") else {f.key for f in findings}
        alarms += [
            (seed, kind, f.sentence()) for f in findings if f.key in faults - {"left_alone"}
        ][:1]
    assert len(alarms) <= 2, str(alarms)


@pytest.mark.parametrize("mean", [0.02, 0.3])
def test_sparse_counts_keep_their_total_and_stay_positive(mean):
    counts = np.random.default_rng(0).poisson(scene(64, 64).clip(0) * 2 * mean).astype("u2")
    result = hc.denoise(counts)
    assert result.sum() == pytest.approx(counts.sum(), rel=0.02)
    assert result.min() >= 0


def test_counts_are_stored_as_floats_unless_rounding_is_asked_for():
    cube = hc.Cube(np.random.default_rng(0).poisson(scene().clip(0)).astype("u1"))
    result = hc.restore(cube)
    assert result.denoised.data.dtype == "f4"
    assert "Stored as float32" in " ".join(result.notes)
    assert hc.denoise(cube, dtype="u1").data.dtype == "u1"


def test_large_integers_get_a_type_that_holds_their_noise():
    truth = 2e9 + 200 * scene().astype(float)
    assert rms(hc.denoise(np.rint(truth + with_noise(0 * scene(), 10)).astype("i4")) - truth) < 3


@pytest.mark.parametrize("bands", [4, 31])
def test_noise_free_grids_come_back(bands):
    rows, cols = np.indices((40, 40))
    for classes in ((rows % 8 == 0) | (cols % 8 == 0), (rows + cols) % 2, cols * 7 % 5):
        cube = np.random.default_rng(0).random((5, bands))[1 * classes]
        np.testing.assert_allclose(hc.denoise(cube), cube, atol=1e-3)


def test_unrelated_channels_are_not_taken_for_noise():
    truth = gaussian_filter(np.random.default_rng(5).normal(size=(64, 64, 20)), (1.3, 1.3, 0))
    for channels in (truth, np.clip(truth - 0.35, 0, None) * 10):
        assert rms(hc.denoise(with_noise(channels, 0.01)) - channels) < 0.01


def test_saturated_samples_stay_at_the_ceiling_and_are_flagged():
    truth = scene(64, 64)
    ceiling = np.quantile(truth, 0.85)
    result = hc.restore(np.minimum(with_noise(truth, 0.01), ceiling))
    plain = truth > ceiling + 0.03
    assert result.denoised.max() == ceiling
    assert np.mean(result.denoised[plain] == ceiling) > 0.98
    assert np.mean(result.flags[plain] & hc.Flag.SATURATED > 0) > 0.98


def test_a_clipped_band_without_a_scene_is_left_alone():
    cube = with_noise(scene(), 0.003)
    cube[..., 9] = np.random.default_rng(0).normal(0, 3, (48, 40)).clip(0, 1.5)
    result = hc.restore(cube)
    np.testing.assert_array_equal(result.denoised[..., 9], cube[..., 9])
    assert "holding no scene): band 9" in result.notes[0]


def test_the_guard_knows_lost_structure_and_shifted_means_from_lost_noise():
    truth = scene(64, 64, 4)
    before, after = with_noise(truth, 0.02), truth.copy()
    after[..., 1] = after[..., 1].mean()
    after[..., 2] += 0.02
    harmed = harmed_bands(after, before - after, None, np.zeros(4), 2)
    assert harmed.tolist() == [False, True, True, False]


def test_a_band_that_a_filter_ruins_is_given_back(monkeypatch):
    def ruin(self, tile):
        return tile * np.where(np.arange(31) == 4, 0, 1).astype("f4"), None

    monkeypatch.setattr("hushcube.methods.subspace.plan.SubspacePlan.filter", ruin)
    cube = with_noise(scene())
    result = hc.restore(cube)
    np.testing.assert_array_equal(result.denoised[..., 4], cube[..., 4])
    assert (result.flags[..., 4] == hc.Flag.UNFILTERED).all()
    assert any(note.startswith("Given back") and "band 4" in note for note in result.notes)


@pytest.mark.parametrize("name", ["mass_cytometry.tiff", "x_ray_counts.npy", "neon.h5"])
def test_real_cubes_keep_their_band_means(shared_data, name):
    cube = np.asarray(hc.read(shared_data / "real" / name).data).astype(float)
    assert (abs((hc.denoise(cube) - cube).mean((0, 1))) <= 0.05 * cube.std((0, 1))).all()


def test_a_dark_tile_of_a_clipped_scene_is_not_given_back(tile_side):
    truth = scene(160, 96).clip(0.3)
    truth[:48, :48] = 0.02
    tile_side(32)
    result = hc.restore(with_noise(truth, 0.1).clip(0), "nonlocal")
    assert rms((result.denoised - truth)[:32, :32]) < 0.015
