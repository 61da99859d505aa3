"""Finding the bands that have dense impulses, while rehearsing their repair on the sample."""

from collections.abc import Sequence

import numpy as np

from hushcube.cube import Array, Flags, Floats
from hushcube.diagnosis.factors import fit_factors
from hushcube.diagnosis.impulse_law import LEAST_SHARE, LawFit, Samples, find_peaks, value_grid
from hushcube.noise.impulses import Round, Workspace
from hushcube.noise.predictor import Prediction, Predictor
from hushcube.stats.moments import Moments

_FEWEST_PIXELS = 400
_EARLY_PIXELS = 8_000
_LAST_PIXELS, _LAST_SAMPLES = 70_000, 800_000


def suspect_bands(
    spectra: Floats, residual: Floats, model: Predictor, spared: Flags
) -> tuple[Array, Array]:
    """From (pixels, bands): the bands noisy enough to have impulses, and those that seem to."""
    pixels = len(spectra)
    raw = np.ascontiguousarray(spectra.T)
    low, step = value_grid(raw)
    noisy = np.flatnonzero(
        (model.residual_sigma > 4 * step[:, 0]) & ~spared & (pixels >= _FEWEST_PIXELS)
    )
    raw, errors = raw[noisy], residual.T[noisy]
    guess = raw - errors * model.residual_sigma[noisy, None].astype(np.float32)
    errors = errors - errors.mean(axis=1, keepdims=True)
    squares = errors**2
    power = np.maximum(squares.mean(axis=1), 1e-12)
    skew = np.mean(squares * errors, axis=1) / power**1.5 / np.sqrt(6 / pixels)
    tails = (np.mean(squares**2, axis=1) / power**2 - 3) / np.sqrt(24 / pixels)
    suspect = np.hypot(skew, tails) > 5
    rest = np.flatnonzero(~suspect)
    peaks = find_peaks(raw[rest], guess[rest], low[noisy[rest]], step[noisy[rest]])
    suspect[rest] = peaks.any(axis=1)
    return noisy, noisy[suspect]


