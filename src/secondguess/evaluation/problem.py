"""A table made ready for an experiment: encoded once, checked, and cut into folds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.folds import Fold
from secondguess.core.targets import check_target, match_classes
from secondguess.evaluation.validation import Validation
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice
from secondguess.table.encoding import encode, encode_like
from secondguess.table.examples import Examples, encode_target, label_table
from secondguess.table.schema import find_columns
from secondguess.table.table import Table


@dataclass(frozen=True, eq=False)
class Problem:
    """Each fold trains on rows of ``examples``, and is tested on rows of ``tested``.

    Those are the same rows, unless there is a separate test table. ``rows`` holds the position
    that each tested row had in the user's input.
    """

    examples: Examples
    tested: Examples
    rows: Indices
    folds: list[Fold]
    description: str


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of a user's input that have a class and a weight, and where they were in it."""

    examples: Examples
    rows: Indices
    groups: Codes | None = None
    times: Floats | None = None


def encode_sample(
    X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
) -> Sample:
    """``groups`` and ``time`` name columns or hold a value a row; ``time=True`` is row order."""
    table = encode(X)
    group_codes = None if groups is None else _group_codes(_key_column(table, groups, "groups"))
    times = None if time is None or time is False else _times(table, time)
    if isinstance(groups, str):
        (position,) = find_columns([groups], table.schema.names)
        table = table.select(np.delete(np.arange(len(table.schema)), position))
    sample = _labelled(table, y, sample_weight)
    check_target(sample.examples)
    return replace(
        sample,
        groups=None if group_codes is None else group_codes[sample.rows],
        times=None if times is None else times[sample.rows],
    )


def cross_validated(sample: Sample, validation: Validation) -> Problem:
    examples = sample.examples
    folds = validation.folds(examples)
    _tell_of_rare_classes(examples, len(folds) // validation.n_repeats)
    return Problem(examples, examples, sample.rows, folds, validation.describe(folds))


def tested_apart(sample: Sample, test: Any) -> Problem:
    """One fold: every row of the sample for training, and ``(X, y[, weights])`` for testing."""
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise OptionError("test must be (X_test, y_test) or (X_test, y_test, sample_weight).")
    examples = sample.examples
    held = _labelled(encode_like(test[0], examples.table.schema, "the comparison"), *test[1:])
    tested = match_classes(held.examples, examples.target)
    fold = Fold(np.arange(len(examples)), np.arange(len(tested)))
    description = f"a separate test table of {counted(len(tested), 'row')}"
    return Problem(examples, tested, held.rows, [fold], description)


def _labelled(table: Table, y: Any, sample_weight: Any = None) -> Sample:
    examples = label_table(table, y, sample_weight)
    rows = np.arange(len(table))
    if len(examples) < len(table):
        rows = rows[encode_target(y)[1] >= 0]
    # A fold of weightless rows would have no score.
    counts = examples.weights > 0
    return Sample(examples if counts.all() else examples.take(counts), rows[counts])


def _key_column(table: Table, key: Any, option: str) -> Table:
    """A table of the one column that the option names or holds."""
    if isinstance(key, str):
        return table.select(find_columns([key], table.schema.names))
    if np.shape(key) != (len(table),):
        raise DataError(
            f"{option} must name a column, or hold a value for each of "
            f"{counted(len(table), 'row')}; it has shape {np.shape(key)}."
        )
    return encode(pd.DataFrame({option: np.asarray(key)}))


def _group_codes(key: Table) -> Codes:
    """Rows whose group is unknown stay together, as they may be of one group."""
    return np.unique(key.cells[:, 0], return_inverse=True)[1].astype(np.int32)


def _times(table: Table, time: Any) -> Floats:
    if time is True:
        return np.arange(len(table), dtype=np.float64)
    key = _key_column(table, time, "time")
    column, times = key.schema[0], key.cells[:, 0]
    if gaps := np.isnan(times).sum():
        raise DataError(
            f"The time column {column.name!r} has {counted(gaps, 'gap')}. "
            "Fill them, or remove those rows."
        )
    if not column.is_nominal:
        return times
    moments = pd.to_datetime(
        list(map(str, column.values)), format="ISO8601", utc=True, errors="coerce"
    )
    if moments.hasnans:
        raise DataError(
            f"The time column {column.name!r} holds {column.values[moments.isna().argmax()]!r}, "
            "which has no order. Give numbers, or dates written as 2024-12-31."
        )
    return pd.Series(moments).rank().to_numpy()[key.codes(0)]


def _tell_of_rare_classes(examples: Examples, n_folds: int) -> None:
    counts = np.bincount(examples.y)
    rare = [
        examples.target.values[code] for code in np.flatnonzero((counts > 0) & (counts < n_folds))
    ]
    if rare:
        notice(
            f"With fewer rows than the {n_folds} folds, {counted(len(rare), 'class', 'classes')} "
            f"cannot be tested in every fold: {listing(rare, limit=6)}."
        )
