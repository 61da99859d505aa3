"""Examples for eigennet: eigen-images, a copy with noise of deviation 1, and its pilot."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hushcube.errors import OptionError
from hushcube.learn.batch import Batch
from hushcube.learn.eigennet.scenes import SIDE, Array, SceneMaker, eigenimages, whole_view
from hushcube.learn.scenes import Scene, load_scenes
from hushcube.learn.settings import Settings
from hushcube.learn.source import Predictor, Source
from hushcube.methods.nonlocal_filter import LIGHT, THOROUGH, clean_nonlocally
from hushcube.weights import GUIDES, SLOTS

# (share of samples, least and greatest noise deviation) for bands that span 0..1.
NOISE_LEVELS = ((0.52, 0.08, 0.35), (0.42, 0.014, 0.08), (0.05, 0.002, 0.014), (0.01, 2e-4, 0.002))
PURE_NOISE_SHARE = 0.01
# Of examples. Without them the network draws a lone, odd pixel towards its surroundings.
_ODD_PIXELS_SHARE = 0.25
# In deviations of the noise. A fainter odd pixel would teach it to keep noise.
_LEAST_ODDNESS = 12
# Squared error per pixel, summed over the stack, that a scene has even where it is flat.
_ERROR_FLOOR = 0.1
# A pilot costs as much as two crops' training, so examples are kept for reuse, at 0.6 MB each.
_MOST_EXAMPLES = 4000
# The other pilots are light ones, so that the network serves after either.
_THOROUGH_SHARE = 0.6
_PIECE_SIDE, _MOST_PIECES = 512, 8
_VALIDATION_PAIRS = 40


class Example(NamedTuple):
    """Eigen-images, with the errors of their noisy copy and of the pilot made from that."""

    clean: Array
    errors: NDArray[np.float16]

    def cut(self, side: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """A crop's input and target, (2 * SLOTS, side, side) each. Unused slots hold zeros.

        The target holds the clean images twice, since augmentations want it shaped as the input.
        """
        used = len(self.clean)
        top, left = (rng.integers(size - side + 1) for size in self.clean.shape[1:])
        window = np.s_[..., top : top + side, left : left + side]
        pair = np.zeros((2, 2, SLOTS, side, side), np.float32)
        pair[:, :, :used] = self.clean[window]
        pair[0, :, :used] += self.errors[window]
        pair[:, :, :used] *= rng.choice(np.array([-1, 1], np.float32), (used, 1, 1))
        pair = pair[..., :: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
        pair = pair.swapaxes(3, 4) if rng.random() < 0.5 else pair
        given, target = pair.reshape(2, 2 * SLOTS, side, side)
        return given, target


def draw_example(scene: Array, rng: np.random.Generator) -> Example:
    noisy, clean = _draw_pair(scene, rng)
    pilot = clean_nonlocally(noisy, THOROUGH if rng.random() < _THOROUGH_SHARE else LIGHT)
    return Example(clean, (np.stack([noisy, pilot]) - clean).astype(np.float16))


def relative_error(estimate: Tensor, batch: Batch) -> Tensor:
    """For each sample. It is logarithmic as PSNR is, so that easy scenes count like hard ones."""
    used = (batch.input[:, :SLOTS] != 0).flatten(2).any(2)
    target = batch.target[:, :SLOTS]
    errors = torch.nn.functional.mse_loss(estimate, target, reduction="none").mean((2, 3))
    return torch.log1p((errors * used).sum(1) / _ERROR_FLOOR)


class EigenSource(Source):
    """Crops of synthetic scenes made from the training cubes, over a wide range of noise."""

    bands = SLOTS

    def __init__(self, settings: Settings) -> None:
        if settings.crop > SIDE:
            raise OptionError(f"eigennet trains on crops of at most {SIDE}, not {settings.crop}")
        if settings.noisy is not None:
            raise OptionError("eigennet adds its own noise to clean cubes: leave out noisy")
        training, validation = load_scenes(settings)
        maker = SceneMaker(piece for scene in training for piece in _pieces(scene))
        self.side = settings.crop
        steps = min(settings.steps or math.inf, 500 * (settings.minutes or math.inf))
        self.example_count = int(min(steps * settings.batch / 16 + 1, _MOST_EXAMPLES))

        @cache
        def example(number: int) -> Example:
            rng = np.random.default_rng([settings.seed, number])
            return draw_example(maker(rng), rng)

        self.example = example
        apart = [
            eigenimages(whole_view(scene.read(scene.centre(settings.validation_crop))))
            for scene in validation
        ]
        rng, count = np.random.default_rng(0), min(_VALIDATION_PAIRS, 8 * len(apart))
        self.checks = [
            _batch([draw_example(apart[number % len(apart)], rng).cut(SIDE, rng)])
            for number in range(count)
        ]

    def batch(self, rng: np.random.Generator, size: int) -> Batch:
        numbers = rng.integers(self.example_count, size=size).tolist()
        return _batch([self.example(number).cut(self.side, rng) for number in numbers])

    def validate(self, predict: Predictor) -> dict[str, float]:
        """``psnr`` is the gain over the noisy eigen-images, in dB."""
        gains = [
            float(relative_error(check.input[:, :SLOTS], check))
            - float(relative_error(predict(check.input), check))
            for check in self.checks
        ]
        return {"psnr": float(np.mean(gains)) * 10 / math.log(10)}


def _pieces(scene: Scene) -> list[Array]:
    """The whole of a small scene, and a bounded sample of a large one."""
    rows, cols, _ = scene.shape
    if rows * cols <= _PIECE_SIDE**2:
        return [scene.read()]
    side, rng = min(rows, cols, _PIECE_SIDE), np.random.default_rng(0)
    count = min(math.ceil(rows * cols / side**2), _MOST_PIECES)
    return [scene.read(scene.draw(rng, side)) for _ in range(count)]


def _batch(pairs: list[tuple[Array, Array]]) -> Batch:
    noisy, clean = (torch.from_numpy(np.stack(stacks)) for stacks in zip(*pairs, strict=True))
    return Batch(noisy, clean)


def _draw_pair(scene: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """One noisy and one clean stack of at most SLOTS images, SIDE pixels each way."""
    top, left = (rng.integers(size - SIDE + 1) for size in scene.shape[1:])
    shares = [level[0] for level in NOISE_LEVELS]
    _, least, greatest = NOISE_LEVELS[rng.choice(len(shares), p=shares)]
    sigma = np.exp(rng.uniform(np.log(least), np.log(greatest)))

    # Like a real basis, keep what stands out of the noise and sometimes a little more.
    variances = np.mean(scene[:, ::6, ::6].astype(np.float32) ** 2, axis=(1, 2)) / sigma**2
    count = np.sum(variances > np.exp(rng.uniform(np.log(0.004), np.log(0.08)))) + rng.integers(3)
    count = rng.integers(1, 4) if rng.random() < 0.02 else np.clip(count, 1, len(scene))
    chosen = np.arange(min(count, SLOTS))
    if count > SLOTS + 2 and rng.random() < 0.3:
        first = rng.integers(SLOTS - 2, count - 2)
        chosen = np.r_[:GUIDES, first : min(first + SLOTS - GUIDES, count)]

    crop = scene[chosen, top : top + SIDE, left : left + SIDE].astype(np.float32)
    gain = 0 if rng.random() < PURE_NOISE_SHARE else 1 / sigma
    mixing = (_mixing(variances[chosen], rng) * gain).astype(np.float32)

    clean = (mixing @ crop.reshape(len(chosen), -1)).reshape(crop.shape)
    if rng.random() < _ODD_PIXELS_SHARE:
        _plant_odd_pixels(clean, rng)
    # Axes fitted to a noisy scene gather more than their share of its noise.
    excess = 1 + rng.uniform(-0.01, 0.08) / (1 + variances[chosen, None, None])
    noisy = clean + excess.astype(np.float32) * rng.standard_normal(crop.shape, np.float32)
    return noisy, clean


def _plant_odd_pixels(clean: Array, rng: np.random.Generator) -> None:
    count = rng.integers(10, 120)
    spread = clean.std((1, 2)) * rng.uniform(1, 8) + rng.uniform(0, 5)
    changes = spread * rng.standard_normal((count, len(clean)))
    changes = changes[np.linalg.norm(changes, axis=1) > _LEAST_ODDNESS]
    clean[:, *rng.integers(SIDE, size=(2, len(changes)))] += changes.T


def _mixing(variances: Array, rng: np.random.Generator) -> Array:
    """Random signs and gains, and rotations as large as leave the components in rough order."""
    count = len(variances)
    spread = np.sqrt(variances) + 1e-9
    likeness = np.minimum.outer(spread, spread) / np.maximum.outer(spread, spread)
    twist = np.triu(rng.normal(0, 0.4, (count, count)) * likeness, 1)
    rotation, _ = np.linalg.qr(np.eye(count) + twist - twist.T)
    gains = rng.choice([-1, 1], count) * np.exp(rng.normal(0, 0.15, count))
    return np.asarray(gains[:, None] * rotation.T, np.float32)
