"""A network that ``hushcube train`` made, applied to a cube in any units."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hushcube.cube import Floats
from hushcube.errors import OptionError
from hushcube.methods.contract import Footprint, Plan
from hushcube.stats.statistics import Statistics

# Listing the methods imports this file, and must work without torch.
if TYPE_CHECKING:
    from hushcube.learn.inference import Denoiser


def plan(
    statistics: Statistics,
    *,
    weights: Path,
    device: str = "auto",
    factory: str | None = None,
    rescale: bool = True,
) -> Plan:
    """Scale the cube to the noise level that the network knows, and run it in pieces.

    Args:
        weights: A checkpoint or run folder of hushcube train, or a QRNN3D file of its authors.
        device: auto, cpu, cuda or cuda:N.
        factory: For a network of your own, the module:factory that builds it.
        rescale: Turn off to give the network the samples as they are stored.
    """
    from hushcube.learn.checkpoint import load_checkpoint
    from hushcube.learn.devices import find_device
    from hushcube.learn.inference import Denoiser
    from hushcube.learn.networks.base import require_bands
    from hushcube.learn.scaling import find_scaling

    find_device(device)
    checkpoint = load_checkpoint(weights, factory)
    if checkpoint.name == "eigennet":
        raise OptionError(f"{weights} holds eigennet: run it with the method eigennet")
    if not checkpoint.network.any_bands:
        require_bands(checkpoint.name, checkpoint.bands, statistics.shape[2])
    scaling = find_scaling(statistics, checkpoint.calibration) if rescale else None
    chosen: dict[str, object] = {"weights": weights.name, "network": checkpoint.name}
    return NetworkPlan(Denoiser(checkpoint.network, device, scaling), chosen)


@dataclass(frozen=True, eq=False)
class NetworkPlan(Plan):
    denoiser: "Denoiser"
    chosen: dict[str, object]

    def __call__(self, tile: Floats) -> Floats:
        return self.denoiser(tile)

    def settings(self) -> dict[str, object]:
        return self.chosen

    def footprint(self) -> Footprint:
        denoiser = self.denoiser
        return Footprint(denoiser.halo, denoiser.network.align, 9, fixed_bytes=denoiser.fixed_bytes)
