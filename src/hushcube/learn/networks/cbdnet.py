"""CBDNet (Guo et al. 2019): estimate a map of the noise, then give it to a U-Net."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from hushcube.learn.batch import Batch
from hushcube.learn.networks.base import Network, conv, mirrored_to, require_bands, shrink


def _stack(*widths: int) -> nn.Sequential:
    return nn.Sequential(
        *(part for pair in pairwise(widths) for part in (conv(*pair), nn.ReLU(inplace=True)))
    )


class CBDNet(Network):
    halo = 48
    align = 4

    def __init__(self, bands: int = 31, width: int = 64) -> None:
        super().__init__()
        self.bands, self.width = bands, width
        one, two, three = width, 2 * width, 4 * width
        self.estimator = _stack(bands, *[width // 2] * 4, bands)
        self.level1 = _stack(2 * bands, one, one)
        self.level2 = _stack(one, *[two] * 3)
        self.level3 = _stack(two, *[three] * 6)
        self.up2 = nn.ConvTranspose2d(three, two, 2, stride=2)
        self.after2 = _stack(*[two] * 4)
        self.up1 = nn.ConvTranspose2d(two, one, 2, stride=2)
        self.after1 = _stack(*[one] * 3)
        self.output = conv(one, bands, 1)

    def forward(self, noisy: Tensor) -> Tensor:
        return self._estimates(noisy)[0]

    def loss(self, batch: Batch) -> Tensor:
        estimate, sigma = (part.float() for part in self._estimates(batch.input))
        roughness = sigma.diff(dim=2).square().mean() + sigma.diff(dim=3).square().mean()
        loss = functional.mse_loss(estimate, batch.target) + 0.05 * roughness
        if batch.sigma is None:
            return loss
        # Reading the noise too low leaves it in the image, so that costs more.
        excess = sigma - batch.sigma
        return loss + 0.5 * (torch.where(excess < 0, 0.7, 0.3) * excess.square()).mean()

    def quieten(self) -> None:
        shrink(self.output)

    def working_bytes(self, bands: int) -> int:
        return 4 * (7 * self.width + 7 * bands)

    def _estimates(self, noisy: Tensor) -> tuple[Tensor, Tensor]:
        """The clean image, and the standard deviation of the noise at each sample."""
        require_bands("cbdnet", self.bands, noisy.shape[1])
        rows, cols = noisy.shape[2:]
        padded = mirrored_to(mirrored_to(noisy, 2, 4), 3, 4)
        sigma = self.estimator(padded)
        first = self.level1(torch.cat([padded, sigma], 1))
        second = self.level2(functional.avg_pool2d(first, 2))
        third = self.level3(functional.avg_pool2d(second, 2))
        second = self.after2(_joined(self.up2(third), second))
        first = self.after1(_joined(self.up1(second), first))
        return noisy + self.output(first)[..., :rows, :cols], sigma[..., :rows, :cols]


def _joined(enlarged: Tensor, skipped: Tensor) -> Tensor:
    """Pooling dropped the last row or column of an odd size; it comes back as zeros."""
    return skipped + functional.pad(enlarged, (0, skipped.shape[3] % 2, 0, skipped.shape[2] % 2))
