"""Ways to adjust an old model, which start from its scores and are drawn back towards them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, optimize

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.members import new_member
from secondguess.core.model import TableModel
from secondguess.core.splitting.crossfit import CrossFittingModel
from secondguess.core.splitting.folds import Folds
from secondguess.ensembles.correction.links import Link
from secondguess.ensembles.rectifier.ranks import rank_order, relabel
from secondguess.learners.monotone_slopes import signed_terms
from secondguess.runtime.arrays import Floats, Indices, batch_slices
from secondguess.runtime.errors import counted
from secondguess.table.design import fit_design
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


def _ways(n_outputs: int) -> list[int]:
    """Of two classes, the first's score falls as the second's rises."""
    return [-1, 1][-n_outputs:]


def directions_of(stacked: Examples) -> Indices:
    """As ``Examples.directions``. Constraints hold only if a candidate follows the old scores."""
    directions = stacked.directions
    if stacked.constraints is not None:
        directions[-stacked.n_outputs :] = _ways(stacked.n_outputs)
    return directions


def fit_offset(
    link: Link,
    examples: Examples,
    terms: Floats | None = None,
    ridge: float = 1.0,
    signs: Floats | None = None,
) -> Offset:
    """The least penalised loss. Without terms, this is one scale, and a shift for each output.

    Under constraints the scale is not negative, and a term's slope has its sign, unless that is 0.
    """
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
    bounds = None
    if examples.constraints is not None:
        ways = np.outer(np.append(0, 0 * means if signs is None else signs), _ways(n_outputs))
        lows, highs = np.where(ways > 0, 0, -np.inf), np.where(ways < 0, 0, np.inf)
        bounds = optimize.Bounds(np.append(-1 / scale_unit, lows), np.append(np.inf, highs))
    found = optimize.minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options=limits
    )
    stretch, slopes = unpack(found.x)
    return Offset(1 + stretch, slopes[0] - means @ slopes[1:], slopes[1:])


# Tried in this order, until the held-out loss rises.
_RIDGES = (100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
_KNOT_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)
_MAX_VALUES = 50
MAX_DEVIATIONS = 4.0
_WIDEST_ROTATED = 1000
_ROWS_AT_ONCE = 20_000


class Adjustment(TableModel):
    """A model of either kind of target, which adds to the old scores on its ``link``'s scale."""

    def __init__(self, link: Link) -> None:
        self.link = link

    def _scores(self, table: Table) -> Floats:
        raise NotImplementedError

    def _outputs_encoded(self, table: Table) -> Floats:
        return self.link.outputs(self._scores(table.conform(self.schema_)))


class Recalibration(Adjustment):
    """A temperature and a shift for each class; or for numbers, a straight line."""

    def _fit(self, examples: Examples) -> None:
        self.offset_ = fit_offset(self.link, examples)

    def _scores(self, table: Table) -> Floats:
        return self.offset_.scores(old_scores(table, len(self.offset_.shifts)))

    def _describe(self) -> str:
        return f"The old scores times {self.offset_.scale:.3g}, and shifted."


class AdditiveCorrection(CrossFittingModel, Adjustment):
    """Adds a term for each category, and a piecewise linear curve for each number."""

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        terms, rotation, signs = self._fit_terms(examples)
        old = old_scores(examples.table, examples.n_outputs)
        best_loss, best_ridge, held_out = np.inf, _RIDGES[0], np.zeros_like(old)
        for ridge in np.multiply(_RIDGES, self.link.noise):
            tried = np.zeros_like(old)
            for train, test in folds:
                offset = fit_offset(self.link, examples.take(train), terms[train], ridge, signs)
                tried[test] = self.link.outputs(offset.scores(old[test], terms[test]))
            if (loss := self.link.mean_loss(tried, examples, folds.tested)) > best_loss:
                break
            best_loss, best_ridge, held_out = loss, ridge, tried
        self.offset_ = fit_offset(self.link, examples, terms, best_ridge, signs)
        if rotation is not None:
            self.offset_ = replace(self.offset_, slopes=rotation @ self.offset_.slopes)
        return held_out

    def _fit_terms(self, examples: Examples) -> tuple[Floats, Floats | None, Floats | None]:
        """The rows' terms, any rotation that they were given, and any signs for their slopes."""
        table, directions = examples.table, directions_of(examples)
        self.design_ = fit_design(
            table, examples.weights, max_values=_MAX_VALUES, directions=directions
        )
        self.knots_ = np.quantile(self.design_.numbers(table), _KNOT_LEVELS, axis=0)
        terms = self._terms(table)
        if directions.any():
            rotation, signs = self._signed_basis(terms, directions)
            return terms @ rotation, rotation, signs
        if terms.shape[1] > _WIDEST_ROTATED:
            return terms, None, None
        rotation = _principal_axes(terms)
        return terms @ rotation, rotation, None

    def _signed_basis(self, terms: Floats, directions: Indices) -> tuple[Floats, Floats]:
        """Each term of a number rises with it. An ordered column gets one for each step up."""
        to_slopes, signs = signed_terms(self.design_, directions)
        of_ramps = np.tile(directions[self.design_.numeric], len(self.knots_) - 1)
        basis = linalg.block_diag(to_slopes.toarray(), np.eye(len(of_ramps)))
        signs = np.append(signs, of_ramps)
        free, held = basis[:, signs == 0], basis[:, signs != 0]
        if 1 < free.shape[1] <= _WIDEST_ROTATED:
            free = free @ _principal_axes(terms @ free)
        return np.hstack([free, held]), np.append(np.zeros(free.shape[1]), signs[signs != 0])

    def _terms(self, table: Table) -> Floats:
        """Numbers are halved, to vary about as much as an indicator does."""
        matrix, numbers = self.design_.dense(table), self.design_.numbers(table)
        matrix[:, : numbers.shape[1]] = numbers / np.hypot(1, numbers / MAX_DEVIATIONS) / 2
        ramps = [
            np.clip((numbers - low) / np.maximum(high - low, 1e-9), 0, 1) / 2
            for low, high in zip(self.knots_, self.knots_[1:], strict=False)
        ]
        return np.hstack([matrix, *ramps])

    def _scores(self, table: Table) -> Floats:
        scores = old_scores(table, len(self.offset_.shifts)).copy()
        for rows in batch_slices(len(table), _ROWS_AT_ONCE):
            scores[rows] = self.offset_.scores(scores[rows], self._terms(table.take(rows)))
        return scores

    def _describe(self) -> str:
        terms = counted(len(self.offset_.slopes), "term")
        return f"The old scores times {self.offset_.scale:.3g}, plus {terms} of the columns."


def _principal_axes(terms: Floats) -> Floats:
    """Uncorrelated terms converge sooner, and a rotation leaves a ridge penalty as it is."""
    variances, axes = np.linalg.eigh(np.cov(terms.T))
    return axes[:, variances > 1e-8]


class RankCorrection(TableClassifier):
    """Any classifier as a rectifier: it learns where the truth stands in the old ranking."""

    def __init__(self, rectifier: Any) -> None:
        self.rectifier = rectifier

    def _fit(self, examples: Examples) -> None:
        order = rank_order(old_scores(examples.table, examples.n_classes))
        ranked, self.labels_ = relabel(examples, order, refined=False)
        self.rectifier_ = new_member(self.rectifier)._fit_encoded(ranked)

    def _proba(self, table: Table) -> Floats:
        order = rank_order(old_scores(table, len(self.target_.values)))
        return self.labels_.to_classes(self.rectifier_._outputs_encoded(table), order)

    def _describe(self) -> str:
        return self.rectifier_.describe()
