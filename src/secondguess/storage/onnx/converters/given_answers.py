"""What a rectifier or a correction starts from: an audited model, or predictions in columns."""

from contextlib import suppress

import numpy as np

from secondguess.core.estimators.classifier import TableClassifier
from secondguess.ensembles.correction.old_model import _AuditedModel
from secondguess.external.models import MARGIN, GivenClasses, GivenNumbers
from secondguess.runtime.errors import DataError
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.dispatch import convert, outputs, predictions
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor


def old_model_not_ours(name: str) -> DataError:
    return DataError(
        f"The model corrects {name}, which is not one of secondguess's models, so it cannot be "
        "exported. Put that model's predictions in columns, and correct those: correct(None, X, y, "
        "probabilities=[...]), or predicted=... for classes or numbers. The file then takes those "
        "columns as inputs too."
    )


@convert.register
def _audited_model(model: _AuditedModel, rows: Rows) -> Tensor:
    if not isinstance(model.estimator_, TableClassifier):
        raise old_model_not_ours(type(model.estimator_).__name__)
    frozen = model.estimator_
    declared = outputs(frozen, rows.matching(frozen))
    ranked = _prediction_first(declared, predictions(frozen, declared))[:, frozen._class_order()]
    return ops.spread_columns(ranked, model.class_codes_, len(model.target_.values))


@convert.register
def _given_numbers(model: GivenNumbers, rows: Rows) -> Tensor:
    return ops.fill_missing(rows.cells[:, [model.predicted]], model.mean_)


@convert.register
def _given_classes(model: GivenClasses, rows: Rows) -> Tensor:
    if model.predicted is None:
        return _or_even(given_probabilities(model, rows))
    codes = _given_codes(model, rows, model.predicted)
    if not model.probabilities:
        return _or_even(ops.one_hot(codes, len(model.target_.values)))
    given = _or_even(given_probabilities(model, rows))
    return _prediction_first(given, ops.where(codes < 0, given.argmax(1), codes))


def given_probabilities(model: GivenClasses, rows: Rows) -> Tensor:
    """With 0 for one that is missing or negative."""
    positions, n_classes = np.array(model.probabilities), len(model.target_.values)
    classes = np.flatnonzero(positions >= 0)
    given = ops.spread_columns(rows.cells[:, positions[classes]], classes, n_classes)
    if model.remainder is not None:
        left = 1 - ops.sum_in_order(given, 1)[:, None]
        given = ops.where(np.arange(n_classes) == model.remainder, left, given)
    return ops.where(given > 0, given, 0)


def _or_even(given: Tensor) -> Tensor:
    return ops.normalized(ops.where(given.max(1, keepdims=True) > 0, given, 1))


def _given_codes(model: GivenClasses, rows: Rows, position: int) -> Tensor:
    """-1 for a missing value, and for a label that is no class."""
    column, target = rows.schema[position], model.target_
    if column.is_nominal:
        return ops.take(np.append(target.codes_of(column.values), -1), rows.codes([position])[:, 0])
    numbers = [0.0, 1.0]  # They may stand for false and true.
    for label in target.values:
        with suppress(TypeError, ValueError):
            numbers.append(float(label))
    codes = target.codes_of([int(x) if x.is_integer() else x for x in numbers])
    is_number = rows.cells[:, [position]].equals(numbers).astype(np.int64)
    return (is_number * (codes + 1)).max(1) - 1


def _prediction_first(probabilities: Tensor, predicted: Tensor) -> Tensor:
    is_predicted = predicted[:, None].equals(np.arange(probabilities.shape[1]))
    highest = probabilities.max(1, keepdims=True)
    raised = ops.normalized(ops.where(is_predicted, highest + MARGIN, probabilities))
    return ops.where(probabilities.argmax(1).equals(predicted)[:, None], probabilities, raised)
