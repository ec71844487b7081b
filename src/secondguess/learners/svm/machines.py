"""A machine for each pair of classes, as plain arrays, and probabilities from their margins."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, softmax
from sklearn.svm import SVC

from secondguess.core.splitting.folds import Folds
from secondguess.runtime.arrays import Codes, Floats, Indices, batch_slices

# A column's rarer values get no term, which keeps the dense matrix narrow.
MAX_VALUES = 256
# Up to here (288 MB), BLAS computes all similarities at once, far faster than the solver would.
_LARGEST_GRAM = 6000
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Kernel:
    """A similarity between rows, in scikit-learn's terms."""

    name: str
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    def between(self, rows: Floats, others: Floats) -> Floats:
        products = rows @ others.T
        if self.name == "poly":
            products *= self.gamma
            products += self.coef0
            products **= self.degree
        elif self.name == "rbf":
            products *= 2 * self.gamma
            products -= self.gamma * np.einsum("ij,ij->i", rows, rows)[:, None]
            products -= self.gamma * np.einsum("ij,ij->i", others, others)
            # The lower limit keeps exp from its slow path, near underflow.
            np.exp(np.clip(products, -80, 0, out=products), out=products)
        return products


def usual_gamma(matrix: Floats, weights: Floats) -> float:
    """One over the summed variance of the columns."""
    shares = weights / weights.sum()
    variance = float(shares @ np.square(matrix - shares @ matrix).sum(axis=1))
    return 1 / variance if variance > 1e-12 else 1.0


@dataclass(frozen=True, eq=False)
class Machines:
    """Pairs of the ``present`` classes run (0, 1), (0, 2), ...; a margin above 0 is the first's.

    Support ``vectors`` are grouped by class, cut by ``starts``. ``coefficients`` has shape
    (classes - 1, vectors): each vector's weight against each of the other classes. Linear
    machines have none, and one vector each.
    """

    kernel: Kernel
    present: Codes
    vectors: Floats
    starts: Indices
    coefficients: Floats | None
    intercepts: Floats

    def margins(self, rows: Floats) -> Floats:
        """Of shape (rows, pairs)."""
        if self.coefficients is None:
            return rows @ self.vectors.T + self.intercepts
        return self._combine(self.kernel.between(rows, self.vectors)) + self.intercepts

    def batches(self, n_rows: int) -> list[slice]:
        """Runs of rows whose margins take little memory."""
        step = max(_CELLS_AT_ONCE // max(*self.vectors.shape, len(self.present) ** 2), 16)
        return batch_slices(n_rows, step)

    def _combine(self, similarities: Floats) -> Floats:
        assert self.coefficients is not None
        by_class = np.stack(
            [
                self.coefficients[:, start:stop] @ similarities[:, start:stop].T
                for start, stop in pairwise(self.starts)
            ]
        )
        first, second = np.triu_indices(len(self.present), 1)
        return (by_class[first, second - 1] + by_class[second, first]).T


class Solver:
    """Fits machines to subsets of one training matrix, computing its similarities once."""

    def __init__(self, matrix: Floats, y: Codes, costs: Floats, kernel: Kernel, tol: float) -> None:
        self.matrix, self.y, self.costs, self.kernel, self.tol = matrix, y, costs, kernel, tol
        self.gram = kernel.between(matrix, matrix) if len(y) <= _LARGEST_GRAM else None

    def fit(self, rows: Indices) -> Machines:
        y, kernel = self.y[rows], self.kernel
        present = np.unique(y)
        if len(present) == 1:
            return Machines(
                kernel, present, self.matrix[:0], np.zeros(2, np.intp), None, np.empty(0)
            )
        if self.gram is None:
            shape = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
            solver = SVC(kernel=kernel.name, cache_size=400, **shape)
            # The solver refuses a matrix of no columns.
            data = self.matrix[rows] if self.matrix.size else np.zeros((len(rows), 1))
        else:
            solver = SVC(kernel="precomputed")
            data = self.gram if len(rows) == len(self.y) else self.gram[np.ix_(rows, rows)]
        # Without a seed, it would draw from the user's global generator.
        solver.tol, solver.random_state = self.tol, 0
        solver.fit(data, y, self.costs[rows])
        sign = -1 if len(present) == 2 else 1  # scikit-learn turns a lone machine round.
        machines = Machines(
            kernel,
            present,
            self.matrix[rows[solver.support_]],
            np.append(0, np.cumsum(solver.n_support_)),
            sign * solver.dual_coef_,
            sign * solver.intercept_,
        )
        if kernel.name != "linear":
            return machines
        return replace(machines, vectors=machines._combine(machines.vectors.T).T, coefficients=None)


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
