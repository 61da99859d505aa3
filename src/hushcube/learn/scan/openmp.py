"""Run Python functions on torch's own OpenMP threads.

Those spin for a while after each of torch's operations, so threads of our own would have to
compete with them for the cores.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from hushcube.tiling.threads import in_threads

_Member = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def on_torch_threads(work: Callable[[int], None], count: int) -> None:
    """Call ``work(0)`` to ``work(count - 1)``, which should release the GIL."""
    parallel = _parallel_region()
    if parallel is None:
        in_threads(work, range(count))
        return
    # Parts are taken in turn, as OpenMP may grant fewer threads than were asked for.
    parts, failures = iter(range(count)), []

    def member(_: object) -> None:
        try:
            for part in parts:
                work(part)
        # An exception cannot pass through C, which would print it and carry on.
        except BaseException as failure:
            failures.append(failure)

    parallel(_Member(member), None, torch.get_num_threads(), 0)
    if failures:
        raise failures[0]


@cache
def _parallel_region() -> Any:
    """What GCC turns ``#pragma omp parallel`` into, from the runtime that torch is linked to."""
    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
