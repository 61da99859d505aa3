"""Refuse a step that cannot fit, before the system kills the process for it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from hushcube.errors import OptionError
from hushcube.quota import free_memory

_REMEDY = "lower batch, crop or crop_bands"
# Smaller batches fit anywhere, and are not worth a trial.
_WORRYING_SAMPLES = 1_000_000
_TRIAL_SIDE = 32


def require_room(network: nn.Module, inputs: Tensor, half: torch.dtype | None) -> None:
    """Count what a corner of one crop keeps for the backward pass, and scale that up."""
    if inputs.numel() < _WORRYING_SAMPLES:
        return
    kept: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    corner, sizes = inputs[:1, :, :_TRIAL_SIDE, :_TRIAL_SIDE], []
    # The difference between two crops and one leaves the weights out.
    for crops in (1, 2):
        kept.clear()
        with (
            torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor),
            torch.autocast("cpu", half, enabled=half is not None),
        ):
            network.eval()(corner.repeat(crops, 1, 1, 1))
        sizes.append(sum(kept.values()))
    needed = (sizes[1] - sizes[0]) * inputs.numel() / corner.numel()
    free = free_memory()
    if needed > free:
        shape = "x".join(map(str, inputs.shape))
        raise OptionError(
            f"a step on a batch of {shape} needs over {needed / 1e9:.1f} GB of memory and "
            f"{free / 1e9:.1f} GB is free: {_REMEDY}"
        )


@contextmanager
def naming_exhaustion() -> Iterator[None]:
    """CUDA, unlike the system, says when it has run out."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise OptionError(f"the GPU's memory is too small for this run: {_REMEDY}") from error
