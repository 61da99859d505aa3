import numpy as np
import pytest
import torch
from scipy import ndimage

from hushcube import weights
from hushcube.errors import InputError, OptionError
from hushcube.learn import Batch, build_network, load_checkpoint, make_settings, train
from hushcube.learn.checkpoint import Checkpoint, save_checkpoint
from hushcube.learn.eigennet.data import EigenSource, draw_example, relative_error
from hushcube.learn.eigennet.export import ship
from hushcube.learn.eigennet.scenes import SIDE, SceneMaker, eigenimages
from hushcube.methods.eigennet_runtime import load_network, refine_eigenimages


def mixture(rows, cols, bands, seed=0):
    rng = np.random.default_rng(seed)
    shares = ndimage.gaussian_filter(rng.random((rows, cols, 4)), (2, 2, 0)) > 0.5
    return (shares @ rng.random((4, bands)) / 4).astype(np.float32)


def stacks(rows, cols):
    """Noisy eigen-images and a pilot."""
    strengths = np.geomspace(300, 0.1, weights.SLOTS, dtype=np.float32)[:, None, None]
    clean = np.moveaxis(mixture(rows, cols, weights.SLOTS), 2, 0) * strengths
    noise = np.random.default_rng(1).standard_normal(clean.shape, np.float32)
    return clean + noise, clean + 0.3 * noise


def in_torch(network, noisy, pilot):
    with torch.no_grad():
        return network(torch.from_numpy(np.concatenate([noisy, pilot]))[None])[0].numpy()


def in_graph(session, noisy, pilot):
    return session.run(None, {"noisy": noisy[None], "pilot": pilot[None]})[0][0]


@pytest.fixture(scope="module")
def cubes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cubes")
    for seed, bands in enumerate((20, 9, 40)):
        np.save(folder / f"{seed}.npy", mixture(40, 50, bands, seed))
    return folder


def test_the_shipped_graph_equals_its_pytorch_source():
    network, given = load_checkpoint(weights.CHECKPOINT).network, stacks(48, 72)
    from_graph = in_graph(load_network(), *given)
    np.testing.assert_allclose(from_graph, in_torch(network, *given), atol=2e-3)
    assert np.std(from_graph - given[0]) > 0.5
    assert weights.CHECKPOINT.stat().st_size + weights.GRAPH.stat().st_size < 10e6


def test_fine_tuned_weights_run_and_can_be_shipped(cubes, tmp_path):
    options = {"steps": 2, "batch": 2, "crop": 20, "validations": 1, "precision": "float32"}
    train(make_settings(cubes, network="eigennet", init="shipped", **options), tmp_path / "run")
    given, tuned = stacks(32, 40), load_checkpoint(tmp_path / "run").network
    from_graph = in_graph(load_network(tmp_path / "run"), *given)
    np.testing.assert_allclose(from_graph, in_torch(tuned, *given), atol=2e-3)
    found = refine_eigenimages(*given, weights=tmp_path / "run")
    assert 1e-3 < np.std(found - refine_eigenimages(*given)) < 0.5

    ship(tmp_path / "run", tmp_path)
    for name in (weights.GRAPH.name, weights.CHECKPOINT.name):
        assert (tmp_path / name).stat().st_size < 3e6
        assert np.std(refine_eigenimages(*given, weights=tmp_path / name) - found) < 5e-3


def test_a_checkpoint_from_before_the_pilot_is_averaged_with_it(tmp_path):
    old = load_checkpoint(weights.CHECKPOINT)
    del old.network.advice
    save_checkpoint(tmp_path / "old.safetensors", old)
    network, (noisy, pilot) = load_checkpoint(tmp_path / "old.safetensors").network, stacks(16, 24)
    change = in_torch(network, noisy, pilot + 0.2) - in_torch(network, noisy, pilot)
    np.testing.assert_allclose(change, 0.1, atol=1e-3)


def test_another_network_is_refused(tmp_path):
    path = tmp_path / "other.safetensors"
    save_checkpoint(path, Checkpoint(build_network("dncnn", 3, 4), "dncnn", 3, 4))
    with pytest.raises(InputError, match="holds dncnn, not eigennet"):
        load_network(path)


def test_bands_are_not_taken_for_eigenimages():
    with pytest.raises(InputError, match="not 31 bands"):
        build_network("eigennet", width=4)(torch.zeros(1, 31, 8, 8))


def test_every_weight_gets_a_gradient_in_mixed_precision():
    network = build_network("eigennet", width=8)
    noisy = torch.from_numpy(np.concatenate(stacks(21, 18)))[None]
    with torch.autocast("cpu", torch.bfloat16):
        loss = network.loss(Batch(noisy, noisy.round()))
    loss.backward()
    assert all(0 < weight.grad.norm() < np.inf for weight in network.parameters())


def test_the_error_leaves_out_empty_slots():
    noisy = torch.zeros(1, 12, 4, 4)
    noisy[:, :3] = 1
    error = relative_error(torch.full_like(noisy, 0.5), Batch(noisy, torch.zeros_like(noisy)))
    assert error.item() == pytest.approx(np.log(1 + 3 * 0.25 / 0.1))


def test_eigenimages_carry_the_singular_values_of_the_scene():
    scene = mixture(30, 20, 9)
    centred = scene.reshape(-1, 9) - scene.mean((0, 1))
    found = np.linalg.norm(eigenimages(scene), axis=(1, 2))
    np.testing.assert_allclose(found, np.linalg.svd(centred, compute_uv=False), atol=1e-3)


def test_examples_have_unit_noise_and_a_better_pilot_whatever_the_sources():
    rng = np.random.default_rng(0)
    maker = SceneMaker([mixture(20, 30, 40), mixture(200, 210, 5), np.zeros((9, 9, 1), np.float32)])
    for _ in range(15):
        given, target = draw_example(maker(rng), rng).cut(SIDE - 1, rng)
        used = given.any((1, 2))
        assert used[0]
        assert not target[~used].any()
        noise, left = (given - target)[used].std((1, 2)).reshape(2, -1)
        np.testing.assert_allclose(noise, 1.035, atol=0.075)
        assert left.sum() < noise.sum()


def test_batches_depend_on_their_generator_alone(cubes):
    settings = make_settings(cubes, network="eigennet", crop=16, steps=20)
    fresh, used = EigenSource(settings), EigenSource(settings)
    used.batch(np.random.default_rng(1), 3)
    one, other = (source.batch(np.random.default_rng(2), 3) for source in (fresh, used))
    assert torch.equal(one.input, other.input)
    assert fresh.validate(lambda given: given[:, : weights.SLOTS]) == {"psnr": 0}


def test_unusable_training_data_is_refused(cubes):
    with pytest.raises(InputError, match="more than 3 bands"):
        SceneMaker([mixture(20, 20, 3)])
    with pytest.raises(OptionError, match="at most 96"):
        EigenSource(make_settings(cubes, network="eigennet", crop=128))
    with pytest.raises(OptionError, match="its own noise"):
        EigenSource(make_settings(cubes, network="eigennet", noisy=cubes))
