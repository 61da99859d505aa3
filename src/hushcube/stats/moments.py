"""Streamed mean and covariance of spectra."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hushcube.cube import Array, Floats
from hushcube.stats.covariance import square
from hushcube.tiling.threads import in_threads

# Products are summed in float64 after each block, which also stays in the cache.
_BLOCK_SAMPLES = 500_000


@dataclass(frozen=True, eq=False)
class Moments:
    pixels: int
    mean: Floats
    # The covariance, centred and divided by ``pixels``; of few pixels, its root.
    scatter: Floats

    @property
    def covariance(self) -> Floats:
        return square(self.scatter)

    @classmethod
    def of(cls, spectra: Floats) -> "Moments":
        """From (pixels, bands)."""
        pixels, bands = spectra.shape
        if pixels < bands:
            mean = spectra.sum(axis=0, dtype=np.float64) / max(pixels, 1)
            root = spectra - mean
            root /= np.sqrt(max(pixels, 1))
            return cls(pixels, mean, root)
        step = max(_BLOCK_SAMPLES // bands, 4 * bands)
        probe = spectra[:: max(pixels // (4 * bands), 1)]
        origin = probe.mean(axis=0, dtype=np.float64)
        if pixels > 2 * step and _is_noisy(probe - origin):
            origin = origin.astype(np.float32)

        def sums(starts: Array) -> tuple[Floats, Floats]:
            total, products = np.zeros(bands), np.zeros((bands, bands))
            for start in starts:
                block = spectra[start : start + step] - origin
                total += np.ones(len(block), block.dtype) @ block
                products += block.T @ block
            return total, products

        # A fixed number of runs, so that the sums do not depend on the number of threads.
        starts = np.arange(0, pixels, step)
        runs = in_threads(sums, np.array_split(starts, min(len(starts), 4)))
        total, products = runs.pop()
        while runs:
            more = runs.pop()
            total, products = total + more[0], np.add(products, more[1], out=products)
        shift = total / pixels
        products /= pixels
        products -= np.outer(shift, shift)
        return cls(pixels, origin + shift, products)

    @classmethod
    def pooled(cls, parts: Iterable["Moments"]) -> "Moments":
        remaining = iter(parts)
        total = next(remaining)
        for part in remaining:
            if not (part.pixels and total.pixels):
                total = total if total.pixels else part
                continue
            pixels = total.pixels + part.pixels
            share, gap = part.pixels / pixels, part.mean - total.mean
            if len(total.scatter) + len(part.scatter) + 1 < len(gap):
                earlier = np.sqrt(1 - share) * np.vstack([total.scatter, np.sqrt(share) * gap])
                scatter = np.vstack([earlier, np.sqrt(share) * part.scatter])
            else:
                scatter = (1 - share) * (total.covariance + share * np.outer(gap, gap))
                scatter += share * part.covariance
            total = cls(pixels, total.mean + share * gap, scatter)
        return total


def _is_noisy(centred: Floats) -> bool:
    """Whether float32 products, twice as fast, still resolve what each band has of its own."""
    products = centred.T @ centred
    try:
        own = np.diag(np.linalg.cholesky(products)) ** 2
    except np.linalg.LinAlgError:
        return False
    return bool((own > 2e-3 * np.diag(products)).all())


def neighbour_correlation(images: Iterable[Floats], lag: int = 1) -> Floats:
    """Of zero-mean (rows, cols, n) images, down and across, as (2, n)."""
    sums: Floats = np.zeros((3, 1))
    for values in images:
        pairs = (values, values), (values[lag:], values[:-lag]), (values[:, lag:], values[:, :-lag])
        sums = sums + [np.einsum("ijk,ijk->k", *pair) for pair in pairs]
    return np.asarray(sums[1:] / (sums[0] + 1e-60))
