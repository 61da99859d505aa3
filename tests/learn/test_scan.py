import math
import os
import subprocess
import sys
import threading
from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hushcube.learn import scan
from hushcube.learn.scan import band_scan, cpu, looped_scan, openmp

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def states_and_gradient(scan, gates, weights, reverse):
    gates = gates.clone().requires_grad_()
    states = scan(gates, reverse)
    (states * weights).sum().backward()
    return states.detach().double(), gates.grad.double()


@pytest.mark.parametrize("scan", [band_scan, looped_scan])
def test_two_bands_worked_by_hand(scan):
    # Candidates 0.5 and -0.25; gates 0.5 and 0.75.
    gates = torch.tensor([[[[math.atanh(0.5), 0]], [[math.atanh(-0.25), math.log(3)]]]])
    assert scan(gates, False).flatten().tolist() == pytest.approx([0.25, 0.125], abs=1e-6)
    assert scan(gates, True).flatten().tolist() == pytest.approx([0.21875, -0.0625], abs=1e-6)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
@given(
    bands=st.integers(1, 7),
    size=st.sampled_from([1, 15, 64, 2049]),
    strength=st.sampled_from([0.01, 1, 5, 1e4]),
    reverse=st.booleans(),
)
def test_kernels_equal_autograd_on_the_definition(
    device, dtype, tolerance, bands, size, strength, reverse
):
    torch.manual_seed(0)
    gates = (strength * torch.randn(2, bands, size, 2)).to(device, dtype)
    weights = torch.randn(2, bands, size).to(device, dtype)
    ours = states_and_gradient(band_scan, gates, weights, reverse)
    truth = states_and_gradient(looped_scan, gates.double(), weights.double(), reverse)
    torch.testing.assert_close(ours, truth, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("with_openmp", [True, False])
def test_threads_share_the_work_without_changing_it(monkeypatch, with_openmp):
    if not with_openmp:
        monkeypatch.setattr(openmp, "_parallel_region", lambda: None)
    gates, weights = torch.randn(1, 3, 1001, 2), torch.randn(1, 3, 1001)
    alone = states_and_gradient(band_scan, gates, weights, True)
    monkeypatch.setattr(cpu, "_THREAD_WORTH", 10)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    torch.testing.assert_close(states_and_gradient(band_scan, gates, weights, True), alone)


@pytest.mark.skipif(sys.platform != "linux", reason="torch may use another runtime")
def test_parts_run_at_once_on_torchs_threads_and_their_errors_come_back(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.delattr(openmp, "in_threads")
    meeting = threading.Barrier(2, timeout=30)

    def work(part):
        meeting.wait()
        if threading.current_thread() is not threading.main_thread():
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        openmp.on_torch_threads(work, 2)


def test_a_triton_that_does_not_start_gives_way_to_the_loop(monkeypatch, caplog):
    def forward(*_):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setitem(sys.modules, "hushcube.learn.scan.cuda", SimpleNamespace(forward=forward))
    monkeypatch.setattr(scan, "_triton_kernels", cache(scan._triton_kernels.__wrapped__))
    gates = torch.randn(1, 3, 5, 2).as_subclass(PosingAsCuda)
    for reverse in (False, True):
        assert torch.equal(band_scan(gates, reverse), looped_scan(gates, reverse))
    assert caplog.text.count("Failed to find C compiler") == 1


class PosingAsCuda(torch.Tensor):
    is_cpu, is_cuda = False, True


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nan_is_passed_on_so_that_divergence_shows(dtype):
    gates = torch.zeros(1, 2, 40, 2, dtype=dtype)
    gates[0, 0, 3, 1] = math.nan
    assert band_scan(gates, False).isnan().nonzero().tolist() == [[0, 0, 3], [0, 1, 3]]


INTERPRETED = """
import torch
from hushcube.learn.scan import FusedScan, _triton_kernels, cuda, looped_scan

assert _triton_kernels(torch.device("cpu")) is cuda
for reverse in (False, True):
    gates, weights = torch.randn(2, 4, 530, 2, requires_grad=True), torch.randn(2, 4, 530)
    both = [FusedScan.apply(gates, reverse, cuda), looped_scan(gates, reverse)]
    torch.testing.assert_close(*both)
    torch.testing.assert_close(*(torch.autograd.grad(states, gates, weights) for states in both))
"""


@pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
def test_triton_kernels_in_the_interpreter():
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run([sys.executable, "-c", INTERPRETED], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
