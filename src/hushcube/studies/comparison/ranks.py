"""How the PSNR of PCA-TensorDecomp depends on its two CP ranks."""

import numpy as np

from hushcube.cube import Floats
from hushcube.methods.pca_cp import PAPER_COMPONENTS
from hushcube.stats.moments import Moments
from hushcube.tensor.cp import cp, exact_rank
from hushcube.tensor.pca import mode_product, principal_axes

PRINCIPAL_RANKS = (10, 20, 40, 80, 130, 180, 240)
MINOR_RANKS = (1, 4, 10, 22, 40, 80)


def rank_surface(noisy: Floats, clean: Floats) -> Floats:
    """The MPSNR at (principal rank, minor rank). The groups are independent: one fit a rank."""
    valid = ~np.isnan(clean)
    counts = valid.sum((0, 1))
    mean = (np.nansum(noisy, (0, 1), float) / np.maximum(counts, 1)).astype(np.float32)
    centred = np.where(valid, noisy - mean, 0)
    axes = principal_axes(Moments.of(centred.reshape(-1, len(mean))).covariance)[1]
    principal, minor = np.hsplit(axes.astype(np.float32), [PAPER_COMPONENTS])
    firsts = _fits(centred, principal, PRINCIPAL_RANKS)
    surface = np.empty((len(PRINCIPAL_RANKS), len(MINOR_RANKS)))
    for column, rank in enumerate(MINOR_RANKS):
        rest = mode_product(_fits(centred, minor, (rank,))[0], minor, 2) + mean - clean
        for row, first in enumerate(firsts):
            error = np.where(valid, mode_product(first, principal, 2) + rest, 0)
            squares = np.einsum("ijb,ijb->ib", error, error).sum(0, float)
            squared = np.maximum(squares[counts > 0] / counts[counts > 0], 1e-30)
            surface[row, column] = -10 * np.log10(squared).mean()
    return surface


def _fits(centred: Floats, axes: Floats, ranks: tuple[int, ...]) -> list[Floats]:
    group = mode_product(centred, axes.T, 2)
    return [cp(group, rank).tensor() if rank < exact_rank(group.shape) else group for rank in ranks]
