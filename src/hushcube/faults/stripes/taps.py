"""Read-out channels: at a few lines, a lasting step that differs from band to band."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hushcube.cube import Flags, Floats
from hushcube.faults.stripes.lines import BLOCKS
from hushcube.faults.stripes.profile import SCATTER_FREEDOM, Profile
from hushcube.faults.stripes.shapes import model_of, residual_of
from hushcube.stats.factors import FactorModel
from hushcube.stats.limits import normal_limit, quantile
from hushcube.stats.moments import Moments


class Taps(NamedTuple):
    # The steps that lead from one channel to the next, and their variance in one band.
    edges: Flags
    power: float


def find_taps(profile: Profile) -> Taps | None:
    # What the ground along the lines lacks, and differs from band to band.
    scatter = profile.scatter[:, profile.full].reshape(-1, profile.steps.shape[1]) * np.sqrt(BLOCKS)
    ground = model_of(scatter, SCATTER_FREEDOM * profile.freedom)
    steps, scatter = (
        residual_of(ground, part) * ground.residual_sigma
        for part in (profile.steps, profile.scatter)
    )
    alien = replace(profile, steps=steps, scatter=scatter)
    rough = np.diff(alien.steps, axis=1)
    size = quantile(np.abs(rough), 0.5, 1)
    usual = ndimage.median_filter(size, 15, mode="mirror")
    limit = 1 + 1.6 * normal_limit(len(size)) / np.sqrt(rough.shape[1])
    error = np.median(np.sum(np.diff(alien.scatter, axis=2) ** 2, axis=0), axis=1)
    # The ground goes on across a tap's edge, and not across the seam of a mosaic.
    broken = np.sum(profile.scatter**2, axis=(0, 2))
    limit = limit * np.sqrt(np.maximum(broken / (np.median(broken) + 1e-30), 1))
    edges = profile.full & (size > limit * usual)
    edges &= size**2 > 0.1 * np.mean(profile.steps**2, axis=1)
    edges[:6] = edges[-6:] = False
    edges &= error < 3 * np.median(error[profile.full])
    if not edges.any():
        return None
    # A stripe or a road steps back again.
    levels = np.pad(np.cumsum(np.pad(rough, ((1, 0), (0, 0))), axis=0), ((8, 8), (0, 0)), "reflect")
    beside = ndimage.median_filter(levels, (9, 1))
    edges &= np.median((beside[13:-4] - beside[4:-13]) / (rough + 1e-12), axis=1) > 0.6
    if not edges.any() or edges.sum() > len(edges) / 8:
        return None
    return Taps(edges, float(np.mean((size[edges] * 1.4826) ** 2) / 2))


def tap_offsets(profile: Profile, taps: Taps) -> Floats:
    """Of each line and band: the edges' steps, Wiener-filtered over the bands and summed."""
    others = profile.steps[profile.full & ~taps.edges]
    noise = FactorModel.of(Moments.of(others)).covariance
    power = taps.power
    jumps = np.zeros_like(profile.steps)
    jumps[taps.edges] = (
        power * np.linalg.solve(noise + power * np.eye(len(noise)), profile.steps[taps.edges].T).T
    )
    levels = np.cumsum(np.pad(jumps, ((1, 0), (0, 0))), axis=0)
    return np.asarray(levels - levels.mean(axis=0))
