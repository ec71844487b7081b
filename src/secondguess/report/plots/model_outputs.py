"""From a user's fitted model, of any library, to what a picture shows."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.members import unwrapped
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.regression_metrics import numeric_predictions
from secondguess.core.targets import label_like, positive_class
from secondguess.external.fitted import as_fitted
from secondguess.io.datasets import Input, is_file
from secondguess.runtime import options
from secondguess.runtime.errors import OptionError
from secondguess.storage.files import load
from secondguess.table.examples import Examples
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table


def last_stage(model: Any) -> Any:
    """What ends a pipeline or stands behind a preparer, for a picture of what it learned."""
    model = unwrapped(model)
    return last_stage(model[-1]) if isinstance(model, Pipeline) else model


def fitted_attribute(model: Any, name: str, example: str) -> Any:
    if hasattr(model, "fit"):
        check_is_fitted(model)
    if not hasattr(model, name):
        raise OptionError(
            f"This picture needs a fitted model with {name}, such as {example}. "
            f"{type(model).__name__} has none."
        )
    return getattr(model, name)


def known_classes(model: Any) -> Column:
    options.CLASSIFIER.check("model", model)
    classes = fitted_attribute(model, "classes_", "any classifier")
    return Column("class", "nominal", tuple(np.asarray(classes).tolist()))


def labelled_rows(known: Column, n_rows: int, y: Any, sample_weight: Any = None) -> Examples:
    """The rows that have a target, coded as the model's. Their one column is the row's position."""
    positions = Table(Schema((Column("row"),)), np.arange(n_rows, dtype=np.float64)[:, None])
    return label_like(known, positions, y, sample_weight)


def fitted_on(model: Any, X: Any, y: Any, numeric: bool) -> tuple[Any, Table, Any]:
    """The model as one of ours, the rows as it takes them, and their targets."""
    model, table = as_fitted(
        load(model) if is_file(model) else model, Input(X, y, {}), needs_target=True
    )
    if model._is_numeric != numeric:
        kinds = ("a classifier", "a regressor")
        raise OptionError(
            f"model must be {kinds[numeric]}, but {model._name} is {kinds[not numeric]}."
        )
    data = table.read_like(replace(model._signature, weight_column=None))
    return model, model._encode(data.X), data.y


def class_predictions(
    model: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Predictions, tuple[Any, ...]]:
    """The model's predictions, and the classes that they are coded by."""
    predictions, rows = _of_classes(*fitted_on(model, X, y, numeric=False), sample_weight)
    return predictions, rows.target.values


def class_probabilities(
    model: Any, X: Any, y: Any, sample_weight: Any, positive: Any
) -> tuple[Predictions, tuple[Any, ...]]:
    """As ``class_predictions``, for a picture that needs probabilities and a positive class."""
    model, table, y = fitted_on(model, X, y, numeric=False)
    if not model._has_probabilities:
        raise OptionError(f"This picture needs a model with predict_proba. {model._name} has none.")
    predictions, rows = _of_classes(model, table, y, sample_weight)
    code = positive_class(rows.target, rows.class_totals, positive)
    return replace(predictions, positive=code), rows.target.values


def number_predictions(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Predictions, str]:
    """A regressor's predictions, and the name of its target."""
    model, table, y = fitted_on(model, X, y, numeric=True)
    rows = label_like(model.target_, table, y, sample_weight)
    return numeric_predictions(
        rows.y, model._predict_encoded(rows.table), rows.weights
    ), rows.target.name


def _of_classes(
    model: TableClassifier, table: Table, y: Any, sample_weight: Any
) -> tuple[Predictions, Examples]:
    rows = label_like(known := known_classes(model), table, y, sample_weight)
    predictions, outputs = model._predict_with_outputs(rows.table)
    outputs = np.pad(model._for_user(outputs), [(0, 0), (0, rows.n_classes - len(known.values))])
    codes = known.codes_of(model.target_.values)[predictions]
    return Predictions(rows.y, codes, outputs, rows.weights), rows
