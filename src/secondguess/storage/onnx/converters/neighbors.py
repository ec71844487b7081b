"""Nearest neighbours. Distances are added up in the search's own order, so the same rows tie."""

from collections.abc import Callable

import numpy as np

from secondguess.learners.neighbors.knn import KNNClassifier, KNNRegressor, NearestNeighbors
from secondguess.runtime.arrays import Floats
from secondguess.storage.onnx import design, ops
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor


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
    """Of shape (rows, training rows)."""
    stored, is_nominal, _, _ = model.memory_
    numbers = design.scaled(model.scaling_, rows.cells[:, np.flatnonzero(~is_nominal)])
    first, *others = (
        (~rows.cells[:, at : at + 1].equals(stored[:, at])).astype(np.float64)
        if is_nominal[at]
        else _squared_differences(numbers[:, [place]], stored[:, at])
        for at, place in enumerate(np.cumsum(~is_nominal) - 1)
    )
    return sum(others, first)


def _squared_differences(given: Tensor, stored: Floats) -> Tensor:
    """A missing number is as far away as it could be."""
    differences = given - stored
    if np.isnan(stored).any():
        farthest = ops.where(given > 0.5, given, 1 - given)
        differences = ops.where(np.isnan(stored), farthest, differences)
    from_missing = np.nan_to_num(np.maximum(stored, 1 - stored), nan=1)
    differences = ops.where(ops.isnan(given), from_missing, differences)
    return differences * differences
