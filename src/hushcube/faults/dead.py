"""Dead and stuck lines and pixels: they lack the noise of those around them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from hushcube.cube import Array, Flags, Floats
from hushcube.faults.contract import Correction, Finding, Legend
from hushcube.faults.evidence import Evidence
from hushcube.scene.lines import LINES, WIDEST_RUN, live_neighbours, step_stride, steps_along
from hushcube.scene.tiles import Tile
from hushcube.stats.factors import FactorModel
from hushcube.stats.limits import spaced, spread, too_many
from hushcube.tiling.windows import Window, neighbours

# A step along a line is calm below this many standard deviations: a stuck element may still jitter.
_CALM = 0.35
_LEAST_CALM_SHARE = 0.9
# With fewer bands, a grey pixel has one value in all of them too often.
_FEWEST_BANDS = 12


@dataclass(frozen=True, eq=False)
class DeadLines(Correction):
    # The axis that the lines run along, and (lines, bands) flags.
    axis: int
    dead: Flags
    # None while the lines are only bridged from their neighbours.
    model: FactorModel | None = None
    # Whether this only predicts them anew, once the other bands are repaired.
    again: bool = False

    @property
    def halo(self) -> int:
        return WIDEST_RUN + 2 * FactorModel.halo

    def apply(self, tile: Tile) -> Tile:
        dead = self.dead[tile.window.slices[1 - self.axis]]
        line, band = np.nonzero(dead)
        if not len(line):
            return tile
        values = tile.values.copy()
        view = np.moveaxis(values, self.axis, 0)
        if not self.again:
            before, after = (side[line, band] for side in live_neighbours(dead))
            share = (line - before) * (after > before) / np.maximum(after - before, 1)
            view[:, line, band] = (1 - share) * view[:, before, band] + share * view[:, after, band]
        bands, place = np.unique(band, return_inverse=True)
        for model in [self.model] * 2 if self.model else ():
            guess, _ = model.predict(values, bands)
            view[:, line, band] = np.moveaxis(guess, self.axis, 0)[:, line, place]
        return tile.replaced(values, (line, slice(None), band) if self.axis else (..., line, band))

    def finding(self, legend: Legend) -> Finding | None:
        if self.again:
            return None
        along, bands = LINES[self.axis], np.flatnonzero(self.dead.any(axis=0))
        data = [
            {"along": along, "band": number, "lines": np.flatnonzero(self.dead[:, band]).tolist()}
            for band, number in zip(bands, legend.numbers(bands), strict=True)
        ]
        what = f"Dead or stuck {along} ({self.dead.sum():,} in all)"
        return Finding("dead_lines", data, what, "rebuilt", legend.numbers(bands))


def detect_lines(evidence: Evidence, axis: int) -> Correction | None:
    """A binomial test of each line's calm steps against those of the live lines beside it."""
    shape = evidence.scene.shape
    if shape[1 - axis] <= WIDEST_RUN or shape[axis] < 2:
        return None
    # Dead lines swell the model's noise, and texture the steps between pixels.
    lines = np.moveaxis(evidence.tiles[0].values, axis, 0)
    near = (lines[1::2] - lines[:-1:2]).reshape(-1, shape[2])
    noise = np.minimum(evidence.model.residual_sigma, spread(spaced(near, 500)) / np.sqrt(2))
    calm_limit, stride = _CALM * noise, step_stride(shape[axis])
    # Coarse steps repeat a value by chance.
    fine = noise > 0.7 * evidence.values.step
    if not (rows := _rows_to_read(evidence, axis, calm_limit, fine)).any():
        return None

    def count(tile: Tile) -> tuple[slice, Array, Floats]:
        """Per line and band: the steps that are valid, calm and nil; and the highest value."""
        values, missing = np.moveaxis(tile.values, axis, 0), tile.missing
        missing = None if missing is None else np.moveaxis(missing, axis, 0)
        first = -tile.window.slices[axis].start % stride
        sizes, here = steps_along(values, missing, first, stride), slice(first, -1, stride)
        kinds = (sizes >= 0, sizes <= calm_limit, sizes == 0)
        tallies = np.stack([kind.sum(axis=0, dtype=np.uint8) for kind in kinds])
        return tile.window.slices[1 - axis], tallies, values[here].max(axis=0, initial=-np.inf)

    tallies = np.zeros((3, shape[1 - axis], shape[2]), np.uint8)
    highest = np.full(tallies.shape[1:], -np.inf, np.float32)
    for which, part, top in evidence.over(Window.whole(shape), count, rows):
        tallies[:, which] += part
        highest[which] = np.maximum(highest[which], top)
    steps, calm, nil = tallies
    dead = (steps > 0) & (calm >= _LEAST_CALM_SHARE * steps)
    # In most bands at once, jitter is the noise of a dark line, and a spectrum is paint.
    for at in np.flatnonzero(dead.sum(axis=1) > shape[2] / 2):
        dead[at] &= (nil[at] == steps[at]) & (np.ptp(highest[at, dead[at]]) == 0)
    # A bright line saturates where other ground does.
    values = evidence.values
    saturating = (values.piled > 1.2 * dead.mean(axis=0)) | (
        np.isfinite(values.ceiling).mean() > 0.4
    )
    dead &= fine & ~(saturating & (highest >= values.ceiling))
    line, band = np.nonzero(dead)
    before, after = (side[line, band] for side in live_neighbours(dead | (steps == 0)))
    # Shadow and saturation set in gradually, and a fault does not.
    chance = np.maximum(*((calm[s, band] + 2.0) / (steps[s, band] + 3.0) for s in (before, after)))
    narrow = np.maximum(abs(after - line), abs(before - line)) <= WIDEST_RUN
    counts = calm[line, band].astype(int), steps[line, band].astype(int)
    dead[line, band] = narrow & too_many(*counts, chance, dead.size)
    if not dead.any():
        return None
    bridged = DeadLines(axis, dead)
    return replace(bridged, model=evidence.after(bridged).model)


