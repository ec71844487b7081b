"""Numba's cache on disk, made to notice damage and changes to helpers in other files."""

import hashlib
import pickle
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


class _CheckedFiles:
    """Damaged machine code would load without complaint, and then crash or answer wrongly.

    Each file holds its key too, as a killed process can leave the index naming an older file.
    """

    def __init__(self, files: Any) -> None:
        self._files, self.flush = files, files.flush

    def save(self, key: Any, compiled: Any) -> None:
        data = dumps((key, compiled))
        self._files.save(key, (hashlib.sha256(data).digest(), data))

    def load(self, key: Any) -> Any:
        checksum, data = self._files.load(key) or (None, b"")
        if hashlib.sha256(data).digest() != checksum:
            return None
        saved_key, compiled = pickle.loads(data)
        return compiled if saved_key == key else None


class KernelCache(FunctionCache):
    """The cache only saves time, so whatever goes wrong with it, the kernel is compiled afresh."""

    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher.py_func)
        self._dispatcher = dispatcher
        self._cache_file: Any = _CheckedFiles(self._cache_file)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # The disk is full, or a damaged index cannot be replaced.
            super().save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return *super()._index_key(signature, codegen), self._digest

    @cached_property
    def _digest(self) -> str:
        """Numba itself watches only the kernel's own file."""
        parts = list(_compiled_in(self._dispatcher, set()))
        return hashlib.sha256(repr(parts).encode()).hexdigest()


def _compiled_in(value: Any, seen: set[FunctionType]) -> Iterator[Any]:
    """The code, options and constants that a kernel is built from, through all that it calls."""
    if hasattr(value, "py_func"):
        yield sorted(value.targetoptions.items())
        value = value.py_func
    if isinstance(value, FunctionType):
        if value not in seen and not value.__module__.startswith(("numpy", "numba")):
            seen.add(value)
            yield from _compiled_in(value.__defaults__, seen)
            yield from _code_and_globals(value.__code__, value.__globals__, seen)
    elif isinstance(value, tuple):
        for item in value:
            yield from _compiled_in(item, seen)
    elif isinstance(value, type):
        yield value.__qualname__, getattr(value, "_fields", ())
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.tolist()
    elif np.isscalar(value) or isinstance(value, np.dtype):
        yield value


def _code_and_globals(
    code: CodeType, namespace: dict[str, Any], seen: set[FunctionType]
) -> Iterator[Any]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_and_globals(constant, namespace, seen)
        else:
            yield constant
    for name in code.co_names:
        yield from _compiled_in(namespace.get(name), seen)
