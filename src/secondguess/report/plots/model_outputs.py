"""From a user's fitted model, ours or scikit-learn's, to what a picture shows."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from secondguess.core.estimators.unwrapping import unwrapped
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.regression_metrics import numeric_predictions
from secondguess.core.targets import label_like, positive_class
from secondguess.runtime import options
from secondguess.runtime.errors import OptionError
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


def class_answers(
    model: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Predictions, tuple[Any, ...]]:
    """The model's answers, as if it were sure of each, and the classes that they are coded by."""
    predictions, rows = _answers(model, X, y, sample_weight)
    return predictions, rows.target.values


def class_probabilities(
    model: Any, X: Any, y: Any, sample_weight: Any, positive: Any
) -> tuple[Predictions, tuple[Any, ...]]:
    """As ``class_answers``, with the model's own probabilities."""
    predict_proba = fitted_attribute(model, "predict_proba", "any of secondguess's classifiers")
    predictions, rows = _answers(model, X, y, sample_weight)
    of_known = np.asarray(predict_proba(X), dtype=np.float64)[rows.table.codes(0)]
    probabilities = np.pad(of_known, [(0, 0), (0, rows.n_classes - of_known.shape[1])])
    code = positive_class(rows.target, rows.class_totals, positive)
    return replace(predictions, probabilities=probabilities, positive=code), rows.target.values


def numeric_answers(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Predictions, str]:
    """A regressor's answers, and the name of its target."""
    options.REGRESSOR.check("model", model)
    answers = np.ravel(model.predict(X)).astype(np.float64)
    rows = labelled_rows(Column("target"), len(answers), y, sample_weight)
    return numeric_predictions(rows.y, answers[rows.table.codes(0)], rows.weights), rows.target.name


def _answers(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Predictions, Examples]:
    known = known_classes(model)
    answers = known.codes_of(np.ravel(model.predict(X)).tolist())
    rows = labelled_rows(known, len(answers), y, sample_weight)
    answers = answers[rows.table.codes(0)]
    return Predictions(rows.y, answers, np.eye(rows.n_classes)[answers], rows.weights), rows
