"""eigennet: a U-Net that steers local filters over a stack of eigen-images with unit noise.

A fixed front end splits each level of a Laplacian pyramid into likely signal and likely noise,
by a local principal component analysis. From coarse to fine, the U-Net then gates those parts,
corrects them, and predicts smoothing kernels and regression patterns that all the images share.
It also reads a pilot, the nonlocal filter's estimate, and weighs it against its own at each level.
What it builds is the noise, from clipped terms, so a strong image passes whatever its strength.
"""

from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hushcube import weights
from hushcube.errors import InputError
from hushcube.learn.batch import Batch
from hushcube.learn.eigennet import filters
from hushcube.learn.eigennet.data import EigenSource, relative_error
from hushcube.learn.networks.base import Network, conv, padded_to_multiple
from hushcube.learn.settings import Settings
from hushcube.weights import SLOTS

# For each level of the pyramid, finest first. Widths are multiples of the network's width.
_WIDTHS = (1, 2, 3, 3)
_ENCODER_BLOCKS = (0, 1, 2, 1)
_DECODER_BLOCKS = (1, 2, 1, 0)
# For the three finer levels: the side of the cells that share a local model, the level that has
# one pixel for each such cell, and the reach of each smoothing step.
_CELLS = (4, 2, 2)
_CELL_LEVELS = (2, 2, 3)
_REACHES = ((2,), (2, 1), (2, 1))

_STEPS = [(far * down, far * across) for far in (1, 2) for down, across in filters.NEIGHBOURS[4:]]
_FEATURES = 48
_PATTERNS = 4
# Noise of deviation 1 stays within this.
_LARGEST_NOISE = 6.0


class _Level(NamedTuple):
    """One level of the pyramid, as the front end splits it."""

    images: Tensor
    signal: Tensor
    noise: Tensor
    features: Tensor


class _Hint(NamedTuple):
    """One level of the pyramid, as the pilot has it."""

    noise: Tensor
    features: Tensor


class EigenNet(Network):
    """Maps (n, 24, rows, cols) stacks, 12 eigen-images and then their pilots, to 12 clean ones.

    Slots that a scene does not need hold zeros. ``bands`` is ignored: the network never sees bands.
    """

    any_bands = True
    halo = weights.HALO
    align = weights.ALIGN
    defaults: ClassVar[dict[str, Any]] = {"crop": 56, "batch": 8, "optimizer": "muon", "rate": 8e-4}
    shipped = weights.CHECKPOINT

    def __init__(self, bands: int = SLOTS, width: int = 32) -> None:
        super().__init__()
        widths = [width * factor for factor in _WIDTHS]
        pairs = list(pairwise(widths))
        self.inlets = nn.ModuleList(
            conv(_FEATURES, wide, 1 if level else 3) for level, wide in enumerate(widths)
        )
        self.downs = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairs)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairs)
        self.encoders = nn.ModuleList(map(_blocks, widths, _ENCODER_BLOCKS))
        self.decoders = nn.ModuleList(map(_blocks, widths, _DECODER_BLOCKS))
        self.gates = nn.ModuleList(_Head(wide, SLOTS, SLOTS, SLOTS) for wide in widths)
        self.steerings = nn.ModuleList(
            _Steering(widths[level], widths[_CELL_LEVELS[level]], _CELLS[level], _REACHES[level])
            for level in range(len(_CELLS))
        )
        self.second_look = _SecondLook(width)
        self.advice = _Advice(widths)

    def forward(self, stacks: Tensor) -> Tensor:
        _, depth, rows, cols = stacks.shape
        if depth != 2 * SLOTS:
            raise InputError(
                f"eigennet takes {SLOTS} eigen-images and their pilots, not {depth} bands: "
                "denoise a cube with the method eigennet"
            )
        noisy, pilot = padded_to_multiple(stacks, self.align).chunk(2, 1)
        return self.aligned(noisy, pilot)[:, :, :rows, :cols]

    def aligned(self, noisy: Tensor, pilot: Tensor) -> Tensor:
        """``forward`` for sides that are multiples of ``align``; this is what is exported."""
        noisy = noisy.contiguous()
        with torch.no_grad(), _float32(noisy):
            levels = _front_end(noisy)
            hints = list(map(_hint, levels, *_laplacian(pilot.contiguous())))
        hidden: list[Tensor] = []
        for index, level in enumerate(levels):
            entering = self.inlets[index](level.features)
            entering = entering + self.advice.inlets[index](hints[index].features)
            if index:
                entering = entering + self.downs[index - 1](hidden[-1])
            hidden.append(self.encoders[index](entering))

        noise = self._gated(-1, levels[-1], hidden[-1])
        for index in reversed(range(len(self.steerings))):
            level = levels[index]
            hidden[index] = self.decoders[index](hidden[index] + self.ups[index](hidden[index + 1]))
            noise = self._gated(index, level, hidden[index]) + filters.doubled(noise)
            noise = _drawn_to(hints[index], noise, *self.advice.trusts[index](hidden[index]))
            context = hidden[_CELL_LEVELS[index]]
            noise = self.steerings[index](level.images, noise, hidden[index], context)
        doubt = _clipped(hints[0].noise - noise)
        last = hidden[0] + self.advice.doubt(_stacked([3 * doubt, 3 * doubt.abs()]).detach())
        noise, last = self.second_look(noisy, noise, last)
        (trust,) = self.advice.verdict(last)
        return noisy - _clipped(_drawn_to(hints[0], noise, 0.5 + trust))

    def _gated(self, index: int, level: _Level, hidden: Tensor) -> Tensor:
        signal_gate, noise_gate, correction = self.gates[index](hidden)
        noise = torch.addcmul(correction, level.signal, torch.sigmoid(2 * signal_gate - 1))
        return torch.addcmul(noise, level.noise, torch.sigmoid(2 * noise_gate + 1.5))

    def later_weights(self) -> dict[str, Tensor]:
        return {f"advice.{key}": 0 * value for key, value in self.advice.state_dict().items()}

    def loss(self, batch: Batch) -> Tensor:
        return relative_error(self(batch.input), batch).mean()

    @classmethod
    def source(cls, settings: Settings) -> EigenSource:
        return EigenSource(settings)

    def export(self, folder: Path) -> None:
        from hushcube.learn.eigennet.export import write_graph

        write_graph(self, folder / weights.GRAPH.name)


