"""Another library's model: finding its columns and classes, and checking what it predicts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer

from secondguess.core.estimators.outside import PredictionError
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.objective import RegressionObjective
from secondguess.external.boosters import Booster, is_bare, is_only_its_booster
from secondguess.external.inspection import columns_of, first_reader, own_losses, without_wrappers
from secondguess.external.layout import Layout, is_records, plain_frame
from secondguess.external.models import OutsideClassifier, OutsideModel, OutsideRegressor, fitted_to
from secondguess.io.datasets import Input
from secondguess.io.outputs import unused_name
from secondguess.io.signature import Signature
from secondguess.runtime.errors import (
    DataError,
    OptionError,
    counted,
    listing,
    notice,
    without_notices,
)
from secondguess.table.columns import factorize, sorted_labels
from secondguess.table.encoding import encode
from secondguess.table.examples import target_array
from secondguess.table.frames import is_one_row
from secondguess.table.schema import Column, find_columns
from secondguess.table.split_keys import is_among


def own_columns(
    reader: Any, table: Input, labels: list[Any], spare: Sequence[Any], has_new_columns: bool
) -> list[Any]:
    """The model's columns in its order: as it spells them, or else as the table does."""
    names, count = columns_of(reader)
    if names is not None and any(isinstance(label, str) for label in labels):
        # LightGBM writes underscores for spaces.
        spelled = {str(x).replace(" ", "_"): x for x in labels} | {str(x): x for x in labels}
        names = [spelled.get(name, name) for name in names]
        if isinstance(reader, ColumnTransformer):  # It does without those that it drops.
            names = [name for name in names if is_among(name, labels)] or names
        table.columns(pd.DataFrame(columns=labels), names)
        return names
    for name in spare:
        if len(labels) > count if count else has_new_columns:
            labels = [label for label in labels if not is_among(name, [label])]
    if count and len(labels) > count and has_new_columns:
        notice(f"The old model knows no column names, so it is given the first {count} columns.")
        labels = labels[:count]
    if count and len(labels) != count:
        raise DataError(
            f"The model takes {count} columns, but {table.name} has {len(labels)}. It knows no "
            "names, so give just its own, in order."
        )
    return labels


def as_taken(X: Any, names: list[Any], reader: Any) -> Any:
    """These columns of the user's own table, as the user would pass them."""
    frame = plain_frame(X)
    labels = [frame.columns[at] for at in find_columns(names, list(frame))]
    if is_records(X) or is_one_row(X):
        if hasattr(reader, "vocabulary_"):  # A DictVectorizer.
            return frame[labels].to_dict("records")
    elif not nw.dependencies.is_into_dataframe(X):
        if np.ndim(X) == 2 and len(labels) == frame.shape[1]:
            return X
    elif not isinstance(X, pd.DataFrame):
        has_text = any(dtype.kind == "O" for dtype in frame[labels].dtypes)
        if not (has_text and isinstance(reader, Booster)):
            chosen = nw.from_native(X, eager_only=True).select(labels)
            return chosen.rename(dict(zip(labels, names, strict=True))).to_native()
    frame = frame[labels].set_axis(names, axis=1)
    return reader.with_categories(frame) if isinstance(reader, Booster) else frame


