"""``restore``: strength, flags, uncertainty, and what detectors need of the result."""

import dask.array as da
import numpy as np
import pytest
from planted import scene, with_noise
from scipy import stats

import hushcube as hc
from hushcube.cube import Georeference
from hushcube.errors import OptionError
from hushcube.run import Recipe, prepare

CLEAN = scene(64, 64)
NOISY = with_noise(CLEAN, 0.05)
FAULTY = NOISY.copy()
FAULTY[:, 9, 4] += 0.3
FAULTY[20, 30, 7], FAULTY[40, 40, 12], FAULTY[..., 20] = 9, np.nan, 0


def test_strength_is_the_share_of_the_noise_that_is_removed():
    full = hc.denoise(NOISY, strength=1)
    np.testing.assert_allclose(hc.denoise(NOISY, strength=0.7), 0.3 * NOISY + 0.7 * full, atol=1e-5)
    cost = np.mean((hc.denoise(NOISY) - CLEAN) ** 2) / np.mean((full - CLEAN) ** 2)
    assert 10 * np.log10(cost) < 0.15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strength": 1.5}, "between 0 and 1"),
        ({"strength": float("nan")}, "between 0 and 1"),
        ({"repair": ["stripe"]}, "unknown repair 'stripe'"),
        ({"stripes": "sideways"}, "columns, rows or an angle"),
        ({"stripes": "rows", "repair": False}, "no effect"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(OptionError, match=message):
        hc.restore(NOISY, **options)


def test_flags_say_what_was_done_and_at_no_strength_nothing_else_changes():
    result = hc.restore(hc.Cube(FAULTY), strength=0, fill=True)
    flags = result.flags
    assert np.argwhere(flags & hc.Flag.REPLACED).tolist() == [[20, 30, 7]]
    assert (flags[:, 9, 4] & hc.Flag.DESTRIPED).all()
    assert flags[40, 40, 12] == hc.Flag.FILLED
    assert (flags[..., 20] == hc.Flag.FILLED).all()
    np.testing.assert_allclose(result.denoised.data[flags == 0], FAULTY[flags == 0], atol=1e-6)
    assert "repaired=impulses,stripes" in result.denoised.history[-1]


@pytest.mark.parametrize("uneven", [1, np.linspace(0.5, 2, 64)[:, None]])
def test_the_uncertainty_is_the_size_of_the_true_error(uneven):
    result = hc.restore(with_noise(CLEAN, 0.05 * uneven))
    error = result.denoised - CLEAN
    assert 0.85 < np.mean(abs(error) < 1.645 * result.uncertainty) < 0.98
    assert abs(10 * np.log10(np.mean(result.uncertainty**2) / np.mean(error**2))) < 2.5


def test_a_published_method_has_an_uncertainty_too():
    # A projection on 4 of 31 axes passes that share of the noise.
    result = hc.restore(NOISY, "svd", rank=4)
    assert np.mean(result.uncertainty**2) == pytest.approx(0.05**2 * 4 / 31, rel=0.15)


def test_dask_and_files_give_the_same_layers(tmp_path, tile_side):
    tile_side(32)
    eager, lazy = hc.restore(FAULTY), hc.restore(da.from_array(FAULTY, 20))
    place = Georeference((30.0, 0.0, 5e5, 0.0, -30.0, 4e6))
    hc.write(tmp_path / "in.tif", hc.Cube(FAULTY, georeference=place))
    paths = {name: tmp_path / f"{name}.tif" for name in ("flags", "uncertainty")}
    hc.denoise_file(tmp_path / "in.tif", **paths)
    for name, path in paths.items():
        assert isinstance(getattr(lazy, name), da.Array)
        np.testing.assert_allclose(getattr(lazy, name).compute(), getattr(eager, name), rtol=1e-2)
        np.testing.assert_allclose(hc.read(path).data, getattr(eager, name), rtol=1e-2)
        assert hc.read(path).georeference.transform == place.transform


def test_the_last_note_sums_the_run_up():
    result = hc.restore(NOISY)
    gain = float(result.notes[-1].split("gain in SNR ")[1].split()[0])
    assert gain == pytest.approx(20 * np.log10(0.05 / np.std(result.denoised - CLEAN)), abs=2)
    assert "next to nothing" in hc.restore(NOISY, "svd", rank=31).notes[-1]


def whitened(cube):
    pixels = (cube - cube.mean(axis=(0, 1))).reshape(-1, cube.shape[2]).astype(float)
    return pixels, np.linalg.inv(np.cov(pixels.T))


def test_the_result_has_no_anomalies_that_the_scene_lacks():
    pixels, precision = whitened(hc.denoise(with_noise(scene(100, 100, 100), 0.01)))
    assert ((pixels @ precision) * pixels).sum(axis=1).max() < 2 * stats.chi2.isf(1e-6, 100)


def test_kept_targets_are_found_with_the_results_own_statistics():
    target = 0.5 - 0.3 * np.exp(-0.5 * ((np.arange(31) - 12) / 1.5) ** 2)
    cube, here = NOISY.copy(), np.zeros((64, 64), bool)
    here[5::13, 5::13] = True
    cube[here] += 0.8 * (target - CLEAN[here])
    result = hc.denoise(cube, keep=target)
    pixels, precision = whitened(result)
    score = pixels @ precision @ (target - result.mean(axis=(0, 1)))
    assert np.mean(score[here.ravel()] > np.quantile(score[~here.ravel()], 0.999)) > 0.9


def test_a_thin_oblique_plume_survives():
    rows, cols = np.indices((96, 96))
    line = np.exp(-((cols - 20 - 0.5 * rows) ** 2) / 2)[..., None]
    plume = 0.03 * line * np.exp(-0.5 * ((np.arange(80) - 50) / 1.2) ** 2)
    cube = with_noise(scene(96, 96, 80), 0.02)
    assert np.vdot(hc.denoise(cube + plume) - hc.denoise(cube), plume) > 0.7 * np.sum(plume**2)


def test_a_given_sigma_and_a_survey_are_both_used():
    other = hc.survey(with_noise(scene(64, 64, seed=3), 0.2))
    assert hc.restore(NOISY, "svd", survey=other).survey.sigma == pytest.approx(other.sigma)
    both = hc.restore(NOISY, survey=other, sigma=0.05)
    assert both.survey.sigma == pytest.approx(0.05)
    assert not np.allclose(both.denoised, hc.denoise(NOISY, sigma=0.05))


def test_a_kept_material_is_known_as_one_beside_a_steep_background():
    slope = np.geomspace(1, 1e-3, 31)
    target = slope * (0.6 - 0.3 * np.exp(-0.5 * ((np.arange(31) - 12) / 1.5) ** 2))
    run = prepare(hc.Cube(NOISY * slope), Recipe(keep=target))
    kept = run.job.filter.targets.spectra[0]
    assert abs(np.corrcoef(kept, target - (NOISY * slope).mean(axis=(0, 1)))[0, 1]) > 0.999
