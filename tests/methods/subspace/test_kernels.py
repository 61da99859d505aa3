import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushcube.methods.subspace.algebra import gram, invert, leading_axes
from hushcube.methods.subspace.groups import GroupPass, filter_groups
from hushcube.methods.subspace.matching import REACH, find_groups
from hushcube.methods.subspace.scales import DETAIL_NOISE, double, halve


def test_invert_equals_lapack():
    factors = np.random.default_rng(0).normal(size=(3, 16, 30))
    matrices = (factors @ factors.swapaxes(1, 2)).astype(np.float32)
    inverses = matrices.ravel().copy()
    invert(inverses, 3, np.eye(16, dtype=np.float32).ravel())
    np.testing.assert_allclose(inverses.reshape(3, 16, 16), np.linalg.inv(matrices), atol=1e-5)


@pytest.mark.parametrize("rows", [1, 6, 16])
def test_gram_equals_a_matrix_product(rows):
    vectors, out = np.zeros((16, 5 * 16), np.float32), np.zeros((16, 16), np.float32)
    vectors[:rows] = np.random.default_rng(rows).normal(size=(rows, 5 * 16))
    gram(out.ravel(), 0, vectors.ravel(), rows, 5 * 16, 3)
    np.testing.assert_allclose(out, vectors[:, :48] @ vectors[:, :48].T, atol=1e-4)


@pytest.mark.parametrize("size", [1, 5, 16])
def test_leading_axes_find_planted_ones_down_to_the_floor(size):
    planted = np.linalg.qr(np.random.default_rng(size).normal(size=(size, size)))[0]
    variances = 1000 * 0.1 ** np.arange(size)
    matrix = np.zeros((16, 16), np.float32)
    matrix[:size, :size] = (planted * variances) @ planted.T
    axes, values = np.zeros((2, 256), np.float32)
    kept = leading_axes(matrix.ravel(), size, 0.5, axes, values)
    assert kept == min(size, 4)
    np.testing.assert_allclose(values[:kept], variances[:kept], rtol=1e-3)
    overlap = axes.reshape(16, 16)[:kept, :size] @ planted[:, :kept]
    np.testing.assert_allclose(np.abs(overlap), np.eye(kept), atol=1e-3)


def test_a_group_is_the_nearest_patches_of_a_literal_search():
    guide = 10 * np.random.default_rng(0).normal(size=(2, 40, 50)).astype(np.float32)
    top, left = 20, 3
    places, weights = find_groups(guide, np.array([top]), np.array([left]), 12)
    own = guide[:, top : top + 4, left : left + 4]
    distances = {
        row * 50 + col: np.sum((guide[:, row : row + 4, col : col + 4] - own) ** 2)
        for row in range(top - REACH, top + REACH + 1)
        for col in range(left + 16)
    }
    assert sorted(places[0]) == sorted(sorted(distances, key=distances.get)[:12])
    assert (weights > 0).all()


@given(
    st.integers(4, 40),
    st.integers(4, 40),
    st.integers(1, 16),
    st.sampled_from([0, 1, 1e6]),
    st.sampled_from([3, 8]),
)
def test_a_flat_pilot_gives_a_flat_result_at_any_size(rows, cols, depth, level, step):
    pilot = np.full((depth, rows, cols), level, np.float32)
    noisy = pilot + np.random.default_rng(0).normal(size=pilot.shape).astype(np.float32)
    result = filter_groups(noisy, pilot, GroupPass(size=16, step=step, noise=1.0))
    np.testing.assert_allclose(result, pilot, rtol=1e-5, atol=1e-5)


def test_scales_keep_a_constant_and_the_level_of_white_noise():
    flat = np.ones((1, 9, 14), np.float32)
    np.testing.assert_allclose(double(halve(flat), flat.shape), flat, rtol=1e-6)
    noise = np.random.default_rng(0).normal(size=(4, 200, 200)).astype(np.float32)
    assert halve(noise).std() == pytest.approx(1, abs=0.05)
    assert (noise - double(halve(noise), noise.shape)).var() == pytest.approx(
        DETAIL_NOISE, abs=0.05
    )
