"""Band covariances, and their leading axes at a cost that suits thousands of bands.

A covariance here is either the square matrix or, for fewer samples than bands, a wide ``root`` with
``root.T @ root`` equal to that matrix. Every function takes both.
"""

import numpy as np

from hushcube.cube import Array, Floats

# From this size it pays to seek only the axes that are needed.
_LARGE = 500
# Of the Krylov iteration: the vectors added in a step, and the steps in which an axis just above
# the noise comes to the surface.
_BLOCK, _FEWEST_STEPS = 16, 8
# An axis has settled once its residual is this share of the least eigenvalue asked for.
_SETTLED = 0.02
# Of the largest eigenvalue: anything smaller is rounding.
_ROUNDING = 1e-14


def is_root(covariance: Floats) -> bool:
    return bool(len(covariance) < covariance.shape[1])


def of_rows(rows: Floats) -> Floats:
    """The sum of the rows' outer products, in whichever form is smaller."""
    return rows if is_root(rows) else rows.T @ rows


def square(covariance: Floats) -> Floats:
    return covariance.T @ covariance if is_root(covariance) else covariance


def entries(covariance: Floats, rows: Array, cols: Array) -> Floats:
    """Of the square matrix, for two lists of bands."""
    if is_root(covariance):
        return np.asarray(np.einsum("pb,pb->b", covariance[:, rows], covariance[:, cols]))
    return np.asarray(covariance[rows, cols])


def diagonal(covariance: Floats, offset: int = 0) -> Floats:
    if is_root(covariance):
        earlier = covariance[:, : covariance.shape[1] - offset]
        return np.asarray(np.einsum("pb,pb->b", earlier, covariance[:, offset:]))
    return covariance.diagonal(offset)


def of_bands(covariance: Floats, bands: Array) -> Floats:
    """Of these bands alone, which are in rising order."""
    if len(bands) == covariance.shape[1]:
        return covariance
    if not is_root(covariance):
        return np.asarray(covariance[np.ix_(bands, bands)])
    return of_rows(covariance[:, bands])


def in_units(covariance: Floats, scale: Floats) -> Floats:
    """Of the bands once each is divided by its ``scale``."""
    scaled = covariance / scale
    if not is_root(covariance):
        scaled /= scale[:, None]
    return np.asarray(scaled)


def times(covariance: Floats, vectors: Floats) -> Floats:
    """The square matrix times these columns."""
    return covariance.T @ (covariance @ vectors) if is_root(covariance) else covariance @ vectors


def outside(covariance: Floats, axes: Floats) -> Floats:
    """Of what is left of the spectra without these orthonormal axes."""
    left = covariance - (covariance @ axes) @ axes.T
    return np.asarray(left if is_root(covariance) else left - axes @ (axes.T @ left))


def strong_axes(covariance: Floats, least: float, fewest: int = 0) -> tuple[Floats, Floats]:
    """The eigenvalues above ``least``, or the ``fewest`` largest, and their vectors, in order."""
    if is_root(covariance):
        # The samples' Gram matrix is smaller, and has the same eigenvalues.
        values, vectors = strong_axes(covariance @ covariance.T, least, fewest)
        real = values > _ROUNDING * values.max(initial=0)
        return values[real], covariance.T @ vectors[:, real] / np.sqrt(values[real])
    found = _by_iteration(covariance, least) if len(covariance) >= _LARGE else None
    values, vectors = (part[..., ::-1] for part in found or np.linalg.eigh(covariance))
    count = max(np.count_nonzero(values > least), fewest)
    return values[:count].copy(), vectors[:, :count].copy()


def _by_iteration(matrix: Floats, least: float) -> tuple[Floats, Floats] | None:
    """Block Krylov iteration (Musco and Musco 2015). None if too many axes are strong to pay."""
    size, rng = len(matrix), np.random.default_rng(0)
    steps = size // 2 // _BLOCK
    basis, images = np.empty((2, steps * _BLOCK, size))
    small, block = np.zeros((len(basis), len(basis))), rng.standard_normal((_BLOCK, size))
    for step in range(1, steps + 1):
        start, stop = (step - 1) * _BLOCK, step * _BLOCK
        known, new, every = slice(start), slice(start, stop), slice(stop)
        # Twice, since strong axes leave little of a block but rounding.
        for _ in range(2):
            block = np.linalg.qr((block - block @ basis[known].T @ basis[known]).T)[0].T
        basis[new] = block
        images[new] = block = block @ matrix
        small[new, every] = block @ basis[every].T
        if step >= _FEWEST_STEPS and step % 2 == 0:
            values, turn = np.linalg.eigh(small[every, every])
            floor = max(least, _ROUNDING * values[-1])
            strong = turn[:, values > floor].T
            errors = strong @ images[every] - values[values > floor, None] * strong @ basis[every]
            if (np.linalg.norm(errors, axis=1) <= max(_SETTLED * floor, 1e-12 * values[-1])).all():
                count = len(strong) + _BLOCK
                values[values <= _ROUNDING * values[-1]] = 0
                return values[-count:], basis[every].T @ turn[:, -count:]
    return None


def twins(covariance: Floats) -> Array:
    """For each band, the first band that it is a copy of: mostly itself."""
    deviation = np.sqrt(np.maximum(diagonal(covariance), np.finfo(float).tiny))
    own = np.arange(len(deviation))
    # Copies correlate alike with any mixture of the bands, so sorting by that brings them together.
    mixture = np.random.default_rng(0).standard_normal(len(own)) / deviation
    order = np.argsort(np.abs(times(covariance, mixture)) / deviation, kind="stable")
    lower, upper = order[:-1], order[1:]
    least = (1 - 1e-11) * deviation[lower] * deviation[upper]
    differs = np.r_[True, np.abs(entries(covariance, lower, upper)) < least]
    first = np.empty_like(own)
    first[order] = np.minimum.reduceat(order, np.flatnonzero(differs))[np.cumsum(differs) - 1]
    # All bands being copies of one or two is a noise-free mixture, not a repeated band.
    return first if differs.sum() > 2 else own
