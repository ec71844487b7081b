"""Logistic, linear and additive regression, and the scale on which other learners take a number."""

from typing import Any

import numpy as np

from secondguess.learners import target_scale
from secondguess.learners.additive import AdditiveRegressor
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


@convert.register
def _additive(model: AdditiveRegressor, rows: Rows) -> Tensor:
    """Each term is a sum of ramps, one from each knot to the next."""
    terms = model.terms_
    columns: Any = np.repeat(np.arange(len(terms)), [len(x.knots) for x in terms])
    starts = np.concatenate([x.knots for x in terms])
    widths = np.concatenate([np.append(np.diff(x.knots), 1) for x in terms])
    rises = np.concatenate([np.append(np.diff(x.scores[:-1]), 0) for x in terms])
    if len(used := np.flatnonzero(rises)):
        columns, starts, widths, rises = (x[used] for x in (columns, starts, widths, rises))
    cells = ops.fill_missing(rows.cells[:, columns], starts)
    firsts, if_missing = np.array([x.scores[[0, -1]] for x in terms]).T
    scores = ops.clip((cells - starts) / widths, 0, 1) @ rises[:, None]
    scores += ops.where(ops.isnan(rows.cells), rows.repeat(if_missing), firsts).sum(1, True)
    return target_predictions(model.scale_, scores + model.intercept_)


def target_predictions(scale: target_scale.TargetScale, scores: Tensor) -> Tensor:
    """The twin of ``scale.predictions``."""
    if scale.is_log:
        scores = ops.exp(ops.clip(scores, -target_scale.MAX_LOG, target_scale.MAX_LOG))
    return scores * scale.unit + scale.centre
