import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from learn.small_cubes import quick, smooth_cube, write_cubes

import hushcube as hc
from hushcube.errors import InputError
from hushcube.estimation import estimate
from hushcube.learn import build_network, inference, train
from hushcube.learn.checkpoint import Checkpoint, save_checkpoint
from hushcube.learn.scaling import Scaling, find_scaling
from hushcube.learn.source import Calibration
from hushcube.methods import network as method


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    options = {"steps": 100, "rate": 5e-3, "quiet_start": True, "batch": 4, "crop": 16}
    train(quick(write_cubes(folder / "cubes", 6), optimizer="muon", **options), folder / "run")
    return folder / "run"


def noisy_pair(sigma):
    clean = smooth_cube(11, (48, 48, 6))
    return clean + np.random.default_rng(0).normal(0, sigma, clean.shape).astype("f4"), clean


def gain(estimate, noisy, clean):
    return hc.metrics.mpsnr(estimate, clean, peak=1) - hc.metrics.mpsnr(noisy, clean, peak=1)


@pytest.mark.parametrize(("scale", "dark"), [(4000, 0), (4000, 9000), (1e-3, -0.002)])
def test_units_do_not_matter(run, scale, dark):
    noisy, clean = noisy_pair(50 / 255)
    plain = gain(hc.denoise(noisy, "network", weights=run), noisy, clean)
    counts = (hc.denoise(noisy * scale + dark, "network", weights=run) - dark) / scale
    assert plain > 5
    assert gain(counts, noisy, clean) == pytest.approx(plain, abs=1)


@pytest.mark.parametrize(("sigma", "least"), [(0.6, 5), (0.05, 1), (0.002, -0.1)])
def test_other_noise_levels(run, sigma, least):
    noisy, clean = noisy_pair(sigma)
    assert gain(hc.denoise(noisy, "network", weights=run), noisy, clean) > least


def test_the_plan_can_be_sent_to_a_worker(run):
    noisy, _ = noisy_pair(0.1)
    plan = method.plan(estimate(hc.Cube(noisy)).statistics, weights=run)
    assert np.array_equal(pickle.loads(pickle.dumps(plan))(noisy), plan(noisy))


def test_a_network_for_one_band_count_says_which(tmp_path):
    network = build_network("dncnn", 31, 4)
    save_checkpoint(tmp_path / "model.safetensors", Checkpoint(network, "dncnn", 31, 4))
    with pytest.raises(InputError, match="made for 31 bands and the cube has 6 usable"):
        hc.denoise(noisy_pair(0.1)[0], "network", weights=tmp_path / "model.safetensors")


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (Calibration(0.2, 0.2), [0.2, 0.2, 0.2]),
        (Calibration(0.05, 0.3), [0.1, 0.1, 0.1]),
        (Calibration(0.05, 0.3, white=False), [0.05, 0.1, 0.3]),
    ],
)
def test_each_band_s_noise_is_brought_into_the_range_of_training(seen, expected):
    sigma = np.array([0.01, 0.1, 0.5])
    statistics = SimpleNamespace(sigma=sigma, sample=(smooth_cube(0, (32, 32, 3)),))
    assert find_scaling(statistics, seen).gain * sigma == pytest.approx(expected)


def test_a_probed_network_may_remove_noise_but_nothing_else():
    noise, unrelated = np.random.default_rng(1).normal(size=(2, 20, 20, 20)).astype("f4")
    watch = Scaling(np.zeros(20), np.ones(20), np.ones(20, "f4"))
    assert np.std(watch.apply(np.zeros_like, noise)) < 0.03
    assert watch.apply(np.zeros_like, noise + 30) == pytest.approx(noise + 30, abs=0.1)
    assert watch.apply(lambda y: y + unrelated, noise) == pytest.approx(noise, abs=1e-3)


@pytest.mark.parametrize("name", ["dncnn", "cbdnet", "hsid-cnn"])
def test_the_halo_covers_all_that_a_pixel_depends_on(name):
    network = build_network(name, 1, 4).double().eval()
    for weight in network.parameters():
        weight.data.fill_(0.1)
    noisy = torch.ones(1, 1, 4, 140, dtype=torch.float64, requires_grad=True)
    network(noisy)[..., 68:72].sum().backward()
    reached = noisy.grad.sum((0, 1, 2)).nonzero().flatten()
    assert network.halo - 4 <= max(68 - reached.min(), reached.max() - 71) <= network.halo


def test_pieces_of_a_local_network_equal_the_whole():
    torch.manual_seed(0)
    network, image = build_network("dncnn", 2, 4), smooth_cube(0, (131, 97, 2))
    for _ in range(30):
        network(torch.rand(2, 2, 8, 8))
    whole = inference.predict(network.eval(), image)
    assert np.std(whole - image) > 0.01
    assert inference.predict(network, image, side=90) == pytest.approx(whole, abs=1e-5)


@given(st.integers(1, 400), st.integers(1, 200), st.integers(0, 20), st.sampled_from([1, 4, 8]))
def test_weights_add_up_to_one(length, reach, halo, align):
    total = np.zeros(length)
    for span, weight in inference._faded(length, reach, halo, align):
        assert span.start % align == 0
        assert weight.min() >= 0
        total[span] += weight
    assert total == pytest.approx(1, abs=1e-6)


def test_no_piece_exceeds_the_memory_however_many_bands(monkeypatch):
    network, sizes = build_network("qrnn3d").eval(), []

    def identity(piece):
        sizes.append(piece[0, 0].numel() * network.working_bytes(piece.shape[1]))
        return piece

    monkeypatch.setattr(network, "forward", identity)
    image = smooth_cube(0, (130, 150, 200))
    np.testing.assert_allclose(inference.predict(network, image), image, atol=1e-6)
    assert max(sizes) <= inference._CPU_BYTES < sum(sizes)
