"""Finding stripes that look like the scene's own spectra, such as one offset or gain in all bands.

Other bands cannot give these away. They are told by the steps from each line to the next, taken
where the scene is calm: many thin lines of both signs, each the same from end to end.
"""

import numpy as np

from hushcube.cube import Array, Floats
from hushcube.diagnosis.profiles import Profile, half_sums
from hushcube.diagnosis.stripes import are_visible
from hushcube.noise.lines import Stripes
from hushcube.noise.predictor import Predictor, box_sum
from hushcube.scene.tiles import Tile

_FACTORS = 8
_FEWEST_LINES, _SHORTEST = 40, 32
_FEWEST_STRIPES = 6
# In deviations of the noise.
_FAINTEST = 0.08


def scene_axes(model: Predictor) -> Floats:
    """Orthonormal in units of sigma: the strongest factors, a flat spectrum and the mean one."""
    plain = np.stack([np.ones(len(model.mean)), model.mean - model.mean.mean()], axis=1)
    return np.linalg.qr(
        np.hstack([model.axes[:, : -_FACTORS - 1 : -1], plain / model.sigma[:, None]])
    )[0]


def seems_striped(profile: Profile, removed: Floats, model: Predictor) -> bool:
    """A quick look at the plain means of the lines, less the offsets ``removed``."""
    whole = (profile.counts >= _SHORTEST / 2).all(axis=(0, 2))
    if whole.sum() < _FEWEST_LINES:
        return False
    levels = (profile.means - removed)[:, whole] / model.sigma @ scene_axes(model)
    steps, _ = _consistent(np.diff(levels, axis=1))
    return any(_alternation(series) > 0.25 for series in steps.T)


def step_sums(
    tile: Tile, values: Floats, axis: int, shape: tuple[int, ...], model: Predictor, level: bool
) -> Floats:
    """Weighted sums over each half of the steps to the next line, as (2, lines, terms).

    ``level``: the stripes are mostly gone, so that a large step is the scene's.
    """
    analysis = (scene_axes(model) / model.sigma[:, None]).astype(np.float32)
    images = np.moveaxis((values - model.mean.astype(np.float32)) @ analysis, axis, 0)
    steps = np.diff(images, axis=1, append=images[:, -1:])
    middles, count = images + steps / 2, images.shape[2]
    change = (np.diff(images, axis=0, append=images[-1:]) ** 2).sum(axis=2)
    busy = box_sum(change[None])[0] / 9
    if level:
        busy = np.maximum(busy, (steps**2).sum(axis=2) - count)
    weights = 1 / (1 + np.maximum(busy / 2 - count, 0) / 2)
    weights[:, -1] = 0
    if tile.absent is not None:
        absent = np.moveaxis(tile.absent, axis, 0)
        weights[absent | np.roll(absent, -1, axis=1)] = 0
    products = [(middles * part).sum(axis=2, keepdims=True) for part in (steps, middles)]
    terms = np.concatenate([steps, middles, *products, np.ones_like(products[0])], axis=2)
    terms *= weights[..., None]
    return half_sums(np.moveaxis(terms, 0, axis), None, axis, tile.window, shape)[0]


