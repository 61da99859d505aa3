"""Many noise-free scenes from a few cubes: new views, collages, and pictures given real spectra.

A scene here is a (rows, cols, depth) array of spectra in a few orthonormal coordinates. They are
not centred, so multiplying by an image still means shading.
"""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch.nn import functional

from hushcube.errors import InputError
from hushcube.tensor.pca import principal_axes

Array = NDArray[np.float32]

DEPTH = 28
SIDE = 96
# A cube of so few bands lends its shapes, but no spectra.
PICTURE_BANDS = 3


def coordinates(cube: Array) -> Array:
    """The cube with each band stretched to 0..1, on its strongest spectral axes."""
    low, span = cube.min((0, 1)), np.ptp(cube, axis=(0, 1))
    pixels = ((cube - low) / np.where(span > 0, span, 1)).reshape(-1, cube.shape[2])
    _, axes = principal_axes((pixels.T @ pixels).astype(np.float64))
    kept = axes[:, :DEPTH] * np.where(axes[:, :DEPTH].sum(0) < 0, -1, 1)
    return np.asarray(pixels @ kept.astype(np.float32)).reshape(*cube.shape[:2], -1)


def whole_view(cube: Array) -> Array:
    """The cube as a scene that is large enough for any crop."""
    return _filled(coordinates(cube), SIDE)


def eigenimages(scene: Array) -> Array:
    """Principal components as (depth, rows, cols), strongest first."""
    pixels = scene.reshape(-1, scene.shape[2]).astype(np.float64)
    pixels -= pixels.mean(0)
    _, axes = principal_axes(pixels.T @ pixels)
    return np.asarray(axes.T @ pixels.T, np.float32).reshape(-1, *scene.shape[:2])


class SceneMaker:
    """Draws eigen-images of new scenes that resemble the given cubes."""

    def __init__(self, cubes: Iterable[Array]) -> None:
        reduced = [(coordinates(cube), cube.shape[2]) for cube in cubes]
        self.sources = [source for source, _ in reduced]
        self.spectral = [source for source, bands in reduced if bands > PICTURE_BANDS]
        if not self.spectral:
            raise InputError(f"eigennet needs a training cube of more than {PICTURE_BANDS} bands")
        # Cubes of many bands tend to be few and small, yet they are half of what the network meets.
        shares = np.sqrt([bands for _, bands in reduced if bands > PICTURE_BANDS])
        self.shares = shares / shares.sum()

    def __call__(self, rng: np.random.Generator) -> Array:
        source = self.spectral[rng.choice(len(self.spectral), p=self.shares)]
        kind = rng.random()
        if kind < 0.45:
            scene = _view(source, rng, side=SIDE * 2)
        elif kind < 0.7:
            scene = _recoloured(_view(self._any(rng), rng), source, rng)
        else:
            scene = self._dead_leaves(source, rng)
        # Another sensor weighs the same materials differently.
        depth = scene.shape[2]
        sensor = np.diag(np.exp(rng.normal(0, 0.25, depth)))
        if kind >= 0.45 and rng.random() < 0.5:
            grain = np.exp(rng.uniform(np.log(0.002), np.log(0.03)))
            scene = scene + grain * rng.standard_normal(scene.shape, np.float32)
        return eigenimages(scene @ sensor.astype(np.float32))

    def _any(self, rng: np.random.Generator) -> Array:
        return self.sources[rng.integers(len(self.sources))]

    def _dead_leaves(self, source: Array, rng: np.random.Generator) -> Array:
        """Overlapping discs and boxes of all sizes, filled with real spectra or real ground."""
        side = 2 * SIDE
        palette = _palette(source, rng, int(rng.integers(4, 40)))
        grounds = [_filled(_view(source, rng), side) for _ in range(2)]
        shades = [_filled(_view(self._any(rng), rng)[..., :1], side) for _ in range(3)]
        shades = [shade / (shade.mean() + 1e-3) for shade in shades]
        canvas = grounds[0].copy()
        count, smallest = rng.integers(15, 250), rng.uniform(3, 12)
        street, flat = rng.uniform(0, np.pi), rng.uniform(0.3, 1)
        for radius in np.sort(np.minimum(smallest * rng.random(count) ** -0.7, side / 2))[::-1]:
            centre = rng.uniform(0, side, 2)
            box = tuple(
                slice(max(int(at - 1.5 * radius), 0), min(int(at + 1.5 * radius) + 1, side))
                for at in centre
            )
            down, across = (grid - at for grid, at in zip(np.ogrid[box], centre, strict=True))
            angle = street if rng.random() < 0.6 else rng.uniform(0, np.pi)
            long = (down * np.cos(angle) + across * np.sin(angle)) / radius
            wide = (across * np.cos(angle) - down * np.sin(angle)) / radius
            wide /= rng.uniform(0.3, 1) ** 2
            inside = np.hypot(long, wide) if rng.random() < 0.5 else np.fmax(abs(long), abs(wide))
            leaf = inside < 1
            if rng.random() < flat:
                texture = shades[rng.integers(len(shades))][box][leaf] - 1
                light = 1 + rng.random() ** 2 * 0.6 * texture.clip(-1, 2)
                light += rng.normal(0, 0.2) * long[leaf][:, None]
                fill = light.astype(np.float32) * palette[rng.integers(len(palette))]
            else:
                fill = grounds[rng.integers(2)][box][leaf]
            canvas[box][leaf] = fill * np.float32(rng.uniform(0.6, 1.2))
        blur = rng.uniform(0.1, 1.1)
        return np.asarray(ndimage.gaussian_filter(_binned(canvas, 2), (blur, blur, 0)), np.float32)


