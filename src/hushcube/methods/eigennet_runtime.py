"""Run eigennet on any number of eigen-images of any size, through ONNX Runtime."""

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hushcube.cube import Floats
from hushcube.errors import InputError, OptionError
from hushcube.tiling.threads import in_threads
from hushcube.tiling.windows import Window, grid
from hushcube.weights import ALIGN, GRAPH, GUIDES, HALO, SLOTS

# The longest side of a piece, which bounds the memory of each thread.
_PIECE_SIDE = 336
# The network has not seen smaller images, so these are extended.
_LEAST_SIDE = 32
# Training hardly reaches past this deviation, and there is nothing to gain there.
_STRONGEST = 1000
# The mean of two views of the leading components errs less than either; with more components
# than this, they are too small a part of the error to repay it.
_MOST_FOR_TWO_VIEWS = 36
_SHIFT = 3
_MEAN_REACH = 8
_loading = Lock()

Weights = str | os.PathLike[str] | None
_View = Callable[[Any, Floats, Floats], Floats]


def refine_eigenimages(
    images: Floats, pilot: Floats, *, weights: Weights = None, device: str = "cpu"
) -> Floats:
    """Remove white noise of deviation 1 from principal components.

    Args:
        images: Finite (components, rows, cols) values, the strongest component first.
        pilot: The nonlocal filter's estimate of them.
        weights: A run folder of ``hushcube train --network eigennet``, or a checkpoint or the
            ``eigennet.onnx`` in it. The shipped network if left out.
        device: ``cpu``, ``cuda`` or ``cuda:N``.

    Returns:
        Float32 values of the same shape, which do not depend on the number of threads.
    """
    session = load_network(weights, device)
    count, rows, cols = images.shape
    clean = np.zeros(images.shape, np.float32)
    adding = Lock()

    def views(targets: range) -> list[_View]:
        return (
            [_run, _run_turned] if targets.start == 0 and count <= _MOST_FOR_TWO_VIEWS else [_run]
        )

    def clean_piece(job: tuple[Window, range, _View]) -> None:
        window, targets, view = job
        guides = range(GUIDES if targets.start else 0)
        context = window.grown(HALO, (rows, cols))
        stacks = [whole[[*guides, *targets], *context.slices] for whole in (images, pilot)]
        answer = view(session, *stacks)[len(guides) :, *window.inside(context)]
        with adding:
            clean[targets.start : targets.stop, *window.slices] += answer / len(views(targets))

    windows = grid((rows, cols), _even_share(rows), _even_share(cols))
    jobs = [(part, run, view) for part in windows for run in _runs(count) for view in views(run)]
    in_threads(clean_piece, jobs)
    # Under a ceiling, a peak raised past the input's would be clipped, and so look anomalous.
    return clean.clip(images.min((1, 2), keepdims=True), images.max((1, 2), keepdims=True), clean)


def _runs(count: int) -> list[range]:
    """The components that each pass cleans. Later passes spend some slots on the guides."""
    starts = [0, *range(SLOTS, count, SLOTS - GUIDES)]
    return [range(start, stop) for start, stop in zip(starts, [*starts[1:], count], strict=True)]


