"""Rare impulses and cosmic rays. Each needs two witnesses: its spectrum and its neighbours."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hushcube.cube import Array, Flags, Floats
from hushcube.faults.contract import Correction, Finding, LeftAlone, Legend
from hushcube.faults.evidence import Evidence
from hushcube.scene.tiles import Tile
from hushcube.scene.values import Values
from hushcube.stats.factors import FactorModel
from hushcube.stats.limits import normal_limit, spread, too_many
from hushcube.tiling.windows import mirrored, neighbours

# A cosmic ray covers up to five channels; the two beside them must be quiet.
_SPAN, _BESIDE = np.arange(-3, 4), np.r_[-10:-3, 4:11]
# In standard deviations: where spikes are common, and where there is a handful, each of which
# could be a target.
_COMMON, _RARE = 4.5, 20.0
# So many spikes at scattered wavelengths are a population, which no scene explains.
_POPULATION = 8
# A blinking element can be hit several lines in a row; a longer run is a line in the scene.
_LONGEST_RUN = 6
# With fewer bands, the others predict too little to be a witness.
_FEWEST_BANDS = 6


class Events(NamedTuple):
    row: Array
    col: Array
    # Where each is highest, and how many standard deviations high, with its sign.
    band: Array
    size: Floats
    # As (events, len(_SPAN)): the bands around, which of them it covers, and their right values.
    span: Array
    covered: Flags
    right: Floats

    def only(self, chosen: Flags) -> "Events":
        return Events._make(field[chosen] for field in self)


@dataclass(frozen=True, eq=False)
class Spikes(Correction):
    model: FactorModel
    values: Values
    # Per band: the spread of the residuals, and the least size of a spike in units of that.
    scale: Floats
    least: Floats
    # Whether spikes of several channels go too.
    rays: bool = False
    # Of the sample's values, per band.
    share: Floats | None = None
    # Whether the other repairs had to come first.
    again: bool = False

    @property
    def halo(self) -> int:
        return _LONGEST_RUN

    def apply(self, tile: Tile) -> Tile:
        values = self.values.clamped(tile.values)
        events = self.chosen(self.locate(tile, values, self.model.residual(values)))
        if not len(events.row):
            return tile
        event, place = np.nonzero(events.covered)
        where = events.row[event], events.col[event], events.span[event, place]
        repaired = tile.values.copy()
        repaired[where] = events.right[event, place]
        return tile.replaced(repaired, where)

    def finding(self, legend: Legend) -> Finding:
        assert self.share is not None
        kind = "Cosmic rays and other spikes" if self.rays else "Spikes"
        kind += " that the other faults hid" if self.again else ""
        what = f"{kind} (up to {100 * self.share.max():.2g} % of a band)"
        bands = legend.numbers(np.flatnonzero(self.share))
        return Finding("impulse_share", legend.per_band(self.share), what, "replaced", bands)

    def chosen(self, events: Events) -> Events:
        narrow = (events.covered.sum(axis=1) == 1) | (self.rays & (events.size > 0))
        return events.only(narrow & (np.abs(events.size) > self.least[events.band]))

    def locate(self, tile: Tile, values: Floats, residuals: Floats) -> Events:
        """Every narrow peak of one pixel that its bands and its neighbours both contradict."""
        count, sigma = values.shape[2], self.model.residual_sigma
        limit = _COMMON * self.scale
        found = np.flatnonzero((residuals > limit) | (residuals < -limit))
        if (missing := tile.missing) is not None:
            found = found[~missing[np.unravel_index(found, values.shape)]]
        row, col, band = np.unravel_index(found, values.shape)
        peak = residuals[row, col, band]
        around = neighbours(row, col, values.shape)
        height = (values[row, col, band] - np.median(values[*around, band], axis=0)) / sigma[band]
        nearby = residuals[row, col, mirrored(band + np.arange(-2, 3)[:, None], count)]
        lone = (height / peak > 0.5) & ((nearby / peak).max(axis=0) <= 1)
        lone[lone] = ~_in_a_shape(residuals, row[lone], col[lone], band[lone], self.scale)
        row, col, band, around = (
            row[lone],
            col[lone],
            band[lone],
            (around[0][:, lone], around[1][:, lone]),
        )

        # Predict the whole span without itself, since each of its channels misleads the others.
        span = band[:, None] + _SPAN
        inside = (span >= 0) & (span < count) & (np.abs(_SPAN) <= count // 8)
        span, beside = span.clip(0, count - 1), mirrored(band[:, None] + _BESIDE, count)
        echo, pixel = self.model.residual_correlation, (row[:, None], col[:, None])
        links = echo(span, span) * (inside[..., None] & inside[:, None])
        links += np.eye(len(_SPAN)) * np.where(inside, 1e-3, 1)[..., None]
        errors = np.linalg.solve(links, (residuals[*pixel, span] * inside)[..., None])
        others = residuals[*pixel, beside] - (echo(beside, span) @ errors)[..., 0]
        errors = errors[..., 0]
        # Where all fits badly, there is a rare material, an edge, or simply more noise.
        levels = (others / self.scale[beside]).T, residuals[*around, band] / self.scale[band]
        level = np.maximum(np.maximum(*map(spread, levels)) / 1.2, 1)
        sizes = errors / self.scale[span] / level[:, None]
        size = sizes[:, len(_SPAN) // 2]
        high = sizes * np.sign(size)[:, None] > np.maximum(0.03 * np.abs(size), 3)[:, None]
        middle = len(_SPAN) // 2
        left = np.logical_and.accumulate(high[:, middle::-1], axis=1)[:, :0:-1]
        covered = np.hstack([left, np.logical_and.accumulate(high[:, middle:], axis=1)])
        narrow = covered[:, middle] & (covered.sum(axis=1) <= min(5, max(count // 8, 1)))
        # Counts have long tails: a few photons more are no spike.
        narrow &= np.abs(errors[:, middle]) * sigma[band] > 8 * self.values.step[band]
        # A rare material misleads the factors, but stands out in the adjacent bands too.
        width = covered[:, :middle].sum(axis=1) + 1, covered[:, middle:].sum(axis=1)
        flanks = mirrored(np.stack([band - width[0], band, band + width[1]]), count)
        ground = np.median(values[around[0][:, None], around[1][:, None], flanks], axis=0)
        contrast = self.model.deviation
        before, own, after = (values[row, col, flanks] - ground) / contrast[flanks]
        narrow &= (own - (before + after) / 2) * contrast[band] / (
            errors[:, middle] * sigma[band]
        ) > 0.5
        right = values[*pixel, span] - errors * sigma[span]
        return Events(row, col, band, size, span, covered, right).only(narrow)


def _in_a_shape(residuals: Floats, row: Array, col: Array, band: Array, scale: Floats) -> Flags:
    """Whether each sample is one of three or more that touch and stand out alike in its band."""
    if not len(row):
        return np.zeros(0, bool)
    down, across = np.arange(1 - _LONGEST_RUN, _LONGEST_RUN)[:, None], np.arange(-2, 3)
    rows, cols = row[:, None, None] + down, col[:, None, None] + across
    inside = (rows >= 0) & (rows < len(residuals)) & (cols >= 0) & (cols < residuals.shape[1])
    peak = residuals[row, col, band][:, None, None]
    patches = residuals[rows * inside, cols * inside, band[:, None, None]] * np.sign(peak)
    alike = inside & (patches > np.maximum(np.abs(peak) / 4, 3 * scale[band, None, None]))
    labels, _ = ndimage.label(alike, np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0))))
    shape = labels == labels[:, _LONGEST_RUN - 1, 2, None, None]
    area, in_column = shape.sum(axis=(1, 2)), shape[..., 2].sum(axis=1)
    return np.asarray(area >= np.where(area == in_column, _LONGEST_RUN, 3))


def detect(evidence: Evidence) -> Correction | None:
    """Spikes beyond Bonferroni's limit. The fewer they are, the larger each must be."""
    bands, values = evidence.bands, evidence.values
    if bands < _FEWEST_BANDS:
        return None
    errors = evidence.pick(evidence.residuals, 2000)
    # The tails set the scale where they are long, as those of sparse counts are.
    scale = np.maximum(spread(errors), np.quantile(np.abs(errors), 0.98, axis=0) / 2.33)
    scale = np.where(scale > 0, scale, np.inf).astype(np.float32)
    spikes = Spikes(evidence.model, values, scale, np.full(bands, _RARE))
    found = [
        spikes.locate(tile, values.clamped(tile.values), residuals)
        for tile, residuals in zip(evidence.tiles, evidence.residuals, strict=True)
    ]
    events = Events(*map(np.concatenate, zip(*found, strict=True)))
    limit = normal_limit(evidence.pixels * bands) + 1
    sure = events.only(np.abs(events.size) > limit)
    emitting = _recurring(sure, bands) & ("impulses" not in evidence.hints.named)
    scattered = sure.only(~emitting[sure.band])
    single = scattered.covered.sum(axis=1) == 1
    wavelengths = len(np.unique(scattered.band[single | (scattered.size > 0)] // 3))
    common = wavelengths >= min(_POPULATION, bands // 3) and len(single) >= _POPULATION
    crowded = np.bincount(scattered.band[single], minlength=bands) >= 3 * _POPULATION
    # Where most of what passes the lower limit is barely past it, that is the noise's own tail.
    low = _COMMON if len(events.size) < 3 * len(sure.size) else limit
    common &= bool(np.sum(np.abs(events.size) > 1.3 * limit) > 0.3 * len(sure.size))
    least = np.where(emitting, np.inf, np.where(common | crowded, low, _RARE))
    spikes = replace(spikes, least=least, rays=common and not single.all())
    chosen = spikes.chosen(events)
    if len(chosen.row) or values.clamp is not None:
        share = np.bincount(chosen.span[chosen.covered], minlength=bands) / evidence.pixels
        if share.any() or len(evidence.tiles) > 1:
            return replace(spikes, share=share)
    if emitting.any():
        remedy = "If they are faults, name impulses in --repairs."
        return LeftAlone("bright single pixels that recur", remedy, np.flatnonzero(emitting))
    return None


def _recurring(events: Events, bands: int) -> Flags:
    """The bands where bright peaks recur in different columns, as a real emitter's do."""
    bright = np.unique(np.column_stack([events.band, events.col])[events.size > 0], axis=0)[:, 0]
    up, down = (
        np.convolve(np.bincount(band, minlength=bands), np.ones(3, int), "same")
        for band in (bright, events.band[events.size < 0])
    )
    beyond = too_many(up, len(bright), min(3 / bands, 0.25), 1) | (up == len(bright))
    return np.asarray(beyond & (up >= 3) & (up > 4 * down))


def detect_again(evidence: Evidence) -> Correction | None:
    """The same, if the sample has changed since; what was left alone has been said already."""
    # Transforms hide the steps of counts, whose tails would then pass for spikes.
    found = detect(evidence) if evidence.chain and not evidence.photon_counts else None
    return replace(found, again=True) if isinstance(found, Spikes) else None