def _view(source: Array, rng: np.random.Generator, side: int = SIDE) -> Array:
    """A random part of the source, at its own resolution or, if it is large, a coarser one."""
    largest = max(min(source.shape[:2]) // SIDE, 1)
    step = min(rng.choice([1, 1, 1, 2, 2, 3, 4]), largest)
    top, left = (rng.integers(max(size - side * step, 0) + 1) for size in source.shape[:2])
    view = _filled(_binned(source[top : top + side * step, left : left + side * step], step), SIDE)
    # Small sources would be learnt by heart if their pixels always came on the same grid.
    return _turned(view, rng) if rng.random() < (0.6 if largest == 1 else 0.2) else view


def _turned(scene: Array, rng: np.random.Generator) -> Array:
    angle, zoom = rng.uniform(0, 2 * np.pi), np.exp(rng.uniform(-0.15, 0.4))
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    images = torch.from_numpy(scene).permute(2, 0, 1)[None]
    motion = torch.tensor([[[cos, -sin, 0], [sin, cos, 0]]], dtype=images.dtype)
    grid = functional.affine_grid(motion, list(images.shape), align_corners=False)
    turned = functional.grid_sample(images, grid, "bicubic", "reflection", align_corners=False)
    return np.ascontiguousarray(turned[0].permute(1, 2, 0).numpy())


def _binned(scene: Array, step: int) -> Array:
    rows, cols = (size // step * step for size in scene.shape[:2])
    parts = [scene[i:rows:step, j:cols:step] for i in range(step) for j in range(step)]
    return np.asarray(sum(parts[1:], parts[0]) / np.float32(step**2))


def _filled(scene: Array, side: int) -> Array:
    """The scene, mirrored outwards until it is at least ``side`` pixels each way."""
    margins = [(0, max(side - size, 0)) for size in scene.shape[:2]]
    return np.pad(scene, [*margins, (0, 0)], "symmetric")


def _palette(source: Array, rng: np.random.Generator, count: int) -> Array:
    """Spectra of the source, favouring unusual ones so that a dull background does not prevail."""
    drawn = source[rng.integers(source.shape[0], size=400), rng.integers(source.shape[1], size=400)]
    oddness = np.linalg.norm(drawn - np.median(drawn, 0), axis=1).astype(np.float64) + 1e-9
    return np.asarray(drawn[rng.choice(len(drawn), count, p=oddness / oddness.sum())])


def _recoloured(picture: Array, source: Array, rng: np.random.Generator) -> Array:
    """The picture's colours read as abundances of the source's spectra, shaded as it is."""
    palette = _palette(source, rng, int(rng.integers(3, 14)))
    colours = picture[..., :5] - picture[..., :5].mean((0, 1))
    colours /= (colours.std((0, 1)) + 1e-6) ** 0.5 * (colours[..., 0].std() + 1e-6) ** 0.5
    centres = _palette(colours, rng, len(palette))
    nearness = (2 * colours @ centres.T - np.sum(centres**2, 1)) * np.float32(rng.uniform(0.5, 4))
    abundances = np.exp(nearness - nearness.max(2, keepdims=True))
    abundances /= abundances.sum(2, keepdims=True)
    light = picture[..., :1] / (np.percentile(picture[..., 0], 90) + 1e-3)
    shading = 1 + rng.uniform(0.3, 1) * (light.clip(0, 2) - 1)
    return np.asarray(abundances @ palette * shading, np.float32)
