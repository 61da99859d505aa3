"""What the trainer and the ``network`` method ask of a network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn import functional

from hushcube.errors import InputError
from hushcube.learn.batch import Batch
from hushcube.learn.settings import Settings
from hushcube.learn.source import Source
from hushcube.tiling.windows import round_up


class Network(nn.Module):
    """Maps noisy (n, bands, rows, cols) batches to clean ones. Built as ``cls(bands, width)``."""

    # Whether one set of weights serves every band count.
    any_bands: bool = False
    # Pixels of context that a tile needs, and the grid that strided layers follow.
    halo: ClassVar[int] = 32
    align: ClassVar[int] = 1
    # Whether nothing beyond the halo matters at all. If it does, tiles are faded into each other.
    local: ClassVar[bool] = True
    # Training options that suit this network better than those of Settings.
    defaults: ClassVar[Mapping[str, Any]] = {}
    # The checkpoint that ``--init shipped`` names.
    shipped: ClassVar[Path | None] = None

    def loss(self, batch: Batch) -> Tensor:
        return functional.mse_loss(self(batch.input).float(), batch.target)

    def quieten(self) -> None:
        """Change fresh weights so that the network starts by nearly returning its input."""

    def later_weights(self) -> dict[str, Tensor]:
        """Values for the weights that checkpoints of earlier releases lack."""
        return {}

    def working_bytes(self, bands: int) -> int:
        """Peak memory of inference for each pixel of a tile."""
        return 4096 + 64 * bands

    @classmethod
    def source(cls, settings: Settings) -> Source | None:
        """Its own training data, if crops of cubes with simulated noise do not suit it."""
        return None

    def export(self, folder: Path) -> None:
        """Called with the best weights when a run ends, to write files of its own."""


def require_bands(network: str, trained: int, given: int) -> None:
    if given != trained:
        raise InputError(
            f"this {network} is made for {trained} bands and the cube has {given} usable ones: "
            f"train one on cubes of {given} bands, or use qrnn3d or hsid-cnn, which take any count"
        )


def shrink(*layers: nn.Module) -> None:
    for weight in nn.ModuleList(layers).parameters():
        weight.data *= 0.01


def mirrored_to(images: Tensor, axis: int, length: int) -> Tensor:
    """Extend an axis by reflection at its far end, however short it is."""
    size = images.shape[axis]
    if size >= length:
        return images
    period = [*range(size), *range(size - 2, 0, -1)]
    index = images.new_tensor([period[i % len(period)] for i in range(length)], dtype=int)  # type: ignore[arg-type]
    return images.index_select(axis, index)


def padded_to_multiple(images: Tensor, multiple: int) -> Tensor:
    for axis in (-2, -1):
        images = mirrored_to(images, axis, round_up(images.shape[axis], multiple))
    return images


def conv(inputs: int, outputs: int, size: int = 3, *, bias: bool = True) -> nn.Conv2d:
    """A convolution that keeps the image's size."""
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=bias)
