from itertools import product

import numpy as np
import pytest
from scipy.ndimage import uniform_filter

import hushcube as hc
from hushcube.estimation import estimate
from hushcube.methods import anlm3d_filter
from hushcube.methods.anlm3d import HIGH_PASS, LOW_PASS, mix_subbands, plan


def noisy_ramp(shape):
    ramp = np.indices(shape).sum(axis=0) * 0.2 + 10
    return (ramp + np.random.default_rng(0).normal(size=shape)).astype(np.float32)


def literal(volume, search, radius):
    """One filtering, block by block, as the paper describes it."""
    mean = uniform_filter(volume, 3)
    variance = (uniform_filter(volume**2, 3) - mean**2) * 27 / 26
    usable, peak = (volume > 0) & (mean > 1e-5) & (variance > 1e-5), volume.max()
    values, detail = (np.pad(array, radius, "symmetric") for array in (volume, volume - mean))
    total, count = np.zeros_like(values), np.zeros_like(values)

    def block(voxel):
        return tuple(slice(place, place + 2 * radius + 1) for place in voxel)

    def alike(i, j):
        ratios = mean[i] / mean[j], (peak - mean[i]) / (peak - mean[j])
        return any(0.95 < r < 1 / 0.95 for r in ratios) and 0.5 < variance[i] / variance[j] < 2

    for i in product(*(range(0, size, 2) for size in volume.shape)):
        near = (
            range(max(p - search, 0), min(p + search + 1, n))
            for p, n in zip(i, volume.shape, strict=True)
        )
        kept = [j for j in product(*near) if j != i and usable[i] and usable[j] and alike(i, j)]
        scale = min((np.mean((detail[block(i)] - detail[block(j)]) ** 2) for j in kept), default=1)
        distances = [np.mean((values[block(i)] - values[block(j)]) ** 2) for j in kept]
        weights = [np.exp(-d / scale) * (d <= 3 * scale) for d in distances]
        weights.append(max(weights, default=0) or 1)
        total[block(i)] += np.average([values[block(j)] for j in [*kept, i]], 0, weights)
        count[block(i)] += 1
    inner = (slice(radius, -radius),) * 3
    return total[inner] / count[inner]


@pytest.mark.parametrize(("shape", "search"), [((7, 20, 5), 2), ((6, 5, 8), 3), ((2, 1, 9), 2)])
def test_the_kernels_are_the_literal_version(shape, search, monkeypatch):
    # Small parts, so that their joins are compared too.
    monkeypatch.setattr(anlm3d_filter, "_PART_ROWS", 4)
    monkeypatch.setattr(anlm3d_filter, "_ROW_SAMPLES", 1)
    volume = noisy_ramp(shape)
    volume -= volume.min()
    results = anlm3d_filter.filter_volume(volume, float(volume.max()), search, (1, 2))
    for result, radius in zip(results, (1, 2), strict=True):
        np.testing.assert_allclose(result, literal(volume.astype(float), search, radius), atol=1e-4)


@pytest.mark.parametrize("fine_axes", list(product((False, True), repeat=3)))
def test_detail_along_two_or_three_axes_comes_from_the_large_blocks(fine_axes):
    lines = [(-1.0) ** np.arange(20) if fine else np.ones(20) for fine in fine_axes]
    pattern = np.einsum("i,j,k->ijk", *lines)
    mixed = mix_subbands(np.zeros_like(pattern), pattern.copy())
    middle = (slice(8, 12),) * 3
    np.testing.assert_allclose(mixed[middle], pattern[middle] * (sum(fine_axes) >= 2), atol=1e-6)


def test_the_wavelet_filters_are_orthonormal():
    filters = np.array([LOW_PASS, HIGH_PASS])
    assert filters @ filters.T == pytest.approx(np.eye(2), abs=1e-9)


@pytest.mark.parametrize("options", [{}, {"search": 1, "blocks": (2, 3)}])
def test_the_halo_holds_all_that_a_pixel_depends_on(options):
    noisy = noisy_ramp((60, 6, 6))
    filter_tile = plan(estimate(hc.Cube(noisy)).statistics, **options)
    halo = filter_tile.footprint().halo
    part = filter_tile(noisy[28 - halo : 32 + halo])[halo:-halo]
    np.testing.assert_allclose(part, filter_tile(noisy)[28:32], atol=2e-5)
