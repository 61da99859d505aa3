import numpy as np
import pytest
from scipy import ndimage

from hushcube.faults.stripes.calm import Cells, fit_calm


def literal_fit(count, steps, within, lever, bins):
    """The same regression with each cell's matrix written out and inverted by LAPACK."""
    steps, within, lever = (
        np.moveaxis(part, -1, 1).astype(float) for part in (steps, within, lever)
    )
    count, weights = count[..., None, None], np.eye(steps.shape[2])
    for _ in range(5):
        weighed = count * lever.swapaxes(2, 3) @ weights
        fit = np.linalg.solve((weighed @ lever).sum(0), (weighed @ steps[..., None]).sum(0))
        errors = steps[..., None] - lever @ fit
        own = count * errors * errors.swapaxes(2, 3) + within
        ground = ndimage.uniform_filter1d(own, 7 * bins, axis=1)
        ridge = 1 + 0.1 * np.trace(ground, axis1=2, axis2=3)[..., None, None]
        weights = np.linalg.inv(ground + ridge * np.eye(steps.shape[2]))
    return fit[..., 0]


@pytest.mark.parametrize(("size", "terms", "bins"), [(1, 1, 1), (6, 1, 1), (4, 3, 4)])
def test_the_fit_is_the_literal_one_and_shuns_rough_ground(size, terms, bins):
    rng = np.random.default_rng(size)
    lever = rng.normal(size=(32, size, terms, 60)).astype(np.float32)
    planted = rng.normal(size=(60, terms))
    roughness = np.where(np.arange(32) % 2, 30, 0.1)[:, None, None]
    steps = np.einsum("cknl,ln->ckl", lever, planted) + roughness * rng.normal(size=(32, size, 60))
    within = np.eye(size)[..., None] * roughness[..., None] ** 2 * np.ones(60)
    cells = Cells(*(part.astype(np.float32) for part in (np.full((32, 60), 4), steps, within)))
    fit, _ = fit_calm(cells, lever, bins)
    np.testing.assert_allclose(fit, literal_fit(*cells, lever, bins), atol=2e-3)
    assert np.std(fit - planted) < 0.1
