"""How hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
from numba.extending import register_jitable

from secondguess.runtime.kernel_cache import KernelCache


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function with Numba: cached on disk, and free to run beside other threads."""
    if function is None:
        return partial(kernel, **options)
    dispatcher: Any = numba.njit(function, nogil=True, error_model="numpy", **options)
    if dispatcher is not function:  # As it is under NUMBA_DISABLE_JIT.
        with suppress(RuntimeError):  # Neither the package's folder nor the user's is writable.
            dispatcher._cache = KernelCache(dispatcher)
    return dispatcher


def inner(function: Callable[..., Any]) -> Any:
    """For a function that only kernels call. It compiles sooner, with no way in from Python."""
    return register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function)
