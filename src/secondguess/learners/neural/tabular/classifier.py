"""The tabular network as a classifier."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from secondguess.core.classifier import TableClassifier
from secondguess.core.folds import Folds
from secondguess.learners.neural.tabular.estimator import FoldNetworks
from secondguess.runtime.arrays import Codes, Floats, Indices, softmax
from secondguess.table.examples import Examples
from secondguess.table.table import Table


@dataclass(frozen=True, eq=False)
class LogLoss:
    """Of the outputs' softmax. Unlike the MLP's loss, it needs no compiling."""

    y: Codes
    weights: Floats
    n_classes: int

    def baseline(self, rows: Indices) -> Floats:
        totals = np.bincount(self.y[rows], self.weights[rows], self.n_classes)
        return np.log(totals / totals.sum() + 1e-4)

    def gradient(self, outputs: np.ndarray, rows: Indices) -> np.ndarray:
        # Anything smaller would lead to subnormal gradients.
        shares = np.exp(np.maximum(outputs - outputs.max(axis=1, keepdims=True), -30))
        shares /= shares.sum(axis=1, keepdims=True)
        shares[np.arange(len(rows)), self.y[rows]] -= 1
        shares *= (self.weights[rows, None] / len(rows)).astype(shares.dtype)
        return shares

    def total(self, outputs: Floats, rows: Indices) -> float:
        of_truth = log_softmax(outputs, axis=1)[np.arange(len(rows)), self.y[rows]]
        return -float(self.weights[rows] @ of_truth)


class TabularNetwork(FoldNetworks, TableClassifier):
    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        loss = LogLoss(examples.y, examples.weights / examples.weights.mean(), examples.n_classes)
        return softmax(self._train(examples, folds, loss)) * folds.tested[:, None]

    def _proba(self, table: Table) -> Floats:
        return softmax(self._scores(table))
