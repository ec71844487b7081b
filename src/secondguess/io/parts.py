"""Training rows that come in parts, such as a file's batches, and one Schema for them all."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import reduce
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd

from secondguess.io.datasets import Dataset, Input
from secondguess.io.signature import Signature
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, OptionError, listing, without_notices
from secondguess.table.columns import sorted_labels
from secondguess.table.encoding import encode_like
from secondguess.table.examples import (
    Examples,
    encode_numeric_target,
    encode_target,
    encode_weights,
)
from secondguess.table.schema import Column, Schema, find_columns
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


def encode_further(X: Any, schema: Schema, user: str, **reading: Any) -> Table:
    """More training rows, against the Schema with their new values added."""
    bare = replace(schema, columns=tuple(replace(column, values=()) for column in schema))
    table = encode_like(X, bare, user, **reading)
    return table.conform(united_schema(schema, table.schema))


def conform_examples(examples: Examples, schema: Schema, target: Column) -> Examples:
    """Recode to a Schema of the same columns, and to a target that has all their classes."""
    y = examples.y if examples.is_numeric else target.codes_of(examples.target.values)[examples.y]
    return examples.with_table(examples.table.conform(schema)).with_target(target, y)


Result = TypeVar("Result")


class Part(NamedTuple):
    position: int
    X: pd.DataFrame
    y: pd.Series
    weights: Any = None
    # Codes that mean the same group in every part.
    groups: Any = None
    times: Floats | None = None
    # Whether ``y`` holds numbers, and not classes.
    numeric: bool = False

    def labelled(self, table: Table) -> Examples:
        """The rows that have a target, given ``X`` encoded. There may be none."""
        target, y = encode_numeric_target(self.y) if self.numeric else encode_target(self.y)
        is_weightless = self.weights is not None and not np.any(self.weights)
        weights = np.zeros(len(y)) if is_weightless else encode_weights(self.weights, len(y))
        examples = Examples(table, target, y, weights, self.groups, self.times)
        is_missing = np.isnan(y) if self.numeric else y < 0
        return examples.take(~is_missing) if is_missing.any() else examples


class Parts(Protocol):
    def reduce(
        self, work: Callable[[Part], Result], join: Callable[[Result, Result], Result]
    ) -> Result:
        """Work on each part that has rows, and join the results in order."""


class FileParts:
    """A file's batches. Once they are read, ``signature`` says how it was spelled."""

    def __init__(self, table: Input) -> None:
        path = table.source
        if not isinstance(path, str | os.PathLike) or path == "-" or Path(path).is_fifo():
            raise OptionError("The rows are read twice, so give a file's path and not a stream.")
        self._table, self._was_read, self.signature = table, False, Signature()

    def reduce(
        self, work: Callable[[Part], Result], join: Callable[[Result, Result], Result]
    ) -> Result:
        def work_on(position: int, batch: Dataset) -> Result:
            self.signature = batch.signature
            return work(Part(position, batch.X, batch.y, batch.weights))

        with without_notices() if self._was_read else nullcontext():
            self._was_read = True
            return reduce(join, starmap(work_on, enumerate(self._table.batches())))


class DaskParts:
    """``y`` and ``weights`` are Dask series that line up with ``X``, or names of its columns."""

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        self.frame, self.names = X, []
        for role, given in [("y", y), *([] if weights is None else [("sample_weight", weights)])]:
            if isinstance(given, str):
                self.names.append(X.columns[find_columns([given], list(X.columns))[0]])
            elif hasattr(given, "dask") and getattr(given, "ndim", 0) == 1:
                self.names.append(f"\0{role}")
                self.frame = self.frame.assign(**{self.names[-1]: given})
            else:
                raise DataError(
                    f"With a Dask frame, {role} must be a Dask series or a column's name, "
                    f"not a {type(given).__name__}."
                )
        self.target = y if isinstance(y, str) else y.name

    def reduce(
        self, work: Callable[[Part], Result], join: Callable[[Result, Result], Result]
    ) -> Result:
        from dask import delayed

        names, target = self.names, self.target

        def work_on(position: int, frame: pd.DataFrame) -> Result | None:
            y, *weights = (frame[name] for name in names)
            part = Part(position, frame.drop(columns=names), y.rename(target), *weights)
            return work(part) if len(frame) else None

        def join_some(*results: Result | None) -> Result | None:
            present = [result for result in results if result is not None]
            return reduce(join, present) if present else None

        tasks = [delayed(work_on)(*numbered) for numbered in enumerate(self.frame.to_delayed())]
        while len(tasks) > 1:
            tasks = [delayed(join_some)(*tasks[i : i + 4]) for i in range(0, len(tasks), 4)]
        if (result := tasks[0].compute()) is None:
            raise DataError("The table has no rows. At least one is needed.")
        return result
