"""Tensor SVD filtering (Zhang et al. 2014), of the whole cube or of stacks of similar patches."""

from functools import partial
from typing import Literal

import numpy as np

from hushcube.cube import Floats
from hushcube.errors import OptionError
from hushcube.methods.blockwise import Blockwise, noise_scale
from hushcube.methods.contract import Plan
from hushcube.methods.limits import require
from hushcube.methods.tsvd_patches import filter_patches
from hushcube.stats.statistics import Statistics
from hushcube.tensor.ranks import shrinkage
from hushcube.tensor.tsvd import filter_tsvd, keep_leading, soft_threshold


def plan(
    statistics: Statistics,
    *,
    form: Literal["global", "nonlocal"] = "global",
    rank: int | None = None,
    threshold: float | None = None,
    patch: int = 6,
    stack: int = 50,
) -> Plan:
    """Take a Fourier transform along one mode, and shrink the singular values of every slice.

    Args:
        form: global transforms the cube along its bands. nonlocal transforms stacks of similar
            patches, and is much slower.
        rank: Keep this many singular values in each slice of the global form; lower is smoother.
            By default each is shrunk by the amount that is best for the noise level.
        threshold: Subtract this many standard deviations of the noise from each singular value of
            the global form instead; higher is smoother.
        patch: The side of a patch of the nonlocal form, in pixels.
        stack: How many similar patches the nonlocal form filters together.
    """
    require("rank", rank, 1, min(statistics.shape[:2]))
    require("threshold", threshold, 0)
    require("patch", patch, 2, 12)
    require("stack", stack, 2, 200)
    if [form == "nonlocal", rank is not None, threshold is not None].count(True) > 1:
        raise OptionError("form=nonlocal, rank and threshold exclude each other: give only one")
    if rank is not None:
        return Blockwise(partial(filter_tsvd, gain=partial(keep_leading, rank)), side=None)
    if threshold is not None:
        # The DFT is unnormalised, so each slice has the summed noise variance of all the bands.
        gain = partial(soft_threshold, threshold * float(np.linalg.norm(statistics.sigma)))
        return Blockwise(partial(filter_tsvd, gain=gain), side=None)
    approximate = partial(filter_patches, patch, stack) if form == "nonlocal" else _shrink
    return Blockwise(approximate, statistics.mean, noise_scale(statistics.sigma))


def _shrink(block: Floats) -> Floats:
    rows, cols, bands = block.shape
    return filter_tsvd(block, lambda values: shrinkage(values / np.sqrt(bands), rows, cols))
