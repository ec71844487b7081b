"""``as_fitted``: whatever a user gives as a model, as one of ours."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from narwhals.dependencies import is_dask_dataframe
from pandas.api.types import infer_dtype

from secondguess.core.model import TableModel
from secondguess.external.estimators import as_taken, outside_model, own_columns
from secondguess.external.given import Given, given_model, named_frame
from secondguess.external.inspection import (
    checked_reader,
    columns_of,
    text_categories,
    without_wrappers,
)
from secondguess.external.layout import plain_frame
from secondguess.external.logged import logged_predictions
from secondguess.io.datasets import Dataset, Input, as_names, is_file, kept_in_memory
from secondguess.io.settings import SAMPLING_WEIGHT
from secondguess.runtime.dask_cluster import computed
from secondguess.runtime.errors import DataError, OptionError, without_notices
from secondguess.table.estimator import unfitted
from secondguess.table.schema import find_columns, normalize
from secondguess.table.split_keys import is_among

# Of a long file's later batches, one row in this many shows what its columns hold.
_STRIDE = 100
_ROWS_A_PARTITION = 500


class Fitted(NamedTuple):
    """``table`` is the one that was given, ready to be read through the model's signature."""

    model: TableModel
    table: Any


def as_fitted(
    model: Any,
    table: Input | None,
    *,
    needs_target: bool = False,
    loss: Any = None,
    spare: Sequence[Any] = (),
    has_new_columns: bool = False,
    truth: Any = None,
    later: Any = None,
) -> Fitted:
    """From one of our models, another library's estimator or booster, or ``Given`` predictions.

    What was made elsewhere takes its signature from ``table``. It must then predict just as it
    does when it is called on those rows, and on the ``later`` ones, if they are in memory.
    A model that knows no column names does without the ``spare`` columns if the table is too
    wide, and then, if the table ``has_new_columns``, takes the first. ``truth`` is a target that
    ``table`` need not have: a name, or the values of other rows.
    """
    inner = without_wrappers(model)
    if isinstance(inner, TableModel):
        if not hasattr(inner, "target_"):
            raise unfitted(inner)
        return Fitted(inner, table)
    is_given = isinstance(inner, Given)
    reader = None if is_given else checked_reader(inner)
    if table is None:
        raise OptionError(
            "Only a model of secondguess's keeps rows to compare with. Give some, such as those "
            "that this one was tested on, as --reference."
        )
    table = kept_in_memory(table)
    # A column of weights may be one of the model's too, where its name says so.
    unweighted = {"weights": None} if is_given or columns_of(reader)[0] else {}
    first = kept_in_memory(table).changed(verbatim=not is_given, **unweighted)
    if is_dask_dataframe(first.source):
        frame = first.source
        if is_given or not first.is_partitioned:
            first = first.changed(X=computed(frame))
        else:
            name = frame.columns[-1] if first.target is None else first.target
            target = first.columns(frame, [name])[0] if needs_target else None
            first = first.changed(X=_spaced_rows(frame, target))
    later = _spaced_rows(later) if is_dask_dataframe(later) else later
    data = _some_rows(first, needs_target)
    texts = {} if is_given else text_categories(inner, plain_frame(data.X))
    if first.is_file and (misread := _misread(texts, reader, data.X)):
        reading = first.arguments["reading"]
        reading = reading | {"nominal": [*as_names(reading.get("nominal")), *misread]}
        first = kept_in_memory(first).changed(reading=reading)
        with without_notices():
            data = _some_rows(first, needs_target)
    data, table = _with_truth(data, truth, later), table.changed(drop=None)
    if is_given:
        of_log: dict[str, Any] = {}
        if inner.are_logged:
            inner, of_log = logged_predictions(inner, data, needs_target, has_new_columns)
            data = replace(data, X=data.X.assign(**of_log))
        fitted, added = given_model(inner, data.X, data.y)
        added |= of_log
        if added or not fitted.schema_.matches_by_name(list(plain_frame(data.X))):
            table = _with_columns(table, data, added, first.has_sampling_weights)
        fitted._remember_signature(data.signature)
    else:
        spare = [*spare, *(table.labels.on if table.labels else ())]
        columns = own_columns(reader, first, list(plain_frame(data.X)), spare, has_new_columns)
        source = data.X if first.is_file or first.converts_frame else first.source
        untidy = _untidy(texts)
        samples = [
            as_taken(_respelled(source, untidy) if first.is_file else source, columns, reader)
        ]
        if later is not None and not is_file(later):
            with suppress(DataError):  # The workflow will say what is wrong with them.
                samples.append(as_taken(later, columns, reader))
        # The model may well have learned from a column that is empty in these rows.
        spelling = replace(data.signature.conventions, empty=())
        signature = replace(data.signature, conventions=spelling, verbatim=not first.is_file)
        fitted = outside_model(model, samples, data.y, loss, signature, untidy)
    return Fitted(fitted, table)


