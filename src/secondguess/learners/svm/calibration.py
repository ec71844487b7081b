"""From the margins of pairs of classes to probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, softmax

from secondguess.core.folds import Folds
from secondguess.learners.svm.machines import Machines, Solver
from secondguess.runtime.arrays import Codes, Floats, Indices

# How closely a class's score follows its worst margin, and not the others.
SHARPNESS = 4.0
# The slope from scores to log odds that is typical before any evidence.
USUAL_SLOPE = 3.0
OFFSET_RIDGE = 4.0
SLOPE_RIDGE = 0.2
# A slope and a few offsets need no more held-out rows than this.
_ENOUGH_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Calibration:
    """Probabilities are the softmax of ``slope * scores + offsets``."""

    slope: float
    offsets: Floats

    def apply(self, scores: Floats) -> Floats:
        return softmax(self.slope * scores + self.offsets, axis=1)


def class_scores(machines: Machines, rows: Floats) -> Floats:
    """For each present class, a soft minimum of 0 and its margins against the others.

    With two classes, the scores differ by exactly the margin.
    """
    n_classes = len(machines.present)
    first, second = np.triu_indices(n_classes, 1)
    margins = SHARPNESS * machines.margins(rows).T
    deficits = np.zeros((n_classes, n_classes, len(rows)))
    deficits[second, first], deficits[first, second] = -margins, margins
    worst = deficits.max(axis=0)
    return -(worst + np.log(np.exp(deficits - worst).sum(axis=0))).T / SHARPNESS


def vote_shares(machines: Machines, rows: Floats, n_declared: int) -> Floats:
    """Each present class's share of the votes. It wins against every class that has no rows."""
    n_classes = len(machines.present)
    first, second = np.triu_indices(n_classes, 1)
    winners = np.where(machines.margins(rows) >= 0, first, second)
    winners += n_classes * np.arange(len(rows))[:, None]
    votes = np.bincount(winners.ravel(), minlength=len(rows) * n_classes).reshape(len(rows), -1)
    votes += n_declared - n_classes + (n_classes == 1)
    return votes / votes.sum(axis=1, keepdims=True)


def calibrate(solver: Solver, present: Codes, weights: Floats, folds: Folds) -> Calibration:
    """Learn from the scores of rows that the machines did not see."""
    scores = np.full((len(weights), len(present)), np.nan)
    y = np.searchsorted(present, solver.y)
    n_scored = 0
    # In time, the latest folds are the most like the final machines.
    for train, held in list(folds)[:: -1 if folds.forward else 1]:
        if not len(train) or n_scored >= _ENOUGH_ROWS:
            break
        machines, n_scored = solver.fit(train), n_scored + len(held)
        places = np.searchsorted(present, machines.present)
        for batch in machines.batches(len(held)):
            rows = held[batch]
            scores[np.ix_(rows, places)] = class_scores(machines, solver.matrix[rows])
    # A row whose class was absent from its fold's training says nothing about the slope.
    usable = ~np.isnan(scores[np.arange(len(y)), y])
    return _fit_calibration(scores[usable], y[usable], weights[usable])


def _fit_calibration(scores: Floats, y: Indices, weights: Floats) -> Calibration:
    """The most probable slope and offsets, under priors that keep them sane on few rows."""
    n_classes = scores.shape[1]
    if not len(y):
        return Calibration(USUAL_SLOPE, np.zeros(n_classes))
    excluded, scores = np.where(np.isnan(scores), -1e3, 0), np.nan_to_num(scores)
    weights = weights / weights.mean()
    truths = np.arange(len(y)), y
    usual = np.append(USUAL_SLOPE, np.zeros(n_classes))
    ridge = np.append(SLOPE_RIDGE, np.full(n_classes, OFFSET_RIDGE))

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        logs = log_softmax(point[0] * scores + point[1:] + excluded, axis=1)
        errors = np.exp(logs) * weights[:, None]
        errors[truths] -= weights
        pull = ridge * (point - usual)
        gradient = np.append(np.vdot(errors, scores), errors.sum(axis=0)) + pull
        return (pull @ (point - usual) / 2 - weights @ logs[truths]) / len(y), gradient / len(y)

    bounds = [(1e-3, None)] + [(None, None)] * n_classes
    best = optimize.minimize(loss_and_gradient, usual, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(float(best[0]), best[1:])
