import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hushcube.learn.eigennet import filters


def random(*shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


@given(st.integers(0, 1000), st.integers(1, 12))
def test_noise_projector_is_a_smooth_step_of_the_eigenvalues(seed, size):
    rng = np.random.default_rng(seed)
    axes, _ = np.linalg.qr(rng.normal(size=(size, size)))
    variances = np.exp(rng.uniform(-2, 5, size))
    covariance = torch.tensor(axes * variances @ axes.T, dtype=torch.float32)
    share = 1 / (1 + variances / 2.5)
    expected = axes * (3 * share**2 - 2 * share**3) @ axes.T
    found = filters.noise_projector(covariance[None], 2.5)[0]
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("strength", [1e2, 1e4, 1e6])
def test_noise_projector_lets_no_strong_signal_through(strength):
    direction = torch.nn.functional.normalize(random(12), dim=0)
    covariance = strength**2 * torch.outer(direction, direction) + torch.eye(12)
    leak = filters.noise_projector(covariance[None], 2.4)[0] @ (strength * direction)
    assert leak.norm() < 0.01


def test_local_covariance_covers_three_by_three_cells():
    details = random(2, 3, 16, 20)
    block = details[1, :, 4:16, 8:20].reshape(3, -1)
    torch.testing.assert_close(filters.local_covariance(details, 4)[1, 2, 3], block @ block.T / 144)


def test_each_cell_is_transformed_by_its_own_matrix():
    images, matrices = random(1, 3, 4, 6), random(1, 2, 3, 3, 3, seed=1)
    found = filters.transformed(images, matrices, 2)
    torch.testing.assert_close(found[0, :, 3, 4], images[0, :, 3, 4] @ matrices[0, 1, 2])


def test_regression_recovers_a_planted_multiple_of_the_pattern():
    pattern = 100 * random(1, 1, 16, 16)
    signal = pattern * torch.tensor([0.5, -2.0]).view(1, 2, 1, 1)
    found = filters.regressed(
        signal + random(1, 2, 16, 16, seed=1), pattern, torch.ones(1, 2, 4, 4), 4
    )
    assert (found - signal).std() < 0.2


def test_distances_and_diffusion_by_hand():
    ramp = torch.arange(25.0).view(1, 1, 5, 5)
    images = torch.cat([ramp, 2 * ramp], 1)
    assert filters.distances(images, [(0, 1), (2, -2)])[0, :, 2, 2].tolist() == [5, 5 * 64]
    weights = torch.zeros(1, 8, 5, 5)
    weights[:, filters.NEIGHBOURS.index((1, 0))] = 0.5
    assert filters.diffusion(images, weights, 2)[0, :, 2, 2].tolist() == [5, 10]


@pytest.mark.parametrize("reach", [1, 2])
def test_diffusion_has_the_gradient_of_finite_differences(reach):
    images = random(1, 2, 3, 4, dtype=torch.float64).requires_grad_()
    weights = random(1, 8, 3, 4, seed=1, dtype=torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(filters.diffusion, (images, weights, reach))