def own_model(model: Any, name: str) -> TableModel:
    """For a job that has no rows to learn a signature from. ``name`` starts the refusal."""
    if not isinstance(inner := without_wrappers(model), TableModel):
        hint = "Make one with train, or from another library's with correct"
        raise DataError(
            f"{name} a {type(inner).__name__}, "
            "but this takes one of secondguess's classifiers or regressors of tables. "
            f"{'Give its .model' if hasattr(inner, 'scores') else hint}."
        )
    return as_fitted(inner, None).model


def version_of(model: TableModel) -> str | None:
    """Predictions that were made elsewhere do not say by which model."""
    return None if model._prediction_columns else model.version_


def _misread(texts: Container[str], reader: Any, frame: pd.DataFrame) -> list[str]:
    """A file's columns that were read as dates or numbers, where the model learned from text."""
    # To CatBoost, a whole number is the same category as its text.
    as_text = ("string", "integer") if getattr(reader, "library", "") == "catboost" else ("string",)
    return [
        str(name)
        for name, cells in frame.items()
        if str(name) in texts and infer_dtype(cells.astype(object)) not in as_text
    ]


def _untidy(texts: dict[str, list[Any]]) -> dict[str, list[str]]:
    """The model's categories that reading a file would change, as " Private" and "?"."""
    found = {}
    for name, labels in texts.items():
        known = {label for label in labels if isinstance(label, str)}
        found[name] = sorted(x for x in known if x == "?" or normalize(x) not in known)
    return {name: labels for name, labels in found.items() if labels}


def _respelled(frame: pd.DataFrame, untidy: dict[str, list[str]]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for at, labels in zip(find_columns(list(untidy), list(frame)), untidy.values(), strict=True):
        spellings = {normalize(label): label for label in labels}
        cells = frame.iloc[:, at].astype(object).replace(spellings)
        frame.isetitem(at, cells.fillna(spellings.get("?", np.nan)).array)
    return frame


def _with_truth(data: Dataset, truth: Any, later: Any) -> Dataset:
    if not np.isscalar(truth):
        return data if truth is None else replace(data, y=truth)
    for frame in (data.X, later):
        if isinstance(frame, pd.DataFrame) and is_among(truth, labels := list(frame)):
            name = labels[find_columns([truth], labels)[0]]
            X = data.X.drop(columns=name) if frame is data.X else data.X
            return replace(data, X=X, y=frame[name])
    return data


def _spaced_rows(frame: Any, target: Any = None) -> pd.DataFrame:
    """Some from each partition of a Dask frame, with every class of any ``target``."""

    def some(rows: pd.DataFrame) -> pd.DataFrame:
        is_kept = np.arange(len(rows)) % (len(rows) // _ROWS_A_PARTITION or 1) == 0
        if target is not None:
            is_kept[np.flatnonzero(~rows[target].duplicated())[:_ROWS_A_PARTITION]] = True
        return rows[is_kept]

    return computed(frame.map_partitions(some, meta=frame._meta))


def _some_rows(table: Input, needs_target: bool) -> Dataset:
    batches = table.batches(whole=needs_target, needs_target=needs_target)
    data = next(batches)
    for batch in batches:
        X = pd.concat([data.X, batch.X[::_STRIDE]], ignore_index=True)
        y = None if data.y is None else pd.concat([data.y, batch.y[::_STRIDE]], ignore_index=True)
        data = replace(batch, X=X, y=y)
    has_labels = data.y is not None and (needs_target or np.any(pd.notna(data.y)))
    return data if has_labels else replace(data, y=None)


def _with_columns(table: Input, data: Dataset, added: dict[str, Any], is_picked: bool) -> Input:
    """The rows in memory, with the predictions that came apart from them."""
    frame = named_frame(data.frame).assign(**added)
    if table.labels:  # They have been joined.
        table = table.changed(y=data.y.name, labels=None, X=frame, reading={})
    if is_picked:
        return table.changed(X=frame.assign(**{SAMPLING_WEIGHT: data.weights}), reading={})
    weights = {} if data.weights is None else {"weights": data.weights}
    y = data.y if table.target is None else str(table.target)
    return table.changed(X=frame, y=y, reading={}, **weights)
