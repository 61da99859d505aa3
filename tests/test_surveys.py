"""Surveys that are saved, lent and shared, and noise that is given in a table."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from planted import psnr, scene, with_noise

import hushcube as hc
from hushcube.scene.naming import BandNames

BANDS = np.arange(400.0, 710, 10)
NOISY = with_noise(scene())


def captures(noise):
    """Parts of one scene of five materials, the second in a third of the light."""
    whole = scene(120, 40, materials=5).clip(0.01)
    clean = [whole[:40], 0.3 * whole[40:80], whole[80:]]
    rng = np.random.default_rng(0)
    if noise == "shot":
        return clean, [rng.poisson(part * 500) / 500 for part in clean]
    return clean, [part + rng.normal(0, 0.03, part.shape) for part in clean]


def outside(result, survey):
    """The root mean square of what the survey's basis cannot make, over that of the noise."""
    spectra = (result - survey.mean).reshape(-1, 31)
    fitted = np.linalg.lstsq(survey.basis.T, spectra.T, rcond=None)[0].T @ survey.basis
    return np.sqrt(np.mean(((spectra - fitted) / survey.sigma) ** 2, axis=1))


def test_a_saved_survey_gives_the_same_result_and_holds_no_pixels(tmp_path):
    faulty = with_noise(scene(200, 40))
    faulty[:, 9, 4] += 0.5
    faulty[..., 0], faulty[5, 5], faulty[7, 7, 7] = 0, np.nan, 40
    found = hc.survey(hc.Cube(faulty, BANDS, "nm"))
    found.save(path := tmp_path / "camera.survey")
    assert path.stat().st_size < 12_000
    assert hc.Survey.load(path).as_dict() == found.as_dict()
    results = (hc.denoise(faulty[:20], "nonlocal", survey=one) for one in (found, path))
    np.testing.assert_array_equal(*results)
    with pytest.raises(hc.OutputError):
        found.save(path)
    with pytest.raises(hc.InputError, match="from 400 to 700 nm but this cube from 900"):
        hc.denoise(hc.Cube(faulty, BANDS + 500), survey=path)


def test_version_1_stays_readable():
    """Of two captures of one material in 12 bands, the first constant, with noise of 2 and 4."""
    found = hc.Survey.load(Path(__file__).with_name("version_1.survey"))
    np.testing.assert_allclose(found.sigma, [0] + [2] * 5 + [4] * 6, rtol=0.1)
    assert found.notes()[0] == "Left unchanged (constant): band 0 (500 nm)."
    assert found.basis.shape == (1, 12)
    assert found.moments.covariance.shape == (11, 11)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sigma": np.array([print], object)}, "damaged"),
        ({"sigma": np.ones(3)}, "number of bands"),
        ({"hushcube_survey": np.frombuffer(b'{"version": 2}', np.uint8)}, "upgrade hushcube"),
    ],
)
def test_a_changed_file_is_refused(tmp_path, change, message):
    with np.load(Path(__file__).with_name("version_1.survey")) as archive:
        np.savez(path := tmp_path / "changed.npz", **dict(archive) | change)
    with pytest.raises(hc.InputError, match=message):
        hc.Survey.load(path)


