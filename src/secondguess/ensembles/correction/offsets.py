"""Linear models that start from an old model's scores, and are drawn back towards them."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from secondguess.ensembles.correction.links import Link
from secondguess.runtime.arrays import Floats
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_SCALE_RIDGE, _SHIFT_RIDGE = 3.0, 1.0


@dataclass(frozen=True, eq=False)
class Offset:
    """Scores of ``scale`` × the old scores + ``shifts`` + terms @ ``slopes``."""

    scale: float
    shifts: Floats
    slopes: Floats

    def scores(self, old: Floats, terms: Floats | None = None) -> Floats:
        scores = self.scale * old + self.shifts
        return scores if terms is None else scores + terms @ self.slopes


def old_scores(table: Table, n_outputs: int) -> Floats:
    """They are the last columns of a candidate's table."""
    return table.cells[:, -n_outputs:]


def without_scores(table: Table, n_outputs: int) -> Table:
    return table.select(range(len(table.schema) - n_outputs))


def fit_offset(
    link: Link, examples: Examples, terms: Floats | None = None, ridge: float = 1.0
) -> Offset:
    """The least penalised loss. Without terms, this is one scale, and a shift for each output."""
    n_rows, n_outputs = len(examples), examples.n_outputs
    old = old_scores(examples.table, n_outputs)
    terms = np.empty((n_rows, 0)) if terms is None else terms
    weights, means = examples.weights / examples.weights.mean(), terms.mean(axis=0)
    matrix = np.column_stack([np.ones(n_rows), terms - means])
    ridges = np.append(_SHIFT_RIDGE, np.full(len(means), ridge))[:, None]
    units = 1 / np.sqrt(link.curvature * np.square(matrix).sum(axis=0)[:, None] + ridges)
    scale_unit = 1 / np.sqrt(link.curvature * np.square(old).sum() / n_outputs + _SCALE_RIDGE)

    def unpack(point: Floats) -> tuple[float, Floats]:
        return float(point[0] * scale_unit), point[1:].reshape(-1, n_outputs) * units

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        stretch, slopes = unpack(point)
        losses, errors = link.loss_and_gradient((1 + stretch) * old + matrix @ slopes, examples.y)
        errors, pull = weights[:, None] * errors, ridges * slopes
        penalty = (_SCALE_RIDGE * stretch**2 + np.vdot(pull, slopes)) / 2
        by_scale = scale_unit * (np.vdot(errors, old) + _SCALE_RIDGE * stretch)
        gradient = np.append(by_scale, units * (matrix.T @ errors + pull))
        return penalty + weights @ losses, gradient

    start, limits = np.zeros(1 + len(units) * n_outputs), {"maxiter": 40, "ftol": 1e-5}
    found = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=limits)
    stretch, slopes = unpack(found.x)
    return Offset(1 + stretch, slopes[0] - means @ slopes[1:], slopes[1:])
