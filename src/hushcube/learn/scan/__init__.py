"""QRNN3D's recurrence along the bands, with its gates, as one kernel each way.

``h[b] = f[b] * h[b - 1] + (1 - f[b]) * z[b]``, where ``z = tanh(gates[..., 0])``,
``f = sigmoid(gates[..., 1])`` and the state starts at zero.
"""

import logging
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

log = logging.getLogger(__name__)


def band_scan(gates: Tensor, reverse: bool) -> Tensor:
    """The states (n, bands, ...) for gates (n, bands, ..., 2); ``reverse`` starts at the last."""
    kernels = _kernels_for(gates)
    if kernels is None:
        return looped_scan(gates, reverse)
    states: Tensor = FusedScan.apply(gates.contiguous(), reverse, kernels)  # type: ignore[no-untyped-call]
    return states


def looped_scan(gates: Tensor, reverse: bool) -> Tensor:
    """The definition, for devices and types that have no kernel."""
    steps = list(
        zip(gates[..., 0].tanh().unbind(1), gates[..., 1].sigmoid().unbind(1), strict=True)
    )
    states = [torch.zeros_like(steps[0][0])]
    for candidate, keep in reversed(steps) if reverse else steps:
        states.append(torch.lerp(candidate, states[-1], keep))
    return torch.stack(states[:0:-1] if reverse else states[1:], 1)


class FusedScan(torch.autograd.Function):
    """Keeps only its input and output: the backward kernel works the gates out again."""

    @staticmethod
    def forward(context: Any, gates: Tensor, reverse: bool, kernels: ModuleType) -> Tensor:
        states = gates.new_empty(gates.shape[:-1])
        kernels.forward(gates.flatten(2), states.view(*states.shape[:2], -1), reverse)
        context.save_for_backward(gates, states)
        context.reverse, context.kernels = reverse, kernels
        return states

    @staticmethod
    @once_differentiable
    def backward(context: Any, incoming: Tensor) -> tuple[Tensor, None, None]:
        gates, states = context.saved_tensors
        outgoing = torch.empty_like(gates)
        tensors = (gates, states, incoming.contiguous(), outgoing)
        context.kernels.backward(*(t.view(*t.shape[:2], -1) for t in tensors), context.reverse)
        return outgoing, None, None


def being_exported() -> bool:
    """Whether an exporter or a compiler is watching, which must see torch's usual operations."""
    return bool(torch.compiler.is_compiling() or torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


def _kernels_for(gates: Tensor) -> ModuleType | None:
    if being_exported():
        return None
    if gates.is_cpu and gates.dtype in (torch.float32, torch.bfloat16):
        return import_module(f"{__name__}.cpu")
    if gates.is_cuda and gates.dtype != torch.float64:
        return _triton_kernels(gates.device)
    return None


@cache
def _triton_kernels(device: torch.device) -> ModuleType | None:
    """Tried once, since Triton imports well enough without the C compiler that it runs on."""
    gates, states = torch.zeros(1, 2, 2, device=device), torch.zeros(1, 2, 1, device=device)
    try:
        kernels = import_module(f"{__name__}.cuda")
        kernels.forward(gates, states, False)
    # A missing compiler, missing headers and an old GPU each raise another type.
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        log.warning("QRNN3D's scan runs as a slower loop, because Triton does not start: %s", cause)
        return None
    return kernels
