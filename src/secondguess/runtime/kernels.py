"""How hot loops are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.extending import register_jitable


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function with Numba: cached on disk, and free to run beside other threads.

    The cache does not notice an edit to a helper in another file, so a kernel and the kernels
    that it calls share one file.
    """
    if function is None:
        return partial(kernel, **options)
    compile_with = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
    try:
        return compile_with(cache=True)
    except RuntimeError:  # Neither the package's folder nor the user's cache is writable.
        return compile_with()


def inner(function: Callable[..., Any]) -> Any:
    """For a function that only kernels call. It compiles sooner, with no way in from Python."""
    return register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function)