def test_other_files_are_no_surveys(tmp_path):
    (text := tmp_path / "a.json").write_text(json.dumps({"sigma": [1]}))
    with zipfile.ZipFile(packed := tmp_path / "b.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("hushcube_survey.npy", bytes(10**6))
    for path in (text, packed):
        with pytest.raises(hc.InputError, match="is not a survey"):
            hc.Survey.load(path)


@pytest.mark.parametrize("noise", ["white", "shot"])
def test_shared_results_lie_in_one_subspace(noise, tmp_path):
    clean, noisy = captures(noise)
    hc.shared_survey(iter(noisy)).save(tmp_path / "all.survey")
    shared = hc.Survey.load(tmp_path / "all.survey")
    assert 4 <= len(shared.basis) <= 7
    assert (shared.growth is None) == (noise == "white")
    for truth, capture in zip(clean, noisy, strict=True):
        result = hc.restore(capture, "nonlocal", survey=shared)
        assert outside(result.denoised, shared).max() < 1e-3
        assert result.survey.typical[0] == pytest.approx(np.std(capture - truth), rel=0.1)
        assert psnr(result.denoised, truth) > psnr(hc.denoise(capture, "nonlocal"), truth) - 0.2


def test_sharing_erases_neither_a_new_material_nor_an_odd_pixel():
    _, noisy = captures("shot")
    shared, feature = hc.shared_survey(noisy), 0.08 * np.exp(-((np.arange(31) - 12) ** 2) / 2)
    new = noisy[0].copy()
    new[10:30, 10:30] += feature
    result = hc.restore(new, "nonlocal", survey=shared)
    assert result.survey.as_dict()["shared_basis"]["added"] == 1
    assert np.mean((result.denoised - noisy[0])[10:30, 10:30, 12]) == pytest.approx(0.08, rel=0.1)
    again = hc.shared_survey([*noisy * 5, new])
    assert not hc.restore(new, "svd", repair=True, survey=again).survey.findings[-1].data["added"]
    odd = noisy[0].copy()
    odd[5, 5] += 4 * feature
    assert hc.denoise(odd, "nonlocal", survey=shared)[5, 5, 12] > odd[5, 5, 12] - 0.12


def test_a_band_that_one_capture_lacks_is_left_out_of_the_basis():
    clean, noisy = captures("white")
    noisy[1][..., 3] = 0
    shared = hc.shared_survey(noisy)
    assert shared.bad_bands == [3]
    assert psnr(hc.denoise(noisy[0], "nonlocal", survey=shared), clean[0]) > 40


SIGMA = np.linspace(0.05, 0.2, 31).round(3)
TABLES = {
    "a column": "\n".join(map(str, SIGMA)),
    "a row": ",".join(map(str, SIGMA)),
    "numbered": "band,snr,sigma\n" + "\n".join(f"{b},{9 + b % 4},{s}" for b, s in enumerate(SIGMA)),
    "German, falling": "Wellenlänge (nm);Rauschen\r\n"
    + "\r\n".join(
        f"{w};{s}".replace(".", ",") for w, s in zip(BANDS[::-1], SIGMA[::-1], strict=True)
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_sigma_may_be_a_table(name, tmp_path):
    (path := tmp_path / "noise.csv").write_text(TABLES[name], "utf-8")
    found = hc.restore(hc.Cube(NOISY, BANDS, "nm"), "svd", sigma=path).survey
    np.testing.assert_allclose(found.sigma, SIGMA)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.1\n" * 30, "30 values for 31 bands"),
        ("band,sigma\n" + "".join(f"{30 - b},0.{b + 1}\n" for b in range(31)), "out of order"),
        ("0.1,0.2\n" * 31, "2 columns"),
        ("0.1\n" * 30 + "0\n", r"above 0 in band 30 \(700 nm\)"),
        ("nm,sigma\n" + "".join(f"{w + 50},0.1\n" for w in BANDS), "other wavelengths"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(text, message, tmp_path):
    (path := tmp_path / "noise.csv").write_text(text)
    with pytest.raises(hc.HushcubeError, match=message):
        hc.denoise(hc.Cube(NOISY, BANDS, "nm"), "svd", sigma=path)


def test_bands_are_named_with_their_wavelengths_and_in_full_on_request():
    names = BandNames.of(hc.Cube(NOISY, BANDS, "Nanometers"))
    assert names([9, 3, 4, 5]) == "bands 3-5, 9 (430-450, 490 nm)"
    assert names(range(1, 20, 2)) == "10 bands between 1 and 19 (410-590 nm)"
    assert BandNames.of(hc.Cube(NOISY, np.arange(31.0)))([4]) == "band 4"
    found = hc.survey(hc.Cube(NOISY, good_bands=np.arange(31) % 3 > 0))
    assert "bands 0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30" in found.notes(in_full=True)[0]
