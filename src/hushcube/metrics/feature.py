"""The feature similarity index of Zhang, Zhang, Mou and Zhang (2011), in its greyscale form."""

import math
import tempfile
import threading
from typing import IO

import numpy as np
from scipy import fft, ndimage

from hushcube.cube import Flags, Floats
from hushcube.metrics.pair import BLOCK_SAMPLES, Pair
from hushcube.tiling.threads import in_threads
from hushcube.tiling.windows import Window, even_size, spans

# A reduced band with more pixels than this, as of a long flight line, is scored in runs of rows.
MOST_PIXELS = 400_000
_SCALES = _ORIENTATIONS = 4


def band_fsim(pair: Pair, peak: float) -> Floats:
    """Each band's index; NaN for a band without valid samples."""
    bands = pair.shape[2]
    # The index needs whole bands and files are read by rows, so the reduced bands wait on disk.
    with tempfile.TemporaryFile() as file:
        store = _ReducedBands(file, pair, 255 / peak)
        rows, cols = store.shape
        sums = np.zeros((4, bands))
        for run in spans(rows, even_size(rows, max(MOST_PIXELS // cols, 1))):
            sums += _run_sums(store, run.start, run.stop - run.start, bands)
    weighted, weight, plain, count = sums
    # A flat band has no features to weigh by.
    total, norm = np.where(weight > 0, [weighted, weight], [plain, count])
    return np.asarray(total / np.where(norm > 0, norm, np.nan))


class _ReducedBands:
    """Both cubes averaged down to about 256 pixels a side, stored band after band."""

    def __init__(self, file: IO[bytes], pair: Pair, scale: float) -> None:
        rows, cols, bands = pair.shape
        factor = max(int(min(rows, cols) / 256 + 0.5), 1)
        self.shape = math.ceil(rows / factor), math.ceil(cols / factor)
        self._file, self._lock = file, threading.Lock()
        lead = (factor - 1) // 2
        step = max(BLOCK_SAMPLES // (cols * bands * factor), 1)
        for run in spans(self.shape[0], step):
            top, height = run.start, run.stop - run.start
            first = top * factor - lead
            window = Window(max(first, 0), min(first + height * factor, rows), 0, cols)
            corner, shape = (window.top - first, lead), (height, self.shape[1])
            reduced = [_reduce(block * scale, factor, corner, shape) for block in pair.read(window)]
            planes = np.stack(reduced, -1).transpose(2, 0, 1, 3).astype(np.float32, order="C")
            for band, plane in enumerate(planes):
                self._seek(band, top)
                file.write(plane.tobytes())

    def _seek(self, band: int, top: int) -> None:
        self._file.seek(8 * (band * self.shape[0] + top) * self.shape[1])

    def read(self, band: int, top: int, height: int) -> Floats:
        """Rows of the estimate and the reference, as (2, height, cols)."""
        with self._lock:
            self._seek(band, top)
            stored = self._file.read(8 * height * self.shape[1])
        return np.frombuffer(stored, np.float32).reshape(height, -1, 2).transpose(2, 0, 1).copy()


def _reduce(block: Floats, factor: int, corner: tuple[int, int], shape: tuple[int, int]) -> Floats:
    """Means of the valid samples in squares, with the block at ``corner`` in a field of zeros."""
    if factor == 1:
        return block
    padded = np.zeros((shape[0] * factor, shape[1] * factor, block.shape[2]), block.dtype)
    inner = padded[corner[0] :, corner[1] :][: block.shape[0], : block.shape[1]]
    inner[:] = block[:, : inner.shape[1]]
    missing = np.isnan(padded)
    padded[missing] = 0
    squares = (shape[0], factor, shape[1], factor, -1)
    count = factor**2 - missing.reshape(squares).sum((1, 3), np.float32)
    return np.asarray(padded.reshape(squares).sum((1, 3)) / np.where(count, count, np.nan))


def _run_sums(store: _ReducedBands, top: int, height: int, bands: int) -> Floats:
    congruency = _PhaseCongruency(height, store.shape[1])

    def sums(band: int) -> tuple[float, float, float, float]:
        images = store.read(band, top, height)
        valid = ~np.isnan(images[0])
        if not valid.any():
            return 0, 0, 0, 0
        if not valid.all():
            # The nearest valid value, so that the rim of a hole is no feature.
            nearest = ndimage.distance_transform_edt(
                ~valid, return_distances=False, return_indices=True
            )
            images = images[:, nearest[0], nearest[1]]
        phases = [congruency(image, valid) for image in images]
        slopes = [_gradient(image) for image in images]
        similarity = (_likeness(phases, 0.85) * _likeness(slopes, 160))[valid].astype(np.float64)
        weight = np.maximum(phases[0], phases[1])[valid].astype(np.float64)
        return (similarity * weight).sum(), weight.sum(), similarity.sum(), len(weight)

    return np.array(in_threads(sums, range(bands))).T


def _likeness(maps: list[Floats], constant: float) -> Floats:
    first, second = maps
    return np.asarray((2 * first * second + constant) / (first**2 + second**2 + constant))


def _gradient(image: Floats) -> Floats:
    """The magnitude of Scharr's gradient, with zeros around the image."""
    padded = np.pad(image, 1)
    across, down = padded[:, 2:] - padded[:, :-2], padded[2:] - padded[:-2]
    across = 3 * (across[2:] + across[:-2]) + 10 * across[1:-1]
    down = 3 * (down[:, 2:] + down[:, :-2]) + 10 * down[:, 1:-1]
    return np.asarray(np.sqrt(across**2 + down**2) / 16)


def _frequencies(length: int) -> Floats:
    return np.asarray(fft.fftfreq(length, 1 / length) / max(length - length % 2, 1))


class _PhaseCongruency:
    """Kovesi's measure, from a bank of log-Gabor filters for images of one size."""

    def __init__(self, rows: int, cols: int) -> None:
        u, v = _frequencies(cols)[None], _frequencies(rows)[:, None]
        radius, angle = np.hypot(u, v), np.arctan2(-v, u)
        radius[0, 0] = 1
        wavelengths = 6 * 2.0 ** np.arange(_SCALES)[:, None, None]
        radial = np.exp(-(np.log(radius * wavelengths) ** 2) / (2 * math.log(0.55) ** 2))
        radial /= 1 + (radius / 0.45) ** 30
        radial[:, 0, 0] = 0
        self._banks: list[tuple[Floats, float]] = []
        for orientation in range(_ORIENTATIONS):
            turn = (angle - orientation * np.pi / _ORIENTATIONS + np.pi) % (2 * np.pi) - np.pi
            filters = radial * np.exp(-(turn**2) / (2 * (np.pi / 4.8) ** 2))
            # Products of the far tails would be subnormal in float32, which is slow.
            filters[filters < 1e-12] = 0
            energy = rows * cols * np.sum(fft.ifft2(filters.sum(0)).real ** 2)
            spread = math.sqrt(energy / (math.log(2) * np.sum(filters[0] ** 2) + 1e-30))
            rayleigh = (math.sqrt(np.pi / 2) + 2 * math.sqrt(2 - np.pi / 2)) / 1.7
            self._banks.append((filters.astype(np.float32), spread * rayleigh))

    def __call__(self, image: Floats, valid: Flags) -> Floats:
        # No filter passes the mean, and taking a value off leaves a flat image exactly zero.
        spectrum = fft.fft2(image - image[0, 0])
        energy, amplitude = np.zeros((2, *image.shape), np.float32)
        for filters, threshold_per_noise in self._banks:
            responses = fft.ifft2(filters * spectrum, overwrite_x=True)
            sizes = np.abs(responses)
            amplitude += sizes.sum(0)
            mean_phase = responses.sum(0).conj()
            mean_phase *= 1 / (np.abs(mean_phase) + 1e-4)
            responses *= mean_phase
            agreement = (responses.real - np.abs(responses.imag)).sum(0)
            noise = math.sqrt(_median(sizes[0][valid] ** 2))
            energy += np.maximum(agreement - noise * threshold_per_noise, 0)
        return np.asarray(energy / np.maximum(amplitude, 1e-30))


def _median(values: Floats) -> float:
    # One vectorised sort is several times faster than np.median's two selections.
    values.sort()
    return float(values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2
