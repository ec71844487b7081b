"""``as_fitted``: whatever a user gives as a model, as one of ours."""

import io
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from secondguess.core.estimators.adapter import PredictionError
from secondguess.core.estimators.model import TableModel
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.regression_objective import RegressionObjective
from secondguess.external.boosters import Booster, is_bare, is_only_its_booster, library_of
from secondguess.external.given import Given, given_model, named_frame
from secondguess.external.inspection import (
    boosters_within,
    columns_of,
    first_reader,
    own_losses,
    without_wrappers,
)
from secondguess.external.layout import Layout, is_records, plain_frame
from secondguess.external.models import OutsideClassifier, OutsideModel, OutsideRegressor, fitted_to
from secondguess.io.datasets import Dataset, Input
from secondguess.io.outputs import unused_name
from secondguess.io.weight_columns import SAMPLING_WEIGHT
from secondguess.runtime.errors import DataError, OptionError, listing, notice, without_notices
from secondguess.runtime.unfitted import unfitted
from secondguess.table.columns import factorize, sorted_labels
from secondguess.table.encoding import encode
from secondguess.table.examples import target_array
from secondguess.table.frames import is_one_row
from secondguess.table.schema import Column, find_columns
from secondguess.table.split_keys import is_among

# Of a long file's later batches, one row in this many shows what its columns hold.
_STRIDE = 100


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
    if not isinstance(inner, Given):
        _check_fitted(inner)
    if table is None:
        subject = "Given predictions keep" if isinstance(inner, Given) else "This model keeps"
        raise OptionError(
            f"{subject} no rows to compare with, as only secondguess's own models do. Give some, "
            "such as those that it was tested on, as --reference."
        )
    table = _kept_in_memory(table)
    # A column of weights may be one of the model's too.
    first = _kept_in_memory(table).changed(weights=None, verbatim=not isinstance(inner, Given))
    data, table = _some_rows(first, needs_target), table.changed(drop=None)
    if truth is not None:
        data = _with_truth(data, truth, later)
    if isinstance(inner, Given):
        fitted, added = given_model(inner, data.X, data.y)
        if added or not fitted.schema_.matches_by_name(list(plain_frame(data.X))):
            table = _with_columns(table, data, added, first.has_sampling_weights)
    else:
        X = _own_columns(inner, data, first, spare, has_new_columns)
        fitted = _outside_model(inner, X, data, loss)
    fitted._remember_signature(
        replace(data.signature, verbatim=not (first.is_file or isinstance(inner, Given)))
    )
    if isinstance(fitted, OutsideModel):
        _settle(fitted, model, X, later)
    return Fitted(fitted, table)


def _check_fitted(model: Any) -> None:
    name = type(model).__name__
    if not hasattr(model, "predict"):
        if hasattr(model, "fit"):
            raise unfitted(model)
        hint = "Give its .model" if hasattr(model, "to_frame") and hasattr(model, "model") else ""
        raise OptionError(
            f"The model is a {name}, but this takes a fitted model first. "
            f"{hint or 'For predictions made elsewhere, give None, and predicted=...'}."
        )
    if isinstance(model, BaseEstimator) and not (is_classifier(model) or is_regressor(model)):
        raise unfitted(model, "It must predict a class or a number for each row of a table.")
    if library_of(model) == "catboost":
        is_fitted = model.is_fitted()
    else:
        is_fitted = not isinstance(model, BaseEstimator) or is_regressor(model)
        is_fitted = is_fitted or hasattr(model, "classes_")
        if type(model).__module__.startswith("sklearn.") or (
            library_of(model) and not is_bare(model)
        ):
            try:
                check_is_fitted(model)
            except NotFittedError:
                is_fitted = False
    if not is_fitted:
        raise unfitted(model)
    for part in boosters_within(model):
        if library_of(part) == "xgboost":
            with suppress(NotFittedError):  # A template, beside its fitted copies.
                Booster.of(part).check_version()


class _Piped(io.BytesIO):
    """What a pipe or an open file held, since that can be read only once."""


