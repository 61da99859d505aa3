"""``auto``: ``nonlocal``, then ``eigennet``'s network on its estimate where that repays it."""

from pathlib import Path

from hushcube.methods.contract import Plan
from hushcube.methods.eigennet import network_plan
from hushcube.methods.nonlocal_filter import nonlocal_plan
from hushcube.methods.subspace.plan import basis_of, repays_effort
from hushcube.stats.statistics import Statistics

# The network gains 0.4 dB on real cubes, and takes about a second for each million samples of the
# eigen-images. Past so many, the wait is the greater harm.
_MOST_REFINED = 16_000_000


def plan(statistics: Statistics, *, weights: Path | None = None, device: str = "cpu") -> Plan:
    """Clean the scene's eigen-images in the way that does best on validation scenes.

    Args:
        weights: A fine-tuned eigennet, in place of the shipped one.
        device: Where the network runs: cpu, cuda or cuda:N.
    """
    basis = basis_of(statistics)
    thorough = repays_effort(statistics, basis)
    samples = 0 if basis is None else statistics.scene_pixels * len(basis.variances)
    if thorough or 0 < samples <= _MOST_REFINED or weights is not None or device != "cpu":
        return network_plan(statistics, basis, weights, device, thorough=thorough)
    return nonlocal_plan(statistics, basis, thorough=False)
