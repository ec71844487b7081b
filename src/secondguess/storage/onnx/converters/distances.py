"""Models that go by distances: kernel methods, discriminants, nearest neighbours and SVMs."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from secondguess.learners import coordinates, discriminant, laplace
from secondguess.learners.coordinates import Coordinates
from secondguess.learners.laplace import LaplaceRidgeRegressor
from secondguess.learners.neighbors import KNNClassifier, KNNRegressor, NearestNeighbors
from secondguess.learners.svm.classifier import CentredSVM, SVMClassifier
from secondguess.learners.svm.machines import SHARPNESS, USUAL_SLOPE, Kernel, Machines
from secondguess.runtime.arrays import Floats
from secondguess.storage.onnx import design, ops
from secondguess.storage.onnx.converters.linear import target_predictions
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import Tensor
from secondguess.storage.onnx.trees import searchsorted
from secondguess.table.design import Scaling
from secondguess.table.table import Table

# Far enough to be drawn in to the very bound, and near enough to be squared.
_FARTHEST = 1e100


@convert.register
def _discriminant(model: discriminant.Discriminant, rows: Rows) -> Tensor:
    ellipsoids, numeric = model.ellipsoids_, model.coordinates_.numeric
    numbers = ops.where(
        ops.isnan(rows.cells[:, numeric]), np.nan, _standard(model.coordinates_, rows)
    )
    placed = Rows(rows.schema, rows.replaced(numeric, numbers))
    whitening, means = ellipsoids.whitening[: model.design_.width], ellipsoids.means
    if ellipsoids.shapes is None:
        offsets = ellipsoids.offsets - (means**2).sum(axis=1) / 2
        scores = design.product(model.design_, placed, whitening @ means.T, offsets)
    else:
        # Every class's own whitening, side by side.
        shapes, freedom = ellipsoids.shapes, discriminant.DEGREES_OF_FREEDOM
        weights, offsets = np.hstack([*whitening @ shapes]), -(means[:, None] @ shapes).ravel()
        points = design.product(model.design_, placed, weights, offsets)
        squares = (points * points).reshape_rows(*means.shape).sum(2)
        power = (freedom + means.shape[1]) / 2
        scores = ops.log(squares / freedom + 1) * -power + ellipsoids.offsets
    behind, trusted = scores.max(1, keepdims=True) - scores, discriminant.TRUSTED_LOG_ODDS
    return ops.softmax(ops.log(behind / trusted + 1) * -trusted)


@convert.register
def _kernel_classifier(model: laplace.LaplaceRidge, rows: Rows) -> Tensor:
    return ops.softmax(_kernel_scores(model, _points(model, rows)) * laplace.SLOPE)


@convert.register
def _kernel_regressor(model: LaplaceRidgeRegressor, rows: Rows) -> Tensor:
    scores = _kernel_scores(model, _points(model, rows) * model.stretches_)
    return target_predictions(model.target_scale_, scores)


def _kernel_scores(model: laplace.LaplaceModel, points: Tensor) -> Tensor:
    gaps = ops.minimum(abs(points[:, :, None] - model.centres_), model.caps_[:, None])
    return ops.exp(gaps.sum(1) / -model.scale_) @ model.coefficients_ + model.prior_


def _points(model: laplace.LaplaceModel, rows: Rows) -> Tensor:
    codes = ops.fill_missing(rows.cells[:, np.flatnonzero(rows.schema.is_nominal)], -1)
    if not len(numeric := model.coordinates_.numeric):
        return codes
    is_missing, standard = ops.isnan(rows.cells[:, numeric]), _standard(model.coordinates_, rows)
    views = [standard, _ranked(model.coordinates_, standard)]
    marks = ops.isnan(rows.cells[:, model.marked_]).astype(np.float64)
    return ops.concatenate([*(ops.where(is_missing, 0, x / 2) for x in views), codes, marks])


def _standard(fitted: Coordinates, rows: Rows) -> Tensor:
    """The numeric columns alone. What it gives for a missing value has no meaning."""
    scores = design.scaled(fitted.scaling, ops.fill_missing(rows.cells[:, fitted.numeric], 0))
    return ops.softly_clipped(ops.clip(scores, -_FARTHEST, _FARTHEST), coordinates.MAX_DEVIATIONS)


def _ranked(fitted: Coordinates, standard: Tensor) -> Tensor:
    # For each stretch between knots, and the two beyond them: its start, its level and its slope.
    lines = []
    for knots, levels in fitted._levels:
        before = np.append(0, np.arange(len(knots)))
        slopes = np.pad(np.diff(levels) / np.diff(knots), 1)
        lines.append(np.column_stack([knots[before], levels[before], slopes]))
    stretches = searchsorted([knots for knots, _ in fitted._levels], standard)
    line = ops.take(np.vstack(lines), stretches + np.cumsum([0, *map(len, lines[:-1])]))
    ranks = (standard - line[:, :, 0]) * line[:, :, 2] + line[:, :, 1]
    return (ranks - 0.5) * coordinates.RANK_SPAN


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


@convert.register
def _svm(model: SVMClassifier, rows: Rows) -> Tensor:
    machines, n_declared = model.machines_, len(model.target_.values)
    if not machines.vectors.size:
        return _constant(model, rows)
    if machines.coefficients is None:
        margins = design.product(model.design_, rows, machines.vectors.T, machines.intercepts)
    else:
        matrix = design.dense(model.design_, rows)
        similarities = _similarities(machines.kernel, matrix, machines.vectors)
        margins = _combined(machines, similarities) + machines.intercepts
    if model.probabilities == "votes":
        found = _vote_shares(margins, len(machines.present), n_declared)
    else:
        scores, calibration = _class_scores(margins, len(machines.present)), model.calibration_
        found = ops.softmax(scores * calibration.slope + calibration.offsets)
    return ops.spread_columns(found, machines.present, n_declared)


@convert.register
def _centred_svm(model: CentredSVM, rows: Rows) -> Tensor:
    machines, n_classes = model.machines_, len(model.machines_.present)
    if n_classes == 1 or not model.centres_.size:
        return _constant(model, rows)
    similarities = _similarities(model.kernel_, design.dense(model.design_, rows), model.centres_)
    scores = _class_scores(similarities @ machines.vectors.T + machines.intercepts, n_classes)
    found = ops.softmax(scores * USUAL_SLOPE)
    return ops.spread_columns(found, machines.present, len(model.target_.values))


def _constant(model: SVMClassifier | CentredSVM, rows: Rows) -> Tensor:
    """With one class or no terms, every row gets the same prediction."""
    blank = Table(model.schema_, np.full((1, len(model.schema_)), np.nan))
    return rows.repeat(model._proba(blank)[0])


def _similarities(kernel: Kernel, matrix: Tensor, vectors: Floats) -> Tensor:
    products = matrix @ vectors.T
    if kernel.name == "poly":
        return (products * kernel.gamma + kernel.coef0) ** kernel.degree
    lengths = (matrix * matrix).sum(1, keepdims=True)
    squares = lengths - products * 2 + np.square(vectors).sum(axis=1)
    return ops.exp(ops.clip(squares * -kernel.gamma, -80, 0))


def _combined(machines: Machines, similarities: Tensor) -> Tensor:
    weights, n_others = machines.coefficients, len(machines.present) - 1
    assert weights is not None
    if n_others == 1:
        return similarities @ weights.T
    by_class = ops.concatenate(
        [similarities[:, a:b] @ weights[:, a:b].T for a, b in pairwise(machines.starts)]
    )
    first, second = np.triu_indices(n_others + 1, 1)
    return by_class[:, first * n_others + second - 1] + by_class[:, second * n_others + first]


def _against_each(of_pairs: Tensor, n_classes: int) -> Tensor:
    """Of shape (rows, classes, classes): a pair's figure for its first class, and negated."""
    first, second = np.triu_indices(n_classes, 1)
    pairs, signs = np.zeros((2, n_classes, n_classes), np.intp)
    pairs[first, second] = pairs[second, first] = np.arange(len(first))
    signs[first, second], signs[second, first] = 1, -1
    return of_pairs[:, pairs] * signs


def _class_scores(margins: Tensor, n_classes: int) -> Tensor:
    return ops.logsumexp(_against_each(margins * SHARPNESS, n_classes), 1) / -SHARPNESS


def _vote_shares(margins: Tensor, n_classes: int, n_declared: int) -> Tensor:
    wins = _against_each((margins >= 0).astype(np.float64) - 0.5, n_classes) > 0
    return ops.normalized(wins.astype(np.float64).sum(2) + (n_declared - n_classes))
