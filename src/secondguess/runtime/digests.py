"""A digest of what an object holds, whichever process, machine or copy it is in."""

import hashlib
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np

_PLAIN = frozenset({type(None), bool, int, float, str})


def digest_of(value: Any, ignored: Collection[str] = ()) -> str:
    """Attributes of ``ignored`` names count at no depth, and nor do cached ones.

    A pickle would not do: it changes with what is shared, and with the padding within arrays.
    """
    return _Digester(ignored).digest(value).hex()


class _Digester:
    def __init__(self, ignored: Collection[str]) -> None:
        self._ignored = ignored
        # By id. Each value is kept too, since a discarded one's id could be given out again.
        self._known: dict[int, tuple[bytes, Any]] = {}

    def digest(self, value: Any) -> bytes:
        if type(value) in _PLAIN:
            return repr(value).encode()
        if id(value) not in self._known:
            self._known[id(value)] = b"cycle", value
            hashed = hashlib.sha256()
            for part in self._parts(value):
                hashed.update(part)
                hashed.update(b"\0")
            self._known[id(value)] = hashed.digest(), value
        return self._known[id(value)][0]

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, np.ndarray | np.generic):
            return self._array_parts(np.asarray(value))
        if isinstance(value, bytes | bytearray):
            return [value]
        if isinstance(value, list | tuple):
            if _PLAIN.issuperset(map(type, value)):
                return [repr(list(value)).encode()]
            return list(map(self.digest, value))
        if isinstance(value, set | frozenset):
            return sorted(map(self.digest, value))
        if isinstance(value, Mapping):
            return sorted(self.digest(key) + b":" + self.digest(x) for key, x in value.items())
        if isinstance(name := getattr(value, "__qualname__", None), str):  # A class or a function.
            return [name.encode()]
        return [type(value).__name__.encode(), self.digest(self._state(value))]

    def _array_parts(self, array: np.ndarray) -> list[Any]:
        if array.dtype.names:
            return [self.digest(array[name]) for name in array.dtype.names]
        if array.dtype.hasobject:
            return [self.digest(array.tolist())]
        flat = np.asarray(array, array.dtype.newbyteorder("<")).ravel()
        return [f"{flat.dtype.str}{array.shape}".encode(), flat.view(np.uint8)]

    def _state(self, value: Any) -> Any:
        kind = type(value)
        is_ours = any(base.__module__.startswith("secondguess.") for base in kind.__mro__)
        if is_ours and hasattr(value, "__dict__"):  # Reducing it would take a digest first.
            return self._kept(kind, vars(value))
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # Such as a lock, or a handle. What cannot be pickled has no state here.
            return None
        if isinstance(reduced, str):  # The name of a global.
            return reduced
        arguments, state, items = reduced[1], (*reduced, None)[2], reduced[3:5]
        state = self._kept(kind, state) if isinstance(state, dict) else state
        return arguments, state, [list(x) for x in items if x is not None] or None

    def _kept(self, kind: type, state: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in state.items()
            if name not in self._ignored
            and not isinstance(getattr(kind, str(name), None), cached_property)
        }
