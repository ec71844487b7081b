"""Linear models that start from an old model's log-odds, and are drawn back towards them."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.special import log_softmax

from secondguess.runtime.arrays import Floats
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_SCALE_RIDGE, _SHIFT_RIDGE = 3.0, 1.0
# A typical p(1 - p). It only rescales the parameters, so that L-BFGS needs few steps.
_CURVATURE = 0.15


@dataclass(frozen=True, eq=False)
class Offset:
    """Scores of ``scale`` × the old log-odds + ``shifts`` + terms @ ``slopes``."""

    scale: float
    shifts: Floats
    slopes: Floats

    def scores(self, log_odds: Floats, terms: Floats | None = None) -> Floats:
        scores = self.scale * log_odds + self.shifts
        return scores if terms is None else scores + terms @ self.slopes


def old_log_odds(table: Table, n_classes: int) -> Floats:
    """They are the last columns of a candidate's table, one for each class."""
    return table.cells[:, -n_classes:]


def without_log_odds(table: Table, n_classes: int) -> Table:
    return table.select(range(len(table.schema) - n_classes))


def fit_offset(examples: Examples, terms: Floats | None = None, ridge: float = 1.0) -> Offset:
    """The least penalised log loss. Without terms, this is a temperature and a shift a class."""
    n_rows, n_classes = len(examples), examples.n_classes
    old = old_log_odds(examples.table, n_classes)
    terms = np.empty((n_rows, 0)) if terms is None else terms
    weights = (examples.weights / examples.weights.mean())[:, None]
    truths, means = np.eye(n_classes)[examples.y], terms.mean(axis=0)
    matrix = np.column_stack([np.ones(n_rows), terms - means])
    ridges = np.append(_SHIFT_RIDGE, np.full(len(means), ridge))[:, None]
    units = 1 / np.sqrt(_CURVATURE * np.square(matrix).sum(axis=0)[:, None] + ridges)
    scale_unit = 1 / np.sqrt(_CURVATURE * np.square(old).sum() / n_classes + _SCALE_RIDGE)

    def unpack(point: Floats) -> tuple[float, Floats]:
        return float(point[0] * scale_unit), point[1:].reshape(-1, n_classes) * units

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        stretch, slopes = unpack(point)
        logs = log_softmax((1 + stretch) * old + matrix @ slopes, axis=1)
        errors, pull = weights * (np.exp(logs) - truths), ridges * slopes
        penalty = (_SCALE_RIDGE * stretch**2 + np.vdot(pull, slopes)) / 2
        by_scale = scale_unit * (np.vdot(errors, old) + _SCALE_RIDGE * stretch)
        gradient = np.append(by_scale, units * (matrix.T @ errors + pull))
        return penalty - np.vdot(weights * truths, logs), gradient

    start, limits = np.zeros(1 + len(units) * n_classes), {"maxiter": 40, "ftol": 1e-5}
    found = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=limits)
    stretch, slopes = unpack(found.x)
    return Offset(1 + stretch, slopes[0] - means @ slopes[1:], slopes[1:])
