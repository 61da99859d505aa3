"""A detector's pattern, fitted part by part: a flat gain, taps, offsets, gains and drift."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from hushcube.cube import Floats
from hushcube.faults.stripes.calm import Cells
from hushcube.faults.stripes.lines import BLOCKS, Sums, Totals
from hushcube.faults.stripes.profile import DETAIL_GAIN, Profile
from hushcube.faults.stripes.shapes import (
    FEWEST_BANDS,
    STRONGEST_SHAPE,
    Shapes,
    sharp_part,
)
from hushcube.faults.stripes.taps import find_taps, tap_offsets
from hushcube.stats.factors import FactorModel
from hushcube.stats.limits import FALSE_ALARM, ratio_limit, spread

# The order of the polynomial by which a pattern may drift along the lines.
_DRIFT = 3
# On smooth ground the weights follow the scene, whose steps then pass their scatter by this much.
_SMOOTH_GROUND = 2.2
_OFFSET = (1.0, 0.0)
# In standard deviations of the other lines' gains: a line this far out is shaded by dust.
_DUST = 4
# A flat gain is told from the scene by how it varies over at least so many lines.
_FEWEST_LINES = 36
# A flat gain lies in one component, where this share of the noise's variance begins to show.
_LEAST_FLAT_POWER = 0.04


@dataclass(eq=False)
class Pattern:
    """In units of the noise: a sample is off by the drifting offset plus gain times its level."""

    # (orders, bins, bands) coefficients of Legendre polynomials along the lines; (bins, bands).
    offsets: Floats
    gain: Floats
    # The part of the gain that all bands share, as (bins, 1).
    flat: Floats | float = 0.0
    # Summed over the bands: the variance of what is taken out, and of what the scene hides.
    removed: float = 0.0
    left: float = 0.0
    # What was seen and put down to the scene.
    doubts: set[str] = field(default_factory=set)


class Fit:
    """Takes the parts of the pattern out of the sums, one after the other."""

    def __init__(self, sums: Sums, model: FactorModel, asked: bool) -> None:
        self.sums, self.model, self.asked = sums, model, asked
        self.mean, bins = model.mean / model.sigma, sums.cell_count.shape[1] + sums.lines.bins
        self.pattern = Pattern(
            np.zeros((1, bins, len(self.mean))), np.zeros((bins, len(self.mean)))
        )

    def run(self) -> Pattern:
        first = self._offsets()
        if first.freedom < 8:
            return self.pattern
        changes, sums = self._ground_changes, self.sums
        shapes = Shapes(first, self.asked, changes)
        contrast = np.sqrt(sums.level_level.sum(axis=(0, 1)) / sums.calm.pixels.sum() + 1)
        size = np.hypot(self.mean, contrast)
        by_light = self.mean / size, 1 / size
        gains_rule = shapes.any and self._gain_share(first) > 0.5
        # Gains show only where the ground is bright, which in a dark scene passes for scatter.
        if not shapes.shared and (lit := Shapes(self._gains(*by_light), False, changes)).shared:
            shapes, gains_rule = lit, True
        self._flat_gain(shapes.sure * shapes.shared, shapes.shared and not gains_rule)
        self._taps()
        if not shapes.any:
            self.pattern.doubts |= {"lines of a few spectral shapes"} if shapes.doubtful else set()
            return self.pattern
        # Levers, as the share of an offset and of a gain: first the main one, then the other.
        main, other = (by_light, _OFFSET) if gains_rule else (_OFFSET, (0.0, 1 / contrast))
        self._add(self._with_calm(self._along(*main), *main), shapes, *main)
        rest = self._along(*other)
        if (more := Shapes(rest, False, shapes.shared)).any:
            more.own &= shapes.own
            self._add(rest, more, *other)
        self._drift(shapes)
        return self.pattern

    def _along(self, flat: Any, gain: Any) -> Profile:
        return self._gains(flat, gain) if np.any(gain) else self._offsets()

    def _change(self) -> tuple[Floats, Floats]:
        """The steps of the pattern so far: of the offset in each block, and of the gain."""
        bins, pattern = self.sums.lines.bins, self.pattern
        offsets = np.tensordot(orders(BLOCKS)[: len(pattern.offsets)].T, pattern.offsets, 1)
        steps = offsets[:, bins:] - offsets[:, :-bins], pattern.gain[bins:] - pattern.gain[:-bins]
        return steps[0].astype(np.float32), steps[1].astype(np.float32)

    def _left(self, totals: Totals) -> Floats:
        """The summed steps, less the pattern so far."""
        if not (self.pattern.offsets.any() or self.pattern.gain.any()):
            return totals.step
        offset, slope = self._change()
        return totals.step - offset * totals.pixels - slope * totals.level

    def _offsets(self, along: Floats | float = 1.0) -> Profile:
        """What is left of the steps, regressed on a weight for each block ``along`` the lines."""
        lines, plain = self.sums.lines, self.sums.plain
        return Profile.plain(
            lines, along * self._left(plain), along**2 * plain.pixels, plain.pixels
        )

    def _gains(self, flat: Floats, gain: Floats) -> Profile:
        """What is left of the steps, regressed on ``flat + gain * level``."""
        sums, calm, (offset, slope) = self.sums, self.sums.calm, self._change()
        step_level = sums.step_level - offset * calm.level - slope * sums.level_level
        weights = flat * (flat * calm.pixels + 2 * gain * calm.level) + gain**2 * sums.level_level
        totals = flat * self._left(calm) + gain * step_level
        return Profile.plain(sums.lines, totals, weights, sums.plain.pixels)

    def _cells(self) -> Cells:
        """With the mean steps that the pattern so far leaves."""
        sums, steps, (offset, slope) = self.sums, self.sums.cell_step, self._change()
        if offset.any() or slope.any():
            steps = steps - np.repeat((offset @ sums.axes).swapaxes(1, 2), len(steps) // BLOCKS, 0)
            mixing = np.einsum("bk,nb,bl->kln", sums.axes, slope, sums.axes, optimize=True)
            steps -= np.einsum("kln,cln->ckn", mixing.copy(), sums.cell_level)
        return Cells(sums.cell_count, np.ascontiguousarray(steps, np.float32), sums.cell_within)

    def _with_calm(
        self, plain: Profile, flat: Any = 1.0, gain: Any = 0.0, along: Any = 1.0
    ) -> Profile:
        """With the leading axes measured where the ground is calm."""
        axes, level = self.sums.axes, self.sums.cell_level
        mixing = np.einsum("jb,bk,bl->klj", axes.T * gain, axes, axes).astype(np.float32)
        lever = mixing @ level[:, None]
        lever += (axes.T * flat @ axes)[..., None].astype(np.float32)
        lever *= along
        calm = Profile.calm(plain.lines, self._cells(), lever)
        lead = plain.turned(axes)
        errors = [
            np.median(np.sum(p.scatter[:, plain.full] ** 2, axis=0), axis=0) for p in (calm, lead)
        ]
        # The plain scatter hides a straight edge's error; oblique bins upset the weights.
        back = (axes * (errors[0] < errors[1] * (2.2 if plain.lines.bins == 1 else 1.25))).T
        steps, scatter = (calm.steps - lead.steps) @ back, (calm.scatter - lead.scatter) @ back
        return replace(plain, steps=plain.steps + steps, scatter=plain.scatter + scatter)

    def _add(self, profile: Profile, shapes: Shapes, flat: Any, gain: Any, order: int = 0) -> None:
        stripes, left = shapes.stripes(profile)
        self.pattern.removed += float(stripes.var(axis=0).sum())
        self.pattern.left += left
        self.pattern.offsets[order] += flat * stripes
        self.pattern.gain += gain * stripes

    @cached_property
    def _ground_changes(self) -> bool:
        """Whether the scene varies along the lines by more than its noise."""
        count, level = self.sums.cell_count[:, None], self.sums.cell_level
        mean = (count * level).sum(axis=0) / np.maximum(count.sum(axis=0), 1)
        squares = np.sum(count * (level - mean) ** 2)
        return bool(squares > 4 * np.count_nonzero(count) * level.shape[1])

    def _flat_gain(self, patterned: float, offsets: bool) -> None:
        """A slit's width, or a lamp's flicker: one gain for each line, the same in all bands.

        ``patterned`` is the power that is surely a detector's.
        """
        sums = self.sums
        levers = (sums.cell_level + (self.mean @ sums.axes)[:, None].astype(np.float32))[:, :, None]
        energy = float(np.mean(np.sum(levers**2, axis=1)))
        if offsets:
            # Beside a pattern of offsets, only what grows with the brightness is a gain.
            free = energy**0.5 * np.eye(levers.shape[1], dtype="f4")[..., None]
            levers = np.concatenate([levers, np.broadcast_to(free, sums.cell_within.shape)], axis=2)
        profile = Profile.calm(sums.lines, self._cells(), levers).turned(np.eye(levers.shape[2], 1))
        detail, scatter = (part[..., 0] for part in profile.detail)
        typical, error = spread(detail) ** 2, np.median(np.sum(scatter**2, axis=0))
        # A median is half as efficient as a mean.
        limit = ratio_limit(1, profile.freedom / 2, profile.freedom * 2)
        if typical < error * limit * (1 if patterned or self.asked else _SMOOTH_GROUND):
            return
        usual, bins = np.sqrt((typical - error) / DETAIL_GAIN), sums.lines.bins
        faint = usual**2 * energy < _LEAST_FLAT_POWER
        if (faint or len(detail) < _FEWEST_LINES * bins) and not self.asked:
            return
        # Dust goes first: with its power, the filter would take the scene's broad shapes as well.
        rough = profile.stripes(np.array([max(np.mean(detail**2), typical) - error])).stripes
        sharp = sharp_part(rough, bins)
        dust = sharp * (np.abs(sharp) > _DUST * usual)
        rest = replace(profile, steps=profile.steps - (dust[bins:] - dust[:-bins]))
        gain, hidden = rest.stripes(np.array([typical - error]))
        # Dust darkens a line, but only the scene makes one far brighter than the rest.
        gain += dust if self.asked else np.where(dust > 5 * usual, 0, dust)
        self.pattern.gain += gain
        self.pattern.offsets[0] += gain * self.mean
        # Beside a detector's pattern, a gain of like power is part of it, periodic or not.
        alike = typical * np.sum(self.mean**2) < STRONGEST_SHAPE * patterned
        plausible = alike or (_irregular(detail) and (patterned > 0 or self._colourless(profile)))
        if self.asked or (plausible and self._ground_changes and np.abs(gain).max() < 0.6):
            self.pattern.flat = gain
            self.pattern.removed += float(gain.var()) * energy
            self.pattern.left += float(hidden[0]) * usual**2 * energy
        else:
            self.pattern.gain[:] = self.pattern.offsets[:] = 0
            self.pattern.doubts.add("lines of uneven brightness")

    def _colourless(self, gain: Profile) -> bool:
        """Whether what a flat ``gain`` has left is unrelated to it, as it is not for crop rows."""
        left, detail = self._offsets().detail[0], gain.detail[0][:, 0]
        detail = np.clip(detail, -3 * spread(detail), 3 * spread(detail))
        left = left - np.outer(left @ self.mean, self.mean) / (self.mean @ self.mean + 1e-30)
        colour = detail @ left / (detail @ detail)
        chance = np.sum((left - np.outer(detail, colour)) ** 2) / (detail @ detail) / gain.freedom
        return bool(colour @ colour - chance < 0.1 * self.mean @ self.mean)

    def _taps(self) -> None:
        if (
            len(self.mean) < 2 * FEWEST_BANDS
            or self.sums.lines.bins > 1
            or not self._ground_changes
        ):
            return
        if taps := find_taps(profile := self._offsets()):
            offsets = tap_offsets(self._with_calm(profile), taps)
            self.pattern.offsets[0] += offsets
            self.pattern.removed += float(offsets.var(axis=0).sum())

    def _gain_share(self, first: Profile) -> float:
        """How far the stripes grow with the level, from 0 for offsets to 1 for gains."""
        sums, count = self.sums, np.maximum(self.sums.calm.pixels.sum(axis=0), 1e-6)
        level = sums.calm.level.sum(axis=0) / count
        weight = np.maximum(sums.level_level.sum(axis=0) - count * level**2, 1e-6)
        slopes = (sums.step_level.sum(axis=0) - level * sums.calm.step.sum(axis=0)) / weight
        # Outside the leading axes, where the scene hardly shows.
        parts = first.steps, slopes * (self.mean + level)
        steps, slopes = (part - part @ sums.axes @ sums.axes.T for part in parts)
        weight = (weight / ((self.mean + level) ** 2 + 1)).min(axis=1, keepdims=True)
        products, mass = np.sum(weight * steps * slopes, axis=1), np.sum(weight * steps**2) + 1e-30
        share, error = products.sum() / mass, np.sqrt(3 * len(products)) * products.std() / mass
        return float(min(share, 1)) if share > 3 * error else 0.0

    def _drift(self, constant: Shapes) -> None:
        for order in range(1, _DRIFT + 1):
            along = orders(BLOCKS)[order, :, None, None].astype(np.float32)
            profile = self._offsets(along)
            shapes = Shapes(profile, False, constant.shared)
            shapes.own &= constant.own
            shapes.shared &= constant.shared
            if not shapes.any:
                return
            cells = np.repeat(along, len(self.sums.cell_count) // BLOCKS, axis=0)[..., None]
            profile = self._with_calm(profile, along=cells)
            self.pattern.offsets = np.pad(self.pattern.offsets, ((0, 1), (0, 0), (0, 0)))
            self._add(profile, shapes, 1, 0, order)


def _irregular(detail: Floats) -> bool:
    """Whether no period rules the profile, as one does a weave or crop rows (Fisher's g test)."""
    power = np.abs(np.fft.rfft(np.clip(detail, -3 * spread(detail), 3 * spread(detail))))[1:] ** 2
    # What differencing does to white stripes, and a little for what clipping does.
    power /= np.sin(np.pi * np.arange(1, len(power) + 1) / len(detail)) ** 4 + 0.05
    # Odd lines against even ones is a period that detectors have, and scenes do not.
    return bool(
        power[:-2].max() < 1.5 * np.log(len(power) / FALSE_ALARM) * np.median(power) / np.log(2)
    )


def orders(places: int) -> Floats:
    """Legendre polynomials at the middles of so many equal stretches, as (orders, places)."""
    return np.asarray(legendre.legvander((np.arange(places) + 0.5) * 2 / places - 1, _DRIFT).T)
