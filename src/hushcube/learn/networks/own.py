"""A user's own network, named as ``module:factory``."""

import inspect
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from torch import Tensor, nn

from hushcube.errors import OptionError
from hushcube.host import importing_from
from hushcube.learn.batch import Batch
from hushcube.learn.networks.base import Network, require_bands


class OwnNetwork(Network):
    """Wraps ``factory(bands=...)``, and uses its ``loss(batch)`` and ``any_bands`` if present."""

    local = False
    channels_last = False
    halo = 16
    align = 32

    def __init__(self, name: str, bands: int, **options: int) -> None:
        super().__init__()
        # An installed command does not look in the working folder by itself.
        with importing_from(Path.cwd()):
            factory = _find(name)
            try:
                inspect.signature(factory).bind(bands=bands, **options)
            except TypeError:
                arguments = ", ".join(f"{key}=..." for key in ("bands", *options))
                raise OptionError(f"{name} must be callable as factory({arguments})") from None
            inner = factory(bands=bands, **options)
        if not isinstance(inner, nn.Module):
            raise OptionError(f"{name} returned {type(inner).__name__}, not a torch.nn.Module")
        self.name, self.bands, self.inner = name, bands, inner
        self.any_bands = bool(getattr(inner, "any_bands", False))

    def forward(self, noisy: Tensor) -> Tensor:
        if not self.any_bands:
            require_bands(self.name, self.bands, noisy.shape[1])
        # Contiguous, because code that was written for other loops may call view().
        estimate = self.inner(noisy.contiguous())
        if not isinstance(estimate, Tensor) or estimate.shape != noisy.shape:
            raise OptionError(f"{self.name} must return one tensor of its input's shape")
        return estimate

    def loss(self, batch: Batch) -> Tensor:
        batch = batch._replace(input=batch.input.contiguous(), target=batch.target.contiguous())
        loss: Tensor = getattr(self.inner, "loss", super().loss)(batch)
        return loss

    def working_bytes(self, bands: int) -> int:
        return 4096 + 1024 * bands


def _find(name: str) -> Callable[..., object]:
    module, _, member = (part.strip() for part in name.rpartition(":"))
    try:
        factory = getattr(import_module(module.removesuffix(".py")), member, None)
    except (ImportError, ValueError, TypeError, SyntaxError) as error:
        raise OptionError(
            f"cannot import {module!r} for the network {name!r} ({error}): "
            "the module must lie in the working folder or be installed"
        ) from error
    if not callable(factory):
        raise OptionError(f"module {module!r} has no function or class named {member!r}")
    found: Callable[..., object] = factory
    return found
