"""Nearest neighbours. Distances are added up in the search's own order, so the same rows tie."""

from collections.abc import Callable

import numpy as np

from secondguess.learners.neighbors.knn import KNNClassifier, KNNRegressor, NearestNeighbors
from secondguess.runtime.arrays import Floats
from secondguess.storage.onnx import design, ops
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor
from secondguess.table.scaling import Scaling


@convert.register
def _knn_classifier(model: KNNClassifier, rows: Rows) -> Tensor:
    def closeness(squares: Tensor) -> Tensor:
        return 1 / (ops.sqrt(squares / len(model.schema_)) + 0.001)

    _, _, y, weights = model.memory_
    votes = _nearest_sum(model, rows, np.eye(len(model.target_.values))[y], closeness)
    return ops.normalized(votes + weights.mean() / len(y))


@convert.register
def _knn_regressor(model: KNNRegressor, rows: Rows) -> Tensor:
    def closeness(squares: Tensor) -> Tensor:
        is_twin = squares.equals(0)
        return ops.where(is_twin[:, :1], is_twin.astype(np.float64), 1 / ops.sqrt(squares))

    targets = model.targets_
    sums = _nearest_sum(model, rows, np.column_stack([targets, np.ones_like(targets)]), closeness)
    return sums[:, :1] / sums[:, 1:]


def _nearest_sum(
    model: NearestNeighbors, rows: Rows, values: Floats, closeness: Callable[[Tensor], Tensor]
) -> Tensor:
    """The weighted sum of the neighbours' ``values``, which have a row for each training row."""
    values = values * model.memory_.weights[:, None]
    to_all = _squared_distances(model, rows)
    squares, nearest = ops.top_k(to_all, min(model.n_neighbors, len(values)), largest=False)
    zeros = (squares < 0).astype(np.float64)
    factors = closeness(squares) if model.weights == "distance" else zeros + 1
    total = ops.sum_in_order(ops.take(values, nearest) * factors[:, :, None], 1)
    if model.ties == "first":
        return total
    as_far = to_all.equals(squares[:, -1:]).astype(np.float64)
    return total + ops.put_along_axis(as_far, nearest, zeros, axis=1) @ values * factors[:, -1:]


def _squared_distances(model: NearestNeighbors, rows: Rows) -> Tensor:
    """Of shape (rows, training rows). A missing value is as far away as it could be."""
    is_nominal, stored = model.memory_.is_nominal, model.memory_.cells.T[:, None]
    centre, spread = np.zeros(len(stored)), np.ones(len(stored))
    centre[~is_nominal], spread[~is_nominal] = model.scaling_.centre, model.scaling_.spread
    given = design.scaled(Scaling(centre, spread), rows.cells).transpose(1, 0)[:, :, None]
    # Of shape (columns, rows, training rows).
    differences = given - stored
    if np.isnan(stored).any():
        farthest = ops.where(given > 0.5, given, 1 - given)
        differences = ops.where(np.isnan(stored), farthest, differences)
    from_missing = np.nan_to_num(np.maximum(stored, 1 - stored), nan=1)
    differences = ops.where(ops.isnan(given), from_missing, differences)
    squares = differences * differences
    if is_nominal.any():  # Codes that differ are at least 1 apart.
        squares = ops.minimum(squares, np.where(is_nominal, 1, np.inf)[:, None, None])
    return ops.sum_in_order(squares, 0)
