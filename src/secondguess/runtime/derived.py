"""Values that are worked out from a fitted model once, and not for every prediction."""

import weakref
from collections.abc import Callable
from operator import is_
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Derived(Generic[Value]):
    """Kept beside its owner and not in it, so that no file, pickle or copy holds it."""

    def __init__(self, compute: Callable[[Any], Value], sources: tuple[str, ...]) -> None:
        self._compute, self._sources = compute, sources
        # By the owner's id: a weak reference that removes the entry, the sources, and the value.
        self._known: dict[int, tuple[object, list[Any], Value]] = {}

    def __get__(self, owner: Any, kind: type | None = None) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        entry = self._known.get(key := id(owner))
        if entry and not self._sources:
            return entry[2]
        sources = [getattr(owner, name) for name in self._sources]
        if entry is None or not all(map(is_, sources, entry[1])):
            remover = weakref.ref(owner, lambda _: self._known.pop(key, None))
            entry = self._known[key] = remover, sources, self._compute(owner)
        return entry[2]


def derived(*sources: str) -> Callable[[Callable[[Any], Value]], Derived[Value]]:
    """A property that is computed again only when one of these attributes has been replaced.

    A frozen record needs none. Threads share the value, so nothing may write to it; and it may not
    refer to its owner, which could then never be freed.
    """
    return lambda compute: Derived(compute, sources)
