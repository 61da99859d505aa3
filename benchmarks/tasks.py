"""The tasks of downstream.py. Each yields (row, scene, score), using only the cube it is given."""

from functools import cache

import numpy as np
from common import data_folder
from scipy import ndimage, optimize, stats
from suites import load

CLASSIFIED = ("indian_pines", "salinas_a")
PLANTED = {
    "test": ("jasper_ridge", "hydice_urban", "samson"),
    "train": ("abu_airport_1", "abu_urban_4", "salinas_a"),
}
# Training blocks, and the gap in pixels that keeps a 3 x 3 mean from reaching a test pixel's input.
BLOCK, GAP, SPLITS = 10, 2, 5
# A target's matched-filter score in the raw cube, and the rate of false alarms.
TARGET_SIGMAS, FALSE_ALARMS = 4, 0.001
# The standard deviation of an absorption in bands, its depths, and the bands fitted on each side.
WIDTH, DEPTHS, REACH = 2.0, (0.03, 0.08), 8


def path_of(name):
    return next(data_folder().glob(f"*/**/{name}.tif"))


def cube_named(name):
    return load(path_of(name))


def labels():
    return np.load(data_folder() / "labels/pixel_labels.npz")


def pixels_of(cube):
    return cube.reshape(-1, cube.shape[2]).astype(float)


def whitener(covariance):
    """Directions that hold only rounding error are dropped, as a pseudo-inverse drops them."""
    scale = np.sqrt(np.maximum(np.diag(covariance), 1e-30))
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    real = variances > 1e-10 * variances[-1]
    return axes[:, real] / np.sqrt(variances[real]) / scale[:, None]


def whitened(cube, *spectra):
    pixels = pixels_of(cube)
    transform = whitener(np.cov(pixels.T))
    return [(part - pixels.mean(axis=0)) @ transform for part in (pixels, *spectra)]


def block_split(classes, seed):
    """A quarter of the blocks train. Test pixels lie beyond the gap, in classes that were seen."""
    rows, cols = np.indices(classes.shape) // BLOCK
    chosen = (np.random.RandomState(seed).rand(rows.max() + 1, cols.max() + 1) < 0.25)[rows, cols]
    train = chosen & (classes > 0)
    test = ~ndimage.maximum_filter(chosen, 2 * GAP + 1) & np.isin(classes, classes[train])
    return train, test


def discriminant(known, classes, unknown):
    """Linear discriminant analysis."""
    names, index, counts = np.unique(classes, return_inverse=True, return_counts=True)
    means = np.array([known[classes == name].mean(axis=0) for name in names])
    transform = whitener(np.cov((known - means[index]).T))
    centres = means @ transform
    scores = unknown @ transform @ centres.T - (centres**2).sum(axis=1) / 2 + np.log(counts)
    return names[scores.argmax(axis=1)]


def nearest(known, classes, unknown):
    """The class of the nearest training pixel."""
    return classes[((known**2).sum(axis=1) - 2 * unknown @ known.T).argmin(axis=1)]


def classification(denoised):
    for name in CLASSIFIED:
        cube, classes = denoised(name).astype(float), labels()[name]
        cube = (cube - cube.mean(axis=(0, 1))) / cube.std(axis=(0, 1))
        splits = [block_split(classes, seed) for seed in range(SPLITS)]
        for label, classify in (("LDA", discriminant), ("nearest neighbour", nearest)):
            right = [
                np.mean(classify(cube[train], classes[train], cube[test]) == classes[test])
                for train, test in splits
            ]
            yield f"Classification, {label}: accuracy, % ↑", name, 100 * np.mean(right)


def anomalies(denoised, split):
    for name, truth in labels().items():
        if name not in CLASSIFIED and (split == "test" or path_of(name).parent.name != "test"):
            scores, odd = (whitened(denoised(name))[0] ** 2).sum(axis=1), truth.ravel() > 0
            wins = stats.mannwhitneyu(scores[odd], scores[~odd]).statistic
            yield "RX: area under the ROC curve, % ↑", name, 100 * wins / odd.sum() / (~odd).sum()


