"""Turn a trained eigennet into the ONNX graph that the runtime reads, and into shipped files."""

import copy
import io
import os
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from hushcube.errors import InputError
from hushcube.formats.atomic import atomic_path
from hushcube.learn.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from hushcube.learn.networks.base import Network
from hushcube.weights import ALIGN, CHECKPOINT, GRAPH, SLOTS


class _Aligned(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).cpu().eval()

    def forward(self, noisy: Tensor, pilot: Tensor) -> Tensor:
        clean: Tensor = self.network.aligned(noisy, pilot)  # type: ignore[operator]
        return clean


def load_eigennet(path: str | os.PathLike[str]) -> Checkpoint:
    checkpoint = load_checkpoint(path)
    if checkpoint.name != "eigennet":
        raise InputError(f"{path} holds {checkpoint.name}, not eigennet: use the method network")
    return checkpoint


def graph_bytes(network: Network) -> bytes:
    """A graph from ``noisy`` and ``pilot`` to ``clean``, each (1, SLOTS, rows, cols), aligned."""
    file, axes = io.BytesIO(), {2: "rows", 3: "cols"}
    with torch.no_grad(), warnings.catch_warnings():
        # The tracing exporter calls itself deprecated, but its successor needs onnxscript.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Aligned(network),
            tuple(torch.zeros(2, 1, SLOTS, 3 * ALIGN, 5 * ALIGN)),
            file,  # type: ignore[arg-type]
            input_names=["noisy", "pilot"],
            output_names=["clean"],
            dynamic_axes={"noisy": axes, "pilot": axes, "clean": axes},
            opset_version=18,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    _halve_exact_weights(model.graph)
    return bytes(model.SerializeToString())


def _halve_exact_weights(graph: onnx.GraphProto) -> None:
    """Store as float16 the weights that lose nothing by it; loading widens them again."""
    for stored in graph.initializer:
        name, values = stored.name, onnx.numpy_helper.to_array(stored)
        if values.dtype == np.float32 and np.array_equal(values.astype(np.float16), values):
            stored.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}/half"))
            widen = onnx.helper.make_node("Cast", [stored.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, widen)


def write_graph(network: Network, path: Path) -> None:
    with atomic_path(path, overwrite=True) as draft:
        draft.write_bytes(graph_bytes(network))


def ship(run: str | os.PathLike[str], folder: Path = GRAPH.parent) -> None:
    """Make a run's best weights the package's own, rounded to float16 to halve their size."""
    checkpoint = load_eigennet(run)
    save_checkpoint(
        folder / CHECKPOINT.name, replace(checkpoint, network=checkpoint.network.half(), state={})
    )
    write_graph(checkpoint.network.float(), folder / GRAPH.name)
