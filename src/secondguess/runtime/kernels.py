"""How hot loops are compiled, and how small jobs do without compiling.

This file and ``kernel_cache.py`` subclass Numba's own classes, so pyproject.toml caps its version.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core import event, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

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


class _HelperLibrary(JITCodeLibrary):
    """Leaves optimising and machine code to the kernel, which would do it all again."""

    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        """Numba only prunes reference counts here, which is slow even if there are none."""
        module.data_layout = self.codegen._data_layout
        if any(function.name.startswith("NRT_") for function in module.functions):
            super()._optimize_functions(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # Keeps a copy, for callers.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class _LoopLibrary(_HelperLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.add("noinline")
        super().add_ir_module(module)


class _HelperCompiler(Compiler):
    library_class = _HelperLibrary

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = self.library_class(codegen, function.__qualname__)
        return super().compile_extra(function)


class _LoopCompiler(_HelperCompiler):
    library_class = _LoopLibrary


class _Helper(CPUDispatcher):
    def __call__(self, *args: Any) -> Any:
        """Python reaches it only from a kernel that is itself running as Python."""
        return self.py_func(*args)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # A caller's counter that starts at 0 has the type "0" at first, which would compile too.
        return super().get_call_template([types.unliteral(arg) for arg in args], kws)


class _DeferredKernel(CPUDispatcher):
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
    dispatcher: Any = (_DeferredKernel if python_seconds else CPUDispatcher)(function, {}, options)
    if python_seconds:
        dispatcher.python_seconds, dispatcher.twin = python_seconds, twin or function
    with suppress(RuntimeError):  # The function has no source file.
        dispatcher._cache = KernelCache(dispatcher)
        _cached_kernels.append(dispatcher)
    return dispatcher


def inner(function: Function | None = None, **options: Any) -> Any:
    """For a helper of kernels, which is compiled into them. It needs no cache of its own."""
    if function is None:
        return partial(inner, **options)
    options = _OPTIONS | {"no_cpython_wrapper": True} | options
    return _Helper(function, {}, options, pipeline_class=_HelperCompiler)


def hot_loop(function: Function) -> Any:
    """For a helper that allocates nothing, and stays a function of its own.

    Inside a large kernel, its loop would be short of registers, and much slower.
    """
    options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": False, "_nrt": False}
    return _Helper(function, {}, options, pipeline_class=_LoopCompiler)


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


class _CollectorPause(event.Listener):
    """Compiling makes millions of objects, and collecting meanwhile takes a tenth of its time.

    Numba's lock is held around these events, so they nest, and no two threads are in them.
    """

    def __init__(self) -> None:
        self._was_enabled: list[bool] = []

    def on_start(self, event: event.Event) -> None:
        self._was_enabled.append(gc.isenabled())
        gc.disable()

    def on_end(self, event: event.Event) -> None:
        if self._was_enabled and self._was_enabled.pop():
            gc.enable()


event.register("numba:compile", _CollectorPause())
