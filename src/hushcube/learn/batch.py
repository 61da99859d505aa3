"""What a network trains on in one step."""

from typing import NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    """Pairs of (n, bands, rows, cols) tensors, with what is known of the input's noise."""

    input: Tensor
    target: Tensor
    # True where an augmentation put something else in place of the noisy input:
    # (n, 1, rows, cols), or (n, bands, rows, cols) if each band has its own mask.
    mask: Tensor | None = None
    # Standard deviation of the Gaussian noise in the input; broadcasts against it.
    sigma: Tensor | None = None

    def to(self, device: torch.device) -> "Batch":
        def moved(part: Tensor | None) -> Tensor | None:
            return None if part is None else part.to(device)

        return Batch(
            self.input.to(device), self.target.to(device), moved(self.mask), moved(self.sigma)
        )
