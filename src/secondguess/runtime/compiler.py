"""Numba's compiler, spared the work that no kernel needs."""

import gc
from typing import Any

from numba.core import event, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class Kernel(CPUDispatcher):
    """A function that is compiled once for each list of argument types."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # A caller's counter that starts at 0 has the type "0" at first, which would compile too.
        return super().get_call_template([types.unliteral(arg) for arg in args], kws)


class _LinkedLibrary(JITCodeLibrary):
    """Each caller links in a copy of its own, so machine code for this one would never run."""

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # Takes the callers' copy, and keeps it.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_specific()


class InnerCompiler(Compiler):
    """For a function that only kernels call."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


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
