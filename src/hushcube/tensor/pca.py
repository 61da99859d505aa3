"""Principal axes, of a covariance matrix or of a tensor's modes."""

import numpy as np

from hushcube.cube import Floats


def principal_axes(covariance: Floats) -> tuple[Floats, Floats]:
    """The variances, largest first and never negative, and their axes as columns, in float64.

    Each axis has its largest entry positive, so its sign does not depend on the LAPACK build.
    """
    variances, axes = np.linalg.eigh(np.asarray(covariance, np.float64))
    return np.maximum(variances[::-1], 0), signed_axes(axes[:, ::-1])


def signed_axes(axes: Floats) -> Floats:
    """With the largest entry of each column positive."""
    largest = axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]
    signed: Floats = axes * np.sign(largest)
    return signed


def unfold(tensor: Floats, mode: int) -> Floats:
    """The matrix whose rows run along ``mode``. The first and last modes need no copy."""
    size = tensor.shape[mode]
    if mode == tensor.ndim - 1:
        return tensor.reshape(-1, size).T
    return np.moveaxis(tensor, mode, 0).reshape(size, -1)


def mode_axes(tensor: Floats, mode: int) -> tuple[Floats, Floats]:
    """Squared singular values and left singular vectors of an unfolding, as a thin SVD has them."""
    matrix = unfold(tensor, mode)
    if matrix.shape[0] > matrix.shape[1]:
        axes, values, _ = np.linalg.svd(matrix.astype(np.float64), full_matrices=False)
        return values**2, signed_axes(axes)
    return principal_axes(matrix @ matrix.T)


def mode_product(tensor: Floats, matrix: Floats, mode: int) -> Floats:
    """Apply ``matrix`` to every fibre along ``mode`` of a three-way tensor."""
    matrix = matrix.astype(tensor.dtype, copy=False)
    first, second, third = tensor.shape
    if mode == 0:
        return (matrix @ tensor.reshape(first, -1)).reshape(len(matrix), second, third)
    if mode == 1:
        return matrix @ tensor
    return (tensor.reshape(first * second, third) @ matrix.T).reshape(first, second, len(matrix))
