import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from learn.small_cubes import quick, smooth_cube, write_cubes
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hushcube as hc
from hushcube.errors import InputError, OptionError, OutputError
from hushcube.learn import load_checkpoint, make_settings, run_folder, train, training
from hushcube.learn.checkpoint import save_checkpoint
from hushcube.learn.optimizers import Optimizers, orthogonalised
from hushcube.noise import notation

OWN = """
import torch

class Net(torch.nn.Sequential):
    seen = []

    def loss(self, batch):
        self.seen.append(batch)
        return (self(batch.input) - batch.target).abs().view(-1).mean()

def build(bands):
    return Net(torch.nn.Dropout(0.1), torch.nn.Conv2d(bands, bands, 1))
"""


class KilledError(Exception):
    pass


@pytest.fixture(autouse=True)
def _no_curves(monkeypatch, request):
    if "curves" not in request.node.name:
        monkeypatch.setattr(run_folder, "_draw_curves", lambda path, history: None)


@pytest.fixture
def cubes(tmp_path):
    return write_cubes(tmp_path / "cubes")


@pytest.fixture
def own(tmp_path, monkeypatch):
    (tmp_path / "own_net.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield {"network": "own_net:build", "width": None}
    sys.modules.pop("own_net", None)


def weights(folder, factory=None):
    return load_checkpoint(folder / "last.safetensors", factory).network.state_dict()


def kill_at(step):
    def progress(stage, done, total):
        if stage.startswith(f"Step {step},"):
            raise KilledError

    return progress


def test_defaults_are_the_paper_s():
    settings = make_settings(".")
    assert (settings.optimizer, settings.rate, settings.crop) == ("adam", 1e-4, 64)
    optimizers = Optimizers(torch.nn.Linear(2, 2), "adam", 1e-4)
    assert [optimizers.anneal(share) for share in (0, 1 / 3, 1)] == pytest.approx([1e-4, 7.5e-5, 0])


def test_muon_s_update_is_near_the_polar_factor():
    matrix = torch.randn(30, 8, generator=torch.Generator().manual_seed(0)) * torch.logspace(
        0, -1, 8
    )
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    seen = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(seen, torch.eye(8), atol=0.36, rtol=0)


def test_a_run_learns_and_leaves_its_curves_and_log(cubes, tmp_path):
    options = {"steps": 60, "rate": 5e-3, "quiet_start": True, "validations": 2, "batch": 4}
    record = train(quick(cubes, optimizer="muon", crop=12, **options), tmp_path / "run")
    assert record.best["psnr"] > record.best["noisy_psnr"] + 5
    assert (tmp_path / "run/curves.png").read_bytes().startswith(b"\x89PNG")
    table = np.genfromtxt(tmp_path / "run/history.csv", delimiter=",", names=True)
    assert table["step"].tolist() == [30, 60]
    events = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    assert [event.step for event in events.Scalars("training/loss")] == list(range(1, 61))
    assert str(tmp_path).encode() not in (tmp_path / "run/best.safetensors").read_bytes()


@pytest.mark.parametrize("recipe", ["adam", "muon", "own", "fixed"])
def test_a_killed_run_resumes_to_the_same_weights(cubes, tmp_path, own, recipe):
    muon = {"optimizer": "muon", "freeze_norm": 0.5, "precision": "mixed"}
    fixed = {"fixed_crops": 3, "augment": "patchmask:add=true", **own}
    options = {"adam": {"network": "dncnn"}, "muon": muon, "own": own, "fixed": fixed}[recipe]
    settings = quick(
        cubes, **{"steps": 6, "validations": 3, "augment": "patchmask:p=0.9"} | options
    )
    unbroken = train(settings, tmp_path / "unbroken")
    for step in (1, 3, 5):
        with pytest.raises(KilledError):
            train(settings, tmp_path / "killed", progress=kill_at(step))
    resumed = train(settings, tmp_path / "killed")
    both = [weights(tmp_path / name, settings.network) for name in ("killed", "unbroken")]
    torch.testing.assert_close(*both, rtol=0, atol=0)
    assert [row["loss"] for row in resumed.history] == [row["loss"] for row in unbroken.history]


def test_arms_see_the_same_crops_and_noise(cubes, tmp_path, own):
    for augment in ("none", "patchmask"):
        train(quick(cubes, augment=augment, steps=8, **own), tmp_path / augment)
    seen = sys.modules["own_net"].Net.seen
    assert any(batch.mask.any() for batch in seen[8:])
    for plain, masked in zip(seen[:8], seen[8:], strict=True):
        assert torch.equal(masked.input, torch.where(masked.mask, plain.target, plain.input))


@pytest.mark.parametrize(
    ("augment", "size", "masked"),
    [("none", 10, 0), ("copy:p=0.4,add=true", 14, 0), ("patchmask:p=0.4,add=true", 14, 4)],
)
def test_an_epoch_shows_each_crop_once_and_the_added_ones_again(
    cubes, tmp_path, own, augment, size, masked
):
    options = {"steps": None, "fixed_crops": 10, "epochs": 3, "flips": False, "augment": augment}
    assert train(quick(cubes, **options, **own), tmp_path / "run").step == 3 * size // 2
    seen = sys.modules["own_net"].Net.seen
    inputs, targets = (torch.cat([batch[part] for batch in seen]) for part in (0, 1))
    crops, numbers = targets.unique(dim=0, return_inverse=True)
    assert len(crops) == 10
    changed = (inputs == targets).flatten(1).any(1).view(3, size)
    for epoch, flags in zip(numbers.view(3, size), changed, strict=True):
        assert sorted(epoch.bincount().tolist()) == [1] * (20 - size) + [2] * (size - 10)
        assert flags.sum() == masked
        assert len(epoch[~flags].unique()) == 10
    assert not torch.equal(numbers[:size], numbers[size : 2 * size])
    assert len(inputs.unique(dim=0)) == len(inputs)


def test_a_run_of_version_1_resumes_with_the_unclipped_noise_that_it_began_with(
    cubes, tmp_path, own, monkeypatch
):
    train(quick(cubes, noise="mixed", validations=4, **own), tmp_path / "unbroken")
    settings = quick(cubes, noise="case5", validations=4, **own)
    with monkeypatch.context() as old:
        old.setitem(notation.PRESETS, "case5", "mixed")
        with pytest.raises(KilledError):
            train(settings, tmp_path / "old", progress=kill_at(2))
    stored = load_checkpoint(tmp_path / "old/last.safetensors", settings.network)
    del stored.notes["record"]["version"]
    del stored.notes["settings"]["fixed_crops"], stored.notes["settings"]["epochs"]
    save_checkpoint(tmp_path / "old/last.safetensors", stored)
    train(settings, tmp_path / "old")
    train(settings, tmp_path / "new")
    unbroken, old, new = (
        weights(tmp_path / n, settings.network) for n in ("unbroken", "old", "new")
    )
    torch.testing.assert_close(old, unbroken, rtol=0, atol=0)
    assert not torch.equal(new["inner.1.weight"], unbroken["inner.1.weight"])


def test_an_own_network_denoises_once_its_factory_is_named(cubes, tmp_path, own):
    train(quick(cubes, **own), "run")
    cube = np.random.default_rng(0).random((9, 7, 6), np.float32)
    options = {"weights": "run", "rescale": False}
    layer = load_checkpoint("run", "own_net:build").network.inner[1]
    truth = cube @ layer.weight.detach()[..., 0, 0].T.numpy() + layer.bias.detach().numpy()
    assert hc.denoise(cube, "network", factory="own_net:build", **options) == pytest.approx(
        truth, abs=1e-5
    )
    with pytest.raises(OptionError, match="cannot import 'absent'"):
        train(quick(cubes, network="absent:build"), "other")


def test_a_run_is_never_overwritten(cubes, tmp_path):
    run = tmp_path / "run"
    train(quick(cubes), run)
    before = (run / "last.safetensors").read_bytes()
    assert train(quick(cubes), run).step == 4
    with pytest.raises(OutputError, match="seed=0, not 1"):
        train(quick(cubes, seed=1), run)
    assert (run / "last.safetensors").read_bytes() == before
    (run / "last.safetensors").unlink()
    with pytest.raises(OutputError, match="choose another folder"):
        train(quick(cubes), run)


def test_init_carries_the_weights_and_frozen_statistics_stay(cubes, tmp_path):
    train(quick(cubes), tmp_path / "first")
    further = {"init": tmp_path / "first", "width": None, "seed": 1, "freeze_norm": 0}
    train(quick(cubes, rate=1e-12, **further), tmp_path / "second")
    torch.testing.assert_close(weights(tmp_path / "second"), weights(tmp_path / "first"))
    with pytest.raises(OptionError, match="holds qrnn3d, not dncnn"):
        train(quick(cubes, network="dncnn", **further), tmp_path / "third")


def test_a_budget_in_minutes(cubes, tmp_path, monkeypatch):
    ticks = iter(range(0, 10_000, 15))
    monkeypatch.setattr(training, "monotonic", lambda: next(ticks))
    assert train(quick(cubes, steps=None, minutes=1.25), tmp_path / "run").step == 5


def test_divergence_is_named_and_the_last_good_weights_stay(cubes, tmp_path):
    with pytest.raises(training.DivergedError, match=r"diverged at step 2.*rate below 1e\+06"):
        train(quick(cubes, network="cbdnet", rate=1e6), tmp_path / "run")
    kept = weights(tmp_path / "run")
    assert max(value.abs().max() for value in kept.values()) < 10


def test_a_step_too_large_for_the_memory_is_refused(cubes, tmp_path, monkeypatch):
    monkeypatch.setattr(
        psutil, "virtual_memory", lambda: SimpleNamespace(available=10**9, total=10**11)
    )
    with pytest.raises(OptionError, match=r"4000x6x24x24 needs over \d+.\d GB.*lower batch"):
        train(quick(cubes, crop=24, batch=4000), tmp_path / "run")


def test_mixed_band_counts(cubes, tmp_path):
    np.save(cubes / "scene2.npy", smooth_cube(2, (24, 24, 9)))
    with pytest.raises(InputError, match=r"scene\d.npy has 6, scene2.npy has 9"):
        train(quick(cubes, network="dncnn"), tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert train(quick(cubes, network="hsid-cnn"), tmp_path / "run").finished


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": 0}, "steps must be at least 1"),
        ({"steps": 1.5}, "whole number"),
        ({"rate": float("nan")}, "give a number"),
        ({"rate": 0}, "above 0"),
        ({"steps": True}, "whole number"),
        ({"optimizer": "sgd"}, "adam, muon"),
        ({"passes": 3}, "no option 'passes'"),
        ({"epochs": 3}, "need a fixed set"),
        ({"augment": "patchmask:add=true"}, "need a fixed set"),
        ({"epochs": 3, "steps": 3, "fixed_crops": 3}, "exclude each other"),
        ({"noise": "blind", "noisy": "pairs"}, "exclude each other"),
        ({"noise": "gaussian:50"}, "50/255"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(OptionError, match=cause):
        make_settings(".", **options)


WORKER = """
import os, sys, torch
from hushcube import learn
from hushcube.learn import training

step = training._Trainer._step

def recorded(self, batch, added):
    loss = step(self, batch, added)
    seen = {"input": batch.input, "weights": self.network.state_dict()}
    torch.save(seen, f"rank{os.environ['RANK']}.pt")
    return loss

training._Trainer._step = recorded
options = dict(network="cbdnet", width=4, crop=8, batch=4, steps=3, validations=1, rate=0.01)
learn.train(learn.make_settings("cubes", **options), "run", device="cpu")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="torchrun is only partly supported elsewhere")
def test_two_processes_split_the_batch_and_agree_on_the_weights(cubes, tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command = [*launcher, "--local-addr=127.0.0.1", "--nproc-per-node=2", "worker.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    assert len(first["input"]) == 2
    assert not torch.equal(first["input"], second["input"])
    for seen in (first, second):
        torch.testing.assert_close(seen["weights"], weights(tmp_path / "run"), rtol=0, atol=0)


def test_without_torch_the_message_names_the_extra(cubes):
    code = "import sys; sys.modules['torch'] = None; from hushcube.cli.app import main; main()"
    command = [sys.executable, "-c", code, "train", str(cubes), "-o", str(cubes / "run")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "needs the extra 'learn'" in done.stderr
    assert done.stderr.count("\n") == 1
