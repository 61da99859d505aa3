"""The cores and the memory that this process may use: a container's quota, else the machine's."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")


def granted_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_core_quotas()])


def granted_memory() -> int:
    """In bytes."""
    import psutil

    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([int(psutil.virtual_memory().total), *(limit for (limit,) in limits)])


def free_memory() -> int:
    """The bytes that this process can still take."""
    import psutil

    left = granted_memory() - psutil.Process().memory_info().rss
    return int(min(psutil.virtual_memory().available, left))


@cache
def _core_quotas() -> list[int]:
    limits = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return [math.ceil(quota / period) for quota, period in limits]


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for each control group around us that sets a limit."""
    for group in _groups(controller):
        # "No limit" is written as "max" or -1.
        with suppress(OSError, ValueError):
            numbers = [int(word) for file in files for word in (group / file).read_text().split()]
            if min(numbers) > 0:
                yield numbers


def _groups(controller: str) -> Iterator[Path]:
    """Ours and those that hold it. Version 2 of control groups names no controller."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            yield from (_MOUNT / controller / group for group in (own, *own.parents))
