"""A filter's error, from its response to a small random perturbation.

For a filter near the posterior mean, the posterior variance is the noise's variance times the
filter's derivative (Tweedie's formula), and a random probe measures that (Ramani et al. 2008).
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from hushcube.cube import Floats

_PERTURBATION = np.float32(0.2)
# The Gaussian window, in pixels, over which one probe's responses are averaged.
_WINDOW = 2.0


def probed_variance(clean: Callable[[Floats], Floats], images: Floats) -> Floats:
    """For (n, rows, cols) images whose noise has a standard deviation of 1."""
    probe = np.random.default_rng(0).standard_normal(images.shape, np.float32)
    response = (clean(images + _PERTURBATION * probe) - clean(images.copy())) / _PERTURBATION
    # The squared response is steady from pixel to pixel, and the product with the probe is true.
    squares = response**2
    power = squares.mean(axis=(1, 2), keepdims=True) + 1e-12
    ratio = np.clip(np.mean(response * probe, axis=(1, 2), keepdims=True) / power, 0.1, 4)
    variance: Floats = ndimage.gaussian_filter(squares, (0, _WINDOW, _WINDOW)) * ratio
    return variance
