"""A model's signature: what it takes, and how that is spelled."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from secondguess.io.settings import Conventions
from secondguess.table.schema import Column, Schema


@dataclass(frozen=True)
class Signature:
    schema: Schema
    conventions: Conventions = field(default_factory=Conventions)
    target: Column | None = None

    @classmethod
    def of(cls, schema: Schema, conventions: Conventions, target: Column) -> Self:
        """Classes that are dates match a new file's only if those are read as dates too."""
        are_dates = target.values and all(isinstance(label, datetime) for label in target.values)
        return cls(schema, conventions, replace(target, kind="date") if are_dates else target)


def read_spec(model: Any) -> Signature:
    """How one of our fitted models reads a new file."""
    return Signature.of(model._needed_columns(), model.conventions_, model.target_)
