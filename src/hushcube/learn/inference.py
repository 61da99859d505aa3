"""Run a network over an image of any size, in overlapping pieces that fit a fixed memory."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import product
from threading import Lock

import numpy as np
import torch

from hushcube.cube import Floats
from hushcube.learn.devices import find_device, place
from hushcube.learn.networks.base import Network
from hushcube.learn.scaling import Scaling
from hushcube.tiling.windows import even_size, round_up, spans

# The network's own working memory, whatever the image.
_CPU_BYTES = 360_000_000
_CUDA_BYTES = 4_000_000_000
_TORCH_BYTES = 260_000_000
_LARGEST_SIDE = 512
_SMALLEST_SIDE = 96
# Beyond their halos, pieces fade into each other over this many pixels or bands.
_FADE = 8
_BAND_HALO = 8

# Torch spreads one piece over the cores, and several at once would multiply the memory.
_one_at_a_time = Lock()


@dataclass(frozen=True, eq=False)
class Denoiser:
    """A network for tiles in a cube's own units. It finds its device where it is called."""

    network: Network
    device: str
    scaling: Scaling | None

    fixed_bytes = _TORCH_BYTES + _CPU_BYTES

    @property
    def halo(self) -> int | None:
        probed = self.scaling is not None and self.scaling.probed_sigma is not None
        return self.network.halo if self.network.local and not probed else None

    def __call__(self, tile: Floats) -> Floats:
        with _one_at_a_time:
            denoise = partial(predict, place(self.network, find_device(self.device)))
        return denoise(tile) if self.scaling is None else self.scaling.apply(denoise, tile)


def predict(network: Network, noisy: Floats, side: int | None = None) -> Floats:
    """Denoise a float32 (rows, cols, bands) image in the network's units, on its device.

    Args:
        network: In evaluation mode.
        noisy: The image.
        side: The greatest side of a piece; by default what fits the memory.
    """
    device = next(network.parameters()).device
    room = _CPU_BYTES if device.type == "cpu" else _CUDA_BYTES
    rows, cols, bands = noisy.shape
    depth, smallest = bands, min(rows, _SMALLEST_SIDE) * min(cols, _SMALLEST_SIDE)
    while network.any_bands and depth > 48 and network.working_bytes(depth) * smallest > room:
        depth = depth * 7 // 8
    side = side or min(math.isqrt(room // network.working_bytes(depth)), _LARGEST_SIDE)
    parts = [_faded(length, side, network.halo, network.align) for length in (rows, cols)]
    estimate = np.zeros(noisy.shape, np.float32)
    for (down, a), (across, b), (along, c) in product(*parts, _faded(bands, depth, _BAND_HALO, 1)):
        piece = torch.from_numpy(np.array(noisy[down, across, along], np.float32, order="C"))
        with _one_at_a_time, torch.inference_mode():
            result = network(piece.to(device).permute(2, 0, 1)[None])[0].permute(1, 2, 0)
        weight = np.multiply.outer(np.outer(a, b), c)
        estimate[down, across, along] += result.float().cpu().numpy() * weight
    return estimate


def _faded(length: int, reach: int, halo: int, align: int) -> list[tuple[slice, Floats]]:
    """Nearly equal overlapping parts of an axis, with weights that add up to one everywhere."""
    overlap = round_up(2 * halo + _FADE, align)
    if length <= max(reach, overlap):
        return [(slice(0, length), np.ones(length, np.float32))]
    most = max((reach - overlap) // align * align, overlap)
    fade = np.clip((np.arange(overlap) + 0.5 - halo) / (overlap - 2 * halo), 0, 1)
    parts = []
    for span in spans(length - overlap, even_size(length - overlap, most, align)):
        part = slice(span.start, span.stop + overlap)
        weight = np.ones(part.stop - part.start, np.float32)
        if part.start:
            weight[:overlap] = fade
        if part.stop < length:
            weight[-overlap:] -= fade
        parts.append((part, weight))
    return parts
