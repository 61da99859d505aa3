"""The benchmark suites: real cubes from HUSHCUBE_DATA under seeded noise.

    for name, clean, noisy in cases("cave-50"):
        print(name, mpsnr(my_denoiser(noisy), clean))

Tune with split="train", and score on "test". Published figures rest on these exact arrays, so the
order of the random draws must stay. They come from RandomState, whose streams NumPy has frozen.
"""

import math
import zlib

import instruments
import numpy as np
import tifffile
from common import data_folder
from scipy import ndimage

# The noise that papers simulate: the folder of cubes, and a standard deviation or None for mixed.
PAPERS = {
    "cave-50": ("cave", 50 / 255),
    "cave-mixed": ("cave", None),
    "air-0.02": ("airborne", 0.02),
    "air-0.1": ("airborne", 0.1),
    "air-0.2": ("airborne", 0.2),
    "air-mixed": ("airborne", None),
}
# The noise that instruments make: its source, and the spline order of a map projection or None.
FIELD = {
    "white": (instruments.white, None),
    "pattern": (instruments.pattern, None),
    "slit": (instruments.slit, None),
    "hypso": (instruments.hypso, None),
    "taps": (instruments.taps, None),
    "vignette": (instruments.vignette, None),
    "mosaic": (instruments.mosaic, None),
    "clipped": (instruments.clipped, None),
    "photons": (instruments.photons, None),
    "camera": (instruments.camera, None),
    "map-nearest": (instruments.pattern, 0),
    "map-bilinear": (instruments.pattern, 1),
}
GROUPS = {"papers": list(PAPERS), "field": list(FIELD)}

MAP_ANGLE = 13
LINE_WIDTH = 128


def cases(suite, split="test"):
    """Yield (name, clean, noisy): float32, (rows, cols, bands), peak 1, NaN outside a map."""
    scenes = flight_lines(split) if suite in FIELD else clean_scenes(PAPERS[suite][0], split)
    for name, clean in scenes:
        rng = np.random.RandomState(zlib.crc32(f"{suite}/{name}".encode()))
        if suite in FIELD:
            instrument, order = FIELD[suite]
            pair = clean, instrument(clean, rng)
            pair = pair if order is None else [projected(cube, order) for cube in pair]
        elif sigma := PAPERS[suite][1]:
            pair = clean, clean + rng.normal(0, sigma, clean.shape)
        else:
            pair = clean, with_mixed_noise(clean, rng)
        yield name, *(cube.astype(np.float32) for cube in pair)


def mpsnr(estimate, clean):
    """The mean over bands of the PSNR at peak 1, unclipped, over the pixels that hold a scene."""
    covered = np.isfinite(clean[..., 0])
    errors = np.square(estimate[covered] - clean[covered]).mean(axis=0, dtype=np.float64)
    return float(-10 * np.log10(errors).mean())


def load(path):
    """A TIFF whose planes are bands, as (rows, cols, bands) in float32."""
    return np.ascontiguousarray(tifffile.imread(path).transpose(1, 2, 0), np.float32)


def clean_scenes(folder, split):
    """CAVE on its 16-bit scale; airborne cubes with each band stretched to 0..1."""
    paths = sorted((data_folder() / folder / split).glob("*.tif"))
    if not paths:
        raise SystemExit(f"{data_folder() / folder / split} holds no cubes (docs/benchmarks.md)")
    for path in paths:
        cube = load(path)
        if folder == "cave":
            yield path.stem, cube / 65535
        else:
            yield path.stem, (cube - cube.min(axis=(0, 1))) / np.ptp(cube, axis=(0, 1))


def flight_lines(split):
    """Three airborne and three indoor scenes, as four corners in a row, each turned once more."""
    for folder in ("airborne", "cave"):
        scenes = list(clean_scenes(folder, split))
        for name, cube in scenes[:: max(len(scenes) // 3, 1)][:3]:
            side = min(LINE_WIDTH, *cube.shape[:2])
            top, bottom = cube[:side], cube[-side:]
            corners = top[:, :side], top[:, -side:], bottom[:, :side], bottom[:, -side:]
            yield name, np.vstack([np.rot90(corners[turns], turns) for turns in range(4)])


def projected(cube, order):
    coverage = ndimage.rotate(np.ones(cube.shape[:2]), MAP_ANGLE, order=1)
    turned = ndimage.rotate(cube, MAP_ANGLE, order=order)
    turned[coverage <= 0.999] = np.nan
    return turned


def with_mixed_noise(clean, rng):
    """A level for each band; then stripes, dead lines and impulses on a third of the bands each."""
    rows, cols, bands = clean.shape
    grain = rng.normal(size=clean.shape)
    noisy = clean + grain * rng.choice([10, 30, 50, 70], bands) / 255
    third, shuffled = bands // 3, rng.permutation(bands)
    fewest, most = math.ceil(0.05 * cols), math.ceil(0.15 * cols)
    for place, band in enumerate(shuffled[: 3 * third]):
        image = noisy[..., band]
        if place >= 2 * third:
            chance = rng.random_sample((rows, cols))
            hit = chance < rng.choice([0.1, 0.3, 0.5, 0.7])
            image[hit] = rng.randint(0, 2, np.count_nonzero(hit))
            continue
        lines = rng.choice(cols, rng.randint(fewest, most + 1), replace=False)
        if place < third:
            image[:, lines] += rng.uniform(-0.25, 0.25, lines.size)
        else:
            image[:, lines] = 0
    return noisy
