"""Dark and white references, against a camera whose every part is known."""

import logging
import pickle

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from planted import LineCamera, psnr, scene

import hushcube as hc
from hushcube.calibration.camera import Camera

CLEAN = scene().clip(0.02)
CAMERA = LineCamera()
RAW, REFERENCES = CAMERA.record(CLEAN), CAMERA.references()
DARK, WHITE = REFERENCES.values()


def calibrated(raw=RAW, **references):
    return hc.denoise(raw, "svd", strength=0, **references)


def by_hand(raw, dark, white):
    return (raw - dark.mean(axis=0)) / (white.mean(axis=0) - dark.mean(axis=0))


@pytest.fixture(scope="module")
def result():
    return hc.restore(RAW, "nonlocal", **REFERENCES)


def test_the_result_is_the_reflectance(result):
    assert result.denoised.dtype == np.float32
    assert psnr(result.denoised, CLEAN) > psnr(by_hand(RAW, DARK, WHITE), CLEAN) + 12
    assert abs(np.mean(result.denoised - CLEAN)) < 5e-4
    np.testing.assert_allclose(result.noisy, calibrated(**REFERENCES), atol=1e-6)


def test_the_noise_of_few_frames_is_not_printed_along_the_lines():
    camera, clean = LineCamera(96), scene(200, 96).clip(0.02)
    raw, references = camera.record(clean), camera.references(4)
    results = by_hand(raw, **references), calibrated(raw, repair=["stripes"], **references)
    truth = (raw - camera.offset) / camera.response
    printed, left = (np.std(np.mean(one - truth, axis=0)) for one in results)
    assert left < 0.5 * printed


def test_the_frames_give_the_noise_and_each_column_its_share(result):
    camera = Camera.of(hc.Cube(RAW), DARK, WHITE)
    assert np.mean(camera.read_noise) == pytest.approx(16, rel=0.05)
    assert np.mean(camera.shot_gain) == pytest.approx(0.5, rel=0.05)
    noise = (RAW - CAMERA.offset) / CAMERA.response - CLEAN
    np.testing.assert_allclose(result.survey.sigma, noise.std(axis=(0, 1)), rtol=0.17)
    found = result.survey.as_dict()["divided_noise"]
    levels = noise.std(axis=(0, 2)) / noise.std()
    assert found["from"] == "the references"
    np.testing.assert_allclose(found["range"], [levels.min(), levels.max()], rtol=0.15)


def test_references_that_were_averaged_do_not_set_the_noise():
    many = CAMERA.references(80)
    averaged = {name: one.reshape(5, 16, 40, 31).mean(axis=1) for name, one in many.items()}
    found = hc.survey(RAW, **averaged)
    assert found.as_dict()["divided_noise"]["from"] == "the scene"
    assert found.typical[0] == pytest.approx(hc.survey(RAW, **many).typical[0], rel=0.15)


@pytest.mark.parametrize(("pattern", "share"), [(0, 0.4), (0.001, 0.8), (0.03, 1.01)])
def test_mean_frames_lose_noise_but_not_pattern_dust_or_hot_elements(pattern, share):
    camera = LineCamera(128, pattern=pattern)
    camera.response[50] *= 0.9
    camera.offset[[7, 90], [3, 20]] += 200
    dark, white = camera.references().values()
    found = Camera.of(hc.Cube(camera.record(np.ones((9, 1, 1)))), dark, white)
    assert np.std(found.dark - camera.offset) < share * np.std(dark.mean(0) - camera.offset)
    plain = white.mean(0) - dark.mean(0)
    assert np.std(found.response - camera.response) < share * np.std(plain - camera.response)


@pytest.mark.parametrize("shape", [(40, 31), (1, 40, 31), (31, 40)])
def test_a_single_mean_frame_is_used_as_it_is(shape):
    frames = {k: v.mean(0).T if shape[0] == 31 else v.mean(0) for k, v in REFERENCES.items()}
    got = calibrated(**{name: frame.reshape(shape) for name, frame in frames.items()})
    np.testing.assert_allclose(got, by_hand(RAW, DARK, WHITE), atol=1e-5)


def test_the_dark_alone_is_subtracted_without_wrapping_round():
    got = calibrated(CAMERA.record(0 * CLEAN), dark=DARK.mean(axis=0))
    assert got.dtype == np.float32
    assert got.min() < -5
    assert abs(got.mean()) < 0.2


@pytest.mark.parametrize("frames", [1, 10, 48])
def test_a_scan_along_the_rows_gives_the_same(frames):
    camera = LineCamera(48)
    raw, references = camera.record(scene(48, 48)), camera.references(frames)
    turned = calibrated(raw.swapaxes(0, 1), **{k: v.swapaxes(0, 1) for k, v in references.items()})
    np.testing.assert_allclose(turned.swapaxes(0, 1), calibrated(raw, **references), atol=1e-5)


