"""Logistic regression, fitted the way that the paper's was.

With next to no penalty, many of the paper's tables are separable, and the answers depend on the
optimiser's path and not on the optimum. So this takes Weka's: plain BFGS from zero slopes, on
standardised columns, with the last declared class fixed at a score of 0.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dsymv, dsyr2
from scipy.special import softmax

from secondguess.core.classifier import TableClassifier
from secondguess.runtime.arrays import Floats
from secondguess.table.design import fit_design
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_RIDGE = 1e-8
_LEAST_PROGRESS = 1e-9
_MOST_STEPS = 2000


class WekaLogistic(TableClassifier):
    """For the reproduction alone, whose rows all weigh 1."""

    def _fit(self, examples: Examples) -> None:
        self.design_ = fit_design(examples.table, examples.weights, mark_missing=False)
        coded = self.design_.dense(examples.table)
        deviations = coded.std(axis=0, ddof=1)
        self.means_, self.deviations_ = coded.mean(axis=0), np.where(deviations > 0, deviations, 1)
        matrix, totals = self._matrix(examples.table), examples.class_totals
        truths = np.eye(len(totals))[:, examples.y]
        weights = self.weights_ = np.zeros((len(totals), matrix.shape[1]))
        weights[:, 0] = np.log((totals + 1) / (totals[-1] + 1))

        def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
            weights[:-1] = point.reshape(-1, matrix.shape[1])
            scores, slopes = weights @ matrix.T, weights[:, 1:]
            scores -= scores.max(axis=0)
            odds = np.exp(scores)
            sums = odds.sum(axis=0)
            gradient = (odds / sums - truths) @ matrix
            gradient[:, 1:] += 2 * _RIDGE * slopes
            loss = np.log(sums).sum() - np.vdot(scores, truths) + _RIDGE * np.square(slopes).sum()
            return loss, gradient[:-1].ravel()

        weights[:-1] = _bfgs(loss_and_gradient, weights[:-1].flatten()).reshape(-1, matrix.shape[1])

    def _matrix(self, table: Table) -> Floats:
        standardised = (self.design_.dense(table) - self.means_) / self.deviations_
        return np.column_stack([np.ones(len(table)), standardised])

    def _proba(self, table: Table) -> Floats:
        return softmax(self._matrix(table) @ self.weights_.T, axis=1)


def _bfgs(function: Callable[[Floats], tuple[float, Floats]], point: Floats) -> Floats:
    """SciPy's BFGS takes cubic time a step, and its L-BFGS rescales, which takes another path."""
    inverse_hessian = np.eye(len(point), order="F")
    loss, gradient = function(point)
    for _ in range(_MOST_STEPS):
        step = -dsymv(1.0, inverse_hessian, gradient)
        while (slope := gradient @ step) < -1e-12:
            new_loss, new_gradient = function(point + step)
            if new_loss <= loss + 1e-4 * slope:
                break
            # Back to the lowest point of the parabola through what is known.
            step *= np.clip(-slope / (2 * (new_loss - loss - slope)), 0.1, 0.5)
        else:
            break
        point, change, progress = point + step, new_gradient - gradient, loss - new_loss
        loss, gradient = new_loss, new_gradient
        if progress < _LEAST_PROGRESS:
            break
        if (curvature := step @ change) > 0:
            moved = dsymv(1.0, inverse_hessian, change)
            partner = ((1 + change @ moved / curvature) / 2 * step - moved) / curvature
            inverse_hessian = dsyr2(1.0, step, partner, a=inverse_hessian, overwrite_a=True)
    return point
