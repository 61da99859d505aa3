"""``auto``: the mean of ``nonlocal`` and ``eigennet``, whose errors differ enough to cancel."""

from functools import partial
from pathlib import Path

from hushcube.cube import Floats
from hushcube.methods.contract import Plan
from hushcube.methods.eigennet import NETWORK_BYTES, network_cleaner
from hushcube.methods.nonlocal_filter import LIGHT, THOROUGH, clean_nonlocally
from hushcube.methods.subspace.plan import Cleaner, SubspacePlan, basis_of, repays_effort
from hushcube.stats.statistics import Statistics

_NETWORK_SHARE = 0.5


def plan(statistics: Statistics, *, weights: Path | None = None, device: str = "cpu") -> Plan:
    """Clean the scene's eigen-images in the way that does best on validation scenes.

    Args:
        weights: A fine-tuned eigennet, in place of the shipped one.
        device: Where the network runs: cpu, cuda or cuda:N.
    """
    basis = basis_of(statistics)
    asked_for_network = weights is not None or device != "cpu"
    if not (asked_for_network or repays_effort(statistics, basis)):
        return SubspacePlan.of(statistics, basis, partial(clean_nonlocally, passes=LIGHT))
    return SubspacePlan.of(
        statistics, basis, partial(_blend, network_cleaner(weights, device)), NETWORK_BYTES
    )


def _blend(network: Cleaner, images: Floats) -> Floats:
    blended = clean_nonlocally(images, THOROUGH)
    blended += _NETWORK_SHARE * (network(images) - blended)
    return blended