def test_blind_and_saturated_elements_are_missing_and_noisy_ones_rebuilt():
    camera = LineCamera()
    camera.response[5, 7], camera.response[20:23, 30] = 0, 4500
    camera.read_noise[11, 3] = 60
    raw, references = camera.record(CLEAN), camera.references()
    result = hc.restore(raw, "nonlocal", **references)
    missing = ~np.isfinite(result.denoised)
    assert np.argwhere(missing.any(axis=0)).tolist() == [[5, 7], [20, 30], [21, 30], [22, 30]]
    assert np.isnan(result.denoised[missing]).all()
    assert (result.flags[:, 11, 3] & hc.Flag.REPLACED).all()
    assert np.std(result.denoised[:, 11, 3] - CLEAN[:, 11, 3]) < 0.02
    assert "3 are saturated in the white and 1 are blind" in result.notes[0]
    assert np.abs(hc.denoise(raw, "nonlocal", fill=True, **references) - CLEAN).max() < 0.1


def test_slanting_lines_in_a_calibrated_scan_are_the_scenes():
    camera, (rows, cols) = LineCamera(88), np.mgrid[:96, :88]
    lines = np.random.default_rng(3).normal(0, 0.03, (200, 31))[
        np.rint(cols + 0.3 * rows).astype(int)
    ]
    raw, references = camera.record(scene(96, 88) + lines), camera.references()
    assert not hc.survey(raw, **references).as_dict()["oblique_stripes"]
    assert hc.survey(by_hand(raw, **references)).as_dict()["oblique_stripes"]


@pytest.mark.parametrize("flickers", [True, False])
def test_lines_across_the_scan_go_only_if_the_white_flickers_too(flickers):
    lamp = np.random.default_rng(0).normal(1, 0.03, (106, 1, 1))
    camera = LineCamera(88)
    raw = camera.record(scene(96, 88) * lamp[:96])
    white = camera.record(lamp[96:] if flickers else np.ones((10, 1, 1)))
    found = hc.survey(raw, dark=camera.references()["dark"], white=white).as_dict()
    assert any(one["along"] == "rows" for one in found["stripes"]) == flickers


def test_a_saturated_highlight_is_flagged_and_kept():
    shiny = CLEAN.copy()
    shiny[20:24, 20:24] = 4
    raw = CAMERA.record(shiny)
    result = hc.restore(raw, "nonlocal", strength=1, **REFERENCES)
    np.testing.assert_array_equal(result.flags & hc.Flag.SATURATED > 0, raw == 4095)
    np.testing.assert_allclose(result.denoised[raw == 4095], result.noisy[raw == 4095], rtol=0.01)


def test_a_lost_frame_and_a_cosmic_ray_do_not_enter_the_mean(caplog):
    dark, white = DARK.copy(), WHITE.copy()
    white[0], dark[4, 9, 9] = dark[0], 4000
    with caplog.at_level(logging.WARNING):
        got = calibrated(dark=dark, white=white)
    assert np.abs(got - calibrated(**REFERENCES)).max() < 0.03
    assert "lines of the white reference differ" in caplog.text


@pytest.mark.parametrize("pattern", [0, 0.002, 0.005, 0.03])
@pytest.mark.parametrize("frames", [2, 3, 30])
def test_a_cameras_own_references_always_fit(pattern, frames):
    camera = LineCamera(pattern=pattern, seed=frames)
    for light, names in ((CLEAN, ("dark", "white")), (0.02 * CLEAN, ("dark",))):
        given = dict.fromkeys(("dark", "white")) | {n: camera.references(frames)[n] for n in names}
        assert not Camera.of(hc.Cube(camera.record(light)), **given).foreign


def test_the_pattern_of_other_columns_is_not_printed_on_the_scene(caplog):
    raw = LineCamera(pattern=0, seed=1).record(CLEAN)
    references = LineCamera(pattern=0.03, seed=2).references()
    got = calibrated(raw, **references)
    assert "lacks the references' pattern" in caplog.text
    assert psnr(got, CLEAN) > psnr(by_hand(raw, **references), CLEAN) + 1


@pytest.mark.parametrize(
    ("references", "message"),
    [
        ({"dark": DARK[:, 1:]}, "dark reference is 10 x 39 x 31 but the scene is 48 x 40 x 31"),
        ({"white": WHITE[..., 1:]}, "10 x 40 x 30 but the scene is 48 x 40 x 31"),
        # As many frames as the scene has lines are no scan along the rows.
        (LineCamera(44).references(48), "48 x 44 x 31 but"),
        ({"dark": WHITE, "white": DARK}, "swapped"),
        ({"dark": DARK, "white": CAMERA.references()["dark"]}, "no brighter"),
        ({"white": np.full_like(WHITE, 4095)}, "saturated"),
        ({"dark": 100}, r"shape \(\)"),
    ],
)
def test_references_that_do_not_fit_are_refused(references, message):
    with pytest.raises(hc.InputError, match=message):
        hc.denoise(RAW, **references)


