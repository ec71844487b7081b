"""Reading the rows of an audit, with their groups or times and their identifier."""

from dataclasses import replace
from typing import Any

import pandas as pd

from secondguess.core.estimators.model import TableModel
from secondguess.evaluation.external.other_models import columns_taken
from secondguess.io.datasets import Dataset, Input, Names, as_names
from secondguess.runtime.errors import notice
from secondguess.table.encoding import as_pandas, encode
from secondguess.table.schema import find_columns
from secondguess.table.split_keys import SplitKeys, is_among, read_split_keys


def read_rows(model: Any, table: Input) -> Dataset:
    if not isinstance(model, TableModel):
        data = table.read()
    elif table.is_file:
        data = table.read_like(model._signature)
        if model.schema_.named:  # With the identifiers of training, which name the suspect rows.
            names = [name for name in data.frame if name in data.X or name in model.schema_.names]
            data = replace(data, X=data.frame[names])
    else:
        data = table.read() if table.has_target else table.read_like(model._signature)
    if data.weights is not None:
        notice("An audit counts each row once, so the file's row weights are not used.")
    if table.is_file:
        data = replace(data, X=data.X.set_axis(pd.RangeIndex(1, len(data.X) + 1)))
    return data


def read_keys(model: Any, data: Dataset, groups: Any, time: Any) -> SplitKeys:
    """By default, rows are grouped by the column that the model's were, if they have several."""
    if groups is not None or (time is not None and time is not False):
        return read_split_keys(encode(data.frame), groups, time)
    column = model.signature_.group_column if isinstance(model, TableModel) else None
    if column is None or not is_among(column, list(as_pandas(data.frame))):
        return SplitKeys()
    keys = read_split_keys(encode(data.frame), column, None)
    return keys if keys.groups is not None and keys.groups.any() else SplitKeys()


def without_keys(X: Any, model: Any, keys: SplitKeys, drop: Names) -> Any:
    """Without a group or time column that is only there to split the rows."""
    # One of ours picks its own columns.
    if isinstance(model, TableModel) or (keys.group_column is None and keys.time_column is None):
        return X
    taken = columns_taken(model, list(as_pandas(X)))
    if taken is not None:
        spare = {keys.group_column, keys.time_column} - set(taken)
    else:
        is_dropped = is_among(keys.time_column, as_names(drop))
        spare = {keys.group_column, keys.time_column if is_dropped else None}
    names = [name for name in spare if name is not None]
    return as_pandas(X).drop(columns=names, errors="ignore") if names else X


def rows_to_correct(X: Any, y: Any, model: Any, keys: SplitKeys) -> dict[str, Any]:
    """As ``correct`` takes them. A model of ours is corrected from its own columns alone."""
    if isinstance(model, TableModel) and model.schema_.named and hasattr(X, "columns"):
        X = as_pandas(X)
        if any(isinstance(name, str) for name in X):
            X = X.iloc[:, find_columns(model._needed_columns().names, list(X))]
    has_column = is_among(keys.group_column, list(getattr(X, "columns", ())))
    groups = keys.group_column if has_column else keys.groups
    return {"X": X, "y": y, "groups": groups, "time": keys.times}


def find_identifier(X: Any, used: set[str]) -> pd.Series | None:
    """The first column that played no part, and has another text or whole number in each row."""
    if not isinstance(X, pd.DataFrame):
        return None
    unused = (column for name, column in X.items() if isinstance(name, str) and name not in used)
    found = (c for c in unused if c.is_unique and (c.dtype.kind != "f" or (c % 1 == 0).all()))
    return next(found, None)
