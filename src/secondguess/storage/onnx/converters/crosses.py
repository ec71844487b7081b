"""The linear model of feature crosses."""

from secondguess.learners.crosses import Crosses, CrossesModel, CrossesRegressor
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.converters.linear import target_predictions
from secondguess.storage.onnx.converters.trees import crossing_keys, places_among
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import Tensor


@convert.register
def _classifier(model: Crosses, rows: Rows) -> Tensor:
    return ops.softmax(_scores(model, rows))


@convert.register
def _regressor(model: CrossesRegressor, rows: Rows) -> Tensor:
    return target_predictions(model.scale_, _scores(model, rows))


def _scores(model: CrossesModel, rows: Rows) -> Tensor:
    *_, starts = model._numbering
    keys, cells = crossing_keys(model.crossings_, rows) + starts, model.cells_
    slopes = ops.take(cells.statistics, places_among(cells.keys, keys))
    return slopes.sum(1) + model.intercepts_