def _even_share(length: int) -> int:
    pieces = -(-length // _PIECE_SIDE)
    return -(-length // (pieces * ALIGN)) * ALIGN


def _run(session: Any, noisy: Floats, pilot: Floats, shift: int = 0) -> Floats:
    count, rows, cols = noisy.shape
    ends = [max(-(side + shift) % ALIGN, _LEAST_SIDE - side - shift) for side in (rows, cols)]

    def in_slots(stack: Floats) -> Floats:
        extended = _extended(stack, [(shift, end) for end in ends])
        slots = np.zeros((1, SLOTS, *extended.shape[1:]), np.float32)
        slots[0, :count] = extended
        return slots

    stacks, names = {"noisy": noisy, "pilot": pilot}, [given.name for given in session.get_inputs()]
    answer = session.run(None, {name: in_slots(stacks[name]) for name in names})[0]
    clean: Floats = answer[0, :count, shift : shift + rows, shift : shift + cols]
    if "pilot" not in names:
        # A graph of release 0.1.0. Its checkpoint, when loaded, gives this same mean.
        clean = (clean + pilot) / 2
    strong = noisy.std((1, 2)) > _STRONGEST
    clean[strong] = noisy[strong]
    return clean


def _run_turned(session: Any, noisy: Floats, pilot: Floats) -> Floats:
    """The answer for the stacks negated, transposed and moved off the network's grid."""
    return -_run(session, -noisy.swapaxes(1, 2), -pilot.swapaxes(1, 2), _SHIFT).swapaxes(1, 2)


def _extended(stack: Floats, margins: list[tuple[int, int]]) -> Floats:
    """Add margins of local means. A mirror would repeat the noise, which then passes for signal."""

    def margin(strip: Floats, width: int) -> Floats:
        line = np.pad(strip.mean(1), [(0, 0), (_MEAN_REACH, _MEAN_REACH)], "symmetric")
        means: Floats = sliding_window_view(line, 2 * _MEAN_REACH + 1, axis=1).mean(2)[:, None]
        return means.repeat(width, 1)

    for before, after in margins:
        first, last = margin(stack[:, :_MEAN_REACH], before), margin(stack[:, -_MEAN_REACH:], after)
        stack = np.concatenate([first, stack, last], 1).swapaxes(1, 2)
    return stack


def load_network(weights: Weights = None, device: str = "cpu") -> Any:
    """The cached session. Call it early to have a bad file or device refused before any work."""
    path = GRAPH if weights is None else Path(weights).expanduser().resolve()
    if path.is_dir():
        path /= GRAPH.name if (path / GRAPH.name).exists() else "best.safetensors"
    if not path.is_file():
        raise InputError(f"there are no weights at {path}: hushcube train writes them")
    with _loading:
        return _session(path, path.stat().st_mtime_ns, device.strip().lower())


@lru_cache(maxsize=4)
def _session(path: Path, _changed: int, device: str) -> Any:
    # Left alone, ONNX Runtime stores a device identifier and reports its use to its maker.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    providers = [_provider(device, onnxruntime.get_available_providers())]
    if device != "cpu":
        # The system's loader does not look where pip puts CUDA and cuDNN.
        onnxruntime.preload_dlls()
    options = onnxruntime.SessionOptions()
    # The threads go to whole pieces, which scales better and keeps one owner of the cores.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    graph = path.read_bytes() if path.suffix.lower() == ".onnx" else _exported(path)
    try:
        session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        cause = " ".join(str(error).split())
        raise InputError(f"{path} cannot be loaded as a network on {device}: {cause}") from error
    inputs = [(given.name, given.shape[1:2]) for given in session.get_inputs()]
    if inputs not in ([("noisy", [SLOTS])], [("noisy", [SLOTS]), ("pilot", [SLOTS])]):
        raise InputError(f"{path} is not an eigennet: train one with --network eigennet")
    if providers[0][0] not in session.get_providers():
        raise OptionError(f"ONNX Runtime could not start {device}: check CUDA, or choose cpu")
    return session


def _provider(device: str, available: list[str]) -> tuple[str, dict[str, str]]:
    if device == "cpu":
        return "CPUExecutionProvider", {}
    kind, colon, index = device.partition(":")
    if kind != "cuda" or (colon and not index.isdecimal()):
        raise OptionError(f"unknown device {device!r}: choose cpu, cuda or cuda:N")
    if "CUDAExecutionProvider" not in available:
        raise OptionError(
            f"device {device} needs onnxruntime-gpu[cuda,cudnn] in place of onnxruntime: "
            "install it, or choose cpu"
        )
    # TensorFloat-32 keeps ten bits, too few beside a component a thousand times the noise.
    return "CUDAExecutionProvider", {"device_id": index or "0", "use_tf32": "0"}


def _exported(path: Path) -> bytes:
    from hushcube.learn.eigennet.export import graph_bytes, load_eigennet

    return graph_bytes(load_eigennet(path).network)
