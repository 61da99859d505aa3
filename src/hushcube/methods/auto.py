"""``auto``: ``nonlocal``, then ``eigennet``'s network on its estimate where that repays it."""

from functools import partial
from pathlib import Path

from hushcube.methods.contract import Plan
from hushcube.methods.eigennet import PathPlan, network_plan
from hushcube.methods.nonlocal_filter import LIGHT, clean_nonlocally
from hushcube.methods.subspace.plan import basis_of, repays_effort
from hushcube.stats.statistics import Statistics


def plan(statistics: Statistics, *, weights: Path | None = None, device: str = "cpu") -> Plan:
    """Clean the scene's eigen-images in the way that does best on validation scenes.

    Args:
        weights: A fine-tuned eigennet, in place of the shipped one.
        device: Where the network runs: cpu, cuda or cuda:N.
    """
    basis = basis_of(statistics)
    thorough = repays_effort(statistics, basis)
    if thorough or weights is not None or device != "cpu":
        return network_plan(statistics, basis, weights, device, thorough=thorough)
    return PathPlan.of(statistics, basis, partial(clean_nonlocally, passes=LIGHT))
