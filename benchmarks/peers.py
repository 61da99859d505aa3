"""Other libraries doing the same jobs, on (rows, cols, bands) arrays."""

import numpy as np
import rasterio
import scipy.io
import spectral
from skimage.metrics import peak_signal_noise_ratio, structural_similarity


def spectral_mnf(noisy, **cut):
    transform = spectral.mnf(spectral.calc_stats(noisy), spectral.noise_from_diffs(noisy))
    return transform.denoise(noisy, **(cut or {"snr": 1}))


def skimage_mpsnr(estimate, reference):
    peak, bands = float(reference.max()), range(reference.shape[2])
    pairs = ((reference[..., band], estimate[..., band]) for band in bands)
    return np.mean([peak_signal_noise_ratio(*pair, data_range=peak) for pair in pairs])


def skimage_mssim(estimate, reference, peak=None):
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    peak = peak or float(reference.max())
    return structural_similarity(estimate, reference, data_range=peak, **options)


def read_hdr(path):
    image = spectral.open_image(path)
    return np.ascontiguousarray(image.load(dtype=image.dtype))


def write_hdr(cube):
    spectral.envi.save_image("peer.hdr", cube, interleave="bsq", force=True)


def read_tif(path):
    with rasterio.open(path) as image:
        return np.ascontiguousarray(np.moveaxis(image.read(), 0, -1))


def write_tif(cube):
    rows, cols, bands = cube.shape
    with rasterio.open("peer.tif", "w", "GTiff", cols, rows, bands, dtype=cube.dtype) as image:
        image.write(np.moveaxis(cube, -1, 0))


def read_mat(path):
    arrays = scipy.io.loadmat(path).values()
    return np.ascontiguousarray(next(array for array in arrays if np.ndim(array) == 3))


def write_mat(cube):
    scipy.io.savemat("peer.mat", {"cube": cube})
