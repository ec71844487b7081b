"""Naive Bayes. Each kind of column gives its log likelihoods in one sum."""

from collections.abc import Iterator

import numpy as np

from secondguess.learners.bayes.matrix import MatrixNaiveBayes
from secondguess.learners.bayes.naive import NaiveBayesClassifier
from secondguess.learners.bayes.probabilities import LOG_GRID, smoothed
from secondguess.storage.onnx import gaussians, ops
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor


@convert.register
def _naive_bayes(model: NaiveBayesClassifier, rows: Rows) -> Tensor:
    first, *others = _evidence(model, rows)
    return probabilities(sum(others, first + np.log(smoothed(model.class_totals_, model.alpha))))


def probabilities(log_scores: Tensor) -> Tensor:
    below_best = log_scores - log_scores.max(1, keepdims=True)
    return ops.softmax_keeping_ties(ops.rint(below_best / LOG_GRID) * LOG_GRID)


def _evidence(model: NaiveBayesClassifier, rows: Rows) -> Iterator[Tensor]:
    learned, is_nominal = model.columns_, model.schema_.is_nominal
    if len(nominal := np.flatnonzero(is_nominal)):
        logs = [np.log(smoothed(learned[at], model.alpha)) for at in nominal]
        tables = [np.pad(each, [(0, 1), (0, 0)]) for each in logs]
        yield ops.look_up(tables, rows.codes(nominal)).sum(1)
    numeric = np.flatnonzero(~is_nominal).tolist()
    if isinstance(model, MatrixNaiveBayes) and (fine := model._fine(numeric)):
        yield _densities(model, fine, rows.cells[:, fine])
        numeric = sorted(set(numeric) - set(fine))
    yield from gaussians.log_likelihoods({at: learned[at] for at in numeric}, rows.cells)


def _densities(model: MatrixNaiveBayes, fine: list[int], cells: Tensor) -> Tensor:
    steps, centres, reach, coefficients = model._quadratics(fine)
    is_missing, seen = ops.isnan(cells), model.class_totals_ > 0
    x = ops.where(is_missing, 0, ops.rint(cells / steps) - centres)
    x = ops.minimum(ops.maximum(x, -reach), reach)
    scores = ops.concatenate([(~is_missing).astype(np.float64), x, x * x]) @ coefficients
    return ops.where(seen, ops.spread_columns(scores, np.flatnonzero(seen), len(seen)), -np.inf)
