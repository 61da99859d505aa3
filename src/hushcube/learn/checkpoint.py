"""One safetensors file that rebuilds its network. Reading it runs no code from it."""

import json
import os
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from hushcube._version import __version__
from hushcube.errors import InputError, OptionError
from hushcube.formats.atomic import atomic_path
from hushcube.learn.networks import build_network
from hushcube.learn.networks.base import Network
from hushcube.learn.source import Calibration

FORMAT_VERSION = 1

_KEY = "hushcube"
_WEIGHT, _STATE = "network/", "state/"
# A zip archive, and a pickle of protocol 2: the two containers of torch.save.
_TORCH_MAGIC = (b"PK\x03\x04", b"\x80\x02\x8a\x0a")


@dataclass(frozen=True, eq=False)
class Checkpoint:
    network: Network
    # The arguments of build_network.
    name: str
    bands: int
    width: int | None = None
    calibration: Calibration | None = None
    # How it was trained, as JSON values.
    notes: dict[str, Any] = field(default_factory=dict)
    # What else a run needs to resume.
    state: dict[str, Tensor] = field(default_factory=dict)


def save_checkpoint(path: str | os.PathLike[str], checkpoint: Checkpoint) -> None:
    """Replace the file in one step, so that a crash leaves the old one whole."""
    parts = ((_WEIGHT, checkpoint.network.state_dict()), (_STATE, checkpoint.state))
    tensors = {
        prefix + key: value.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for prefix, part in parts
        for key, value in part.items()
    }
    header = {
        "format": FORMAT_VERSION,
        "written_by": __version__,
        "network": checkpoint.name,
        "bands": checkpoint.bands,
        "width": checkpoint.width,
        "calibration": checkpoint.calibration and asdict(checkpoint.calibration),
        "notes": checkpoint.notes,
        "checksum": _checksum(tensors),
    }
    with atomic_path(Path(path), overwrite=True) as draft, draft.open("wb") as file:
        file.write(safetensors.torch.save(tensors, {_KEY: json.dumps(header)}))
        file.flush()
        os.fsync(file.fileno())


def load_checkpoint(path: str | os.PathLike[str], factory: str | None = None) -> Checkpoint:
    """Rebuild a network on the CPU, in evaluation mode.

    Args:
        path: A checkpoint, a run folder (for its best one), or weights in the layout of
            QRNN3D's authors.
        factory: The ``module:factory`` of a network of your own. The file names it too, but
            only a name given here is ever imported.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        path /= "best.safetensors"
    if not path.is_file():
        raise InputError(f"there is no checkpoint at {path}: hushcube train writes one")
    with path.open("rb") as file:
        pickled = file.read(4) in _TORCH_MAGIC
    header, tensors = _read_pickled(path) if pickled else _read(path)
    try:
        return _rebuild(path, header, tensors, factory)
    except (InputError, OptionError):
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged: its description is unusable ({error!r})") from error


def _checksum(tensors: dict[str, Tensor]) -> int:
    total = 0
    for key in sorted(tensors):
        total = zlib.crc32(tensors[key].reshape(-1).view(torch.uint8).numpy().data, total)
    return total


def _read(path: Path) -> tuple[Any, dict[str, Tensor]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(_KEY)
            if text is None:
                raise InputError(f"{path} holds tensors, but hushcube train did not write it")
            # Copies, because the tensors map a file that training will replace.
            return json.loads(text), {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged or is not a checkpoint ({error})") from error


def _read_pickled(path: Path) -> tuple[Any, dict[str, Tensor]]:
    from hushcube.learn.networks.qrnn3d_import import AUTHORS_CALIBRATION, read_authors_weights

    weights, width = read_authors_weights(path)
    header = {"format": FORMAT_VERSION, "network": "qrnn3d", "bands": 31, "width": width}
    header |= {"calibration": asdict(AUTHORS_CALIBRATION), "notes": {}}
    return header, {_WEIGHT + key: value for key, value in weights.items()}


def _rebuild(
    path: Path, header: Any, tensors: dict[str, Tensor], factory: str | None
) -> Checkpoint:
    if header["format"] != FORMAT_VERSION:
        raise InputError(
            f"{path} has checkpoint format {header['format']}, and this hushcube reads "
            f"format {FORMAT_VERSION}: upgrade hushcube"
        )
    if "checksum" in header and header["checksum"] != _checksum(tensors):
        raise InputError(f"{path} is damaged: its weights fail their checksum; copy it again")
    name = header["network"]
    if ":" in name:
        if factory is None or ":" not in factory:
            raise OptionError(
                f"{path} needs code that is not part of hushcube ({name!r}): "
                "if you trust that module, name it with the option factory"
            )
        name = factory
    weights, state = (
        {key.removeprefix(part): t for key, t in tensors.items() if key.startswith(part)}
        for part in (_WEIGHT, _STATE)
    )
    # Loading must not disturb the caller's random stream.
    with torch.random.fork_rng(devices=[]):
        network = build_network(name, header["bands"], header["width"])
    fill_network(network, weights, f"{path} does not fit {name}")
    calibration = header["calibration"] and Calibration(**header["calibration"])
    arguments = name, header["bands"], header["width"]
    return Checkpoint(network.eval(), *arguments, calibration, dict(header["notes"]), state)


def fill_network(network: Network, weights: dict[str, Tensor], complaint: str) -> None:
    wanted, weights = network.state_dict(), network.later_weights() | weights
    for key in sorted(wanted.keys() | weights.keys()):
        if key not in weights or key not in wanted:
            raise InputError(f"{complaint}: {key} is {'missing' if key in wanted else 'unknown'}")
        if weights[key].shape != wanted[key].shape:
            shapes = tuple(weights[key].shape), tuple(wanted[key].shape)
            raise InputError(f"{complaint}: {key} has shape {shapes[0]}, not {shapes[1]}")
        if not weights[key].isfinite().all():
            raise InputError(f"{complaint}: {key} holds values that are not finite")
    network.load_state_dict(weights)
