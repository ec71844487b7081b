"""Numba's cache on disk, made to notice damage and changes to helpers in other files."""

import hashlib
import linecache
import pickle
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps


def _unchecked(locator: type) -> Any:
    """Numba passes over a folder that it cannot write, even if an image's builder has filled it."""
    return type(locator.__name__, (locator,), {"ensure_cache_path": lambda self: None})


# For NUMBA_CACHE_DIR, the package's own folder and the user's, in that order.
_WRITABLE = CompileResultCacheImpl._locator_classes
_READABLE = [_unchecked(locator) for locator in _WRITABLE]


class _AnyFolder(CompileResultCacheImpl):
    """If none is writable it takes the last, so that all the others are read too."""

    _locator_classes = _WRITABLE + _READABLE[::-1]


class _CheckedFiles:
    """Damaged machine code would load without complaint, and then crash or give wrong results.

    Each file holds its key too, as a killed process can leave the index naming an older file.
    The first folder is the one to write in, and the others are only read.
    """

    def __init__(self, folders: list[IndexDataCacheFile]) -> None:
        self._folders, self.flush = folders, folders[0].flush

    def save(self, key: Any, compiled: Any) -> None:
        data = dumps((key, compiled))
        self._folders[0].save(key, (hashlib.sha256(data).digest(), data))

    def load(self, key: Any) -> Any:
        for folder in self._folders:
            checksum, data = folder.load(key) or (None, b"")
            if hashlib.sha256(data).digest() == checksum:
                saved_key, compiled = pickle.loads(data)
                if saved_key == key:
                    return compiled
        return None

    def saved_keys(self) -> list[Any]:
        return [key for folder in self._folders for key in folder._load_index()]


class KernelCache(FunctionCache):
    """The cache only saves time, so whatever goes wrong with it, the kernel is compiled afresh."""

    _impl_class = _AnyFolder

    def __init__(self, dispatcher: Any) -> None:
        function = dispatcher.py_func
        super().__init__(function)
        self._dispatcher = dispatcher
        file = function.__code__.co_filename
        located = (locator.from_function(function, file) for locator in _READABLE)
        paths = (locator.get_cache_path() for locator in located if locator)
        read_only = takewhile(lambda path: path != self.cache_path, paths)
        # Older versions of Numba go by the file's time, which an image's layers round.
        source = "".join(linecache.getlines(file, function.__globals__))
        name, stamp = self._impl.filename_base, hashlib.sha256(source.encode()).digest()
        self._cache_file: Any = _CheckedFiles(
            [IndexDataCacheFile(path, name, stamp) for path in (self.cache_path, *read_only)]
        )

    def signatures(self) -> set[Any]:
        """The argument types that are on disk, for this code and this processor."""
        _, *wanted = self._index_key(None, self._dispatcher.targetctx.codegen())
        with suppress(Exception):  # The index is damaged.
            return {types for types, *rest in self._cache_file.saved_keys() if rest == wanted}
        return set()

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
