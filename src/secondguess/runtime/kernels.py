"""How hot loops are compiled, and how small jobs do without compiling."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import numba
import numpy as np

from secondguess.runtime.compiler import InnerCompiler, Kernel
from secondguess.runtime.kernel_cache import KernelCache

Function = Callable[..., Any]
_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": False,  # Unless it is set, a helper takes that of its first caller.
}

_cached_kernels: list[Any] = []


class _InnerKernel(Kernel):
    """Python reaches it only from a kernel that is itself running as Python."""

    def __call__(self, *args: Any) -> Any:
        return self.py_func(*args)


class _DeferredKernel(Kernel):
    """Runs as Python until that has cost about as much as compiling would."""

    # In all, for each kernel and process. The simplest kernel takes this long to compile.
    allowed_seconds = 0.4

    twin: Function
    python_seconds: Callable[..., float]
    _cache: Any
    _spent = 0.0

    def __call__(self, *args: Any) -> Any:
        if not self.overloads and not self._is_cached:
            self._spent += self.python_seconds(*args)
            if self._spent < self.allowed_seconds:
                with np.errstate(all="ignore"):  # Compiled code gives no warnings.
                    return self.twin(*args)
        return super().__call__(*args)

    @cached_property
    def _is_cached(self) -> bool:
        return isinstance(self._cache, KernelCache) and bool(self._cache.signatures())


def kernel(
    function: Function | None = None,
    *,
    python_seconds: Callable[..., float] | None = None,
    twin: Function | None = None,
    **options: Any,
) -> Any:
    """Compile a function with Numba: cached on disk, and free to run beside other threads.

    With ``python_seconds``, small jobs do not wait for the compiler. It estimates from a call's
    arguments how long ``twin`` would take, which by default is the function's own source. The twin
    must give the same bits as the compiled code, or results would depend on the cache.
    """
    if function is None:
        return partial(kernel, python_seconds=python_seconds, twin=twin, **options)
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    options = _OPTIONS | options
    if options.get("no_cpython_wrapper") or options.get("inline") == "always":
        return _InnerKernel(function, targetoptions=options, pipeline_class=InnerCompiler)
    dispatcher: Any = (_DeferredKernel if python_seconds else Kernel)(function, {}, options)
    if python_seconds:
        dispatcher.python_seconds, dispatcher.twin = python_seconds, twin or function
    with suppress(RuntimeError):  # The function has no source file.
        dispatcher._cache = KernelCache(dispatcher)
        _cached_kernels.append(dispatcher)
    return dispatcher


def inner(function: Function | None = None, **options: Any) -> Any:
    """For a function that only kernels call. It compiles sooner, and once for all its callers."""
    return kernel(function, no_cpython_wrapper=True, **options)


@contextmanager
def always_compiled() -> Iterator[None]:
    """Compile every kernel that is called, on any thread, however small its job."""
    allowed, _DeferredKernel.allowed_seconds = _DeferredKernel.allowed_seconds, 0.0
    try:
        yield
    finally:
        _DeferredKernel.allowed_seconds = allowed


class CompiledKernel(NamedTuple):
    name: str
    n_signatures: int
    folder: str
    is_saved: bool


def compiled_kernels() -> list[CompiledKernel]:
    """The package's kernels that this process has compiled or loaded."""
    return sorted(
        CompiledKernel(
            f"{each.__module__}.{each.__name__}",
            len(each.overloads),
            each._cache.cache_path,
            set(each.overloads) <= each._cache.signatures(),
        )
        for each in _cached_kernels
        if each.overloads and each.__module__.startswith("secondguess.")
    )
