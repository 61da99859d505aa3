"""The one way that loops are compiled: serial, free of the GIL, and cached where that can be."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Decorate a function for Numba; ``options`` are those of ``njit``."""
    # Nothing takes a kernel's address, and leaving that wrapper out shortens the first run.
    options = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy", **options}
    jit: Any = njit

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, jit(cache=True, **options)(function))
        except RuntimeError:
            # Neither the installation nor the user's cache folder is writable.
            return cast(Function, jit(**options)(function))

    return decorate
