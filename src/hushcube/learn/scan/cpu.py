"""The scan in Numba. Samples are float32, or bfloat16 seen as uint16; sums are float32."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import overload
from torch import Tensor

from hushcube.compiled import kernel
from hushcube.cube import Array
from hushcube.learn.scan.openmp import on_torch_threads

# States that go through all the bands together, so that they stay in the nearest cache.
_RUN = 2048
# Less work than this is done before another thread has taken it up.
_THREAD_WORTH = 50_000

_ONE, _TWO = np.float32(1), np.float32(2)
_LOG2_E, _LN_2 = np.float32(1 / np.log(2)), np.float32(np.log(2))
_LIMIT = np.float32(40)
# Adding this rounds a float32 to a whole number, which is left in its low bits.
_ROUNDER = np.float32(1.5 * 2**23)
_TAYLOR = tuple(np.float32(1 / factorial) for factorial in (720, 120, 24, 6, 2, 1, 1))

_kernel = kernel(fastmath={"contract"})


def forward(gates: Tensor, states: Tensor, reverse: bool) -> None:
    _spread(_forward, (gates, states), reverse)


def backward(
    gates: Tensor, states: Tensor, incoming: Tensor, outgoing: Tensor, reverse: bool
) -> None:
    _spread(_backward, (gates, states, incoming, outgoing), reverse)


def _spread(work: Callable[..., None], tensors: tuple[Tensor, ...], reverse: bool) -> None:
    arrays = [
        (t.view(torch.uint16) if t.dtype == torch.bfloat16 else t).detach().numpy() for t in tensors
    ]
    size = arrays[1].shape[2]
    parts = min(torch.get_num_threads(), arrays[1].size // _THREAD_WORTH)
    if parts <= 1:
        work(*arrays, reverse, 0, size)
        return
    edges = [size * part // parts for part in range(parts + 1)]
    on_torch_threads(lambda part: work(*arrays, reverse, edges[part], edges[part + 1]), parts)


def _get(row: Array, index: int) -> Any:
    raise NotImplementedError("only for compiled code")


def _put(row: Array, index: int, value: Any) -> None:
    raise NotImplementedError("only for compiled code")


@overload(_get)
def _compiled_get(row, index):  # type: ignore[no-untyped-def]
    if row.dtype == types.float32:
        return lambda row, index: row[np.uint64(index)]
    return lambda row, index: np.uint32(np.uint32(row[np.uint64(index)]) << 16).view(np.float32)


@overload(_put)
def _compiled_put(row, index, value):  # type: ignore[no-untyped-def]
    def whole(row, index, value):  # type: ignore[no-untyped-def]
        row[np.uint64(index)] = value

    def rounded(row, index, value):  # type: ignore[no-untyped-def]
        row[np.uint64(index)] = np.uint32(np.float32(value).view(np.uint32) + 0x8000) >> 16

    return whole if row.dtype == types.float32 else rounded


@kernel(inline="always")
def _sigmoid(x: Any) -> Any:
    """To float32 accuracy, in arithmetic that vectorises, which a call of exp does not."""
    power = -x * _LOG2_E
    power = _LIMIT if power > _LIMIT else power
    power = -_LIMIT if power < -_LIMIT else power
    shifted = np.float32(power + _ROUNDER)
    r = (power - (shifted - _ROUNDER)) * _LN_2
    a, b, c, d, e, f, g = _TAYLOR
    series = (((((a * r + b) * r + c) * r + d) * r + e) * r + f) * r + g
    scale = np.uint32((shifted.view(np.uint32) + 127) << 23).view(np.float32)
    return _ONE / (_ONE + series * scale)


@kernel(inline="always")
def _activated(candidate: Any, gate: Any) -> tuple[Any, Any]:
    return _TWO * _sigmoid(_TWO * candidate) - _ONE, _sigmoid(gate)


@_kernel
def _forward(gates: Array, states: Array, reverse: bool, start: int, stop: int) -> None:
    count, bands, _ = states.shape
    state = np.empty(_RUN, np.float32)
    for sample in range(count):
        for first in range(start, stop, _RUN):
            state[:] = 0
            for step in range(bands):
                band = bands - 1 - step if reverse else step
                source, target = gates[sample, band, 2 * first :], states[sample, band, first:]
                for i in range(min(_RUN, stop - first)):
                    candidate, keep = _activated(_get(source, 2 * i), _get(source, 2 * i + 1))
                    state[i] = candidate + keep * (state[i] - candidate)
                    _put(target, i, state[i])


@_kernel
def _backward(
    gates: Array,
    states: Array,
    incoming: Array,
    outgoing: Array,
    reverse: bool,
    start: int,
    stop: int,
) -> None:
    count, bands, _ = states.shape
    carried = np.empty(_RUN, np.float32)
    for sample in range(count):
        for first in range(start, stop, _RUN):
            carried[:] = 0
            for step in range(bands - 1, -1, -1):
                band = bands - 1 - step if reverse else step
                source, target = (
                    gates[sample, band, 2 * first :],
                    outgoing[sample, band, 2 * first :],
                )
                own, after = incoming[sample, band, first:], states[sample, band, first:]
                for i in range(min(_RUN, stop - first)):
                    candidate, keep = _activated(_get(source, 2 * i), _get(source, 2 * i + 1))
                    total = carried[i] + _get(own, i)
                    carried[i] = total * keep
                    taken = total - carried[i]
                    _put(target, 2 * i, taken * (_ONE - candidate * candidate))
                    # The new state less the candidate is keep * (the old state less it).
                    _put(target, 2 * i + 1, taken * (_get(after, i) - candidate))