def _float32(like: Tensor) -> torch.autocast:
    return torch.autocast(like.device.type, enabled=False)


def _stacked(features: list[Tensor]) -> Tensor:
    return torch.cat(features, 1).contiguous(memory_format=torch.channels_last)


def _clipped(noise: Tensor) -> Tensor:
    return noise.clamp(-_LARGEST_NOISE, _LARGEST_NOISE)


def _logarithm(energy: Tensor, floor: float) -> Tensor:
    return torch.log(energy + floor).clamp(max=14) * 0.6


def _laplacian(images: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """The images at each level, finest first, and what each adds to the next."""
    pyramid = [images]
    for _ in _CELLS:
        pyramid.append(filters.halved(pyramid[-1]))
    coarser = [*map(filters.doubled, pyramid[1:]), filters.blurred(pyramid[-1])]
    return pyramid, [level - smooth for level, smooth in zip(pyramid, coarser, strict=True)]


def _front_end(noisy: Tensor) -> list[_Level]:
    pyramid, details = _laplacian(noisy)
    fine, middle, coarse = map(filters.local_covariance, details, _CELLS)
    # The two finest levels have the same cells, and pool their evidence.
    shared = filters.noise_projector(0.75 * fine + 0.25 * middle, 2.4)
    projectors = shared, shared, filters.noise_projector(coarse, 3.2)
    noises = [*map(filters.transformed, details, projectors, _CELLS)]
    noises.append(0.7 * details[-1] * torch.rsqrt(1 + 0.25 * details[-1] * details[-1]))
    return [
        _described(images, detail - noise, _clipped(noise), 0.25 / 2**index)
        for index, (images, detail, noise) in enumerate(zip(pyramid, details, noises, strict=True))
    ]


def _described(images: Tensor, signal: Tensor, noise: Tensor, dimming: float) -> _Level:
    strength = torch.log(1 + signal.abs()).clamp(max=7) * 1.3
    tones = images[:, :4] * dimming
    features = [
        strength * signal.sign(),
        noise,
        strength[:, :10] * 2 - 0.3,
        _logarithm(filters.distances(images - noise, _STEPS), 0.5) - 0.4,
        _logarithm((signal * signal).sum(1, keepdim=True), 0.5),
        (noise * noise).mean(1, keepdim=True),
        tones * torch.rsqrt(4 + tones * tones * 0.25),
    ]
    return _Level(images, _clipped(signal), noise, _stacked(features))


def _hint(level: _Level, pilot: Tensor, detail: Tensor) -> _Hint:
    noise = _clipped(level.images - pilot)
    strength = torch.log(1 + 3 * detail.abs()).clamp(max=7)
    edges = _logarithm(filters.distances(pilot, _STEPS), 0.1)
    return _Hint(noise, _stacked([strength * detail.sign(), noise, edges]))


def _drawn_to(hint: _Hint, noise: Tensor, trust: Tensor) -> Tensor:
    return torch.addcmul(noise, trust, hint.noise - noise)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv(width, width), conv(width, width)
        self.second.weight.data *= 0.3

    def forward(self, hidden: Tensor) -> Tensor:
        change: Tensor = self.second(functional.relu(self.first(hidden), inplace=True))
        return hidden + change


def _blocks(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(_Block(width) for _ in range(count)))


class _Head(nn.Module):
    """Reads several float32 maps off the hidden state. They start near zero."""

    def __init__(self, width: int, *sizes: int) -> None:
        super().__init__()
        self.sizes, self.linear = list(sizes), conv(width, sum(sizes), 1)
        for weight in self.linear.parameters():
            weight.data *= 0.05

    def forward(self, hidden: Tensor) -> list[Tensor]:
        # The filters are faster on whole planes, the convolutions with channels last.
        return list(self.linear(hidden).contiguous().float().split(self.sizes, 1))


class _Advice(nn.Module):
    """Every weight that heeds the pilot. At zero, it is averaged with the network's own answer."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        seen = 2 * SLOTS + len(_STEPS)
        self.inlets = nn.ModuleList(
            conv(seen, wide, 1 if level else 3) for level, wide in enumerate(widths)
        )
        self.trusts = nn.ModuleList(_Head(wide, SLOTS) for wide in widths[:-1])
        self.doubt = conv(2 * SLOTS, widths[0], 1)
        self.verdict = _Head(widths[0], SLOTS)
        for weight in self.parameters():
            weight.data.zero_()


def _smoothing(estimate: Tensor, kernel: Tensor, gate: Tensor, reach: int) -> Tensor:
    flow = filters.diffusion(estimate, kernel + 0.1, reach).clamp(-4, 4)
    return torch.sigmoid(2 * gate - 1) * flow


class _Steering(nn.Module):
    """Smooths along the scene's edges, then returns what follows its patterns to the signal."""

    def __init__(self, width: int, context: int, cell: int, reaches: tuple[int, ...]) -> None:
        super().__init__()
        self.cell, self.reaches = cell, reaches
        self.kernels = _Head(width, *[len(filters.NEIGHBOURS), SLOTS] * len(reaches))
        self.patterns = conv(width, _PATTERNS, 1)
        self.gains = _Head(context, _PATTERNS * SLOTS)

    def forward(self, noisy: Tensor, noise: Tensor, hidden: Tensor, context: Tensor) -> Tensor:
        maps = self.kernels(hidden)
        for kernel, gate, reach in zip(maps[::2], maps[1::2], self.reaches, strict=True):
            noise = noise - _smoothing(noisy - noise, kernel, gate, reach)
        patterns, (gains,) = self.patterns(hidden).float(), self.gains(context)
        with _float32(noisy):
            return noise - filters.regressed(noise, patterns, gains, self.cell)


class _SecondLook(nn.Module):
    """Edges show better in the estimate than in the input, so the last step is steered by it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.inlet, self.mix = conv(2 * SLOTS + len(_STEPS), width), conv(width, width)
        self.head = _Head(width, len(filters.NEIGHBOURS), SLOTS, SLOTS, SLOTS)

    def forward(self, noisy: Tensor, noise: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        estimate = noisy - noise
        with torch.no_grad():
            roughness = (estimate - filters.blurred(estimate)).abs()
            parts = [
                _clipped(noise),
                torch.log(1 + 3 * roughness).clamp(max=7),
                _logarithm(filters.distances(estimate, _STEPS), 0.1),
            ]
        seen = functional.relu(hidden + self.inlet(_stacked(parts)))
        hidden = hidden + self.mix(seen)
        kernel, gate, gain, correction = self.head(hidden)
        noise = torch.addcmul(noise + correction, noise, gain)
        return noise - _smoothing(estimate, kernel, gate, 1), hidden
