"""Support vector machines."""

from itertools import pairwise

import numpy as np

from secondguess.learners.svm.centred import CentredSVM
from secondguess.learners.svm.classifier import SVMClassifier
from secondguess.learners.svm.machines import SHARPNESS, USUAL_SLOPE, Kernel, Machines
from secondguess.runtime.arrays import Floats
from secondguess.storage.onnx import design, ops
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor
from secondguess.table.table import Table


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
