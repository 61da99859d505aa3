"""MPRNet (Zamir et al. 2021): three stages, on quarters, on halves and on the whole image."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hushcube.learn.batch import Batch
from hushcube.learn.networks.base import Network, conv, padded_to_multiple, require_bands, shrink

Levels = list[Tensor]

_EDGE_WEIGHT = 0.05
_BLUR = (0.05, 0.25, 0.4, 0.25, 0.05)


def _conv(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    return conv(inputs, outputs, size, bias=False)


def _resize(inputs: int, outputs: int, factor: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Upsample(scale_factor=factor, mode="bilinear"), _conv(inputs, outputs, 1)
    )


class _Attention(nn.Module):
    """A residual block whose channels are weighted by their means over the image (CAB)."""

    def __init__(self, width: int, slope: nn.PReLU) -> None:
        super().__init__()
        self.body = nn.Sequential(_conv(width, width), slope, _conv(width, width))
        squeeze, expand = _conv(width, width // 4, 1), _conv(width // 4, width, 1)
        self.gate = nn.Sequential(squeeze, nn.ReLU(), expand, nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        change = self.body(features)
        return torch.addcmul(features, change, self.gate(change.mean((2, 3), keepdim=True)))


def _blocks(width: int, slope: nn.PReLU, count: int = 2) -> nn.Sequential:
    return nn.Sequential(*(_Attention(width, slope) for _ in range(count)))


class _Encoder(nn.Module):
    def __init__(self, widths: list[int], slope: nn.PReLU, fusing: bool) -> None:
        super().__init__()
        self.levels = nn.ModuleList(_blocks(width, slope) for width in widths)
        self.down = nn.ModuleList(_resize(widths[i], widths[i + 1], 0.5) for i in range(2))
        fused = widths * 2 if fusing else []
        self.fusion = nn.ModuleList(_conv(width, width, 1) for width in fused)

    def forward(self, features: Tensor, earlier: Levels | None = None) -> Levels:
        """``earlier`` is the first stage's encoder levels followed by its decoder levels."""
        levels = []
        for level, blocks in enumerate(self.levels):
            features = blocks(self.down[level - 1](features) if level else features)
            if earlier is not None:
                features = features + sum(self.fusion[i](earlier[i]) for i in (level, level + 3))
            levels.append(features)
        return levels


class _Decoder(nn.Module):
    def __init__(self, widths: list[int], slope: nn.PReLU) -> None:
        super().__init__()
        self.levels = nn.ModuleList(_blocks(width, slope) for width in widths)
        self.skips = nn.ModuleList(_Attention(width, slope) for width in widths[:2])
        self.up = nn.ModuleList(_resize(widths[i + 1], widths[i], 2) for i in range(2))

    def forward(self, encoded: Levels) -> Levels:
        levels = [self.levels[2](encoded[2])]
        for level in (1, 0):
            joined = self.up[level](levels[0]) + self.skips[level](encoded[level])
            levels.insert(0, self.levels[level](joined))
        return levels


class _Handover(nn.Module):
    """Makes a stage's image, which then decides what features the next stage gets (SAM)."""

    def __init__(self, width: int, bands: int) -> None:
        super().__init__()
        self.residual, self.gate = _conv(width, bands, 1), _conv(bands, width, 1)
        self.features = _conv(width, width, 1)

    def forward(self, features: Tensor, noisy: Tensor) -> tuple[Tensor, Tensor]:
        image = noisy + self.residual(features)
        return image, features + self.features(features) * self.gate(image).sigmoid()


class _FullResolution(nn.Module):
    """The last stage's blocks (ORB), fed from every level of the stage before."""

    def __init__(self, widths: list[int], width: int, slope: nn.PReLU) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            _blocks(width, slope, 8).append(_conv(width, width)) for _ in widths
        )
        self.sides = nn.ModuleList(
            nn.Sequential(
                *(_resize(widths[i], widths[i - 1], 2) for i in range(level, 0, -1)),
                _conv(widths[0], width, 1),
            )
            for level in (0, 1, 2) * 2
        )

    def forward(self, features: Tensor, earlier: Levels) -> Tensor:
        for level, block in enumerate(self.blocks):
            sides = sum(self.sides[i](earlier[i]) for i in (level, level + 3))
            features = features + block(features) + sides
        return features


