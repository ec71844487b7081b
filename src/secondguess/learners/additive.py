"""A generalised additive model with a log link, which learns its own penalties.

Claims are so noisy that trees mostly find chance. Here each column multiplies the mean by a curve,
or by a factor for each value. A curve is a straight line and a random walk. The variances of those
come from the marginal likelihood, by the updates of Wood and Fasiolo (2017).
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import isotonic_regression

from secondguess.core.regressor import TableRegressor
from secondguess.core.scoring.losses import deviance
from secondguess.learners.target_scale import MAX_LOG, fit_target_scale
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import counted
from secondguess.table.blurring import blurred
from secondguess.table.examples import Examples
from secondguess.table.table import Table

# A curve's pieces lie between these quantiles. Beyond them it is flat.
_QUANTILES = np.linspace(0.01, 0.99, 9)
# Only a column's commonest values get a factor of their own.
MAX_VALUES = 60
_STEPS, _UPDATES_A_STEP, _CONVERGED = 20, 4, 1e-3
# Each variance is drawn towards the geometric mean of all, as if by this many more coefficients.
_FIRST_VARIANCE, _POOLING = 0.05, 3.0


@dataclass(frozen=True, eq=False)
class Term:
    """What a column adds to the logarithm: at each of the ``knots``, which may be its codes, and
    last for a missing value.
    """

    knots: Floats
    scores: Floats

    def of(self, cells: Floats) -> Floats:
        between = np.interp(cells, self.knots, self.scores[:-1])
        return np.where(np.isnan(cells), self.scores[-1], between)

    def _is_sound(self) -> bool:
        return 0 < len(self.knots) == len(self.scores) - 1


@dataclass(frozen=True, eq=False)
class _Basis:
    """``shares`` of each row go to a term's scores, which are ``shapes`` times coefficients.

    Coefficients of one of the ``groups`` share a variance.
    """

    knots: Floats
    shares: sparse.csr_array
    shapes: Floats
    groups: Indices


def _basis(cells: Floats, weights: Floats, n_values: int) -> _Basis:
    known = ~np.isnan(cells)
    if n_values:
        knots, places = np.arange(n_values, dtype=float), np.where(known, cells, n_values)
        totals = np.bincount(places.astype(np.intp), weights, n_values + 1)
        common = np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals), MAX_VALUES)]
        shapes = (np.arange(n_values + 1)[:, None] == common) * 1.0
        groups = np.zeros(len(common), np.intp)
    else:
        present = blurred(cells[known]) if known.any() else np.zeros(1)
        knots = np.unique(np.quantile(present, _QUANTILES, method="lower"))
        steps = np.arange(n := len(knots))
        places = np.where(known, np.interp(cells, knots, steps), n)
        line = (steps - steps.mean()) / (steps.std() or 1)
        walk = np.tri(n, n - 1, -1)
        shapes = linalg.block_diag(np.column_stack([line, walk - walk.mean(axis=0)]), 1.0)
        groups = np.array([0, *[1] * (n - 1), 0])
    rows, below = np.tile(np.arange(len(cells)), 2), places.astype(np.intp)
    amounts = np.append(1 + below - places, places - below)
    columns = np.append(below, np.minimum(below + 1, len(knots)))
    shares = sparse.csr_array((amounts, (rows, columns)), (len(cells), len(shapes)))
    return _Basis(knots, shares, shapes, groups)


class AdditiveRegressor(TableRegressor):
    """For a ``loss`` that is a deviance. Under any other, it fits Poisson's."""

    _honours_monotone = True

    def __init__(self, *, loss: str | float = "poisson") -> None:
        self.loss = loss

    def _fit(self, examples: Examples) -> None:
        table, weights = examples.table, examples.weights / examples.weights.mean()
        self.scale_ = fit_target_scale(examples, is_log=True)
        columns = zip(table.cells.T, table.schema.n_values, strict=True)
        bases = [_basis(cells, weights, n_values) for cells, n_values in columns]
        sizes = [len(basis.shapes) for basis in bases]
        scores = np.zeros(1 + sum(sizes))
        if self.scale_.is_log:
            y = self.scale_.scaled(examples.y)
            scores = _fit_scores(bases, y, weights, self._loss.power or 1)
        intercept, *of_terms = np.split(scores, np.cumsum([1, *sizes[:-1]]))
        for position in np.flatnonzero(directions := examples.directions):
            own, totals = of_terms[position][:-1], (weights @ bases[position].shares)[:-1] + 1e-9
            own[:] = isotonic_regression(own, weights=totals, increasing=directions[position] > 0).x
        self.terms_ = [Term(x.knots, own) for x, own in zip(bases, of_terms, strict=True)]
        self.intercept_ = float(intercept[0])
        if self.scale_.is_log:  # Only Poisson's loss keeps the total by itself.
            self.intercept_ += np.log(weights @ examples.y / (weights @ self._estimate(table)))

    def _estimate(self, table: Table) -> Floats:
        pairs = zip(self.terms_, table.cells.T, strict=True)
        scores = sum((term.of(cells) for term, cells in pairs), np.zeros(len(table)))
        return self.scale_.predictions(scores + self.intercept_)

    def _describe(self) -> str:
        return f"The product of a factor for each of {counted(len(self.terms_), 'column')}."


def _fit_scores(bases: list[_Basis], y: Floats, weights: Floats, power: float) -> Floats:
    """The intercept, and then each term's scores, by penalised Fisher scoring. ``y`` averages 1."""
    shares = sparse.hstack([np.ones((len(y), 1)), *(x.shares for x in bases)], format="csr")
    shapes = sparse.block_diag([[[1.0]], *(x.shapes for x in bases)], format="csr")
    groups = np.concatenate([2 * at + basis.groups for at, basis in enumerate(bases)])
    variances, coefficients = np.full(2 * len(bases), _FIRST_VARIANCE), np.zeros(shapes.shape[1])

    def means_of(coefficients: Floats) -> Floats:
        return np.exp(np.clip(shares @ (shapes @ coefficients), -MAX_LOG, MAX_LOG))

    def loss(coefficients: Floats) -> float:
        fit = weights @ deviance(y, means_of(coefficients), power) / dispersion
        return float(fit + penalties @ coefficients**2)

    for _ in range(_STEPS):
        means = means_of(coefficients)
        curvatures, slopes = weights * means ** (2 - power), weights * means ** (1 - power)
        slopes *= y - means
        # From the slopes' own spread. Pearson's estimate is swayed by claims on short policies.
        dispersion = max(slopes @ slopes / curvatures.sum(), 1e-6)
        gram = shapes.T @ (shares.T @ shares.multiply(curvatures[:, None])) @ shapes
        information = gram.toarray() / dispersion
        moments = shapes.T @ (shares.T @ slopes) / dispersion + information @ coefficients
        for _ in range(_UPDATES_A_STEP):
            penalties = np.append(1e-9, 1 / variances[groups])
            covariance = linalg.inv(information + np.diag(penalties))
            best = covariance @ moments
            degrees = np.bincount(
                groups, (1 - covariance.diagonal() * penalties)[1:], len(variances)
            )
            squares = np.bincount(groups, best[1:] ** 2, len(variances))
            usual = np.exp(np.average(np.log(variances), weights=degrees.clip(1e-9)))
            variances = np.clip((squares + _POOLING * usual) / (degrees + _POOLING), 1e-8, 100)
        step, before = best - coefficients, loss(coefficients)
        while np.abs(step).max() > _CONVERGED and loss(coefficients + step) > before:
            step /= 2
        coefficients = coefficients + step
        if np.abs(step).max() <= _CONVERGED:
            break
    return shapes @ coefficients
