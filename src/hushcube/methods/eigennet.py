"""``eigennet``: the shipped network, which refines a pilot of the scene's eigen-images."""

from functools import partial
from pathlib import Path

from hushcube.cube import Floats
from hushcube.methods.contract import Plan
from hushcube.methods.eigennet_runtime import load_network, refine_eigenimages
from hushcube.methods.nonlocal_filter import DENSE_LIGHT, LIGHT, THOROUGH, Passes, clean_nonlocally
from hushcube.methods.subspace.basis import Basis
from hushcube.methods.subspace.plan import SubspacePlan, basis_of, repays_effort
from hushcube.stats.statistics import Statistics

# What the network's activations take for each pixel of a tile.
_NETWORK_BYTES = 2750
# The share of the filter's squared error that the network leaves, on validation scenes.
_ERROR_LEFT = 0.95


class _NetworkPlan(SubspacePlan):
    def error_variance(self, tile: Floats, sigma: Floats) -> Floats:
        return super().error_variance(tile, sigma) * (1 if self.basis is None else _ERROR_LEFT)


def plan(statistics: Statistics, *, weights: Path | None = None, device: str = "cpu") -> Plan:
    """Filter the scene's eigen-images lightly, then with a network that serves any sensor.

    Args:
        weights: A run folder or checkpoint from hushcube train --network eigennet, in place of
            the shipped network.
        device: Where the network runs: cpu, cuda or cuda:N.
    """
    return network_plan(statistics, basis_of(statistics), weights, device, thorough=False)


def network_plan(
    statistics: Statistics,
    basis: Basis | None,
    weights: Path | None,
    device: str,
    *,
    thorough: bool,
) -> SubspacePlan:
    # An absolute path, because a cluster's workers start in other folders.
    weights = None if weights is None else weights.expanduser().resolve()
    load_network(weights, device)
    light = DENSE_LIGHT if repays_effort(statistics, basis) else LIGHT
    passes, name = (THOROUGH, "thorough") if thorough else (light, "light")
    clean = partial(_refine, passes, weights, device)
    return _NetworkPlan.of(statistics, basis, clean, f"{name}+network", _NETWORK_BYTES)


def _refine(passes: Passes, weights: Path | None, device: str, images: Floats) -> Floats:
    pilot = clean_nonlocally(images, passes)
    return refine_eigenimages(images, pilot, weights=weights, device=device)