class MPRNet(Network):
    # Channel attention looks at the whole tile, so no halo makes tiles agree exactly.
    local = False
    halo = 16
    align = 8

    def __init__(self, bands: int = 31, width: int = 40) -> None:
        super().__init__()
        self.bands, self.width = bands, width
        widths, last = [width, width * 3 // 2, width * 2], width * 7 // 5
        slope = nn.PReLU()
        self.heads = nn.ModuleList(
            nn.Sequential(_conv(bands, width), _Attention(width, slope)) for _ in range(3)
        )
        self.encoders = nn.ModuleList(_Encoder(widths, slope, fusing) for fusing in (False, True))
        self.decoders = nn.ModuleList(_Decoder(widths, slope) for _ in range(2))
        self.handovers = nn.ModuleList(_Handover(width, bands) for _ in range(2))
        self.joins = nn.ModuleList(_conv(2 * width, outputs) for outputs in (width, last))
        self.full = _FullResolution(widths, last, slope)
        self.output = _conv(last, bands)

    def forward(self, noisy: Tensor) -> Tensor:
        return self._stages(noisy)[-1]

    def loss(self, batch: Batch) -> Tensor:
        errors = torch.cat([image.float() - batch.target for image in self._stages(batch.input)])
        # Three stages of equal size: their sum is three times the mean over all.
        return 3 * (_charbonnier(errors) + _EDGE_WEIGHT * _charbonnier(laplacian(errors)))

    def quieten(self) -> None:
        shrink(self.output, *(self.get_submodule(f"handovers.{i}.residual") for i in (0, 1)))

    def working_bytes(self, bands: int) -> int:
        return 4 * (28 * self.width + 8 * bands)

    def _stages(self, noisy: Tensor) -> list[Tensor]:
        require_bands("mprnet", self.bands, noisy.shape[1])
        whole = padded_to_multiple(noisy, self.align)
        halves = _split(whole, 2)
        encoded = self.encoders[0](self.heads[0](_split(halves, 3)))
        encoded = [_join(level, 3) for level in encoded]
        decoded = self.decoders[0](encoded)
        first, features = self.handovers[0](decoded[0], halves)

        features = self.joins[0](torch.cat([self.heads[1](halves), features], 1))
        encoded = [_join(level, 2) for level in self.encoders[1](features, encoded + decoded)]
        decoded = self.decoders[1](encoded)
        second, features = self.handovers[1](decoded[0], whole)

        features = self.joins[1](torch.cat([self.heads[2](whole), features], 1))
        third = whole + self.output(self.full(features, encoded + decoded))
        rows, cols = noisy.shape[2:]
        return [image[..., :rows, :cols] for image in (_join(first, 2), second, third)]


def _split(images: Tensor, axis: int) -> Tensor:
    """The two halves along an axis as one batch, since they share their weights."""
    return torch.cat(images.chunk(2, axis))


def _join(halves: Tensor, axis: int) -> Tensor:
    return torch.cat(halves.chunk(2), axis)


def _charbonnier(errors: Tensor) -> Tensor:
    return (errors.square() + 1e-6).sqrt().mean()


def laplacian(images: Tensor) -> Tensor:
    """Each band less its copy at half the resolution: the finest level of a Laplacian pyramid."""
    coarse = torch.zeros_like(images)
    coarse[..., ::2, ::2] = 4 * _blurred(images)[..., ::2, ::2]
    return images - _blurred(coarse)


def _blurred(images: Tensor) -> Tensor:
    taps = images.new_tensor(_BLUR)
    bands = images.shape[1]
    with torch.autocast(images.device.type, enabled=False):
        padded = functional.pad(images, (2, 2, 2, 2), mode="replicate")
        return functional.conv2d(padded, taps.outer(taps).expand(bands, 1, 5, 5), groups=bands)