def rehearse(
    works: Sequence[Workspace], present: Flags, model: Predictor, noisy: Array, suspects: Array
) -> tuple[Round, ...]:
    """The rounds that mend these tiles, which they are left in; none if there is nothing to mend.

    ``present`` marks the pixels that have data, through all the tiles.
    """
    pixels = np.flatnonzero(present)
    early = spaced(_ordinary(works, model, pixels), _EARLY_PIXELS)
    fit = _first_fit(works, model, noisy, suspects, early) if len(suspects) else None
    has_dead = any(len(work.dead_bands) for work in works)
    # The more samples are hit, and the harder they are to tell, the more rounds it takes.
    share = 0 if fit is None else fit.law().share.sum() / len(model.mean)
    count = 2 + (has_dead or share > 0.01) + (fit is not None and share > 0.01 and fit.flat.any())
    rounds: list[Round] = []
    while len(rounds) < count and (fit is not None or has_dead):
        last, predictions = len(rounds) == count - 1, None
        if rounds:
            pixels = _ordinary(works, model, pixels)
            chosen = spaced(pixels, _LAST_PIXELS if last else _EARLY_PIXELS * 2)
            model = fit_factors(Moments.of(_gather([work.current for work in works], chosen).T))
        if rounds and fit is not None:
            predictions = [model(work.planes, fit.bands) for work in works]
            fit.intercept, fit.slope = np.zeros(fit.low.shape), np.ones(fit.low.shape)
            # Peaks are plain to see, and settle at once.
            most, steps = (_EARLY_PIXELS, 3) if fit.flat.any() else (_EARLY_PIXELS // 2, 2 - last)
            chosen = spaced(chosen, max(_LAST_SAMPLES // len(fit.bands), most) if last else most)
            fit.improve(_samples(works, predictions, fit.bands, chosen), steps)
            fit.drop_flat(np.where(fit.peaks.any(axis=1, keepdims=True), 6, 2))
            kept = fit.law().share > LEAST_SHARE
            fit = fit.only(np.flatnonzero(kept)) if kept.any() else None
            predictions = [(guess[kept], doubt[kept]) for guess, doubt in predictions]
        rounds.append(Round(model, None if fit is None else fit.law()))
        for place, work in enumerate(works):
            work.advance(rounds[-1], last, predictions[place] if predictions else None)
    return tuple(rounds)


def spaced(items: Array, most: int) -> Array:
    """At most so many of the items, evenly spread but in step with no row or column."""
    if len(items) <= most:
        return items
    places = (np.arange(most) + np.arange(most) * 0.618034 % 1) * (len(items) / most)
    chosen: Array = items[places.astype(np.intp)]
    return chosen


def _first_fit(
    works: Sequence[Workspace], model: Predictor, noisy: Array, suspects: Array, pixels: Array
) -> LawFit | None:
    def samples_of(bands: Array) -> Samples:
        return _samples(works, [model(work.planes, bands) for work in works], bands, pixels)

    samples = samples_of(suspects)
    fit = LawFit.start(suspects, samples)
    fit.improve(Samples(*(part[:, ::2].copy() for part in samples)), 4, move_span=True)
    sure = np.flatnonzero((fit.certainty > 6) & (fit.flat > LEAST_SHARE))
    if np.count_nonzero(~fit.peaks[sure].any(axis=1)) < 2:
        fit.drop_flat(6)
    else:
        # A sensor has one range. It shows best in the quietest bands, and once it is known,
        # impulses can be told even in bands whose noise nearly hides them.
        sharpest = sure[np.argsort((fit.variance / fit.step**2)[sure, 0])[: len(sure) // 3 + 1]]
        low, high = np.median(fit.ends[sharpest], axis=0)
        # An end that hides under the scene's own values is sought too far in. It is at least as
        # far out as they are.
        expected = (fit.intercept + fit.slope * samples.guess)[sharpest]
        dark, bright = np.median(np.quantile(expected, [0.03, 0.97], axis=1), axis=1)
        noisy = np.union1d(suspects, noisy[model.residual_sigma[noisy] > 0.08 * (high - low)])
        everything = samples_of(noisy)
        shared = LawFit.start(noisy, everything)
        shared.set_span(min(low, dark), max(high, bright))
        shared.improve(everything, 5)
        own = fit.only(np.minimum(np.searchsorted(suspects, noisy), len(suspects) - 1))
        better = own.likelihood > shared.likelihood + 0.03
        better &= (own.certainty > 6) & (own.bands == noisy)[:, None]
        fit = shared.or_else(own, better)
        fit.drop_flat(3)
    return _with_impulses(fit, works, model)


def _ordinary(works: Sequence[Workspace], model: Predictor, pixels: Array) -> Array:
    """Without the pixels that would have a factor to themselves, and so confirm their own guess."""
    analysis = model.axes.T / model.sigma / np.sqrt(model.strength[:, None] + 1)
    scores = _gather([analysis.astype(np.float32) @ work.current for work in works], pixels)
    distances = ((scores - (analysis @ model.mean)[:, None]) ** 2).sum(axis=0)
    ordinary: Array = pixels[distances < max(0.02 * len(pixels), 10 * len(scores) + 1)]
    return ordinary


def _with_impulses(fit: LawFit, works: Sequence[Workspace], model: Predictor) -> LawFit | None:
    """The bands that have impulses, and whose impulses stand out from the pixels beside them.

    A region of some rare colour is far from its prediction too, but like its neighbours.
    """
    fit = fit.only(np.flatnonzero(fit.law().share > LEAST_SHARE))
    law, errors, steps = fit.law(), 0, 0
    for work in works if len(law.bands) else ():
        values = work.values[law.bands]
        verdict = law.weigh(values, work.raw[law.bands], *model(work.planes, law.bands))
        hits = np.abs(values - verdict.expected) * (1 - verdict.belief)
        errors += (hits * np.abs(values - verdict.expected)).sum(axis=1)
        for shift in (1, work.planes.shape[2]):
            jumps = np.abs(values[:, shift:] - values[:, :-shift])
            steps += (hits[:, shift:] * jumps).sum(axis=1) / 2
    rows = np.flatnonzero(steps > 0.65 * (1 - law.share) * errors)
    return fit.only(rows) if len(rows) else None


def _gather(arrays: list[Array], pixels: Array) -> Array:
    joined = arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=1)
    return joined.take(pixels, axis=1)


def _samples(
    works: Sequence[Workspace], predictions: list[Prediction], bands: Array, pixels: Array
) -> Samples:
    tiles = [
        (work.values[bands], work.raw[bands], *prediction, work.dead_in(bands))
        for work, prediction in zip(works, predictions, strict=True)
    ]
    *parts, dead = (_gather(list(part), pixels) for part in zip(*tiles, strict=True))
    for row in np.flatnonzero(dead.any(axis=1) & ~dead.all(axis=1)):
        # Live samples stand in for the dead, so that every band has as many.
        stand_ins = np.resize(np.flatnonzero(~dead[row]), dead[row].sum())
        for part in parts:
            part[row, dead[row]] = part[row, stand_ins]
    return Samples(*parts)
