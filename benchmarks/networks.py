"""QRNN3D beside the one in hyde-images, and the cost of PatchMask and of cutting crops.

Needs the environment of the peers. With --device cuda this is the whole GPU check: it also
compares the Triton scan with its definition, and trains for a few steps in mixed precision.
"""

import argparse
import tempfile
import time
from functools import partial

import numpy as np
import torch
from common import best_time, data_folder
from hyde.nn.models import qrnn3d
from torch.nn.functional import mse_loss

from hushcube.learn import PatchMask, build_network, make_settings, train
from hushcube.learn.crops import Crops
from hushcube.learn.devices import find_device, half_type, place
from hushcube.learn.networks.qrnn3d_import import from_authors_layout
from hushcube.learn.scan import band_scan, looped_scan


def seconds(works, device, repeats=3):
    """The least time of each. They take turns, so that a busy spell slows all alike."""

    def finished(work):
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()

    turns = [[best_time(partial(finished, w), 1)[0] for w in works] for _ in range(repeats + 1)]
    return np.min(turns[1:], axis=0)


def twins(device):
    """Their network and ours, with the same weights, as functions of (n, bands, rows, cols)."""
    torch.manual_seed(0)
    theirs, ours = qrnn3d(), build_network("qrnn3d")
    ours.load_state_dict(from_authors_layout(theirs.state_dict()))
    peer = torch.nn.Sequential(torch.nn.Unflatten(1, (1, -1)), theirs, torch.nn.Flatten(1, 2))
    return peer.to(device), place(ours, device)


def training_step(network, noisy, clean, half):
    optimizer = torch.optim.Adam(network.train().parameters(), 1e-4)

    def step():
        with torch.autocast(noisy.device.type, half, enabled=half is not None):
            loss = mse_loss(network(noisy).float(), clean)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def report(work, peer, ours):
    print(f"{work:<44} HyDe {peer:7.3f} s   ours {ours:7.3f} s   {peer / ours:4.2f} times")


def check_scan(device):
    gates = torch.randn(2, 31, 5000, 2, device=device, requires_grad=True)
    weights = torch.randn(2, 31, 5000, device=device)
    for reverse in (False, True):
        both = [scan(gates, reverse) for scan in (band_scan, looped_scan)]
        torch.testing.assert_close(*both)
        torch.testing.assert_close(*(torch.autograd.grad(part, gates, weights) for part in both))
    print("The fused scan and its gradient equal the definition.")


def compare_inference(device, side):
    networks = [network.eval() for network in twins(device)]
    image = torch.rand(1, 31, side, side, device=device)
    with torch.inference_mode():
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            difference = (networks[0](image) - networks[1](image)).abs().max().item()
        print(f"Largest difference of the outputs: {difference:.1e}")
        assert difference < 1e-4
        times = seconds([partial(network, image) for network in networks], device)
    report(f"Inference, {side}x{side}x31, float32", *times)


def compare_training(device, size):
    settings = make_settings(data_folder() / "cave/train", batch=size, steps=30, validations=1)
    crops, rng = Crops(settings), np.random.default_rng(0)
    noisy, clean = (part.contiguous().to(device) for part in crops.batch(rng, size)[:2])
    for half in dict.fromkeys([None, half_type("auto", device)]):
        steps = [training_step(network, noisy, clean, half) for network in twins(device)]
        peer, ours = seconds(steps, device)
        report(f"Training step, {size}x64x64x31, {half or 'float32'}", peer, ours)
    (masking,) = seconds([lambda: PatchMask(p=1)(noisy, clean)], device, repeats=20)
    print(f"PatchMask on every sample: {masking / ours:.2%} of that step")
    (cutting,) = seconds([lambda: crops.batch(rng, size)], device, repeats=10)
    print(f"Cutting its crops and drawing their noise, on one thread: {cutting / ours:.1%}")
    if device.type == "cuda":
        ends = []
        with tempfile.TemporaryDirectory() as folder:
            train(settings, folder, progress=lambda *_: ends.append(time.perf_counter()))
        print(f"A step of hushcube train: {np.median(np.diff(ends)) / ours:.2f} times that step")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = find_device(parser.parse_args().device)
    on_gpu = device.type == "cuda"
    print(torch.cuda.get_device_name(device) if on_gpu else f"{torch.get_num_threads()} threads")
    check_scan(device)
    compare_inference(device, 256 if on_gpu else 128)
    compare_training(device, 16 if on_gpu else 2)
