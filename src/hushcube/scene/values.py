"""What each band's values are. This is settled before any fault is sought."""

from dataclasses import dataclass

import numpy as np

from hushcube.cube import Flags, Floats
from hushcube.scene.tiles import Tile
from hushcube.stats.limits import spaced

# In widths of the range that holds nearly all of a band's values.
_CLAMP = 10
# A continuous band repeats no value; a handful at one end of its range is a limit.
_LEAST_PILE = 4
_PIXELS = 4000


@dataclass(frozen=True, eq=False)
class Values:
    """Float32 in the tiles' units, with one entry for each usable band."""

    # The spacing of the values where it is plain, as of counts and coarse steps; else 0.
    step: Floats
    # Where samples pile up at an end of the range, that end; else -inf or inf.
    floor: Floats
    ceiling: Floats
    # The least and the greatest value of the scene.
    low: Floats
    high: Floats
    # The share of the samples at the floor or the ceiling.
    piled: Floats
    # Limits far outside nearly all samples; None if no sample of the scene passes them.
    clamp: tuple[Floats, Floats] | None

    @classmethod
    def of(cls, tiles: list[Tile], low: Floats, high: Floats) -> "Values":
        """From a sample of the scene, whose least and greatest values are given."""
        spectra = np.concatenate(
            [spaced(t.spectra(t.values), _PIXELS // len(tiles)) for t in tiles]
        )
        ordered, count = np.sort(np.ascontiguousarray(spectra.T), axis=1), len(spectra)
        gaps = np.diff(ordered, axis=1)
        # Ties at the ends are clipping, and say nothing of the spacing.
        inner = (ordered[:, 1:] > low[:, None]) & (ordered[:, 1:] < high[:, None])
        levels = np.count_nonzero(gaps, axis=1)
        stepped = np.count_nonzero(inner & (gaps == 0), axis=1) >= np.maximum(levels // 4, 1)
        step = np.where(gaps > 0, gaps, (high - low)[:, None]).min(axis=1, initial=np.inf)
        step = np.where(stepped | (levels < 3), np.minimum(step, high - low), 0)
        piles = [_pile(ordered, low, step), _pile(-ordered, -high, step)]
        skipped = min(count // 500 + 1, count - 1)
        least, most = ordered[:, skipped], ordered[:, -1 - skipped]
        margin = np.where(most > least, _CLAMP * (most - least), np.inf)
        clamp = (least - margin).astype(np.float32), (most + margin).astype(np.float32)
        return cls(
            step.astype(np.float32),
            np.where(piles[0], low, -np.inf).astype(np.float32),
            np.where(piles[1], high, np.inf).astype(np.float32),
            low,
            high,
            ((piles[0] + piles[1]) / count).astype(np.float32),
            clamp if ((low < clamp[0]) | (high > clamp[1])).any() else None,
        )

    def clamped(self, values: Floats) -> Floats:
        """Without absurd values, one of which would swamp every sum."""
        return values if self.clamp is None else np.clip(values, *self.clamp)

    def share_at_limits(self, values: Floats) -> Floats:
        """For each band of (rows, cols, bands) values, the share at its floor or its ceiling."""
        if not self.piled.any():
            return self.piled
        at_limits = ((values <= self.floor) | (values >= self.ceiling)).view(np.uint8)
        return np.asarray(at_limits.sum(axis=0, dtype=np.int32).mean(axis=0) / len(values))

    def within_range(self, values: Floats, totals: Floats | None) -> None:
        """Clip (rows, cols, bands) in place. Counts are scaled to keep the mean of ``totals``."""
        # A band that reaches 0 and never passes it has that floor, even if few samples lie there.
        least = np.where(self.low == 0, 0, self.floor).astype(np.float32)
        if (bounded := np.isfinite(least)).any():
            np.maximum(values, least, out=values)
        if totals is not None:
            floor = np.where(bounded, least, 0)
            wanted, held = (
                (part - floor).mean(axis=(0, 1), dtype=float) for part in (totals, values)
            )
            scale = np.where(bounded & (held > 0), wanted / (held + 1e-30), 1)
            values += (values - floor) * (scale - 1).astype(np.float32)
        # Without a ceiling, a clipped pixel would be the only one of its kind: an anomaly.
        if np.isfinite(self.ceiling).any():
            np.minimum(values, self.high, out=values)

    def counts(self, mean: Floats, sigma: Floats) -> Flags:
        """The bands whose values step up from a floor with about the variance of counts."""
        with np.errstate(invalid="ignore"):
            return np.isfinite(self.floor) & (sigma**2 < 2 * self.step * (mean - self.floor))

    def coarse(self, sigma: Floats) -> Flags:
        """The bands whose noise spans so few steps that it is far from Gaussian."""
        return sigma < 2 * self.step


def _pile(values: Floats, end: Floats, step: Floats) -> Floats:
    """How many of (bands, pixels) values equal the low ``end``, if more than on the next step."""
    at_end = np.count_nonzero(values <= end[:, None], axis=1)
    beside = np.count_nonzero(values <= (end + 1.5 * step)[:, None], axis=1) - at_end
    return np.where(at_end >= np.maximum(beside + 3 * np.sqrt(beside), _LEAST_PILE), at_end, 0)
