"""Augmentations of noisy/clean batches.

The few random numbers are drawn on the host, so a seed gives the same masks on every device.
The masks themselves are built and applied on the batch's device.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hushcube.cube import Array, Flags
from hushcube.errors import InputError, OptionError
from hushcube.learn.batch import Batch
from hushcube.options import Option, options_in, read_options, split_name

Side = Literal["either", "noisy", "clean"]


@dataclass
class Augmentation(ABC):
    """Changes each sample of a batch with probability ``p``.

    Without a ``seed``, the draws follow ``torch.manual_seed``.
    """

    p: float = 0.3
    seed: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._require(0 <= self.p <= 1, "p", "between 0 and 1")
        self._rng = None if self.seed is None else np.random.default_rng(self.seed)
        self._check()

    def __call__(
        self,
        noisy: Tensor,
        clean: Tensor,
        sigma: Tensor | None = None,
        *,
        rng: np.random.Generator | None = None,
        chosen: Flags | None = None,
    ) -> Batch:
        """Augment (n, bands, rows, cols) batches, leaving them untouched.

        Args:
            noisy: The network's input.
            clean: Its target.
            sigma: The noise's standard deviation, if the loss needs it. The result has that of
                the new input, which is zero where the noise is gone.
            rng: Replaces the augmentation's own generator for this call.
            chosen: Flags for the samples to change, in place of the draw with ``p``.
        """
        if noisy.ndim != 4 or noisy.shape != clean.shape:
            raise InputError(
                f"{type(self).__name__} needs two batches of one shape (n, bands, rows, cols), "
                f"not {tuple(noisy.shape)} and {tuple(clean.shape)}"
            )
        rng = rng or self._rng or np.random.default_rng(int(torch.randint(2**62, ())))
        if chosen is None:
            chosen = rng.random(len(noisy)) < self.p
        if sigma is not None:
            sigma = sigma.expand(len(noisy), -1, -1, -1) if sigma.ndim == 4 else sigma
        return self._apply(Batch(noisy, clean, None, sigma), chosen, rng)

    def _require(self, holds: bool, option: str, wanted: str) -> None:
        if not holds:
            value = getattr(self, option)
            raise OptionError(f"{type(self).__name__}: {option} must be {wanted}, not {value!r}")

    def _check(self) -> None:  # noqa: B027
        """Refuse bad values of the options besides ``p``."""

    @abstractmethod
    def _apply(self, batch: Batch, chosen: Flags, rng: np.random.Generator) -> Batch: ...


@dataclass
class _Swap(Augmentation):
    """Exchanges a region between the noisy and the clean image, and keeps one of the two."""

    base: Side = field(default="either", kw_only=True)

    def _check(self) -> None:
        self._require(self.base in ("either", "noisy", "clean"), "base", "either, noisy or clean")

    @abstractmethod
    def _region(self, like: Tensor, rng: np.random.Generator) -> Tensor: ...

    def _apply(self, batch: Batch, chosen: Flags, rng: np.random.Generator) -> Batch:
        region = self._region(batch.input, rng)
        odds = {"noisy": 0.0, "either": 0.5, "clean": 1.0}[self.base]
        inverted = _per_sample(rng.random(len(chosen)) < odds, region)
        return _replace(batch, (region ^ inverted) & _per_sample(chosen, region), batch.target)


@dataclass
class PatchMask(_Swap):
    """Swap cells of a grid between the noisy image and the clean one.

    Args:
        p: Probability that a sample is changed.
        patches: Cells in the grid, which is as nearly square as that number allows; or
            (rows, cols) of cells. Zero turns the augmentation off.
        ratio: Share of the cells that is swapped.
        base: Which of the two complementary images becomes the input: the ``noisy`` one with
            clean cells, the ``clean`` one with noisy cells, or ``either`` by a fair coin.
        per_band: Draw other cells in each band, which the paper found harmful.
        round_down: Round ``ratio * patches`` down, not to the nearest whole number.
        seed: Starts a generator of the augmentation's own.
    """

    patches: int | tuple[int, int] = 16
    ratio: float = 0.3
    per_band: bool = field(default=False, kw_only=True)
    round_down: bool = field(default=False, kw_only=True)

    def _check(self) -> None:
        super()._check()
        self._require(0 <= self.ratio <= 1, "ratio", "between 0 and 1")
        whole = isinstance(self.patches, int) or (
            isinstance(self.patches, tuple | list)
            and len(self.patches) == 2
            and all(isinstance(count, int) and count > 0 for count in self.patches)
        )
        self._require(whole, "patches", "a whole number or (rows, cols)")

    @property
    def grid(self) -> tuple[int, int]:
        if not isinstance(self.patches, int):
            return self.patches
        count = max(self.patches, 1)
        down = max(d for d in range(1, math.isqrt(count) + 1) if count % d == 0)
        return down, count // down

    def _apply(self, batch: Batch, chosen: Flags, rng: np.random.Generator) -> Batch:
        off = isinstance(self.patches, int) and self.patches <= 0
        return super()._apply(batch, chosen & (not off), rng)

    def _region(self, like: Tensor, rng: np.random.Generator) -> Tensor:
        count, bands, rows, cols = like.shape
        down, across = self.grid
        if down > rows or across > cols:
            raise OptionError(
                f"PatchMask: a grid of {down}x{across} patches is finer than the {rows}x{cols} "
                "image: use fewer patches or larger crops"
            )
        # The tiny term keeps 0.29 * 100 from rounding down to 28.
        swapped = math.floor(self.ratio * down * across + (0 if self.round_down else 0.5) + 1e-9)
        order = rng.random((count, bands if self.per_band else 1, down * across)).argsort(-1)
        cells = torch.as_tensor(order < swapped, device=like.device).view(count, -1, down, across)

        def cell_of(pixels: int, parts: int) -> Tensor:
            # Cell i starts at pixel floor(i * pixels / parts).
            return (torch.arange(1, pixels + 1, device=like.device) * parts - 1) // pixels

        return cells[:, :, cell_of(rows, down)][..., cell_of(cols, across)]


@dataclass
class CutBlur(_Swap):
    """Swap one rectangle between the noisy image and the clean one (Yoo et al. 2020).

    Args:
        p: Probability that a sample is changed.
        ratio: Mean length of the rectangle's sides, as a share of the image's.
        base: As for ``PatchMask``.
    """

    ratio: float = 0.7

    def _check(self) -> None:
        super()._check()
        self._require(0 <= self.ratio <= 1, "ratio", "between 0 and 1")

    def _region(self, like: Tensor, rng: np.random.Generator) -> Tensor:
        image = np.array(like.shape[2:])
        size = (rng.normal(self.ratio, 0.01, (len(like), 1)).clip(0, 1) * image).astype(int)
        corner = rng.integers(0, image - size, endpoint=True)
        return _rectangles(corner, corner + size, like)


@dataclass
class Cutout(Augmentation):
    """Zero one square of the input (DeVries and Taylor 2017).

    Args:
        p: Probability that a sample is changed.
        size: Side of the square in pixels, before the image's border clips it.
    """

    size: int = 2

    def _check(self) -> None:
        self._require(isinstance(self.size, int) and self.size > 0, "size", "a whole number from 1")

    def _apply(self, batch: Batch, chosen: Flags, rng: np.random.Generator) -> Batch:
        noisy = batch.input
        corner = rng.integers(0, noisy.shape[2:], (len(noisy), 2)) - self.size // 2
        holes = _rectangles(corner, corner + self.size, noisy) & _per_sample(chosen, noisy)
        return _replace(batch, holes, noisy.new_zeros(()))


@dataclass
class Mixup(Augmentation):
    """Blend whole images (Zhang et al. 2018). The mask is true throughout a blended sample.

    Args:
        p: Probability that a sample is changed.
        alpha: The weight is drawn from Beta(alpha, alpha); larger values blend more evenly.
        partner: Blend each pair with another ``sample`` of the batch, or each input with its
            own ``clean`` image.
    """

    alpha: float = 0.2
    partner: Literal["sample", "clean"] = "sample"

    def _check(self) -> None:
        self._require(0 < self.alpha < math.inf, "alpha", "above 0")
        self._require(self.partner in ("sample", "clean"), "partner", "sample or clean")

    def _apply(self, batch: Batch, chosen: Flags, rng: np.random.Generator) -> Batch:
        noisy, clean, _, sigma = batch
        partners = rng.permutation(len(noisy))
        if self.partner == "sample":
            chosen = chosen & (partners != np.arange(len(noisy)))
        drawn = np.where(chosen, rng.beta(self.alpha, self.alpha, len(noisy)), 1)
        own = _per_sample(drawn.astype(np.float32), noisy).to(noisy.dtype)
        mask = _per_sample(chosen, noisy).expand_as(noisy[:, :1])
        if self.partner == "clean":
            sigma = None if sigma is None else own * sigma
            return Batch(torch.lerp(clean, noisy, own), clean, mask, sigma)
        other = torch.as_tensor(partners, device=noisy.device)
        if sigma is not None:
            theirs = sigma[other] if sigma.ndim == 4 else sigma
            sigma = torch.hypot(own * sigma, (1 - own) * theirs)
        blends = torch.lerp(noisy[other], noisy, own), torch.lerp(clean[other], clean, own)
        return Batch(*blends, mask, sigma)


@dataclass
class FlipRotate(Augmentation):
    """Give each pair one of the square's eight symmetries; the mask is false throughout.

    Images that are not square get the four that keep their shape.
    """

    p: float = 1.0

    def _apply(self, batch: Batch, chosen: Flags, rng: np.random.Generator) -> Batch:
        noisy, clean, _, sigma = batch
        coins = (rng.random((3, len(noisy))) < 0.5) & chosen
        upside_down, mirrored, transposed = (_per_sample(coin, noisy) for coin in coins)

        def turned(images: Tensor) -> Tensor:
            images = torch.where(upside_down, images.flip(-2), images)
            images = torch.where(mirrored, images.flip(-1), images)
            square = noisy.shape[-2] == noisy.shape[-1]
            return torch.where(transposed, images.mT, images) if square else images

        if sigma is not None and sigma.ndim >= 2:
            sigma = turned(sigma)
        mask = torch.zeros_like(noisy[:, :1], dtype=torch.bool)
        return Batch(turned(noisy), turned(clean), mask, sigma)


@dataclass
class Copy(Augmentation):
    """Change nothing. Added to a fixed set, it shows what the extra steps alone are worth."""

    def _apply(self, batch: Batch, chosen: Flags, rng: np.random.Generator) -> Batch:
        return batch


def _per_sample(values: Array, like: Tensor) -> Tensor:
    return torch.as_tensor(values, device=like.device).view(-1, 1, 1, 1)


def _rectangles(start: Array, stop: Array, like: Tensor) -> Tensor:
    """One mask for each row of the (n, 2) corners."""
    rows = torch.arange(like.shape[2], device=like.device)[:, None]
    cols = torch.arange(like.shape[3], device=like.device)
    top, left, bottom, right = (_per_sample(edge, like) for edge in (*start.T, *stop.T))
    return (rows >= top) & (rows < bottom) & (cols >= left) & (cols < right)


def _replace(batch: Batch, mask: Tensor, noiseless: Tensor) -> Batch:
    sigma = None if batch.sigma is None else batch.sigma * ~mask
    return Batch(torch.where(mask, noiseless, batch.input), batch.target, mask, sigma)


AUGMENTATIONS: dict[str, type[Augmentation]] = {
    "patchmask": PatchMask,
    "cutblur": CutBlur,
    "cutout": Cutout,
    "mixup": Mixup,
    "copy": Copy,
}


class Policy(NamedTuple):
    augmentation: Augmentation
    # Whether its samples join a fixed set, as a share ``p`` of it, rather than replace others.
    adds: bool


def parse_augmentation(text: str) -> Policy | None:
    """Read ``none``, ``patchmask`` or ``patchmask:p=0.5,patches=4x8,add=true``."""
    name, settings = split_name(text.lower().rstrip(":, "), ":,")
    if name == "none" and not settings:
        return None
    if name not in AUGMENTATIONS:
        choices = ", ".join(["none", *AUGMENTATIONS])
        raise OptionError(
            f"unknown augmentation {text!r}: choose one of {choices}, with options like :p=0.5"
        )
    known = options_in(AUGMENTATIONS[name]) | {"add": Option("add", bool, False)}
    del known["seed"]
    options = read_options(name, known, settings)
    adds = options.pop("add", False)
    return Policy(AUGMENTATIONS[name](**options), adds)
