"""The table of networks."""

from importlib import import_module

from hushcube.errors import OptionError
from hushcube.learn.networks.base import Network
from hushcube.learn.networks.own import OwnNetwork

MAX_WIDTH = 256
MAX_BANDS = 10_000

# Modules within learn, imported when they are asked for.
NETWORKS = {
    "dncnn": ("networks.dncnn", "DnCNN"),
    "cbdnet": ("networks.cbdnet", "CBDNet"),
    "hsid-cnn": ("networks.hsid_cnn", "HSIDCNN"),
    "mprnet": ("networks.mprnet", "MPRNet"),
    "qrnn3d": ("networks.qrnn3d", "QRNN3D"),
    "eigennet": ("eigennet.network", "EigenNet"),
}


def network_class(name: str) -> type[Network]:
    if ":" in name:
        return OwnNetwork
    if name.strip().lower() not in NETWORKS:
        raise OptionError(
            f"unknown network {name!r}: choose one of {', '.join(NETWORKS)}, "
            "or name your own as module:factory"
        )
    module, member = NETWORKS[name.strip().lower()]
    found: type[Network] = getattr(import_module(f"hushcube.learn.{module}"), member)
    return found


def build_network(name: str, bands: int = 31, width: int | None = None) -> Network:
    """An untrained network that maps (n, bands, rows, cols) batches to their like.

    Args:
        name: One of ``NETWORKS``, or ``module:factory`` for a function of your own that takes
            ``bands`` and returns an ``nn.Module``.
        bands: The band count; ``qrnn3d`` and ``hsid-cnn`` take any, whatever is given here.
        width: Channels of the first layer, which the others follow. The published width if
            left out.
    """
    if not 1 <= bands <= MAX_BANDS:
        raise OptionError(f"bands must be between 1 and {MAX_BANDS}, not {bands}")
    if width is not None and not 4 <= width <= MAX_WIDTH:
        raise OptionError(f"width must be between 4 and {MAX_WIDTH}, not {width}")
    options = {} if width is None else {"width": width}
    kind = network_class(name)
    return OwnNetwork(name, bands, **options) if kind is OwnNetwork else kind(bands, **options)
