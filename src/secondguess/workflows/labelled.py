"""Labelled rows beside a fitted model: the columns that it takes, and any others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secondguess.core.model import TableModel
from secondguess.core.targets import label_like, read_target
from secondguess.ensembles.correction.old_model import OldModel
from secondguess.io.datasets import Dataset, Input
from secondguess.io.served import LogFields
from secondguess.io.settings import Conventions
from secondguess.runtime.arrays import Indices, Mask
from secondguess.runtime.errors import DataError, counted, notice
from secondguess.table.encoding import as_pandas, encode
from secondguess.table.examples import Examples, target_array
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Schema, find_columns
from secondguess.table.split_keys import SplitKeys, is_among, is_name, read_split_keys
from secondguess.table.table import Table


def read_rows(model: TableModel, table: Input) -> Dataset:
    """The model's own columns are read as in training, and any others afresh."""
    signature = model._signature
    # A column that the old model takes must be read, even if the correction is not to use it.
    drop = [name for name in table.drop if not is_among(name, signature.schema.names)]
    if model.schema_.named:
        return table.changed(drop=drop).read_like(signature, others=True)
    target = {} if table.has_target else {"y": model.target_.name}
    data = table.changed(drop=drop, verbatim=signature.verbatim, **target).read()
    if signature.conventions == Conventions():
        return data
    return replace(data, signature=signature)


def read_keys(data: Dataset, groups: Any, time: Any, gap: Any = None) -> SplitKeys:
    frame = as_pandas(data.frame)
    names = [name for name in frame if is_among(groups, [name]) or is_among(time, [name])]
    if not names and (is_name(groups) or is_name(time)):
        return read_split_keys(encode(data.frame), groups, time, gap)
    keys = encode(frame[names]) if names else Table(Schema(()), np.empty((len(frame), 0)))
    return read_split_keys(keys, groups, time, gap)


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Those with a target and a prediction. ``rows`` are their positions in the user's table.

    Only the old model sees the ``hidden`` columns. ``own`` has every row, as that model takes it.
    """

    old: OldModel
    examples: Examples
    rows: Indices
    hidden: tuple[int, ...]
    own: Table


def labelled_rows(
    model: TableModel,
    data: Dataset,
    not_features: list[Any],
    label: Callable[..., Examples] = label_like,
    wanted: Sequence[Any] = (),
) -> LabelledRows:
    """With the model's classes first. ``not_features`` names columns that nothing new may use.

    The ``wanted`` ones stay even if they seem useless.
    """
    frame = as_pandas(data.X)
    if not model._saw_training:  # Ours know their own columns from a log's.
        own_names = () if model._prediction_columns else model.schema_.names
        not_features = [
            *not_features,
            *set(LogFields.among(as_pandas(data.frame)).names) - set(own_names),
        ]
    frame = frame[[name for name in as_pandas(data.frame) if name in frame]]
    table = encode(
        frame if hasattr(data.X, "columns") else data.X, verbatim=data.signature.verbatim
    )
    barred = [
        at for at, x in enumerate(table.schema.names) if any(is_among(y, [x]) for y in not_features)
    ]
    needed, schema = model._needed_columns(), model.schema_
    if by_name := needed.matches_by_name(list(frame)):
        taken = find_columns(needed.names, list(map(str, frame)))
    else:
        taken = _first_columns(len(schema), len(table.schema), barred)
    own = model._encode(frame.iloc[:, taken])
    columns, cells = list(table.schema), table.cells.copy()
    for at, source in zip(taken, OldModel(model, tuple(taken)).positions, strict=True):
        column, cells[:, at] = own.schema[source], own.cells[:, source]
        columns[at] = column if by_name and schema.named else replace(column, name=columns[at].name)
    table = Table(replace(table.schema, columns=tuple(columns)), cells)

    given = [taken[at] for at in model._prediction_columns]
    named = [at for at, x in enumerate(table.schema.names) if is_among(x, list(wanted))]
    kept = _columns_to_keep(table, [*taken, *named], {*barred, *given})
    known = replace(model.target_, name=target_array(data.y, model.target_.name)[0])
    rows = np.flatnonzero(read_target(data.y, model._is_numeric)[2])
    table, y = (table.take(rows), data.y.iloc[rows]) if data.is_joined else (table, data.y)
    examples = label(known, table.select(kept), y)
    is_predicted = predicted_rows(model, own.take(rows))
    if not is_predicted.all():
        tell_of_unpredicted(int((~is_predicted).sum()), len(rows))
        examples, rows = examples.take(is_predicted), rows[is_predicted]
    hidden = tuple(place for place, at in enumerate(kept) if at in barred or at in given)
    return LabelledRows(OldModel(model, tuple(map(kept.index, taken))), examples, rows, hidden, own)


def predicted_rows(model: TableModel, table: Table) -> Mask:
    """False where a column of predictions is empty."""
    return np.asarray(~np.isnan(table.cells[:, model._prediction_columns]).any(axis=1))


def tell_of_unpredicted(n_unpredicted: int, n_rows: int) -> None:
    if n_unpredicted == n_rows:
        raise DataError("No row has both a target and a prediction. Check the columns.")
    notice(f"Left out {counted(n_unpredicted, 'row')} with no prediction.")


def _first_columns(count: int, width: int, barred: list[int]) -> list[int]:
    """For a model, or a table, without names."""
    taken = [at for at in range(width) if at not in barred or width == count]
    if len(taken) < count:
        raise DataError(f"The model takes {count} columns, but the table has {len(taken)}.")
    if len(taken) > count:
        notice(f"The old model knows no column names, so it is given the first {count} columns.")
    return taken[:count]


def _columns_to_keep(table: Table, taken: list[int], barred: set[int]) -> list[int]:
    """Those that either model uses, so that none needs or saves identifiers."""
    others = [at for at in range(len(table.schema)) if at not in barred]
    if not others:
        raise DataError(
            "The table has only predictions and identifiers. Add the columns behind them."
        )
    if table.schema.named:  # Later rows of an array have every column, whether used or not.
        plan = TablePreparer()._plan(table.select(others), None)
        others = [others[at] for at in plan._used_positions()]
    return sorted({*taken, *others})
