"""The usual training data: crops cut straight from the cubes, with fresh or stored noise."""

import logging
from collections.abc import Iterable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from hushcube import metrics
from hushcube.cube import Floats
from hushcube.errors import InputError, OptionError
from hushcube.learn.batch import Batch
from hushcube.learn.scenes import Scene, load_scenes
from hushcube.learn.settings import Settings
from hushcube.learn.source import Calibration, Predictor, Source
from hushcube.metrics.structural import SIDE as SSIM_SIDE
from hushcube.noise import Noisy, parse_noise
from hushcube.stats.limits import spread
from hushcube.tiling.windows import Window

log = logging.getLogger(__name__)

_CALIBRATION_CROPS = 48
# Keeps this stream apart from those that the trainer draws for each step.
_PLACES = 101


class Crops(Source):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.noise = parse_noise(settings.noise)
        self.scenes, apart = load_scenes(settings)
        self._all = [*self.scenes, *apart]
        self.bands = min(scene.shape[2] for scene in self.scenes)
        if (settings.crop_bands or 0) > self.bands:
            raise OptionError(f"crop_bands must be at most {self.bands}, the fewest in a cube")
        # Every run and every seed is scored on the same noisy images.
        rng = np.random.default_rng(0)
        self._trials = [
            self._pair(scene, scene.centre(settings.validation_crop), slice(None), rng)
            for scene in apart
        ]
        self.calibration = self._calibrate(rng)
        log.info(
            "training on %d of the cubes; validating on %s",
            len(self.scenes),
            ", ".join(scene.name for scene in apart),
        )

    def require_one_band_count(self) -> None:
        network = self.settings.network
        if self.settings.crop_bands not in (None, self.bands):
            raise OptionError(f"{network} needs every band in a crop: leave crop_bands out")
        examples = {scene.shape[2]: scene.name for scene in self._all}
        if len(examples) > 1:
            listed = ", ".join(f"{name} has {bands}" for bands, name in list(examples.items())[:4])
            raise InputError(
                f"{network} serves one band count, but the cubes differ ({listed}): "
                "train on cubes of one sensor, or use qrnn3d or hsid-cnn"
            )

    def batch(self, rng: Generator, size: int) -> Batch:
        return _batched(self._crop(rng) for _ in range(size))

    def fixed_batch(self, rng: Generator, numbers: Iterable[int]) -> Batch:
        """Crops of the fixed set, which the seed and their numbers place, with fresh noise."""
        places = (np.random.default_rng([self.settings.seed, n, 0, _PLACES]) for n in numbers)
        return _batched(self._pair(*self._place(place), rng) for place in places)

    def validate(self, predict: Predictor) -> dict[str, float]:
        scores = []
        for noisy, clean in self._trials:
            estimate = predict(_stacked([noisy.data]))[0].permute(1, 2, 0).numpy()
            if not np.isfinite(estimate).all():
                return {"psnr": np.nan}
            scores.append(
                {
                    "psnr": metrics.mpsnr(estimate, clean, peak=1),
                    "noisy_psnr": metrics.mpsnr(noisy.data, clean, peak=1),
                }
            )
            if min(clean.shape[:2]) >= SSIM_SIDE:
                scores[-1]["ssim"] = metrics.mssim(estimate, clean, peak=1)
        shared = [key for key in scores[0] if all(key in score for score in scores)]
        return {key: float(np.mean([score[key] for score in scores])) for key in shared}

    def _crop(self, rng: Generator) -> tuple[Noisy, Floats]:
        return self._pair(*self._place(rng), rng)

    def _place(self, rng: Generator) -> tuple[Scene, Window, slice]:
        scene = self.scenes[rng.integers(len(self.scenes))]
        count = self.settings.crop_bands or self.bands
        # Windows are pushed in from beyond the ends, or the end bands would rarely be seen.
        spare = scene.shape[2] - count
        first = int(np.clip(rng.integers(-count // 2, spare + count // 2 + 1), 0, spare))
        return scene, scene.draw(rng, self.settings.crop), slice(first, first + count)

    def _pair(
        self, scene: Scene, window: Window, bands: slice, rng: Generator
    ) -> tuple[Noisy, Floats]:
        clean = scene.read(window)
        if scene.noisy is None:
            return self.noise.apply(clean[..., bands], rng), clean[..., bands]
        return Noisy(scene.read_noisy(window, clean)[..., bands], None), clean[..., bands]

    def _calibrate(self, rng: Generator) -> Calibration:
        levels, tails = [], []
        for _ in range(_CALIBRATION_CROPS):
            noisy, clean = self._crop(rng)
            # Medians, because stripes and impulses are not what a survey calls noise.
            errors = (noisy.data - clean).reshape(-1, clean.shape[2])
            levels.append(spread(errors) if noisy.sigma is None else noisy.sigma)
            tails.append(np.std(errors) > 1.05 * spread(errors, None))
        seen = np.concatenate(levels)
        low, high = np.quantile(seen[seen > 0], (0.05, 0.95)) if seen.any() else (0, 0)
        floors, ceilings = zip(*(scene.extent for scene in self.scenes), strict=True)
        white = bool(np.mean(tails) < 0.5)
        return Calibration(float(low), float(high), min(floors), max(ceilings), white)


def _batched(pairs: Iterable[tuple[Noisy, Floats]]) -> Batch:
    noisy, clean = zip(*pairs, strict=True)
    sigma = None
    if noisy[0].sigma is not None:
        sigma = torch.from_numpy(np.stack([crop.sigma for crop in noisy]))[..., None, None]
    return Batch(_stacked([crop.data for crop in noisy]), _stacked(list(clean)), None, sigma)


def _stacked(crops: list[Floats]) -> Tensor:
    """(n, bands, rows, cols), with the bands left innermost in memory."""
    return torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2)
