"""Finding a model's converter by its type, and doing around it what the base classes do."""

import pkgutil
from functools import cache, singledispatch
from importlib import import_module
from typing import Any

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.adapter import Adapter
from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.model import TableModel
from secondguess.core.scoring.objective import Objective
from secondguess.runtime.arrays import Mask
from secondguess.runtime.errors import DataError
from secondguess.storage.onnx import converters, ops
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import Tensor


@singledispatch
def convert(model: Any, rows: Rows) -> Tensor:
    """The twin of ``model._outputs``: doubles of shape (rows, declared classes), or (rows, 1)."""
    raise not_ours(model)


def not_ours(model: Any) -> DataError:
    return DataError(
        f"{type(model).__name__} is not one of secondguess's models of tables, so it cannot be "
        "exported. Train a model without it, such as auto. Or keep this one in Python, with save."
    )


def outputs(model: TableModel, rows: Rows) -> Tensor:
    """The twin of ``model._outputs_encoded``."""
    _register_converters()
    found = convert(model, rows if model._keeps_unseen_values else rows.conform(model.schema_))
    if not isinstance(model, TableClassifier) or model.seen_classes_.all():
        return found
    return ops.normalized(ops.maximum(found, np.finfo(float).tiny) * model.seen_classes_)


def predictions(model: TableModel, of_model: Tensor) -> Tensor:
    """The twin of ``model._own_predictions``: each row's class as a code, or its number."""
    if not isinstance(model, TableClassifier):
        return of_model[:, 0]
    if not model._objective.sets_predictions:
        if isinstance(model, PreparedModel) and model.estimator_._has_own_predictions:
            return predictions(model.estimator_, of_model)
        if isinstance(model, Adapter) and model._has_own_predictions:
            # A frozen model predicts by its own threshold or costs.
            frozen, order = model.estimator_, model.estimator_._class_order()
            codes = np.zeros(len(frozen.target_.values), np.int64)
            codes[order] = model.class_codes_
            of_frozen = ops.spread_columns(of_model[:, model.class_codes_], order, len(codes))
            return ops.take(codes, predictions(frozen, of_frozen))
    return decide(model._objective, of_model, model.seen_classes_)


def decide(objective: Objective, probabilities: Tensor, allowed: Mask | None = None) -> Tensor:
    """The twin of ``Objective.decide``."""
    positive, threshold = objective.positive, objective.threshold_in_use
    n_classes = probabilities.shape[1]
    if threshold is not None and positive is not None:
        others = ops.where(np.arange(n_classes) == positive, -1, probabilities)
        return ops.where(probabilities[:, positive] >= threshold, positive, others.argmax(1))
    if objective.matrix is None:
        return probabilities.argmax(1)
    expected = (probabilities[:, :, None] * objective.cost_matrix(n_classes)).sum(1)
    return (expected if allowed is None else ops.where(allowed, expected, np.inf)).argmin(1)


@cache
def _register_converters() -> None:
    for module in pkgutil.iter_modules(converters.__path__):
        import_module(f"{converters.__name__}.{module.name}")
