"""From a model to plain data: a list of objects, and the bytes of its arrays.

A value is a JSON scalar, or ``[n]`` for the n-th object. An object is a tag and its contents, and
refers only to objects before it. So what is shared is stored once, and no file can hold a cycle.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd

from secondguess.core.estimators.versions import Versioned
from secondguess.runtime.derived import Derived
from secondguess.runtime.errors import OptionError
from secondguess.runtime.upgrades import upgrades_of
from secondguess.storage.soundness import is_sound
from secondguess.storage.stored_classes import stored_name


class Scalar(NamedTuple):
    kind: type
    parts: Callable[[Any], list[Any]]
    build: Callable[..., Any]


def _as_text(value: object) -> list[Any]:
    return [str(value)]


def _datetime_parts(moment: datetime) -> list[Any]:
    """A time zone is kept as its offset, which leaves the time equal and printed the same."""
    return [moment.isoformat()]


def _random_state(name: str, key: list[int], position: int, *gaussian: Any) -> Any:
    if not 0 <= position <= len(key):  # NumPy would read outside the key.
        raise ValueError("The position lies outside the key.")
    random = np.random.RandomState()
    random.set_state((name, np.array(key, dtype=np.uint32), position, *gaussian))  # type: ignore[arg-type]
    return random


SCALARS = {
    "float": Scalar(float, _as_text, float),
    "bytes": Scalar(bytes, lambda x: [x.hex()], bytes.fromhex),
    "decimal": Scalar(Decimal, _as_text, Decimal),
    "fraction": Scalar(
        Fraction, lambda x: [x.numerator, x.denominator], lambda n, d: Fraction(n, d)
    ),
    "uuid": Scalar(UUID, _as_text, UUID),
    "date": Scalar(date, _as_text, date.fromisoformat),
    "time": Scalar(time, _as_text, time.fromisoformat),
    "datetime": Scalar(datetime, _datetime_parts, datetime.fromisoformat),
    "timedelta": Scalar(timedelta, lambda x: [x.days, x.seconds, x.microseconds], timedelta),
    "range": Scalar(range, lambda x: [x.start, x.stop, x.step], range),
    "timestamp": Scalar(pd.Timestamp, _datetime_parts, pd.Timestamp),
    "duration": Scalar(pd.Timedelta, lambda x: [x.to_numpy()], pd.Timedelta),
    "period": Scalar(
        pd.Period, lambda x: [x.ordinal, x.freqstr], lambda n, f: pd.Period(ordinal=n, freq=f)
    ),
    "interval": Scalar(pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "random_state": Scalar(
        np.random.RandomState,
        lambda x: [part.tolist() if np.ndim(part) else part for part in x.get_state()],
        _random_state,
    ),
}
TAGS = {scalar.kind: tag for tag, scalar in SCALARS.items()}


MAX_NESTING = 100
# Booleans, integers, floats, dates, durations and fixed-width text: none holds a pointer.
PLAIN_KINDS = "biufMmUS"
COLLECTIONS: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_ALIGNMENT = 64


@dataclass
class Packed:
    """The model is the last of ``objects``. ``foreign`` holds other libraries' estimators."""

    objects: list[list[Any]] = field(default_factory=list)
    chunks: list[np.ndarray] = field(default_factory=list)
    foreign: list[Any] = field(default_factory=list)


def pack(model: Any) -> Packed:
    packer = _Packer()
    packer.value(model, ("model",))
    return packer.packed


class _Packer:
    def __init__(self) -> None:
        self.packed = Packed()
        self._n_bytes = 0
        # By id. Each value is kept too, since a discarded one's id could be given out again.
        self._seen: dict[int, tuple[int, Any]] = {}

    def value(self, value: Any, path: tuple[str, ...]) -> Any:
        """``path`` has a step for each level of nesting, and names the place in an error."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if len(path) > MAX_NESTING:
            raise OptionError(f"Cannot save a model that nests over {MAX_NESTING} levels deep.")
        if id(value) not in self._seen:
            self.packed.objects.append(self._object(value, path))
            self._seen[id(value)] = len(self.packed.objects) - 1, value
        return [self._seen[id(value)][0]]

    def _object(self, value: Any, path: tuple[str, ...]) -> list[Any]:
        kind = type(value)
        if kind in TAGS:
            return [TAGS[kind], self._values(SCALARS[TAGS[kind]].parts(value), path)]
        if kind in COLLECTIONS.values():
            # Sorted, as a set's own order changes from one process to the next.
            items = value if kind in (list, tuple) else sorted(value, key=repr)
            return [kind.__name__, self._values(items, path)]
        if isinstance(value, Mapping):
            return ["dict", self._values(value, path), self._values(value.values(), path)]
        if isinstance(value, np.ndarray) and value.dtype == object:
            return ["objects", value.shape, self._values(value.flat, path)]
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in PLAIN_KINDS:
            return ["array" if isinstance(value, np.ndarray) else "scalar", *self._array(value)]
        if name := versioned_name(kind):
            if isinstance(value, Versioned):
                value._settle()
            if not is_sound(value):
                raise OptionError(
                    f"Cannot save the {kind.__name__} in {''.join(path)}: it was changed after "
                    "fitting, and could not be loaded. Fit it again."
                )
            if hasattr(value, "get_params"):
                parts = _options_and_state(value)
                return ["estimator", name, *(self._fields(part, path) for part in parts)]
            fields = {key: getattr(value, key) for key in record_fields(kind)}
            return ["record", name, self._fields(fields, path)]
        if hasattr(value, "fit"):
            self.packed.foreign.append(value)
            return ["foreign", len(self.packed.foreign) - 1]
        remedy = "Use plain labels and options: text, numbers, dates, or lists of them."
        if kind.__module__.startswith("secondguess."):
            remedy = "It is missing from secondguess.storage.stored_classes."
        raise OptionError(f"Cannot save the {kind.__name__} in {''.join(path)}. {remedy}")

    def _values(self, values: Any, path: tuple[str, ...]) -> list[Any]:
        inner = (*path, "")
        return [self.value(value, inner) for value in values]

    def _fields(self, fields: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
        return {name: self.value(value, (*path, f".{name}")) for name, value in fields.items()}

    def _array(self, value: np.ndarray | np.generic) -> list[Any]:
        array = np.asarray(value, value.dtype.newbyteorder("<"))
        # The order is kept, because BLAS rounds differently in each.
        order: Any = "F" if np.isfortran(array) else "C"
        padding = np.zeros(-self._n_bytes % _ALIGNMENT if array.ndim else 0, dtype=np.uint8)
        offset = self._n_bytes + len(padding)
        self.packed.chunks += [padding, array.ravel(order).view(np.uint8)]
        self._n_bytes = offset + array.nbytes
        return [array.dtype.str, array.shape, order, offset]


def versioned_name(kind: type) -> str | None:
    """A class's stored name and its upgrades, as in ``Decision+costs``. Older code refuses it."""
    name = stored_name(kind)
    return name and "+".join([name, *(step.name for step in upgrades_of(kind))])


def record_fields(kind: Any) -> list[str]:
    return list(getattr(kind, "_fields", None) or (x.name for x in dataclasses.fields(kind)))


def without_caches(kind: type, fields: Mapping[str, Any]) -> dict[str, Any]:
    caches = cached_property | Derived
    return {x: fields[x] for x in fields if not isinstance(getattr(kind, x, None), caches)}


def _options_and_state(estimator: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    options = estimator.get_params(deep=False)
    state = {name: value for name, value in vars(estimator).items() if name not in options}
    return options, without_caches(type(estimator), state)
