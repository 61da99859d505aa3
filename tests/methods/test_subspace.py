"""The promises of `auto` and the methods that it is made of."""

import numpy as np
import pytest
import tifffile
from planted import psnr, scene, with_noise

import hushcube as hc
from hushcube.errors import OptionError
from hushcube.samples import indian_pines

every_method = pytest.mark.parametrize("method", ["auto", "nonlocal", "eigennet"])
SIGMA = 0.02


@pytest.fixture(scope="module")
def farmland():
    cube = indian_pines().data[20:110, 20:110, 10:95].astype(np.float32)
    cube -= cube.min(axis=(0, 1))
    return with_noise(cube / cube.max(axis=(0, 1)), SIGMA)


def dip(width, bands=85):
    spectrum = -np.exp(-0.5 * ((np.arange(bands) - 55) / width) ** 2)
    return spectrum / np.linalg.norm(spectrum)


def surviving(noisy, signal, method, **options):
    planted = hc.denoise(noisy + signal.astype(np.float32), method, **options)
    return np.vdot(planted - hc.denoise(noisy, method, **options), signal) / np.vdot(signal, signal)


@every_method
@pytest.mark.parametrize("width", [0.8, 2, 5])
def test_single_pixel_targets_survive(farmland, method, width):
    # The scene's own noise adds to that which was planted.
    places, sigma = np.zeros(90 * 90), np.median(hc.survey(farmland, repair=False).sigma)
    places[np.random.default_rng(0).choice(len(places), 10, replace=False)] = 12 * sigma
    assert surviving(farmland, places.reshape(90, 90, 1) * dip(width), method) > (
        0.85 if width == 5 else 0.9
    )


def plume(rows, cols):
    y, x = np.ogrid[:rows, :cols]
    return 4 * SIGMA * np.exp(-0.5 * ((y - 41) ** 2 + (x - 50) ** 2) / 36)[..., None] * dip(2)


@every_method
def test_a_faint_plume_survives(farmland, method):
    assert surviving(farmland, plume(90, 90), method) > 0.85


def test_a_plume_that_the_survey_never_saw_survives(farmland):
    assert surviving(farmland, plume(90, 90), "auto", survey=hc.survey(farmland)) > 0.85


def test_a_kept_signature_passes_however_weak(farmland):
    signature = dip(2)
    result = hc.denoise(farmland, keep=signature, repair=False)
    spectra = farmland.reshape(-1, 85).astype(float)
    matched = np.linalg.solve(np.cov(spectra.T), signature)
    assert np.std((result - farmland) @ matched) < 1e-3 * np.std(farmland @ matched)
    assert np.std(result - farmland) > 0.7 * SIGMA
    places = np.zeros((90, 90, 1))
    places[::20, ::20] = SIGMA
    assert surviving(farmland, places * signature, "auto", keep=signature) == pytest.approx(
        1, abs=0.03
    )


def test_too_many_signatures_are_refused(farmland):
    with pytest.raises(OptionError, match="switch denoising off"):
        hc.denoise(farmland, keep=np.eye(85)[:60])


@every_method
@pytest.mark.parametrize("bands", [3, 31, 200])
def test_a_noise_free_cube_comes_back_unchanged(method, bands):
    clean = scene(64, 64, bands)
    # Three bands cannot explain each other, so some fine texture is taken for noise.
    assert psnr(hc.denoise(clean, method), clean) > (55 if bands == 3 else 60)


@every_method
def test_pure_noise_comes_out_flat(method):
    noise = np.random.default_rng(0).normal(size=(64, 64, 40)).astype(np.float32)
    assert hc.denoise(noise, method).std(axis=(0, 1)).mean() < 0.03


def test_no_rank_is_capped():
    rng = np.random.default_rng(0)
    clean = (rng.normal(size=(48, 48, 50)) @ rng.normal(size=(50, 150))).astype(np.float32)
    noisy = with_noise(clean, 0.05)
    # A third of the noise lies in the span of 50 white components, and nothing can remove it.
    assert np.std(hc.denoise(noisy) - clean) < 0.05 * 1.1 * np.sqrt(1 / 3)


def test_a_thousand_bands():
    clean = scene(24, 24, 1000)
    assert psnr(hc.denoise(with_noise(clean)), clean) > 36


@pytest.mark.parametrize("method", ["auto", "pca-cp"])
@pytest.mark.parametrize(("gain", "shift"), [(10000, 500), (3e-12, 0), (1, 1e7), (7e15, -1e15)])
def test_units_do_not_matter(method, gain, shift):
    noisy = with_noise(scene()).astype(float)
    moved = (hc.denoise(noisy * gain + shift, method) - shift) / gain
    assert np.abs(moved - hc.denoise(noisy, method)).max() < 0.01 * 0.1


def test_a_given_sigma_replaces_the_estimate():
    noisy = with_noise(scene())
    assert np.std(hc.denoise(noisy, sigma=0.001) - noisy) < 0.002
    assert np.std(hc.denoise(noisy, sigma=0.1) - noisy) > 0.09


@pytest.mark.parametrize(
    "name", ["airborne/train/abu_urban_4", "cave/train/cloth", "noisy/indian_pines"]
)
def test_no_more_than_the_noise_is_removed_from_real_cubes(shared_data, name):
    cube = np.moveaxis(tifffile.imread(shared_data / f"{name}.tif"), 0, -1)[:128, :128]
    found = hc.survey(cube)
    removed = (hc.denoise(cube, survey=found) - cube).std(axis=(0, 1))
    assert np.median(removed / found.sigma) < 1.02
