import numpy as np
import pytest
import torch
from learn.small_cubes import quick, smooth_cube, write_cubes

from hushcube.errors import InputError, OptionError
from hushcube.learn import scenes
from hushcube.learn.crops import Crops


def draw(crops, seed=0, size=32):
    return crops.batch(np.random.default_rng(seed), size)


def test_noise_is_fresh_and_of_the_stated_level_whatever_the_units(tmp_path):
    write_cubes(tmp_path, change=lambda cube: (4000 * cube).astype(np.uint16))
    crops = Crops(quick(tmp_path, noise="gaussian:0.1"))
    batch = draw(crops)
    noise = batch.input - batch.target
    assert batch.input.shape == (32, 6, 8, 8)
    assert 0.9 < batch.target.max() <= 1
    assert noise.std().item() == pytest.approx(0.1, rel=0.03)
    assert len(noise.unique(dim=0)) == 32
    assert batch.sigma.unique().tolist() == pytest.approx([0.1])
    assert (crops.calibration.sigma_low, crops.calibration.white) == (pytest.approx(0.1), True)


@pytest.mark.parametrize(("noise", "white"), [("blind", True), ("case1", False)])
def test_calibration_records_a_range_of_levels(tmp_path, noise, white):
    found = Crops(quick(write_cubes(tmp_path), noise=noise, crop=16)).calibration
    assert (found.sigma_low, found.sigma_high) == pytest.approx((10 / 255, 70 / 255), abs=0.03)
    assert found.white == white


def test_scenes_set_aside_are_never_cropped(tmp_path):
    write_cubes(tmp_path)
    np.save(tmp_path / "scene1.npy", smooth_cube(1) + 100)
    crops = Crops(quick(tmp_path, peak=1))
    assert draw(crops, size=200).target.max() <= 1
    assert crops.validate(torch.zeros_like)["psnr"] == pytest.approx(-40, abs=0.1)


def test_a_single_cube_gives_up_its_last_fifth(tmp_path):
    cube = smooth_cube(0, (20, 50, 6))
    cube[:, 40:] += 100
    np.save(tmp_path / "only.npy", cube)
    crops = Crops(quick(tmp_path / "only.npy", peak=1))
    assert draw(crops, size=200).target.max() <= 1
    assert crops.validate(torch.zeros_like)["psnr"] < -39


def test_missing_samples_and_dead_bands_never_reach_a_batch(tmp_path):
    def spoil(cube):
        cube[:9], cube[15, 15, 1], cube[..., 4] = np.nan, np.inf, 0
        return cube

    batch = draw(Crops(quick(write_cubes(tmp_path, change=spoil))))
    assert batch.input.shape[1] == 5
    assert batch.input.isfinite().all()


def test_cubes_left_on_disk_give_the_same_crops(tmp_path, monkeypatch):
    settings = quick(write_cubes(tmp_path))
    in_memory = draw(Crops(settings))
    monkeypatch.setattr(scenes, "_MEMORY_SHARE", 0)
    assert torch.equal(draw(Crops(settings)).input, in_memory.input)


def test_stored_pairs_are_cut_and_scaled_together(tmp_path):
    clean = write_cubes(tmp_path / "clean", change=lambda cube: 500 * cube)
    noisy = write_cubes(tmp_path / "noisy", change=lambda cube: 500 * cube + 50)
    batch = draw(Crops(quick(clean, noisy=noisy, peak=500)))
    assert (batch.input - batch.target).numpy() == pytest.approx(0.1, abs=1e-6)
    np.save(noisy / "scene2.npy", smooth_cube(0, (9, 9, 6)))
    with pytest.raises(InputError, match="its clean version is"):
        Crops(quick(clean, noisy=noisy))
    (noisy / "scene2.npy").unlink()
    with pytest.raises(InputError, match="version of scene2"):
        Crops(quick(clean, noisy=noisy))


def test_unusable_folders(tmp_path):
    with pytest.raises(InputError, match="no cube"):
        Crops(quick(tmp_path))
    with pytest.raises(InputError, match="does not exist"):
        Crops(quick(tmp_path / "absent"))
    with pytest.raises(OptionError, match="set crop to 24 or less"):
        Crops(quick(write_cubes(tmp_path), crop=64))
    with pytest.raises(InputError, match="none is left"):
        Crops(quick(tmp_path, validation=tmp_path))
