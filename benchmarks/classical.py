"""The classical methods beside their peers: time, and MPSNR at sigma 0.1, on the same cubes.

Our times are those of ``hushcube.denoise``, survey included. Name methods to run only those.
"""

import sys
import warnings

import numpy as np
import tensorly
from common import best_time
from mosaics import mosaic
from peers import spectral_mnf
from skimage.restoration import denoise_nl_means
from suites import mpsnr
from tensorly.decomposition import parafac, tucker

import hushcube as hc
from hushcube.samples import indian_pines

SIGMA = 0.1


def tensorly_cp(tensor, rank):
    # Its default start, from singular vectors, takes longer than all the sweeps.
    fit = parafac(tensor, rank, n_iter_max=50, init="random", random_state=0)
    return tensorly.cp_to_tensor(fit)


def tensorly_pca_cp(noisy, ranks):
    spectra = noisy.reshape(-1, noisy.shape[2])
    mean = spectra.mean(axis=0)
    centred = spectra - mean
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    groups = np.split((centred @ axes).reshape(noisy.shape), [3], axis=2)
    fits = [tensorly_cp(group.copy(), rank) for group, rank in zip(groups, ranks, strict=True)]
    return (np.concatenate(fits, axis=2).reshape(spectra.shape) @ axes.T + mean).reshape(
        noisy.shape
    )


def tensorly_tucker(noisy, ranks):
    return tensorly.tucker_to_tensor(tucker(noisy, ranks, n_iter_max=50, random_state=0))


def skimage_nl_means(noisy):
    # One filtering at the larger of the two block sizes, where anlm3d makes both.
    return denoise_nl_means(noisy, patch_size=5, patch_distance=3, h=0.6 * SIGMA, sigma=SIGMA)


def mirrored_pines(rows, cols, bands):
    cube = indian_pines().data[..., :bands].astype(np.float32)
    cube = (cube - cube.min(axis=(0, 1))) / np.ptp(cube, axis=(0, 1))
    return np.pad(cube, ((0, rows - len(cube)), (0, cols - cube.shape[1]), (0, 0)), "symmetric")


# Method, scene, shape, its options (the peer takes the same values), peer, the peer's repeats.
RACES = (
    ("pca-cp", mirrored_pines, (256, 256, 191), {"ranks": (240, 22)}, tensorly_pca_cp, 2),
    ("pca-cp", mosaic, (256, 256, 191), {"ranks": (240, 22)}, tensorly_pca_cp, 2),
    ("tucker", mosaic, (145, 145, 191), {"ranks": (100, 100, 8)}, tensorly_tucker, 2),
    ("parafac", mosaic, (145, 145, 191), {"rank": 100}, tensorly_cp, 1),
    ("mnf", mosaic, (100, 100, 191), {}, spectral_mnf, 3),
    ("mnf", mosaic, (256, 256, 191), {}, spectral_mnf, 3),
    ("mnf", mosaic, (800, 800, 191), {}, spectral_mnf, 2),
    ("anlm3d", mosaic, (100, 100, 100), {}, skimage_nl_means, 1),
)


def race(method, scene, shape, options, peer, repeats):
    clean = scene(*shape)
    noisy = clean + SIGMA * np.random.default_rng(0).standard_normal(shape, np.float32)
    ours, result = best_time(lambda: hc.denoise(noisy, method, **options))
    theirs, expected = best_time(lambda: peer(noisy, **options), repeats)
    print(
        f"{method:8} {scene.__name__:14} {shape!s:16} "
        f"ours {ours:6.3f} s {mpsnr(result, clean):.2f} dB, "
        f"peer {theirs:6.3f} s {mpsnr(expected, clean):.2f} dB: {theirs / ours:.1f} times faster",
        flush=True,
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="tensorly")
    for row in RACES:
        if len(sys.argv) == 1 or row[0] in sys.argv[1:]:
            race(*row)