def unmixing(denoised):
    truth = np.load(data_folder() / "labels/jasper_ridge_mixture.npz")
    members = truth["endmembers"].astype(float)
    mixed = truth["abundances"].reshape(-1, len(members))
    raw, model = pixels_of(cube_named("jasper_ridge")), mixed @ members
    pixels = pixels_of(denoised("jasper_ridge")) * np.vdot(model, model) / np.vdot(raw, model)
    # A heavy row of ones makes the shares sum to 1 (Heinz and Chang 2001).
    system = np.vstack([members.T, np.full(len(members), 100)])
    shares = np.array([optimize.nnls(system, np.append(pixel, 100))[0] for pixel in pixels])
    yield "Unmixing: RMS error of abundance, % ↓", "jasper_ridge", 100 * rms(shares - mixed)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def bump(bands, centre, width):
    return np.exp(-0.5 * ((bands - centre) / width) ** 2)


def detection(denoise, split, suffix=""):
    """Sub-pixel targets: the scene's mean spectrum, brighter, with two absorptions."""
    for name in PLANTED[split]:
        cube = cube_named(name)
        bands, here = np.arange(cube.shape[2]), np.zeros(cube.shape[:2], bool)
        dips = bump(bands, 0.3 * len(bands), 3) + bump(bands, 0.75 * len(bands), 4)
        target = pixels_of(cube).mean(axis=0) * (1.2 - 0.3 * dips)
        here[5:-4:12, 5:-4:12] = True
        share = TARGET_SIGMAS / np.linalg.norm(whitened(cube, target)[1])
        cube[here] += share * (target - cube[here])
        pixels, wanted = whitened(denoise(cube, target), target)
        matched, here = pixels @ wanted, here.ravel()
        cosine = matched / np.linalg.norm(pixels, axis=1)
        for label, scores in (("Matched filter", matched), ("ACE", cosine)):
            found = scores[here] > np.quantile(scores[~here], 1 - FALSE_ALARMS)
            yield f"{label}{suffix}: targets found, % ↑", name, 100 * found.mean()


def fit_absorption(ratios):
    """The depth and centre of a Gaussian below a straight continuum, for each row of ``ratios``."""
    offsets, centres = np.arange(-REACH, REACH + 1), np.linspace(-3, 3, 121)
    depths, errors = [], []
    for centre in centres:
        design = np.column_stack([np.ones(len(offsets)), offsets, -bump(offsets, centre, WIDTH)])
        (level, slope, dip), error, *_ = np.linalg.lstsq(design, ratios.T)
        depths.append(dip / (level + slope * centre))
        errors.append(error)
    best = np.argmin(errors, axis=0)
    return np.array(depths)[best, np.arange(len(ratios))], centres[best]


def absorptions(denoise, split):
    """Patches of 5 x 5 pixels, each with its own depth and centre, measured pixel by pixel."""
    for name in PLANTED[split]:
        cube, rng = cube_named(name), np.random.RandomState(0)
        # The cube as it came is the truth, so the noise to be removed is added.
        middle = int(0.85 * cube.shape[2])
        near = slice(middle - REACH, middle + REACH + 1)
        bands, level = np.arange(cube.shape[2]), cube[..., near].mean()
        depth, centre = np.zeros((2, *cube.shape[:2]))
        for top in range(4, cube.shape[0] - 8, 16):
            for left in range(4, cube.shape[1] - 8, 16):
                patch = np.s_[top : top + 5, left : left + 5]
                if cube[patch][..., near].min() > 0.5 * level:
                    depth[patch], centre[patch] = rng.uniform(*DEPTHS), rng.uniform(-1, 1)
        planted = cube * (1 - depth[..., None] * bump(bands, middle + centre[..., None], WIDTH))
        noisy = planted + rng.normal(0, 0.02 * level, cube.shape)
        inside = depth > 0
        ratios = denoise(noisy.astype(np.float32))[inside][:, near] / cube[inside][:, near]
        depths, centres = fit_absorption(ratios)
        yield "Absorption depth: RMS error, % points ↓", name, 100 * rms(depths - depth[inside])
        yield "Absorption position: RMS error, bands ↓", name, rms(centres - centre[inside])


def run_all(denoise, split, keeping=None):
    """{row: {scene: score}}. ``keeping`` is the denoiser when it is told the target."""
    denoised = cache(lambda name: denoise(cube_named(name)))
    results = [
        *classification(denoised),
        *anomalies(denoised, split),
        *detection(lambda cube, target: denoise(cube), split),
        *(detection(keeping, split, " with keep") if keeping else ()),
        *(unmixing(denoised) if split == "test" else ()),
        *absorptions(denoise, split),
    ]
    scores = {}
    for row, scene, score in results:
        scores.setdefault(row, {})[scene] = float(score)
    return scores
