"""The rows that the old model was trained on, in the terms of the newly labelled ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.estimators.exposure import find_exposure
from secondguess.core.estimators.profile import row_hashes
from secondguess.core.targets import as_numbers
from secondguess.io.datasets import Input, ReadOptions, is_file, reading_beside
from secondguess.io.served import is_log
from secondguess.io.signature import Signature
from secondguess.runtime.arrays import Mask
from secondguess.runtime.errors import DataError, listing, notice
from secondguess.table.encoding import as_pandas, encode_like
from secondguess.table.examples import Examples, encode_weights, label_table
from secondguess.table.schema import Column, LabelIndex, Schema
from secondguess.workflows.correct.again import Start

# From this share, labelled rows that equal training rows are hardly there by chance.
_MANY = 0.5


def second_table(X: Any, trained_on: Any, reading: ReadOptions) -> Input:
    """A file is laid out as ``X`` is, unless that is a server's log."""
    source, target = trained_on if isinstance(trained_on, tuple) else (trained_on, None)
    is_alike = is_file(source) and is_file(X) and not is_log(X)
    return Input(source, target, reading_beside(X, source, reading) if is_alike else {})


def with_training_rows(
    examples: Examples, source: Input, in_use: Start, signature: Signature, exposure: str | None
) -> tuple[Examples, Examples]:
    """The labelled rows and the training rows, with one schema that has the values of both."""
    try:
        earlier = _read(examples, source, in_use.without_corrections(), signature)
        if exposure is not None:
            find_exposure(earlier, exposure)
    except DataError as error:
        raise DataError(f"In --trained-on: {error}") from None
    if constraints := examples.constraints:
        earlier = earlier.with_table(constraints.in_order(earlier.table))
    examples = examples.with_table(examples.table.conform(earlier.table.schema))
    is_repeated = _is_repeated(earlier, examples)
    if is_repeated.all():
        raise DataError(
            "Every row of --trained-on is among the labelled rows. Correct the model from rows "
            "that it has not seen."
        )
    if is_repeated.sum() > _MANY * len(examples):
        notice(f"Left out {is_repeated.sum():,} rows of --trained-on that equal labelled rows.")
    return examples, earlier.take(~is_repeated)


def _read(examples: Examples, source: Input, first: Start, signature: Signature) -> Examples:
    """Columns that came after the first model may be absent, and are then missing."""
    model, schema = first.old.model, examples.table.schema
    needed = Schema(()) if model._prediction_columns else model._needed_columns()
    like = replace(signature, time_column=None).with_columns(needed, model.target_)
    data = source.read_like(like, others=True)
    frame = as_pandas(data.X)
    if schema.named and any(isinstance(x, str) for x in frame):
        index = LabelIndex(list(frame))
        used = [at for at, name in enumerate(schema.names) if index.find(name) >= 0]
    else:
        used = list(range(min(frame.shape[1], len(schema))))
        frame = frame.iloc[:, used].set_axis(schema.labels[: len(used)], axis=1)
    if not set(used) - set(first.hidden):
        raise DataError(f"It has none of the columns {listing(schema.names)}.")
    table = encode_like(frame, schema, used=used, verbatim=signature.verbatim)
    is_numeric = examples.is_numeric
    weights = encode_weights(data.weights, len(table))
    rows = label_table(
        table, as_numbers(data.y) if is_numeric else data.y, weights, numeric=is_numeric
    )
    rows = rows.take(rows.weights > 0)
    return rows if is_numeric else _with_classes_of(examples.target, rows)


def _with_classes_of(target: Column, rows: Examples) -> Examples:
    y = target.codes_of(rows.target.values)[rows.y]
    if (y < 0).any():
        unknown = [rows.target.values[x] for x in np.unique(rows.y[y < 0])]
        raise DataError(f"The model has no class {listing(unknown)}. Spell the classes alike.")
    return rows.with_target(target, y)


def _is_repeated(earlier: Examples, examples: Examples) -> Mask:
    """A training row for each labelled row that equals it, which must stay unseen when held out."""
    shared = np.flatnonzero(~np.isnan(earlier.table.cells).all(axis=0))
    old, new = (
        pd.Series(row_hashes(x.table.select(shared).with_columns([Column("y")], x.y)))
        for x in (earlier, examples)
    )
    return (old.groupby(old).cumcount() < old.map(new.value_counts())).to_numpy()
