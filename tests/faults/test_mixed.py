import json

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from planted import psnr, repairs, scene, with_noise

import hushcube as hc
from hushcube.noise import parse_noise

CLEAN = scene(72, 80, 30)
MIXED = parse_noise("mixed").apply(CLEAN, np.random.default_rng(0)).data


def repair(cube):
    return hc.denoise(cube, "nonlocal")


@given(
    st.integers(1, 70),
    st.integers(1, 70),
    st.sampled_from([2, 3, 8, 31, 90]),
    st.sampled_from([0.003, 0.03, 0.3]),
    st.integers(0, 99),
)
def test_gaussian_noise_has_no_faults(rows, cols, bands, sigma, seed):
    assert not repairs(with_noise(scene(rows, cols, bands, seed=seed), sigma, seed))


@given(
    st.integers(1, 50),
    st.integers(1, 50),
    st.sampled_from([3, 12, 40]),
    st.sampled_from(
        ["mixed", "impulses:0.9:bands=1", "deadlines:lines=0.9", "stripes:1:gain=0.9", "poisson:1"]
    ),
    st.booleans(),
)
def test_any_faulty_cube_mends_to_finite_values(rows, cols, bands, noise, masked):
    cube = parse_noise(noise).apply(scene(rows, cols, bands), np.random.default_rng(0)).data
    if masked:
        cube[: rows // 2, : cols // 2] = np.nan
    result = hc.restore(cube, "nonlocal") if rows * cols > 1 else None
    json.dumps(hc.survey(cube).as_dict(), allow_nan=False)
    assert result is None or np.array_equal(np.isfinite(result.denoised), np.isfinite(cube))


def test_mixed_noise_is_mended_alike_in_any_units_and_either_orientation():
    repaired = repair(MIXED)
    turned = repair(MIXED.transpose(1, 0, 2) * np.float32(4000) + np.float32(700))
    assert np.std((turned.transpose(1, 0, 2) - 700) / 4000 - repaired) < 0.5 * np.std(
        repaired - CLEAN
    )
    assert np.array_equal(repair(MIXED), repaired)


def test_a_streamed_scene_is_repaired_as_well_as_a_whole_one(monkeypatch):
    clean = scene(130, 140, 30)
    cube = parse_noise("mixed").apply(clean, np.random.default_rng(0)).data
    whole = psnr(repair(cube), clean)
    monkeypatch.setattr("hushcube.faults.evidence._STRIP_SAMPLES", 100_000)
    monkeypatch.setattr("hushcube.faults.sampling._EVIDENCE_SAMPLES", 500_000)
    assert psnr(repair(cube), clean) > whole - 0.5


def test_notes_use_the_cubes_own_band_numbers():
    cube = with_noise(CLEAN, 0.03)
    cube[..., 0] = 0
    cube[:, 9, 4] += 0.2
    cube[7, :, 8] = 0
    removed = 100 * hc.survey(cube).as_dict()["stripes"][0]["removed"]
    assert removed > 80
    assert hc.survey(cube).notes()[1:] == [
        "Dead or stuck rows (1 in all) in band 8: rebuilt.",
        "Stripes along the columns in band 4: "
        f"removed ({removed:.0f} % of their variance, by estimate).",
    ]


def test_published_methods_mend_only_when_asked():
    assert (
        psnr(hc.denoise(MIXED, "svd", repair=True), CLEAN)
        > psnr(hc.denoise(MIXED, "svd"), CLEAN) + 3
    )


def test_fill_rebuilds_gaps_and_bad_bands_from_the_other_bands():
    cube = with_noise(CLEAN, 0.03)
    cube[20:50, 20:50, 10:16] = cube[..., 22] = np.nan
    missing = np.isnan(cube)
    assert np.array_equal(np.isnan(hc.denoise(cube, "nonlocal")), missing)
    assert np.std((hc.denoise(cube, "nonlocal", fill=True) - CLEAN)[missing]) < 0.015


def real(folder, name):
    return np.moveaxis(tifffile.imread(folder / "noisy" / f"{name}.tif"), 0, -1)


@pytest.mark.parametrize(
    ("name", "band", "angle", "left"),
    [("abu_beach_3", 106, 4, 0.5), ("abu_urban_1", 203, 22, 0.75)],
)
def test_real_oblique_stripes_go(shared_data, name, band, angle, left):
    cube = real(shared_data, name)
    assert hc.survey(cube).as_dict()["oblique_stripes"]["angle"] == pytest.approx(angle, abs=1)
    before, after = (
        np.diff(x[..., band], axis=0).std() for x in (cube, hc.denoise(cube, "nonlocal"))
    )
    assert after < left * before


def test_real_impulses_go_and_the_objects_on_the_water_stay(shared_data):
    cube = real(shared_data, "abu_beach_2").astype(np.float32)
    result = hc.denoise(cube, "nonlocal")
    assert result[..., 139].std() < 0.6 * cube[..., 139].std()
    water = np.s_[10:50, 25:60, 130]
    spots = cube[water] > np.quantile(cube[water], 0.98)
    heights = [x[water][spots].mean() - np.median(x[water]) for x in (cube, result)]
    assert heights[1] > 0.9 * heights[0]