def _kept_in_memory(table: Input) -> Input:
    """Each call gives a copy that starts from the first row."""
    source = table.source
    if isinstance(source, _Piped):
        content = source.getvalue()
    elif not table.is_file or (
        source != "-" and not hasattr(source, "read") and not Path(source).is_fifo()
    ):
        return table
    elif hasattr(source, "read"):
        content = source.read()
    else:
        content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    copy = _Piped(content.encode() if isinstance(content, str) else content)
    copy.name = table.name
    return table.changed(X=copy)


def _with_truth(data: Dataset, truth: Any, later: Any) -> Dataset:
    if not np.isscalar(truth):
        return replace(data, y=truth)
    for frame in (data.X, later):
        if isinstance(frame, pd.DataFrame) and is_among(truth, labels := list(frame)):
            name = labels[find_columns([truth], labels)[0]]
            X = data.X.drop(columns=name) if frame is data.X else data.X
            return replace(data, X=X, y=frame[name])
    return data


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
    if is_picked:
        return table.changed(X=frame.assign(**{SAMPLING_WEIGHT: data.weights}), reading={})
    weights = {} if data.weights is None else {"weights": data.weights}
    return table.changed(
        X=frame, y=data.y if table.target is None else str(table.target), reading={}, **weights
    )


def _reader(model: Any) -> Any:
    reader = first_reader(model)
    return Booster.of(reader) if library_of(reader) else reader


def _own_columns(
    model: Any, data: Dataset, table: Input, spare: Sequence[Any], has_new_columns: bool
) -> Any:
    """The model's columns, in its order, and in the user's own kind of table."""
    frame, reader = plain_frame(data.X), _reader(model)
    (names, count), labels = columns_of(reader), list(frame)
    has_names = any(isinstance(label, str) for label in labels)
    if names is not None and has_names:
        # LightGBM writes underscores for spaces.
        spelled = {str(x).replace(" ", "_"): x for x in labels} | {str(x): x for x in labels}
        names = [spelled.get(name, name) for name in names]
        if isinstance(reader, ColumnTransformer):  # It does without those that it drops.
            names = [name for name in names if is_among(name, labels)] or names
        return _as_taken(table, data.X, table.columns(frame, names), names, reader)
    for name in spare:
        if len(labels) > (count or len(labels)):
            labels = [label for label in labels if not is_among(name, [label])]
    if count and len(labels) > count and has_new_columns:
        notice(f"The old model knows no column names, so it is given the first {count} columns.")
        labels = labels[:count]
    if count and len(labels) != count:
        raise DataError(
            f"The model takes {count} columns, but {table.name} has {len(labels)}. It knows no "
            "names, so give just its own, in order."
        )
    return _as_taken(table, data.X, labels, labels, reader)


def _as_taken(table: Input, X: Any, labels: list[Any], names: list[Any], reader: Any) -> Any:
    frame, source = plain_frame(X), table.source
    if not (table.is_file or table.converts_frame or isinstance(source, pd.DataFrame)):
        if nw.dependencies.is_into_dataframe(source):
            chosen = nw.from_native(source, eager_only=True).select(labels)
            native = chosen.rename(dict(zip(labels, names, strict=True))).to_native()
            if not isinstance(reader, Booster) or all(x.kind != "O" for x in frame[labels].dtypes):
                return native
        elif is_records(source) or is_one_row(source):
            if hasattr(reader, "vocabulary_"):  # A DictVectorizer.
                return frame[labels].to_dict("records")
        elif np.ndim(source) == 2 and np.shape(source)[1] == len(labels):
            return source
    frame = frame[labels].set_axis(names, axis=1)
    return reader.with_categories(frame) if isinstance(reader, Booster) else frame


def _outside_model(model: Any, X: Any, data: Dataset, loss: Any) -> OutsideModel:
    schema, layout = encode(X, verbatim=True).schema, Layout.of(X)
    reader = first_reader(model)
    if schema.named and not library_of(reader) and type(reader).__module__.startswith("sklearn."):
        names, count = columns_of(reader)
        layout = replace(layout, container="array") if count and not names else layout
    y = data.y
    name = "target" if y is None else target_array(y, "target")[0]
    name = unused_name(name, plain_frame(data.X))
    estimator = Booster.of(model) if is_bare(model) else model
    classes = _booster_classes(estimator, y, loss) if is_bare(model) else _classes(model)
    if classes:
        target = Column(name, "nominal", tuple(classes))
        return fitted_to(OutsideClassifier(estimator, layout, not is_bare(model)), schema, target)
    losses, output = own_losses(model), None
    if len(losses) > 1:
        if loss is None or Loss.parse(loss) not in losses:
            raise OptionError(
                f"The model predicts the quantiles {listing(x.option for x in losses)}. "
                "Choose one with --loss, where a workflow takes that."
            )
        output = losses.index(Loss.parse(loss))
    fitted = fitted_to(OutsideRegressor(estimator, layout, output), schema, Column(name))
    if losses:
        fitted.objective_ = RegressionObjective(loss=losses[output or 0])
    return fitted


