"""One Schema for parts of a table that were encoded apart."""

from dataclasses import replace
from typing import Any

from secondguess.runtime.errors import DataError, listing
from secondguess.table.columns import sorted_labels
from secondguess.table.encoding import encode_like
from secondguess.table.examples import Examples
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table


def united_column(first: Column, second: Column) -> Column:
    """With the values of both, in the order that encoding all rows at once would give."""
    if first.kind != second.kind:
        raise DataError(
            f"Column {first.name!r} is {first.kind} in some rows and {second.kind} in others. "
            "Give it one type throughout."
        )
    known = set(first.values)
    new = [value for value in second.values if value not in known]
    if not new:
        return first
    if not all(isinstance(value, str) for value in (*first.values, *new)):
        # 1 and "1" are one label, as a reader may give either. "hid" and "hId" are two.
        new = [
            value
            for value, code in zip(new, first.codes_of(new), strict=True)
            if code < 0 or (isinstance(value, str) and isinstance(first.values[code], str))
        ]
    values = [*first.values, *new]
    return replace(first, values=tuple(values if first.declared else sorted_labels(values)))


def united_schema(first: Schema, second: Schema) -> Schema:
    if first.names != second.names:
        raise DataError(
            f"One part has the columns {listing(first.names)}, and another "
            f"{listing(second.names)}. Give them the same columns, in the same order."
        )
    return replace(first, columns=tuple(map(united_column, first, second)))


def encode_further(X: Any, schema: Schema, user: str) -> Table:
    """More training rows, against the Schema with their new values added."""
    bare = replace(schema, columns=tuple(replace(column, values=()) for column in schema))
    table = encode_like(X, bare, user)
    return table.conform(united_schema(schema, table.schema))


def conform_examples(examples: Examples, schema: Schema, target: Column) -> Examples:
    """Recode to a Schema of the same columns, and to a target that has all their classes."""
    y = examples.y if examples.is_numeric else target.codes_of(examples.target.values)[examples.y]
    return examples.with_table(examples.table.conform(schema)).with_target(target, y)
