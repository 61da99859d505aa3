"""The last step, which trusts none before it: a band that came to harm is given back."""

import numpy as np

from hushcube.cube import Flags, Floats
from hushcube.stats.limits import normal_limit

# Of a band's standard deviation: a smaller shift of its mean harms nobody.
_SHIFT = 0.02
# The most that clipping at a limit moves a mean, in standard deviations of the noise.
_CLIPPING_BIAS = 1.5
# The share of what was removed that nearby pixels may have in common, in every direction.
_STRUCTURE = 0.3
_FEWEST_PIXELS = 16
_PIXELS = 16_000


def harmed_bands(
    after: Floats, removed: Floats, unjudged: Flags | None, clipped: Floats, lag: int
) -> Flags:
    """The bands that lost structure or shifted their mean by more than their noise can explain.

    ``removed`` is 0 at the ``unjudged`` samples, which were missing or replaced. ``clipped`` is
    each band's share of samples at a limit. Pixels ``lag`` apart share no noise.
    """
    rows, cols, bands = after.shape
    step, count = max(rows * cols // _PIXELS, 1), np.full(bands, rows * cols)
    if unjudged is not None:
        count -= unjudged.view(np.uint8).sum(axis=0, dtype=np.int32).sum(axis=0)
    count, limit = np.maximum(count, 1), normal_limit(bands)
    shift = removed.sum(axis=0).sum(axis=0, dtype=float) / count
    power = np.einsum("ijb,ijb->jb", removed, removed).sum(axis=0, dtype=float) / count
    allowed = np.sqrt(power) * (limit / np.sqrt(count) + _CLIPPING_BIAS * clipped)
    harmed: Flags = ~(np.abs(shift) <= allowed)
    before = after[::step, :, harmed] + removed[::step, :, harmed]
    harmed[harmed] = ~(np.abs(shift[harmed]) <= allowed[harmed] + _SHIFT * before.std(axis=(0, 1)))
    if min(rows, cols) > lag + 1:
        pairs = [
            (removed[:-lag:step], removed[lag::step]),
            (removed[::step, :-lag], removed[::step, lag:]),
        ]
        shared = np.min([np.einsum("ijb,ijb->b", a, b) / a[..., 0].size for a, b in pairs], axis=0)
        harmed |= shared - shift**2 > power * (_STRUCTURE + limit * np.sqrt(step / count))
    return np.asarray(harmed & (count >= _FEWEST_PIXELS))
