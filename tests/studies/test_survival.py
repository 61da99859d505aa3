import json

import numpy as np
import pytest
from planted import scene, with_noise
from scipy.ndimage import uniform_filter

import hushcube as hc
from hushcube.studies import survival
from hushcube.studies.survival import check_survival

NOISY = with_noise(scene(72, 72, 60), 0.01)


def use_filter(monkeypatch, function):
    monkeypatch.setattr(survival, "denoise", lambda cube: hc.Cube(function(cube.data)))


@pytest.mark.parametrize("data", [NOISY, np.rint(300 * NOISY).astype("u2")])
def test_a_mean_of_3_x_3_pixels_keeps_what_geometry_says(monkeypatch, data):
    use_filter(monkeypatch, lambda values: uniform_filter(values, (3, 3, 1)))
    found = check_survival(hc.Cube(data))
    assert len(found.results) == 27
    assert found.runs < 16
    for result in found.results:
        # Along each axis, two of a square's 3 n contributions fall outside it.
        assert result.share == pytest.approx((1 - 2 / (3 * result.size)) ** 2, abs=0.02)


def test_strength_and_depth_are_those_of_what_was_planted(monkeypatch):
    seen = []
    use_filter(monkeypatch, lambda values: seen.append(values) or values)
    flat = with_noise(np.full((72, 72, 60), 2.0), 0.01)
    flat[0, 0, 0] = 1.8
    results = check_survival(hc.Cube(flat)).results
    deepest = max((flat - values)[..., 30].max() for values in seen)
    (result,) = (r for r in results if (r.feature[-2:], r.size, r.strength) == ("30", 7, 12))
    assert result.depth == pytest.approx(deepest / 2, rel=0.01)
    # In white noise, a Gaussian of deviation 2 bands has the length of sqrt(2 sqrt(pi)) depths.
    assert deepest * np.sqrt(2 * np.sqrt(np.pi)) / 0.01 == pytest.approx(12, rel=0.08)


def test_depths_are_those_of_the_physical_values_however_they_are_packed(monkeypatch):
    use_filter(monkeypatch, np.copy)
    gains, offsets = np.full(60, 1e-4), np.full(60, 0.4)
    packed = hc.Cube(np.rint((NOISY - offsets) / gains).astype("i2"), gains=gains, offsets=offsets)
    plain, found = (check_survival(cube, repeats=1).results for cube in (hc.Cube(NOISY), packed))
    assert [one.depth for one in found] == pytest.approx([one.depth for one in plain], rel=0.01)


def test_large_plants_do_not_shelter_small_ones_of_their_shape():
    shares = {
        (result.size, result.strength): result.share
        for result in check_survival(hc.Cube(NOISY), method="svd").results
    }
    assert shares[7, 12] > 0.9
    assert shares[1, 12] < 0.2


def test_a_large_cube_is_checked_in_a_window_that_holds_scene(monkeypatch):
    use_filter(monkeypatch, lambda values: values / 2)
    monkeypatch.setattr(survival, "_WINDOW_SAMPLES", 1)
    data = np.full((300, 72, 60), -9999, np.float32)
    data[216:288] = NOISY
    found = check_survival(hc.Cube(data, nodata=-9999))
    assert found.window.slices[0] == slice(226, 274)
    assert [result.share for result in found.results] == pytest.approx([0.5] * 27, abs=0.01)


def test_the_command_plants_spectra_in_any_units_and_keep_saves_them(command):
    wavelengths = np.linspace(400, 990, 60)
    hc.write("scene.hdr", hc.Cube(NOISY, wavelengths, "nm"))
    mineral = 50 - 20 * np.exp(-0.5 * ((wavelengths - 700) / 15) ** 2)
    np.savetxt("m.csv", np.c_[wavelengths, mineral], delimiter=",", header="wavelength,mineral")
    line = "check scene.hdr --spectra m.csv --method svd --repeats 1 --window 2:72,0:70"
    lost, kept = (json.loads(command(f"{line} --json{more}")[1]) for more in ("", " --keep m.csv"))
    assert lost["window"] == "2:72,0:70"
    assert lost["results"][0]["share"] < 0.3
    assert min(result["share"] for result in kept["results"]) > 0.9
    status, said, _ = command(line)
    assert status == 0
    assert said.count("| spectrum 1 ") == 3


def test_at_strength_0_everything_survives(command):
    hc.write("scene.hdr", hc.Cube(NOISY))
    said = command("check scene.hdr --method svd --strength 0 --repeats 1 --json")[1]
    shares = [result["share"] for result in json.loads(said)["results"]]
    assert shares == pytest.approx([1] * 27, abs=0.01)


@pytest.mark.parametrize(
    ("options", "words"),
    [("--window 0:5,0:40", "no room"), ("--spectra no.csv", "no.csv"), ("--method x", "unknown")],
)
def test_bad_input_gets_one_line(command, options, words):
    hc.write("scene.hdr", hc.Cube(NOISY))
    status, _, complaint = command(f"check scene.hdr {options}")
    assert status == 1
    assert words in complaint
    assert complaint.count("\n") == 1
