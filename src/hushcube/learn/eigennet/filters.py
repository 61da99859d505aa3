"""The local filters that eigennet is built around.

Each treats all the eigen-images of a stack alike, so it is indifferent to their signs and to
rotations among them. A convolution would have to learn that from data. All run in float32,
because one image may be thousands of times stronger than the next.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

NEIGHBOURS = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
# Keeps a covariance invertible in float32 when its entries are huge.
_RIDGE = 3e-5


def halved(images: Tensor) -> Tensor:
    """Bin 2x2 pixels, scaled so that white noise keeps its deviation."""
    return functional.avg_pool2d(images, 2) * 2


def doubled(images: Tensor) -> Tensor:
    """Interpolate back to the size and the scale that ``halved`` started from."""
    return functional.interpolate(images * 0.5, scale_factor=2.0, mode="bilinear")


def blurred(images: Tensor) -> Tensor:
    return functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)


def _cells(images: Tensor, cell: int) -> Tensor:
    """Square cells as matrices: (n, rows / cell, cols / cell, cell * cell, channels)."""
    count, channels, rows, cols = images.shape
    down, across = rows // cell, cols // cell
    split = images.reshape(count, channels, down, cell, across, cell).permute(0, 2, 4, 3, 5, 1)
    return split.reshape(count, down, across, cell * cell, channels)


def _images(cells: Tensor, cell: int) -> Tensor:
    count, down, across, _, channels = cells.shape
    split = cells.reshape(count, down, across, cell, cell, channels).permute(0, 5, 1, 3, 2, 4)
    return split.reshape(count, channels, down * cell, across * cell)


def _pooled(matrices: Tensor) -> Tensor:
    """Average each cell's matrix with those of the cells around it."""
    flat = matrices.flatten(3).permute(0, 3, 1, 2)
    return blurred(flat).permute(0, 2, 3, 1).reshape(matrices.shape)


def local_covariance(details: Tensor, cell: int) -> Tensor:
    """Of the channels, over 3x3 cells: (n, rows / cell, cols / cell, channels, channels)."""
    cells = _cells(details, cell)
    return _pooled(cells.transpose(3, 4) @ cells) * cell**-2


def noise_projector(covariance: Tensor, threshold: float) -> Tensor:
    """Matrices that keep the directions of variance well below the threshold, and drop the rest."""
    identity = torch.eye(int(covariance.shape[-1]), device=covariance.device)
    share = _inverse(covariance * ((1 + _RIDGE * identity) / threshold) + identity, identity)
    return share @ share @ (3 * identity - 2 * share)


def _inverse(matrices: Tensor, identity: Tensor) -> Tensor:
    """Invert positive definite matrices by the sweep operator, since ONNX has no inverse."""
    size = len(identity)
    # With the matrices along the last axis, every step works on long contiguous runs.
    swept = matrices.reshape(-1, size, size).permute(1, 2, 0).contiguous()
    scales = (swept * identity[..., None]).sum(0).rsqrt()
    scales = scales[:, None] * scales
    swept = swept * scales
    for pivot in range(size):
        row = swept[pivot] - identity[pivot, :, None]
        swept = torch.addcmul(swept, row[:, None], row / -swept[pivot, pivot])
    inverse = (2 * identity[..., None] - swept) * scales
    return inverse.permute(2, 0, 1).contiguous().reshape(matrices.shape)


def transformed(images: Tensor, matrices: Tensor, cell: int) -> Tensor:
    """Multiply the pixels of each cell by that cell's matrix."""
    return _images(_cells(images, cell) @ matrices, cell)


def regressed(images: Tensor, patterns: Tensor, gains: Tensor, cell: int) -> Tensor:
    """The part of each image that locally follows each pattern, times a gain for that pair."""
    basis = _cells(patterns, cell)
    products = _pooled(basis.transpose(3, 4) @ _cells(images, cell))
    energies = _pooled((basis * basis).sum(3)[..., None])
    slopes = gains.permute(0, 2, 3, 1).reshape(products.shape) * products / (energies + 1)
    return _images(basis @ slopes, cell)


def _bordered(images: Tensor, reach: int) -> Tensor:
    return functional.pad(images, [reach] * 4, mode="replicate")


def _shifted(bordered: Tensor, reach: int, down: int = 0, across: int = 0) -> Tensor:
    return bordered[
        :, :, reach + down : down - reach or None, reach + across : across - reach or None
    ]


def distances(images: Tensor, steps: Sequence[tuple[int, int]]) -> Tensor:
    """Squared distance, over all channels, from each pixel to the one at each step from it."""
    reach = max(abs(length) for step in steps for length in step)
    bordered = _bordered(images, reach)
    gaps = (_shifted(bordered, reach, *step) - images for step in steps)
    return torch.cat([(gap * gap).sum(1, keepdim=True) for gap in gaps], 1)


def diffusion(images: Tensor, weights: Tensor, reach: int) -> Tensor:
    """Sum of the differences to the eight neighbours ``reach`` away, each with its weight."""
    apply = _Diffusion.apply if torch.is_grad_enabled() else _diffused
    flow: Tensor = apply(_bordered(images, reach), weights, reach)
    return flow


def _diffused(bordered: Tensor, weights: Tensor, reach: int) -> Tensor:
    flow = _shifted(bordered, reach) * -weights.sum(1, keepdim=True)
    for weight, (down, across) in zip(weights.split(1, 1), NEIGHBOURS, strict=True):
        flow = torch.addcmul(flow, weight, _shifted(bordered, reach, down * reach, across * reach))
    return flow


class _Diffusion(torch.autograd.Function):
    """Autograd would fill a whole array with zeros for each of the nine slices."""

    @staticmethod
    def forward(ctx: Any, bordered: Tensor, weights: Tensor, reach: int) -> Tensor:
        ctx.save_for_backward(bordered, weights)
        ctx.reach = reach
        return _diffused(bordered, weights, reach)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        (bordered, weights), reach = ctx.saved_tensors, ctx.reach
        to_images, to_weights = torch.zeros_like(bordered), []
        _shifted(to_images, reach).addcmul_(grad, weights.sum(1, keepdim=True), value=-1)
        for weight, (down, across) in zip(weights.split(1, 1), NEIGHBOURS, strict=True):
            step = down * reach, across * reach
            _shifted(to_images, reach, *step).addcmul_(weight, grad)
            to_weights.append((grad * _shifted(bordered, reach, *step)).sum(1))
        centre = (grad * _shifted(bordered, reach)).sum(1, keepdim=True)
        return to_images, torch.stack(to_weights, 1) - centre, None
