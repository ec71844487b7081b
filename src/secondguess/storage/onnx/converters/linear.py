"""Logistic and linear regression, and the scale on which other learners take a number."""

import numpy as np

from secondguess.learners import target_scale
from secondguess.learners.linear import MAX_LOG, LinearRegressor
from secondguess.learners.logistic import LogisticClassifier
from secondguess.storage.onnx import design, ops
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import Tensor


@convert.register
def _logistic(model: LogisticClassifier, rows: Rows) -> Tensor:
    scores = design.product(model.design_, rows, model.slopes_.T, model.intercepts_)
    return ops.spread_columns(ops.softmax(scores), model.present_, len(model.target_.values))


@convert.register
def _linear(model: LinearRegressor, rows: Rows) -> Tensor:
    intercepts = np.array([model.intercept_])
    scores = design.product(model.design_, rows, model.slopes_[:, None], intercepts)
    return ops.exp(ops.minimum(scores, MAX_LOG)) if model._loss.power else scores


def target_predictions(scale: target_scale.TargetScale, scores: Tensor) -> Tensor:
    """The twin of ``scale.predictions``."""
    if scale.is_log:
        scores = ops.exp(ops.clip(scores, -target_scale.MAX_LOG, target_scale.MAX_LOG))
    return scores * scale.unit + scale.centre
