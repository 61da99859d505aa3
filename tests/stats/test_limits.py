import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hushcube.stats.limits import quantile


@given(st.integers(1, 9), st.floats(0, 1), st.sampled_from([0, 1, None]))
def test_quantile_is_numpys_and_leaves_its_input_alone(rows, share, axis):
    values = np.random.default_rng(rows).normal(size=(rows, 4))
    before = values.copy()
    np.testing.assert_allclose(
        quantile(values, share, axis), np.quantile(values, share, axis), atol=1e-12
    )
    assert (values == before).all()
