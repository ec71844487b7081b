"""Reading the new labelled rows, with their weights, groups and times."""

from dataclasses import dataclass, fields, replace
from typing import Any

from secondguess.core.estimators.model import TableModel
from secondguess.io.datasets import Dataset, Input, Names, ReadOptions, as_names
from secondguess.io.settings import Conventions
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, listing, notice
from secondguess.table.encoding import encode
from secondguess.table.examples import encode_weights
from secondguess.table.split_keys import SplitKeys, is_among, key_column, read_split_keys
from secondguess.workflows.options import dropped_in_reading
from secondguess.workflows.serve.log_fields import log_fields


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """``not_features`` names the columns of ``X`` that a correction must not learn from."""

    X: Any
    y: Any
    weights: Floats
    keys: SplitKeys
    not_features: list[str]
    conventions: Conventions


def read_rows(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any,
    groups: Any,
    time: Any,
    drop: Names,
    reading: ReadOptions,
) -> LabelledRows:
    """With neither ``groups`` nor ``time``, a model of ours brings those of its training."""
    unread = [x for x in dropped_in_reading(drop, groups, time) if not is_among(sample_weight, [x])]
    if isinstance(model, TableModel):
        # A column that the old model takes must be read, even if the correction is not to use it.
        unread = [x for x in unread if not is_among(x, model._needed_columns().names)]
        data = _read_like(model, X, y, reading, unread)
    else:
        data = Input(X, y, reading, unread).read()
    table = encode(data.X)
    names = table.schema.names
    if isinstance(model, TableModel) and groups is None and time is None:
        groups, time = (
            x if x in names else None
            for x in (model.signature_.group_column, model.signature_.time_column)
        )
        if groups or time:
            notice(f"As in training, rows are held out by {groups or time!r}.")
    keys = read_split_keys(table, groups, time)
    # No request will bring a log's time and answers, so the corrected model must not need them.
    of_log = log_fields(names, model) if isinstance(model, TableModel) else []
    if of_log:
        notice(f"Left out {listing(of_log)}, which serve adds to its log.")
    own_names = tuple(name for name in data.signature.conventions.names if name not in of_log)
    conventions = replace(data.signature.conventions, names=own_names)
    barred = [*as_names(drop), keys.group_column, *of_log]
    weights = sample_weight
    if isinstance(weights, str):
        column = key_column(table, weights, "sample_weight")
        if column.schema[0].kind != "numeric":
            raise DataError(f"{weights!r} should hold row weights, but is not all numbers.")
        barred, weights = [*barred, weights], column.cells[:, 0]
    not_features = [name for name in names if is_among(name, [x for x in barred if x is not None])]
    # The table may bring weights of its own, as the rows that monitor picks do.
    weights = encode_weights(weights, len(table)) * encode_weights(data.weights, len(table))
    return LabelledRows(data.X, data.y, weights, keys, not_features, conventions)


def _read_like(model: TableModel, X: Any, y: Any, reading: ReadOptions, drop: Any) -> Dataset:
    """The model's own columns are read as in training, and any others afresh."""
    y = model.target_.name if y is None else y
    source = Input(X, y, reading, drop)
    is_stream = hasattr(X, "read") or (isinstance(X, str) and X == "-")  # It is read only once.
    if is_stream or not model.schema_.named or not (source.is_file or hasattr(X, "columns")):
        return source.read()
    data = Input(X, y, reading).read_like(model._signature)
    own = [*data.X, getattr(data.y, "name", None)]
    if all(name in own for name in data.frame):
        return data
    afresh = source.read()
    new = afresh.X[[name for name in afresh.X if name not in own]]
    conventions = _merged(data.signature.conventions, afresh.signature.conventions, list(new))
    return replace(
        data,
        X=data.X.assign(**{str(x): new[x].array for x in new}),
        signature=replace(data.signature, conventions=conventions),
    )


def _merged(trained: Conventions, afresh: Conventions, new: list[str]) -> Conventions:
    """The spelling of the old model's columns, and of the ``new`` ones."""
    changes: dict[str, Any] = {"names": afresh.names}
    for field in fields(Conventions):
        own, other = getattr(trained, field.name), getattr(afresh, field.name)
        if isinstance(own, dict):
            changes[field.name] = own | {name: other[name] for name in new if name in other}
        elif isinstance(own, tuple) and field.name != "names":
            changes[field.name] = (*own, *(x for x in other if x in new and x not in own))
    return replace(trained, **changes)
