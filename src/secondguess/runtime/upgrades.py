"""How a class brings its fields up to date from an older model file. See docs/architecture.md."""

from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Upgrade:
    """One change to a class's fields, listed in its ``_upgrades``. The parts apply in order."""

    name: str  # Written into model files, so it never changes.
    _: KW_ONLY
    rename: Mapping[str, str] = field(default_factory=dict)
    # Each new field's value, or a function that computes it from the dict of fields.
    # A field that is already there, as in a subclass that had it first, keeps its value.
    add: Mapping[str, Any] = field(default_factory=dict)
    # A function from a field's old value to its new one.
    convert: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    remove: Collection[str] = ()

    def apply(self, old: Mapping[str, Any]) -> dict[str, Any]:
        """An unfitted estimator gains options, but no fitted attributes."""
        fields = {self.rename.get(name, name): value for name, value in old.items()}
        is_fitted = any(name.endswith("_") for name in old)
        for name, value in self.add.items():
            if name not in fields and (is_fitted or not name.endswith("_")):
                fields[name] = value(fields) if callable(value) else deepcopy(value)
        fields |= {name: to(fields[name]) for name, to in self.convert.items() if name in fields}
        return {name: value for name, value in fields.items() if name not in self.remove}


def upgrades_of(kind: type) -> list[Upgrade]:
    """Those of its base classes first, and then its own."""
    return [step for base in reversed(kind.__mro__) for step in vars(base).get("_upgrades", ())]
