"""Run the tiles with Dask: on this machine's threads, on a cluster, or later."""

import logging
import pickle
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from hushcube.cube import Array
from hushcube.errors import MissingExtraError, OptionError
from hushcube.tiling.blend import Blender, Mix, blend, contributors, cut, finished_window
from hushcube.tiling.layout import Layout
from hushcube.tiling.threads import alone, single_threaded_blas
from hushcube.tiling.windows import Window

log = logging.getLogger(__name__)

# (window, optionally the stored samples of its context) -> its result.
Work = Callable[..., Any]
Emit = Callable[[Window, Array], None]

_CONNECT_SECONDS = 10
_POLL_SECONDS = 2.0
# Long enough for a worker that died to be started again.
_WORKERLESS_SECONDS = 60.0


def run_tiles(layout: Layout, work: Work, mix: Mix, emit: Emit, client: Any = None) -> None:
    """Call ``emit`` with each finished window, one at a time and in reading order."""
    take = Blender(layout, mix, emit) if layout.blends else emit
    if client is not None:
        _run_on_cluster(layout.windows, work, take, client)
    elif layout.workers == 1:
        for window in layout.windows:
            take(window, work(window))
    else:
        _run_on_threads(layout.windows, work, take, layout.workers)


def _run_on_threads(windows: list[Window], work: Work, take: Emit, workers: int) -> None:
    from dask.threaded import get

    def compute(index: int, *_: None) -> Any:
        return alone(work, windows[index])

    def hand_over(index: int, tile: Array, *_: None) -> None:
        take(windows[index], tile)

    # Each tile waits for an earlier one to be handed over, which bounds what is held in memory.
    graph: dict[Any, Any] = {f"taken{-lag}": None for lag in range(1, workers + 2)}
    for index in range(len(windows)):
        graph[f"tile{index}"] = (partial(compute, index), f"taken{index - workers - 1}")
        graph[f"taken{index}"] = (partial(hand_over, index), f"tile{index}", f"taken{index - 1}")

    # Our own pool, so that after an error no thread is still writing when the caller cleans up.
    with single_threaded_blas(), ThreadPoolExecutor(workers) as pool:
        get(graph, f"taken{len(windows) - 1}", pool=pool)


def connect(address: str) -> Any:
    """A ``dask.distributed`` client, to be used as a context manager."""
    try:
        from distributed import Client
    except ImportError:
        raise MissingExtraError("a cluster", "cluster") from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(
            f"no Dask scheduler answers at {address} ({error}): start one with 'dask scheduler'"
        ) from None


def _run_on_cluster(windows: list[Window], work: Work, take: Emit, client: Any) -> None:
    # A task rather than scattered data, so that the scheduler can make it again if a worker dies.
    with _cluster_failure_as_error(client):
        shared = client.submit(pickle.loads, pickle.dumps(work), pure=False)
    waiting, running = deque(windows), deque[tuple[Window, Any]]()
    while waiting or running:
        with _cluster_failure_as_error(client):
            room = 2 * max(sum(client.nthreads().values()), 1)
            while waiting and len(running) < room:
                window = waiting.popleft()
                running.append((window, client.submit(alone, shared, window, pure=False)))
            window, future = running.popleft()
            tile = _result(future, client)
        take(window, tile)


def _result(future: Any, client: Any) -> Any:
    """Wait for as long as the cluster has workers."""
    patience = _POLL_SECONDS
    while True:
        with suppress(TimeoutError):
            return future.result(timeout=patience)
        # A finished tile may be slow to fetch, or its worker may die before it is fetched.
        patience = 2 * patience if future.done() else _POLL_SECONDS
        if not client.nthreads():
            log.warning("the cluster has no workers: waiting up to %g s", _WORKERLESS_SECONDS)
            try:
                client.wait_for_workers(1, timeout=_WORKERLESS_SECONDS)
            except TimeoutError:
                raise OptionError(
                    "the cluster has no workers: start some with 'dask worker'"
                ) from None


@contextmanager
def _cluster_failure_as_error(client: Any) -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.comm.core import CommClosedError

    try:
        yield
    except KilledWorker:
        raise OptionError("workers keep dying on one tile: give a lower --memory") from None
    except Exception as error:
        # A client without its scheduler raises errors of many kinds.
        if client.status != "running" or isinstance(error, CancelledError | CommClosedError):
            raise OptionError("the Dask scheduler has gone: start it, and run again") from None
        raise


def lazy_tiles(layout: Layout, work: Work, mix: Mix, source: Any, dtype: np.dtype[Any]) -> Any:
    """The result as a Dask array, each chunk of which pulls its own context from ``source``."""
    import dask.array as da
    from dask.delayed import delayed

    shared = delayed(work, traverse=False)
    blocks = {
        window: delayed(alone)(shared, window, source[layout.context(window).slices])
        for window in layout.windows
    }

    def chunk(window: Window) -> Any:
        block, shape = blocks[window], window.shape
        if layout.blends:
            parts = [
                [delayed(partial(cut, layout, s, window=window))(blocks[s]) for s in row]
                for row in contributors(layout, window)
            ]
            block, shape = delayed(blend)(parts, mix), finished_window(layout, window).shape
        return da.from_delayed(block, (*shape, source.shape[2]), dtype)

    rows = groupby(layout.windows, lambda window: window.top)
    return da.concatenate([da.concatenate([chunk(w) for w in row], axis=1) for _, row in rows])
