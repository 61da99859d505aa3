"""PCA-TensorDecomp (Wu et al. 2022): PCA, then CP on the principal and on the minor components."""

import logging
from functools import partial

import numpy as np

from hushcube.cube import Floats
from hushcube.errors import OptionError
from hushcube.methods.blockwise import Blockwise
from hushcube.methods.contract import Plan
from hushcube.methods.limits import require, require_stopping
from hushcube.stats.statistics import Statistics
from hushcube.tensor.cp import MAX_RANK, cp, exact_rank
from hushcube.tensor.pca import mode_product, principal_axes
from hushcube.tensor.ranks import noise_edge, shrinkage
from hushcube.tensor.shrunk_cp import shrunk_cp
from hushcube.tiling.threads import in_threads

log = logging.getLogger(__name__)

PAPER_COMPONENTS = 3
# A component is principal when its variance is this far above the most that noise could have.
PRINCIPAL_MARGIN = 1.1
# At this many times the noise's variance, a component is too detailed for a low rank to help.
CLEAN_VARIANCE = 3000.0
# Bounds on the work for a cube that has signal in every component.
MOST_SLICES = 32
MOST_TERMS = 400
SHRUNK_SWEEPS = 12


def plan(
    statistics: Statistics,
    *,
    components: int | None = None,
    ranks: tuple[int, int] | None = None,
    max_iter: int = 20,
    tol: float = 1e-5,
    seed: int = 0,
) -> Plan:
    """Split the principal components in two groups, and replace each by a sum of rank-one terms.

    Without ``ranks``, the noise is whitened, and the groups and ranks are chosen from the cube.

    Args:
        components: How many components form the principal group. By default chosen from the
            cube, or 3 with ``ranks``.
        ranks: CP ranks of the principal and the minor group, like 240,22, for the paper's plain
            algorithm, which fits the two side by side. Lower is smoother; a minor rank of 0 drops
            that group.
        max_iter: The most sweeps of alternating least squares, with ``ranks``. Where most of a
            group's directions hold only noise, twice as many run on the others.
        tol: Stop when a sweep lowers the squared error by less than this fraction, with ``ranks``.
        seed: Seeds the start of the sweeps, with ``ranks``.
    """
    bands = statistics.shape[2]
    if components is not None and components >= bands:
        raise OptionError(
            f"components={components} leaves no minor group: give fewer than the {bands} usable "
            "bands, or leave it out"
        )
    require("components", components, 1)
    require_stopping(max_iter, tol)
    require("seed", seed, 0)
    if ranks is None:
        return _automatic_plan(statistics, components)
    require("the principal rank", ranks[0], 1, MAX_RANK)
    require("the minor rank", ranks[1], 0, MAX_RANK)
    components = components or min(PAPER_COMPONENTS, bands)
    groups = np.hsplit(principal_axes(statistics.covariance)[1], [components])
    approximate = partial(_plain, groups, ranks, max_iter, tol, seed)
    return Blockwise(approximate, statistics.mean, side=None, chosen={"components": components})


def _plain(
    groups: list[Floats],
    ranks: tuple[int, int],
    max_iter: int,
    tol: float,
    seed: int,
    centred: Floats,
) -> Floats:
    def approximate(part: tuple[Floats, Floats, int]) -> tuple[Floats, Floats]:
        """Scores on a few spectra, so that one product takes both groups back to the bands."""
        group, axes, rank = part
        if rank >= exact_rank(group.shape):
            return group, axes
        terms = cp(group, rank, max_iter, tol, seed)
        if rank < axes.shape[1]:
            return terms.first[:, None] * terms.second, axes @ terms.third
        return terms.tensor(), axes

    pairs = zip(groups, ranks, strict=True)
    wanted = [(mode_product(centred, axes.T, 2), axes, rank) for axes, rank in pairs if rank]
    scores, spectra = zip(*in_threads(approximate, wanted), strict=True)
    return mode_product(np.concatenate(scores, axis=2), np.hstack(spectra), 2)


def _automatic_plan(statistics: Statistics, components: int | None) -> Plan:
    pixels, sigma = statistics.pixels, statistics.sigma
    variances, axes = principal_axes(statistics.covariance / np.outer(sigma, sigma))
    edge = noise_edge(pixels, len(sigma)) ** 2 / pixels
    components = components or int(np.sum(variances > PRINCIPAL_MARGIN * edge))
    count = max(int(np.sum(variances > edge)), components)
    variances, axes = variances[:count], axes[:, :count]
    # PCA leans towards the noise's strongest directions, so a weak component has more than 1.
    signal_share = shrinkage(np.sqrt(pixels * variances), pixels, len(sigma))
    noise = np.sqrt(np.clip(variances * (1 - signal_share), 1, edge))
    clean = int(np.sum(variances > CLEAN_VARIANCE))
    bounds = np.clip([0, components, count], clean, clean + MOST_SLICES)
    groups = [slice(bounds[0], bounds[1]), slice(bounds[1], bounds[2])]
    approximate = partial(_self_tuned, (axes / noise).T, axes * noise, groups)
    return Blockwise(approximate, statistics.mean, sigma, chosen={"components": components or None})


def _self_tuned(
    analysis: Floats, synthesis: Floats, groups: list[slice], whitened: Floats
) -> Floats:
    scores = mode_product(whitened, analysis, 2)
    residual, ranks = scores.copy(), []
    # With more terms than this they overlap so much that the fit follows the input's rounding.
    most = min(sum(scores.shape[:2]), MOST_TERMS)
    for group in groups:
        terms = shrunk_cp(np.ascontiguousarray(scores[..., group]), most, SHRUNK_SWEEPS)
        residual[..., group] -= terms.tensor()
        ranks.append(terms.rank)
    log.info("pca-cp kept %d components, at ranks %d and %d.", len(analysis), *ranks)
    # Where more is left than noise, CP has missed signal: remove only the noise's share of it.
    residual /= np.maximum(np.mean(np.square(residual), axis=(0, 1), dtype=np.float64), 1)
    scores -= residual
    return mode_product(scores, synthesis, 2)
