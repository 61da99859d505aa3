import numpy as np
import pytest
import tensorly
from hypothesis import given
from hypothesis import strategies as st
from tensorly.decomposition import parafac

from hushcube.tensor.cp import Factors, als, cp, singular_start
from hushcube.tensor.shrunk_cp import shrunk_cp


def planted(shape, rank, seed=0):
    rng = np.random.default_rng(seed)
    factors = Factors(*(rng.normal(size=(size, rank)) for size in shape))
    return factors, np.einsum("ir,jr,kr->ijk", *factors)


def with_noise(tensor):
    return (tensor + np.random.default_rng(9).normal(size=tensor.shape)).astype(np.float32)


def test_the_sweeps_before_the_momentum_are_tensorlys_from_the_same_start():
    tensor = np.random.default_rng(1).normal(size=(9, 8, 7))
    start, _ = planted(tensor.shape, 4)
    init = tensorly.cp_tensor.CPTensor((np.ones(4), [factor.copy() for factor in start]))
    expected = tensorly.cp_to_tensor(parafac(tensor, 4, n_iter_max=3, init=init, tol=0))
    assert als(tensor, start, 3, 0).tensor() == pytest.approx(expected, abs=1e-4)


def test_momentum_fits_as_closely_as_twice_as_many_of_tensorlys_sweeps():
    tensor = with_noise(planted((40, 40, 3), 60)[1]).astype(float)
    start = singular_start(tensor, 40, np.random.default_rng(0))
    init = tensorly.cp_tensor.CPTensor((np.ones(40), [factor + 1e-9 for factor in start]))
    plain = tensorly.cp_to_tensor(parafac(tensor, 40, n_iter_max=40, init=init, tol=0))
    assert np.linalg.norm(als(tensor, start, 20, 0).tensor() - tensor) < np.linalg.norm(
        plain - tensor
    )


@pytest.mark.parametrize(
    ("shape", "rank"),
    [((20, 15, 10), 4), ((20, 15, 3), 6), ((20, 15, 90), 4), ((30, 28, 90), 20), ((3, 40, 5), 3)],
    ids=["plain", "rank above a mode", "compressed", "compressed, high rank", "one long mode"],
)
def test_a_planted_tensor_comes_back(shape, rank):
    _, tensor = planted(shape, rank)
    fit = cp(tensor.astype(np.float32), rank, max_iter=300).tensor()
    assert np.linalg.norm(fit - tensor) < 2e-3 * np.linalg.norm(tensor)


def test_compression_leaves_the_error_that_the_parameters_imply():
    _, tensor = planted((30, 30, 120), 5)
    error = np.sum((cp(with_noise(tensor), 5).tensor() - tensor) ** 2)
    assert error == pytest.approx(5 * (30 + 30 + 120 - 2), rel=0.15)


@given(st.tuples(*[st.integers(1, 6)] * 3), st.integers(1, 9))
def test_the_error_never_rises_with_more_sweeps(shape, rank):
    tensor = with_noise(np.zeros(shape))
    errors = [np.linalg.norm(cp(tensor, rank, sweeps, 0).tensor() - tensor) for sweeps in (1, 2, 8)]
    assert np.diff([np.linalg.norm(tensor), *errors]).max() < 1e-2


def test_a_tensor_of_zeros_stays_zero():
    zeros = np.zeros((6, 5, 40), np.float32)
    assert not cp(zeros[..., :20], 7).tensor().any()
    assert not shrunk_cp(zeros, 10, 5).tensor().any()


def test_shrunk_cp_nears_the_fit_that_knows_the_rank():
    _, tensor = planted((60, 50, 4), 8)
    noisy = with_noise(tensor)
    terms = shrunk_cp(noisy, 100, 40)
    assert terms.rank > 8
    known, excessive = (np.mean((cp(noisy, r).tensor() - tensor) ** 2) for r in (8, terms.rank))
    assert np.mean((terms.tensor() - tensor) ** 2) < min(2 * known, excessive / 2)


def test_shrunk_cp_finds_next_to_nothing_in_noise():
    assert np.mean(shrunk_cp(with_noise(np.zeros((60, 50, 4))), 100, 12).tensor() ** 2) < 0.02


def test_shrunk_cp_keeps_to_its_limit_with_the_strongest_terms():
    tensor = np.zeros((8, 8, 2), np.float32)
    tensor[0, 0, 0], tensor[1, 1, 1], tensor[2, 2, 0] = 900, 600, 300
    terms = shrunk_cp(tensor, 2, 5)
    tensor[2, 2, 0] = 0
    assert terms.rank == 2
    assert terms.tensor() == pytest.approx(tensor, abs=0.5)
