"""One level owns the threads: a kernel spreads over the cores only when no tile loop does."""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

from hushcube.quota import granted_cores
from hushcube.tiling.windows import CACHE_SAMPLES, spans

Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("limit", default=None)
_blas_owner = threading.RLock()


def thread_count() -> int:
    """How many threads the caller may use. ``OMP_NUM_THREADS`` lowers it."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    limits = (granted_cores(), int(asked) if asked.isdigit() else None, _limit.get())
    return min(limit for limit in limits if limit)


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """Limit the threads that the current one starts; 1 marks it as one of many."""
    token = _limit.set(min(threads, thread_count()))
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _libraries(modules: int) -> Any:
    # Finding the BLAS libraries takes milliseconds, so look again only after new imports.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """For the owner of the threads to hold around its work.

    BLAS's own threads spin for a while after each call, which takes cores from ours. The limit is
    process-wide, so one thread at a time sets it: a second would later "restore" the first's 1.
    """
    if _limit.get() == 1 or not _blas_owner.acquire(blocking=False):
        yield
        return
    try:
        with _libraries(len(sys.modules)).limit(limits=1, user_api="blas"):
            yield
    finally:
        _blas_owner.release()


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over the cores, in order. ``work`` should release the GIL (``nogil`` kernels do)."""
    items = list(items)
    count = min(thread_count(), len(items))
    if count <= 1:
        return [work(item) for item in items]

    with single_threaded_blas(), ThreadPoolExecutor(count) as pool:
        return list(pool.map(partial(alone, work), items))


def streamed(work: Callable[[Item], Result], items: list[Item]) -> Iterator[Result]:
    """As ``in_threads``, but few results are held, and the caller works on each meanwhile."""
    count, waiting = min(thread_count(), len(items)), deque[Future[Result]]()
    if count <= 1:
        yield from map(work, items)
        return
    with single_threaded_blas(), ThreadPoolExecutor(count) as pool:
        for item in items:
            waiting.append(pool.submit(alone, work, item))
            if len(waiting) > count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def alone(work: Callable[..., Result], *arguments: Any) -> Result:
    """Call ``work`` as one thread of many, which starts no more."""
    with at_most(1):
        return work(*arguments)


def in_blocks(work: Callable[[slice], Any], shape: tuple[int, ...]) -> None:
    """Call ``work`` for runs of an array's first axis that fit the cache, over the cores."""
    blocks = spans(shape[0], max(CACHE_SAMPLES // max(math.prod(shape[1:]), 1), 1))
    # Handing a thread one block at a time would take as long as the work.
    in_threads(lambda run: [work(block) for block in blocks[run]], spans(len(blocks), 4))
