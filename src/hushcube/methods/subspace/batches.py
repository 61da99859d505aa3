"""The kernels take 16 components at a time."""

import numpy as np

from hushcube.cube import Array
from hushcube.methods.subspace.lanes import WIDTH

# The leading components, which show where the edges are. They join every later batch.
GUIDES = 3


def batches(count: int) -> list[tuple[Array, int]]:
    """The components of each batch, and how many of the first are there only as guides."""
    step = WIDTH - GUIDES
    later = [
        np.r_[:GUIDES, start : min(start + step, count)] for start in range(WIDTH, count, step)
    ]
    return [(np.arange(min(count, WIDTH)), 0), *((members, GUIDES) for members in later)]