def test_other_wavelengths_are_refused_and_other_exposures_named(caplog):
    bands = np.arange(400.0, 710, 10)
    cube = hc.Cube(RAW, bands, attributes={"tint": "10.0"})
    with pytest.raises(hc.InputError, match="from 900 to 1200 nm"):
        hc.survey(cube, dark=hc.Cube(DARK, bands + 500))
    hc.survey(cube, repair=False, white=hc.Cube(WHITE, attributes={"tint": "5"}))
    assert "has tint = 5 and the scene 10" in caplog.text
    caplog.clear()
    hc.survey(cube, repair=False, white=hc.Cube(WHITE, attributes={"tint": "1.0E+01"}))
    assert "has tint" not in caplog.text


def test_tiles_dask_and_labelled_arrays_agree(result, tile_side):
    first = {name: np.moveaxis(one, 2, 0) for name, one in REFERENCES.items()}
    labelled = xr.DataArray(np.moveaxis(RAW, 2, 0), dims=("band", "y", "x"))
    got = hc.denoise(labelled, "nonlocal", band_axis=0, **first)
    np.testing.assert_allclose(np.moveaxis(got.data, 0, 2), result.denoised, atol=1e-5)
    tile_side(24)
    lazy = hc.denoise(da.from_array(RAW, chunks=17), "nonlocal", **REFERENCES)
    assert isinstance(lazy, da.Array)
    assert np.std(lazy.compute() - result.denoised) < 0.1 * result.survey.typical[0]


def test_a_file_keeps_its_metadata_but_not_its_scale(tmp_path):
    raw = RAW.copy()
    raw[3, 4] = 9999
    notes = {"reflectance scale factor": "4095", "sensor type": "FX10"}
    hc.write(tmp_path / "a.hdr", hc.Cube(raw, gains=np.ones(31), nodata=9999, attributes=notes))
    hc.write(dark := tmp_path / "dark.hdr", hc.Cube(DARK))
    np.save(white := tmp_path / "white.npy", WHITE.mean(axis=0))
    part = hc.read(tmp_path / "a.hdr", window="2:30,3:33")
    outcome = hc.denoise_file(part, method="svd", strength=0, dark=dark, white=white)
    got = hc.read(outcome.path)
    assert (got.gains, got.attributes["sensor type"]) == (None, "FX10")
    assert "reflectance scale factor" not in got.attributes
    expected = np.where(raw == 9999, np.nan, by_hand(raw, DARK, WHITE))[2:30, 3:33]
    np.testing.assert_allclose(got.data, expected, atol=0.02)
    lazy = Camera.of(part, dark, white).calibrate(part).data
    np.testing.assert_allclose(pickle.loads(pickle.dumps(lazy))[5:9, 2:], got.data[5:9, 2:], 1e-5)
    with pytest.raises(hc.OutputError):
        hc.denoise_file(part, dark, dark=dark, overwrite=True)


def test_the_real_references_measure_the_noise_that_the_scenes_show(shared_data):
    folder = shared_data / "real" / "specim_core"
    dark, white = (
        hc.read(folder / f"{name}REF_CORE_XYZ.tif", window=":,88:1287")
        for name in ("DARK", "WHITE")
    )
    core = hc.read(folder / "CORE_XYZ.tif")
    found = hc.survey(core, dark=dark, white=white)
    assert found.as_dict()["calibration"]["pattern_fits"]
    blind = hc.survey(by_hand(*(np.asarray(one.data) for one in (core, dark, white))))
    np.testing.assert_allclose(found.sigma, blind.sigma, rtol=0.15)


def test_only_noise_is_taken_from_the_real_kernel(shared_data):
    kernel, dark, white = sorted((shared_data / "real" / "headwall_corn").glob("*.hdr"))
    result = hc.restore(hc.read(kernel), "nonlocal", dark=dark, white=white)
    assert not result.survey.as_dict()["calibration"]["pattern_fits"]
    removed = (result.noisy.data - result.denoised.data) / result.survey.sigma
    # Stripes go too, but of the kernel's brightness only a small share of the noise.
    columns = removed.mean(axis=(0, 2))
    assert np.std(removed - removed.mean(axis=0)) == pytest.approx(1, abs=0.07)
    assert np.std(columns) < 0.17


def test_a_dark_that_has_drifted_is_destriped():
    drift = np.random.default_rng(5).normal(0, 12, RAW.shape[1:])
    assert hc.survey(RAW + drift, **REFERENCES).as_dict()["stripes"]
