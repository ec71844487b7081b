"""Monotone constraints: what a user asks for, and what that means for a table's columns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from secondguess.runtime.arrays import Indices
from secondguess.runtime.errors import DataError, OptionError, listing, suggestion
from secondguess.runtime.options import NONE, Rule
from secondguess.table.schema import Column, Schema, find_columns, loose_spelling
from secondguess.table.table import Table

# For each column: 1, -1, 0 for none, or its categories from the lowest prediction to the highest.
Monotone = Mapping[Any, int | Sequence[Hashable]] | None


def _is_constraint(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) > 1 and all(isinstance(x, str | Real | np.bool_) for x in value)
    return isinstance(value, Integral) and not isinstance(value, bool) and value in (-1, 0, 1)


MONOTONE = NONE | Rule(
    "a dict from columns to 1, -1 or a list of categories from the lowest prediction to the "
    "highest",
    lambda value: isinstance(value, Mapping) and all(map(_is_constraint, value.values())),
)
_NO_THEN_YES = [("false", "true"), ("no", "yes"), ("n", "y")]


@dataclass(frozen=True)
class Constraint:
    """With a ``direction`` of 1, the prediction never falls as the column rises; with -1, it never
    rises. Categories rise in their ``order``, which a number lacks.
    """

    column: str
    direction: int
    order: tuple[Any, ...] = ()


@dataclass(frozen=True)
class ConstraintCost:
    """A loss on the same held-out rows, with the constraints and ``free`` of them.

    ``low`` and ``high`` end the 95% interval of ``rise``. Unless ``is_own``, the two fits were
    smaller than the model's own.
    """

    metric: str
    constrained: float
    free: float
    low: float
    high: float
    n_rows: int
    is_own: bool

    @property
    def rise(self) -> float:
        """As a share of the free model's loss."""
        return self.constrained / self.free - 1


@dataclass(frozen=True)
class Constraints:
    """They are about a number, or else about the probability of ``positive``.

    ``train`` adds their ``cost``, and names the columns that its rows ``contradicted``.
    """

    each: tuple[Constraint, ...]
    positive: Any = None
    negative: Any = None
    cost: ConstraintCost | None = None
    contradicted: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [constraint.column for constraint in self.each]

    def of_columns(self, schema: Schema) -> Indices:
        """Each column's direction, or 0."""
        by_name = {constraint.column: constraint.direction for constraint in self.each}
        return np.array([by_name.get(name, 0) for name in schema.names], np.intp)

    def directions(self, schema: Schema, target: Column) -> Indices:
        """The same for a learner's score, which of two classes is that of the later."""
        if not target.is_nominal:
            return self.of_columns(schema)
        negative, positive = target.codes_of([self.negative, self.positive])
        return self.of_columns(schema) * (1 if positive > negative else -1)

    def in_order(self, table: Table) -> Table:
        """With each ordered column's codes as its ranks, and with values that no row has."""
        orders = {x.column: x.order for x in self.each if x.order}
        columns = tuple(
            replace(x, values=orders[x.name], declared=True) if x.name in orders else x
            for x in table.schema
        )
        schema = replace(table.schema, columns=columns)
        return table if schema == table.schema else table.conform(schema)

    def subject(self, target: str) -> str:
        if self.positive is None:
            return f"the predicted {target!r}"
        return f"the probability of {self.positive!r}"

    def sentence(self, constraint: Constraint, target: str) -> str:
        what = self.subject(target)
        change = "lowers" if constraint.direction > 0 else "raises"
        if not constraint.order:
            return f"A higher {constraint.column!r} never {change} {what}."
        order = " < ".join(map(str, constraint.order))
        return f"A higher {constraint.column!r} never {change} {what}, where {order}."


def read_constraints(monotone: Monotone, table: Table) -> tuple[Constraint, ...]:
    """In the table's own spelling of names and values."""
    schema, asked = table.schema, dict(monotone or {})
    by_position = not (schema.named or schema.labelled)
    names = [f"x{x}" if by_position and isinstance(x, Integral) else x for x in asked]
    try:
        positions = find_columns(names, schema.names)
    except DataError as error:
        raise DataError(
            f"--monotone is for the columns that a model learns from. {error}"
        ) from None
    if len(set(positions)) < len(positions):
        raise OptionError("--monotone names a column twice. Give each one constraint.")
    pairs = zip(positions, asked.values(), strict=True)
    return tuple(_read(table, position, given) for position, given in pairs if given)


def _read(table: Table, position: int, given: Any) -> Constraint:
    column = table.schema[position]
    if not isinstance(given, list | tuple):
        return Constraint(column.name, int(given), _own_order(column))
    if not column.is_nominal:
        raise OptionError(
            f"{column.name!r} holds numbers or dates, so --monotone takes 1 or -1 for it. To put "
            "its values in another order, make them categories with --nominal."
        )
    codes = column.codes_of(given)
    order = tuple(
        x if code < 0 else column.values[code] for x, code in zip(given, codes, strict=True)
    )
    if len(set(order)) < len(order):
        raise OptionError(f"The order of {column.name!r} has a value twice: {listing(given)}.")
    seen = np.unique(table.codes(position))
    if unlisted := [column.values[code] for code in np.setdiff1d(seen[seen >= 0], codes)]:
        unknown = [x for x, code in zip(given, codes, strict=True) if code < 0]
        hint = suggestion(unknown[0], unlisted) if unknown else ""
        raise DataError(
            f"The order of {column.name!r} lacks {listing(unlisted)}.{hint} List every value. One "
            "that has no place in the order can be read as missing, with --missing."
        )
    return Constraint(column.name, 1, order)


def _own_order(column: Column) -> tuple[Any, ...]:
    """Never the alphabet's, by which Good comes before Poor."""
    if not column.is_nominal or column.ordered:
        return column.values
    if all(isinstance(value, Real) for value in column.values):
        return tuple(sorted(column.values))
    spelled = {loose_spelling(value): value for value in column.values}
    for pair in _NO_THEN_YES:
        if spelled.keys() <= set(pair) and len(spelled) == len(column.values):
            return tuple(spelled.get(word, word) for word in pair)
    example = "<".join(map(str, column.values[:3])) + "<..." * (len(column.values) > 3)
    raise OptionError(
        f"{column.name!r} holds categories that have no order: {listing(column.values)}. List them "
        f'from the lowest prediction to the highest, as in --monotone "{column.name}={example}".'
    )