def _classes(model: Any) -> list[Any]:
    classes = getattr(model, "classes_", None)
    if classes is not None and any(np.ndim(label) for label in classes):
        raise DataError(f"The {type(model).__name__} predicts several targets. It must have one.")
    return [] if classes is None else np.asarray(classes).tolist()


def _booster_classes(booster: Booster, y: Any, loss: Any) -> list[Any]:
    """None for numbers. It knows only 0, 1, ..., which stand for the labels in sorted order."""
    labels = [] if y is None else sorted_labels(factorize(target_array(y)[1])[1])
    is_logistic = booster.objective[0] in ("reg:logistic", "cross_entropy")
    are_two = len(labels) == 2 or (is_logistic and set(labels) <= {0, 1})
    if not (booster.classifies or (are_two and loss is None)):
        return []
    numbers = list(range(booster.n_classes))
    if booster.library == "catboost" and booster.classifies:
        return _classes(booster._model) or numbers
    if len(labels) == len(numbers):
        return labels
    if all(isinstance(label, int | float) and label % 1 == 0 for label in labels):
        return numbers
    raise DataError(
        f"The Booster has {len(numbers)} classes, but the rows have {listing(labels)}. "
        "Give the classes as the numbers that it was trained on."
    )


def _settle(fitted: OutsideModel, model: Any, X: Any, later: Any) -> None:
    """Check it against the user's own calls, and keep a boosting model in its library's format."""
    frames, direct = [X], fitted.estimator if is_bare(model) else model
    if fitted.layout.container == "array" and fitted.schema_.named:
        frames = [plain_frame(X).to_numpy()]
    elif isinstance(later, pd.DataFrame) and isinstance(X, pd.DataFrame) and set(X) <= set(later):
        frames.append(later[list(X)])
        fitted.layout = fitted.layout.with_gaps_of(Layout.of(frames[1]))
    own = fitted.estimator
    if is_bare(model) or is_only_its_booster(own):
        fitted.estimator = replace(own if is_bare(model) else Booster.of(own))
        with suppress(DataError):
            return _check(fitted, direct, [X, *frames[1:]], frames)
        fitted.estimator = own
    return _check(fitted, direct, [X, *frames[1:]], frames)


def _check(fitted: OutsideModel, model: Any, given: list[Any], called: list[Any]) -> None:
    theirs = type(fitted)(**fitted.get_params(deep=False) | {"estimator": model})
    fitted_to(theirs, fitted.schema_, fitted.target_)
    for at, (X, as_called) in enumerate(zip(given, called, strict=True)):
        with without_notices():
            rows = Input(X, None, {}).read_like(fitted._signature, needs_target=False)
            table = fitted._encode(rows.X)
        try:
            expected = theirs._predict_given(as_called, len(table))
        except PredictionError:
            if at:  # The user could not have called it on these.
                continue
            raise
        n_wrong = _n_different(fitted._predict_with_outputs(table), expected)
        # Some models predict at random.
        if n_wrong and not _n_different(theirs._predict_given(as_called, len(table)), expected):
            raise DataError(
                f"The {type(model).__name__} predicts otherwise for {n_wrong:,} of these rows once "
                "they are encoded, so it depends on more than their cells and types, such as the "
                "index. Put its predictions in a column, and give that as predicted=... or "
                "probabilities=..., with None for the model."
            )


def _n_different(ours: tuple[Any, Any], theirs: tuple[Any, Any]) -> int:
    tolerance = 1e-6 * (np.ptp(theirs[1]) or 1)
    found, expected = np.column_stack(ours), np.column_stack(theirs)
    if found.shape != expected.shape:
        return len(found)
    return int((~np.isclose(found, expected, rtol=1e-6, atol=tolerance)).any(axis=1).sum())