def fit_shared(
    sums: Floats, axis: int, model: Predictor, earlier: Stripes | None
) -> Stripes | None:
    """From the scene's ``step_sums``, taken with the ``earlier`` estimate removed."""
    axes = scene_axes(model)
    count, weight = axes.shape[1], sums[:, :-1, -1:]
    means = sums[:, :-1] / np.maximum(weight, 1e-9)
    step, middle = means[..., :count], means[..., count : 2 * count]
    cross = means[..., -3:-2] - (step * middle).sum(axis=2, keepdims=True)
    contrast = means[..., -2:-1] - (middle**2).sum(axis=2, keepdims=True)
    slope = cross / (np.maximum(contrast, 0) + count)
    features = np.concatenate([step - slope * middle, slope], axis=2)
    if earlier is not None:
        before = np.hstack([earlier.offset / model.sigma @ axes, earlier.gain[:, :1]])
        features += np.diff(before, axis=0)
    known = weight[..., 0].min(axis=0) > 0
    if known.sum() < _FEWEST_LINES - 1:
        return None
    features *= known[:, None]
    steps, (filters, patterns) = _consistent(features)
    if earlier is None and not any(_has_thin_lines(series) for series in steps.T):
        return None
    doubts = np.where(known[:, None], ((features[0] - features[1]) / 2 @ filters) ** 2, 1e9)
    striped = [place for place, series in enumerate(steps.T) if _alternation(series) > 0.2]
    if not striped:
        return earlier
    lines = (
        np.stack([_integrate(steps[:, j], doubts[:, j]) for j in striped], 1) @ patterns[striped]
    )
    offset = lines[:, :-1] @ axes.T * model.sigma
    faint = np.std(offset / model.sigma) < _FAINTEST or are_visible(offset, model).mean() < 0.5
    if earlier is None and faint:
        return None
    gain = np.broadcast_to(np.clip(lines[:, -1:], -0.75, 3), offset.shape)
    return Stripes(axis, offset, gain, model.mean)


def _consistent(halves: Floats) -> tuple[Floats, tuple[Floats, Floats]]:
    """The mixtures of (2, steps, n) features on which the halves agree, in units of their error."""
    mean, gap = (halves[0] + halves[1]) / 2, (halves[0] - halves[1]) / 2
    noise, total = gap.T @ gap / len(gap), mean.T @ mean / len(gap)
    colour = np.linalg.cholesky(noise + np.diag(1e-6 * np.diag(total + noise) + 1e-30))
    root = np.linalg.inv(colour)
    ratios, turn = np.linalg.eigh(root @ total @ root.T)
    # What chance gives between two covariances of so few steps (Wachter, 1980), and a margin.
    reach = min(np.sqrt(1.5 * len(total) / len(gap)), 0.8)
    turn = turn[:, ratios > 1.3 * ((1 + reach) / (1 - reach)) ** 2]
    return mean @ root.T @ turn, (root.T @ turn, turn.T @ colour.T)


def _alternation(steps: Floats) -> float:
    """Up to 0.5 for steps between unrelated lines; at most 0 for a scene's edges and slopes."""
    return float(-(steps[1:] @ steps[:-1]) / (steps @ steps + 1e-30))


def _has_thin_lines(steps: Floats) -> bool:
    onto, off = steps[:-1], steps[1:]
    thin = (onto * off < 0) & (
        np.minimum(np.abs(onto), np.abs(off)) > np.maximum(3, np.abs(steps).max() / 10)
    )
    # Where two thin lines touch, the second may be only the gap after the first.
    bright, dark = (int((thin & side).sum()) for side in (onto > 0, onto < 0))
    return _alternation(steps) > 0.3 and bright + dark >= _FEWEST_STRIPES and min(bright, dark) >= 2


def _integrate(steps: Floats, doubts: Floats) -> Array:
    """The lines' values from their steps, under long-tailed laws for values and errors alike."""
    from scipy.linalg import solveh_banded

    typical = float(np.mean(steps**2) / 2)
    # Over a long run the stripes cancel, and what adds up is the scene.
    runs = np.convolve(steps, np.hanning(33), "same")
    noise = max((1.48 * np.median(np.abs(runs))) ** 2 / 12 - typical / 75, 1)
    variance = np.full(len(steps) + 1, typical)
    errors: Array = np.zeros(len(steps))
    for _ in range(8):
        weights = 4 / (2 * noise + doubts + errors**2)
        diagonal = 1 / variance + np.pad(weights, (1, 0)) + np.pad(weights, (0, 1))
        pull = -np.diff(weights * steps, prepend=0, append=0)
        values: Array = solveh_banded([np.pad(-weights, (1, 0)), diagonal], pull)
        errors = steps - np.diff(values)
        variance = (values**2 + 4 * np.median(values**2)) / 2 + 1 / diagonal
    return values
