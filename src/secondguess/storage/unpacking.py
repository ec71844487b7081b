"""From plain data back to a model. Nothing is built but containers and the stored classes."""

import math
import re
from typing import Any

import numpy as np

from secondguess.runtime.errors import DataError
from secondguess.storage.packing import COLLECTIONS, MAX_NESTING, PLAIN_KINDS
from secondguess.storage.scalars import SCALARS
from secondguess.storage.soundness import is_sound
from secondguess.storage.stored_classes import stored_class

_PLAIN_DTYPE = re.compile(rf"[<|][{PLAIN_KINDS}]\d{{1,9}}(\[\w+\])?")
# Hashing a key visits all that it holds, which sharing can make vast in a tiny file.
_MAX_KEY_SIZE = 1000


class UnknownContents(DataError):
    """A class or an option that this version lacks."""


def unpack(objects: list[list[Any]], array_bytes: np.ndarray, foreign: list[Any]) -> Any:
    """The last of the objects. Malformed ones raise whatever exception they lead to."""
    unpacker = _Unpacker(array_bytes, foreign)
    for tag, *contents in objects:
        unpacker.add(tag, contents)
    return unpacker.built[-1]


class _Unpacker:
    def __init__(self, array_bytes: np.ndarray, foreign: list[Any]) -> None:
        self._array_bytes = array_bytes
        self._n_bytes_used = 0
        self._foreign = foreign
        self.built: list[Any] = []
        # For each object: its levels of nesting, and how many values it holds at all levels.
        self._depths: list[int] = []
        self._sizes: list[int] = []

    def add(self, tag: str, contents: list[Any]) -> None:
        self._depths.append(1)
        self._sizes.append(1)
        self.built.append(self._build(tag, contents))

    def _build(self, tag: str, contents: list[Any]) -> Any:
        entry: list[Any] = [tag, *contents]
        match entry:
            case "list" | "tuple", items:
                return COLLECTIONS[tag](self._values(items))
            case "set" | "frozenset", items:
                return COLLECTIONS[tag](self._keys(items))
            case "dict", keys, items:
                return dict(zip(self._keys(keys), self._values(items), strict=True))
            case "objects", shape, items:
                return np.fromiter(self._values(items), "O", len(items)).reshape(shape)
            case "array", *layout:
                return self._array(*layout)
            case "scalar", *layout:
                return self._array(*layout)[()]
            case "record", name, fields:
                return _checked(_known_class(name)(**self._fields(fields)))
            case "estimator", name, options, state:
                return _estimator(_known_class(name), self._fields(options), self._fields(state))
            case "foreign", position:
                return self._foreign[position]
            case _, parts if tag in SCALARS:
                return SCALARS[tag].build(*self._keys(parts))
        raise UnknownContents(f"a value of the kind {str(tag)[:60]!r}")

    def _value(self, value: Any) -> Any:
        if not isinstance(value, list | dict):
            return value
        (position,) = value
        if not 0 <= position < len(self.built):
            raise ValueError("An object refers to one that is not before it.")
        self._depths[-1] = max(self._depths[-1], self._depths[position] + 1)
        self._sizes[-1] += self._sizes[position]
        if self._depths[-1] > MAX_NESTING:
            raise ValueError(f"It nests over {MAX_NESTING} levels deep.")
        return self.built[position]

    def _values(self, values: list[Any]) -> list[Any]:
        self._sizes[-1] += len(values)
        return [self._value(value) for value in values]

    def _keys(self, keys: list[Any]) -> list[Any]:
        if any(isinstance(key, list) and self._sizes[key[0]] > _MAX_KEY_SIZE for key in keys):
            raise ValueError(f"A key holds over {_MAX_KEY_SIZE:,} values.")
        return self._values(keys)

    def _fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(fields, self._values(list(fields.values())), strict=True))

    def _array(self, dtype: str, shape: list[int], order: Any, offset: int) -> np.ndarray:
        if not _PLAIN_DTYPE.fullmatch(dtype) or min(shape, default=0) < 0:
            raise ValueError("An array is not of a plain type and shape.")
        # Otherwise writing to one array could change another, after it has been checked.
        if offset < self._n_bytes_used:
            raise ValueError("Two arrays overlap.")
        self._n_bytes_used = offset + math.prod(shape) * np.dtype(dtype).itemsize
        stretch = self._array_bytes[offset : self._n_bytes_used]
        array = stretch.view(dtype).reshape(shape, order=order)
        return array.astype(array.dtype.newbyteorder("="), copy=False)


def _known_class(name: str) -> Any:
    if kind := stored_class(name):
        return kind
    raise UnknownContents(f"the class {name[:60]!r}")


def _estimator(kind: Any, options: dict[str, Any], state: dict[str, Any]) -> Any:
    """Built by its constructor, so that an option added since the saving gets its default."""
    if unknown := sorted(options.keys() - kind._get_param_names()):
        raise UnknownContents(f"{kind.__name__}'s option {unknown[0][:60]!r}")
    if any(_belongs_to_class(kind, name) for name in state):
        raise ValueError(f"A value would hide part of the class {kind.__name__}.")
    estimator = kind(**options)
    vars(estimator).update(state)
    return _checked(estimator)


def _belongs_to_class(kind: type, name: str) -> bool:
    return hasattr(kind, name) and (name.startswith("_") or callable(getattr(kind, name)))


def _checked(part: Any) -> Any:
    if not is_sound(part):
        raise ValueError(f"The parts of a {type(part).__name__} do not fit together.")
    return part