def _rows_to_read(evidence: Evidence, axis: int, calm_limit: Floats, bands: Flags) -> Flags:
    """Those that hold the columns' steps; or the rows that are calm in these bands, and nearby."""
    scene = evidence.scene
    if axis == 0:
        return np.arange(scene.shape[0]) % step_stride(scene.shape[0]) < 2
    assert scene.validity.row_steps is not None
    steps = scene.validity.row_steps[:, scene.validity.usable]
    calm = ((steps <= calm_limit * scene.units.scale) & bands).any(axis=1)
    return np.asarray(ndimage.maximum_filter1d(calm, 2 * WIDEST_RUN + 3))


def predict_again(evidence: Evidence, axis: int) -> Correction | None:
    """Stripes and impulses in the other bands misled the first prediction."""
    earlier = evidence.chain.corrections[:-1]
    lines = [found for found in earlier if isinstance(found, DeadLines) and found.axis == axis]
    return replace(lines[0], model=evidence.model, again=True) if lines else None


@dataclass(frozen=True, eq=False)
class DeadPixels(Correction):
    """Lone pixels that read exactly one value in every band."""

    # A brighter one may be a saturated highlight.
    brightest: float
    # Of the sample's pixels.
    share: float = 0.0

    @property
    def halo(self) -> int:
        return 2

    def locate(self, tile: Tile) -> Flags:
        values = tile.values
        flat = (values[..., 0] == values[..., -1]) & (values[..., 0] < self.brightest)
        flat[flat] = np.ptp(values[flat], axis=1) == 0
        if flat.any():
            # Sparse counts and clipped shadows are flat by chance, among pixels that nearly are.
            nearly = (values == values[..., :1]).mean(axis=2) > 0.25
            flat &= ndimage.convolve(nearly.astype(np.uint8), np.ones((5, 5), np.uint8)) <= 2
        return np.asarray(flat & tile.present)

    def apply(self, tile: Tile) -> Tile:
        if not (dead := self.locate(tile)).any():
            return tile
        values, (row, col) = tile.values.copy(), np.nonzero(dead)
        around = neighbours(row, col, dead.shape)
        alive = ~dead[around][..., None]
        values[dead] = (values[around] * alive).sum(axis=0) / alive.sum(axis=0)
        return tile.replaced(values, dead)

    def finding(self, legend: Legend) -> Finding:
        what = f"Dead pixels ({100 * self.share:.2g} % of all)"
        return Finding("dead_pixel_share", self.share, what, "rebuilt from their neighbours")


def detect_pixels(evidence: Evidence) -> Correction | None:
    if evidence.bands < _FEWEST_BANDS or evidence.values.coarse(evidence.model.sigma).mean() > 0.5:
        return None
    pixels = DeadPixels(float(np.quantile(evidence.glance[::7], 0.9)))
    count = sum(np.count_nonzero(pixels.locate(tile)) for tile in evidence.tiles)
    return replace(pixels, share=count / evidence.pixels) if count else None
