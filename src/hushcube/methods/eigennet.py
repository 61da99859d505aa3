"""``eigennet``: the shipped network, on the scene's eigen-images."""

from functools import partial
from pathlib import Path

from hushcube.methods.eigennet_runtime import clean_eigenimages, load_network
from hushcube.methods.subspace.plan import Cleaner, SubspacePlan, basis_of
from hushcube.stats.statistics import Statistics

# What the network's activations take for each pixel of a tile.
NETWORK_BYTES = 2500


def plan(
    statistics: Statistics, *, weights: Path | None = None, device: str = "cpu"
) -> SubspacePlan:
    """Clean the scene's eigen-images with a network that serves any sensor.

    Args:
        weights: A run folder or checkpoint from hushcube train --network eigennet, in place of
            the shipped network.
        device: Where the network runs: cpu, cuda or cuda:N.
    """
    clean = network_cleaner(weights, device)
    return SubspacePlan.of(statistics, basis_of(statistics), clean, NETWORK_BYTES)


def network_cleaner(weights: Path | None, device: str) -> Cleaner:
    # An absolute path, because a cluster's workers start in other folders.
    weights = None if weights is None else weights.expanduser().resolve()
    load_network(weights, device)
    return partial(clean_eigenimages, weights=weights, device=device)
