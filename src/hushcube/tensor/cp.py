"""The CP decomposition of a three-way tensor, by alternating least squares."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hushcube.cube import Floats
from hushcube.tensor.pca import mode_axes, mode_product
from hushcube.tensor.ranks import information_rank

# Above the rounding of a float32 Gram matrix with a unit diagonal, which may be singular.
RIDGE = 1e-6
# Slices kept beyond the detected ones when the third mode is compressed.
SPARE_SLICES = 8
POLISHING_SWEEPS = 2
MOST_MOMENTUM = 0.9
# A sweep solves three systems of this size; beyond it they alone take seconds.
MAX_RANK = 4096


class Factors(NamedTuple):
    """The tensor ``sum over r of first[i, r] * second[j, r] * third[k, r]``."""

    first: Floats
    second: Floats
    third: Floats

    @property
    def rank(self) -> int:
        return int(self.first.shape[1])

    def tensor(self) -> Floats:
        flat = self.first @ khatri_rao(self.second, self.third).T
        return flat.reshape([len(factor) for factor in self])


def khatri_rao(left: Floats, right: Floats) -> Floats:
    return (left[:, None] * right).reshape(len(left) * len(right), left.shape[1])


def exact_rank(shape: tuple[int, ...]) -> int:
    """A rank at which CP can reproduce every tensor of this shape: one term for each fibre."""
    shortest, middle, _ = sorted(shape)
    return shortest * middle


def sweep(tensor: Floats, factors: Factors, solve: Callable[[int, Floats], Floats]) -> Factors:
    """Update each factor in turn, with two passes over the tensor instead of three.

    ``solve(mode, product)`` makes a factor from the tensor contracted with the other two.
    """
    flat = tensor.reshape(len(tensor), -1)
    first = solve(0, flat @ khatri_rao(factors.second, factors.third))
    shared = (flat.T @ first).reshape(*tensor.shape[1:], factors.rank)
    second = solve(1, np.einsum("jkr,kr->jr", shared, factors.third))
    third = solve(2, np.einsum("jkr,jr->kr", shared, second))
    return Factors(first, second, third)


class _LeastSquares:
    """The plain update. It also keeps the squared norm that the model explains."""

    def __init__(self, factors: Factors) -> None:
        self.grams = [factor.T @ factor for factor in factors]
        self.explained = 0.0

    def __call__(self, mode: int, product: Floats) -> Floats:
        gram = self.grams[mode - 1] * self.grams[mode - 2]
        # Equilibrated, so that the ridge is as small for a weak term as for a strong one.
        norms = np.sqrt(gram.diagonal())
        norms[norms == 0] = 1
        gram /= np.outer(norms, norms)
        gram.flat[:: len(gram) + 1] += RIDGE
        factor: Floats = np.linalg.solve(gram, (product / norms).T).T / norms
        if mode == 2:
            self.explained = float(np.sum(factor * product, dtype=np.float64))
        else:
            lengths = np.linalg.norm(factor, axis=0)
            # The next mode is solved for afresh, so the scale taken out here is not lost.
            factor /= np.where(lengths > 0, lengths, 1)
        self.grams[mode] = factor.T @ factor
        return factor


def als(tensor: Floats, start: Factors, max_iter: int, tol: float) -> Factors:
    """Sweep until the squared error falls by less than the fraction ``tol`` of itself.

    Each sweep sets out from a little ahead of the last, with Nesterov's momentum, and one that
    raises the error is taken back (Mitchell, Ye and De Sterck 2020).
    """
    fibres = np.einsum("ijk,ijk->ij", tensor, tensor)
    total = float(fibres.sum(dtype=np.float64))
    factors, ahead, least, streak = start, start, np.inf, 0
    for _ in range(max_iter):
        update = _LeastSquares(ahead)
        swept, error = sweep(tensor, ahead, update), total - update.explained
        if error > least + 1e-6 * total and ahead is not factors:
            ahead, streak = factors, 0
            continue
        momentum = min((streak - 1) / (streak + 2), MOST_MOMENTUM)
        pairs = zip(swept, factors, strict=True)
        ahead = (
            Factors(*(new + momentum * (new - old) for new, old in pairs)) if streak > 1 else swept
        )
        factors, streak = swept, streak + 1
        # Below this the difference of the two norms is rounding, and says nothing of progress.
        if error > 1e-4 * total and abs(least - error) < tol * error:
            break
        least = error
    return factors


def singular_start(tensor: Floats, rank: int, rng: np.random.Generator) -> Factors:
    """Leading singular vectors, and where they run out, random columns spread like the data."""
    factors = [np.zeros((len(tensor), rank), tensor.dtype)]
    for mode in (1, 2):
        powers, axes = mode_axes(tensor, mode)
        spread = np.sqrt(powers / powers[0]) if powers[0] > 0 else np.ones_like(powers)
        mixtures = spread[:, None] * rng.standard_normal((len(powers), max(rank - len(powers), 0)))
        factors.append(np.hstack([axes[:, :rank], axes @ mixtures]).astype(tensor.dtype))
    return Factors(*factors)


def cp(tensor: Floats, rank: int, max_iter: int = 20, tol: float = 1e-5, seed: int = 0) -> Factors:
    """Fit ``rank`` terms to a tensor whose values are neither huge nor tiny for its type.

    Where most directions of the third mode hold only noise, twice as many sweeps run on the
    others, and the last ones alone see the whole tensor.
    """
    rng = np.random.default_rng(seed)
    first, second, third = tensor.shape
    if 2 * SPARE_SLICES < third <= first * second and max_iter > POLISHING_SWEEPS:
        powers, axes = mode_axes(tensor, 2)
        kept = min(information_rank(powers, first * second, "mdl"), rank) + SPARE_SLICES
        if 2 * kept <= third:
            basis = axes[:, :kept].astype(tensor.dtype)
            core = mode_product(tensor, basis.T, 2)
            small = als(core, singular_start(core, rank, rng), 2 * max_iter, tol)
            return als(tensor, small._replace(third=basis @ small.third), POLISHING_SWEEPS, tol)
    return als(tensor, singular_start(tensor, rank, rng), max_iter, tol)