def outside_model(
    model: Any,
    samples: list[Any],
    y: Any,
    loss: Any,
    signature: Signature,
    untidy: dict[str, list[str]],
) -> OutsideModel:
    """The first of the ``samples``, from ``as_taken``, gives the layout. Each is a check.

    ``untidy`` categories join those of the samples, so that any file's are spelled like them.
    """
    inner, X = without_wrappers(model), samples[0]
    schema, layout = encode(X, verbatim=True).schema, Layout.of(X)
    # LightGBM writes underscores for spaces.
    untidy = {x: untidy.get(x) or untidy.get(x.replace("_", " "), []) for x in schema.names}
    columns = (
        replace(x, values=tuple(dict.fromkeys([*x.values, *untidy[x.name]]))) if x.is_nominal else x
        for x in schema
    )
    schema = replace(schema, columns=tuple(columns))
    for other in samples[1:]:
        layout = layout.with_gaps_of(Layout.of(other))
    reader = first_reader(inner)
    names, count = columns_of(reader)
    if schema.named and count and not names and type(reader).__module__.startswith("sklearn."):
        layout = replace(layout, container="array")  # It would warn of names that it never had.
    name = unused_name("target" if y is None else target_array(y, "target")[0], plain_frame(X))

    def wrapped(estimator: Any) -> OutsideModel:
        wrapper: OutsideModel
        if classes:
            wrapper = OutsideClassifier(estimator, layout, decides=not is_bare(inner))
            fitted_to(wrapper, schema, Column(name, "nominal", tuple(classes)))
        else:
            wrapper = fitted_to(OutsideRegressor(estimator, layout, output), schema, Column(name))
            wrapper.objective_ = RegressionObjective(loss=losses[output or 0]) if losses else None
        return wrapper._remember_signature(signature)

    if is_bare(inner):
        model = Booster.of(inner)
    classes = _booster_classes(model, y, loss) if is_bare(inner) else _classes(inner)
    losses = [] if classes else own_losses(inner)
    output = _chosen_quantile(losses, loss) if len(losses) > 1 else None
    if is_bare(inner) or is_only_its_booster(inner):
        # Read back from its library's own format, in which a corrected model saves it.
        with suppress(DataError):
            return _checked(wrapped(replace(Booster.of(inner))), wrapped(model), samples)
    return _checked(wrapped(model if is_bare(inner) else inner), wrapped(model), samples)


def _chosen_quantile(losses: list[Loss], loss: Any) -> int:
    if loss is None or Loss.parse(loss) not in losses:
        raise OptionError(
            f"The model predicts the quantiles {listing(x.option for x in losses)}. "
            "Choose one with --loss, where a workflow takes that."
        )
    return losses.index(Loss.parse(loss))


def _classes(model: Any) -> list[Any]:
    classes = getattr(model, "classes_", None)
    if classes is not None and any(np.ndim(label) for label in classes):
        raise DataError(f"The {type(model).__name__} predicts several targets. It must have one.")
    return [] if classes is None else np.asarray(classes).tolist()


def _booster_classes(booster: Booster, y: Any, loss: Any) -> list[Any]:
    """Empty for numbers. It knows only 0, 1, ..., which stand for the labels in sorted order."""
    labels = [] if y is None else sorted_labels(factorize(target_array(y)[1])[1])
    is_logistic = booster.objective[0] in ("reg:logistic", "cross_entropy")
    is_text = any(isinstance(label, str) for label in labels)
    are_two = (is_logistic or len(labels) == 2) and (is_text or set(labels) <= {0, 1})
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


def _checked(ours: OutsideModel, theirs: OutsideModel, samples: list[Any]) -> OutsideModel:
    """Each sample goes to ``ours`` as a workflow would send it, and to ``theirs`` as it is."""
    for X in samples:
        with without_notices():
            rows = Input(X, None, {}).read_like(ours._signature, needs_target=False)
            table = ours._encode(rows.X)
        is_array = ours.layout.container == "array" and ours.schema_.named
        call = partial(theirs._predict_given, plain_frame(X).to_numpy() if is_array else X)
        try:
            expected = call(len(table))
        except PredictionError:
            if X is samples[0]:
                raise
            continue  # The user could not have called it on these.
        n_wrong = _n_different(ours._predict_with_outputs(table), expected)
        if n_wrong and not _n_different(call(len(table)), expected):  # Some predict at random.
            raise DataError(
                f"{theirs._name} predicts otherwise for {counted(n_wrong, 'row')} once they are "
                "encoded, so it depends on more than their cells and each column's one type. Put "
                "its predictions in a column, and give that as predicted=... or probabilities=..., "
                "with None for the model."
            )
    return ours


def _n_different(ours: tuple[Any, Any], theirs: tuple[Any, Any]) -> int:
    tolerance = 1e-6 * (np.ptp(theirs[1]) or 1)
    found, expected = np.column_stack(ours), np.column_stack(theirs)
    if found.shape != expected.shape:
        return len(found)
    return int((~np.isclose(found, expected, rtol=1e-6, atol=tolerance)).any(axis=1).sum())
