"""From plain data back to a model. Nothing is built but containers and the stored classes."""

import math
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from secondguess.core.estimators.versions import Versioned
from secondguess.runtime.upgrades import upgrades_of
from secondguess.storage.archive import needs_newer_version
from secondguess.storage.packing import (
    COLLECTIONS,
    MAX_NESTING,
    PLAIN_KINDS,
    SCALARS,
    record_fields,
)
from secondguess.storage.soundness import is_sound
from secondguess.storage.stored_classes import stored_class

_PLAIN_DTYPE = re.compile(rf"[<|][{PLAIN_KINDS}]\d{{1,9}}(\[\w+\])?")
# Hashing a key visits all that it holds, which sharing can make vast in a tiny file.
_MAX_KEY_SIZE = 1000
# In messages. Only an edited file has a longer name.
_LONGEST_NAME = 200


def unpack(objects: list[list[Any]], array_bytes: np.ndarray, foreign: list[Any]) -> Any:
    """The last of the objects. Malformed ones may raise any exception."""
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
                return restore(name, self._fields(fields))
            case "estimator", name, options, state:
                return restore(name, self._fields(options | state), options)
            case "foreign", position:
                return self._foreign[position]
            case _, parts if tag in SCALARS:
                return SCALARS[tag].build(*self._keys(parts))
        raise needs_newer_version(f"a value of the kind {_quoted(tag)}")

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
        data = self._array_bytes[offset : self._n_bytes_used]
        array = data.view(dtype).reshape(shape, order=order)
        return array.astype(array.dtype.newbyteorder("="), copy=False)


def restore(versioned_name: str, fields: dict[str, Any], options: Collection[str] = ()) -> Any:
    """Upgrade, build and check a record or estimator. ``options`` names those among its fields."""
    name, *applied = versioned_name.split("+")
    kind = stored_class(name)
    if kind is None:
        raise needs_newer_version(f"the class {_quoted(name)}")
    known = {step.name for step in upgrades_of(kind)}
    if later := [step for step in applied if step not in known]:
        raise needs_newer_version(f"the class {_quoted(f'{name}+{later[0]}')}")
    for step in upgrades_of(kind):
        if step.name not in applied:
            fields = step.apply(fields)
    is_record = not hasattr(kind, "get_params")
    arguments = set(record_fields(kind) if is_record else kind._get_param_names())
    state = {key: value for key, value in fields.items() if key not in arguments}
    if unknown := [key for key in state if is_record or key in options]:
        raise needs_newer_version(
            f"{name}'s {'field' if is_record else 'option'} {_quoted(unknown[0])}"
        )
    if is_record and (missing := arguments - fields.keys()):
        raise ValueError(f"A {name} lacks its field {min(missing)}.")
    if any(hasattr(kind, x) and (x.startswith("_") or callable(getattr(kind, x))) for x in state):
        raise ValueError(f"A value would hide part of the class {name}.")
    part = kind(**{key: fields[key] for key in arguments & fields.keys()})
    if state:
        vars(part).update(state)
    if not is_sound(part):
        raise ValueError(f"The parts of a {name} are missing or do not fit together.")
    if isinstance(part, Versioned):
        part._restore_version()
    return part


def _quoted(name: object) -> str:
    return repr(str(name)[:_LONGEST_NAME])
