"""The kernel method and discriminant analysis, which both place rows by ``Coordinates``."""

import numpy as np

from secondguess.learners import coordinates, discriminant, laplace
from secondguess.learners.coordinates import Coordinates
from secondguess.learners.laplace import LaplaceRidgeRegressor
from secondguess.storage.onnx import design, ops
from secondguess.storage.onnx.converters.linear import target_predictions
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor
from secondguess.storage.onnx.trees import searchsorted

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
