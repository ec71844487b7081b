"""Linear and quadratic discriminant analysis, with heavy tails."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from secondguess.core.splitting.crossfit import CrossFittingClassifier
from secondguess.core.splitting.folds import Folds
from secondguess.learners.coordinates import fit_coordinates
from secondguess.runtime.arrays import Floats, softmax
from secondguess.table.design import fit_design
from secondguess.table.examples import Examples
from secondguess.table.summaries import with_rare_classes_padded
from secondguess.table.table import Table

MAX_VALUES = 32
DEGREES_OF_FREEDOM = 10
# Log odds beyond this grow only logarithmically, since no real class is quite an ellipsoid.
TRUSTED_LOG_ODDS = 3.0


@dataclass(frozen=True, eq=False)
class Ellipsoids:
    """``whitening`` makes the shared shape a sphere, and ``shapes``, if any, each class's own."""

    whitening: Floats
    means: Floats
    offsets: Floats
    shapes: Floats | None

    def probabilities(self, matrix: Floats) -> Floats:
        points = matrix @ self.whitening
        if self.shapes is None:
            scores = points @ self.means.T - (self.means**2).sum(axis=1) / 2
        else:
            pairs = zip(self.means, self.shapes, strict=True)
            squares = [np.square((points - mean) @ shape).sum(axis=1) for mean, shape in pairs]
            power = (DEGREES_OF_FREEDOM + points.shape[1]) / 2
            scores = -power * np.log1p(np.column_stack(squares) / DEGREES_OF_FREEDOM)
        scores += self.offsets
        behind = scores.max(axis=1, keepdims=True) - scores
        return softmax(-TRUSTED_LOG_ODDS * np.log1p(behind / TRUSTED_LOG_ODDS))


class Discriminant(CrossFittingClassifier):
    """Linear or quadratic discriminant analysis, shrunk so that it needs no tuning."""

    def __init__(self, *, quadratic: bool = False) -> None:
        self.quadratic = quadratic

    def _fit(self, examples: Examples) -> None:
        self._fit_folds(examples, Folds.none(len(examples)))

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        self.coordinates_ = fit_coordinates(examples.table, examples.weights)
        table = self.coordinates_.standard(examples.table)
        self.design_ = fit_design(table, examples.weights, "none", max_values=MAX_VALUES)
        matrix = self._matrix(examples.table)
        shares, padded = _shares(examples), with_rare_classes_padded(examples)
        final = matrix if padded is examples else self._matrix(padded.table)
        self.ellipsoids_ = _fit_ellipsoids(final, _shares(padded), self.quadratic)
        held_out = np.full(shares.shape, 1 / examples.n_classes)
        for train, test in folds:
            if len(train):
                ellipsoids = _fit_ellipsoids(matrix[train], shares[train], self.quadratic)
                held_out[test] = ellipsoids.probabilities(matrix[test])
        return held_out

    def _describe(self) -> str:
        return f"Each class is an ellipsoid, of {'its own' if self.quadratic else 'one'} shape."

    def _proba(self, table: Table) -> Floats:
        return self.ellipsoids_.probabilities(self._matrix(table))

    def _matrix(self, table: Table) -> Floats:
        matrix = self.design_.dense(self.coordinates_.standard(table))
        return matrix if matrix.size else np.zeros((len(table), 1))


def _shares(examples: Examples) -> Floats:
    """Of shape (rows, classes): each row's weight, in the column of its class."""
    weights = examples.weights / examples.weights.mean()
    return np.eye(examples.n_classes)[examples.y] * weights[:, None]


def _fit_ellipsoids(matrix: Floats, shares: Floats, quadratic: bool) -> Ellipsoids:
    (n_rows, width), totals, y = matrix.shape, shares.sum(axis=0), shares.argmax(axis=1)
    means = shares.T @ matrix / np.maximum(totals, 1e-12)[:, None]
    residuals = (matrix - means[y]) * np.sqrt(shares.sum(axis=1))[:, None]
    shared = residuals.T @ residuals / totals.sum()
    ridge = shared.trace() / (width + n_rows) + 1e-6
    whitening = _inverse_root(shared + ridge * np.eye(width))
    offsets = np.log(totals + 1e-9)
    if not quadratic:
        return Ellipsoids(whitening, means @ whitening, offsets, None)

    # Each class is taken to have this many more rows, of the shared shape.
    prior_rows = width + 2
    residuals = residuals @ whitening
    shapes = np.empty((len(totals), width, width))
    for code, total in enumerate(totals):
        own = residuals[y == code]
        shapes[code] = _inverse_root(
            (own.T @ own + prior_rows * np.eye(width)) / (total + prior_rows)
        )
    offsets += np.log(shapes.diagonal(axis1=1, axis2=2)).sum(axis=1)
    return Ellipsoids(whitening, means @ whitening, offsets, shapes)


def _inverse_root(covariance: Floats) -> Floats:
    """The triangle W for which W Wᵀ is the inverse of the covariance."""
    return linalg.lapack.dtrtri(linalg.cholesky(covariance, check_finite=False))[0]
