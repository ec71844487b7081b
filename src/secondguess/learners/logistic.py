"""Logistic regression: a linear softmax model with a ridge penalty.

L-BFGS does the work, in coordinates where the loss is nearly round at the start: columns are
centred, and whitened by the curvature that they share.
"""

from typing import Any, ClassVar, TypeAlias

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.special import softmax

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.core.estimators.monotone import MonotoneModel
from secondguess.learners.descriptions import strongest_terms
from secondguess.learners.monotone_slopes import fit_monotone
from secondguess.runtime.arrays import Floats, Indices, batch_slices
from secondguess.runtime.errors import counted
from secondguess.runtime.options import Rule, number, one_of, whole
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.design import fit_design
from secondguess.table.examples import Examples
from secondguess.table.monotone import MONOTONE, Monotone
from secondguess.table.table import Table

Matrix: TypeAlias = Floats | sparse.csr_array

# Wider matrices are only rescaled: whitening them would cost more than it saves.
_WIDEST_WHITENED = 512
_ROWS_AT_ONCE = 4096
# Whitening adds at least this share of each variance. Without it, a weak penalty on separable rows
# would let the fit stop at slopes that lean on the faintest directions.
_LEAST_RIDGE = 0.3
# The curvature near the optimum, as a share of that at the start.
_FLATTENING = 0.5


def fit_softmax(
    matrix: Matrix, y: Indices, weights: Floats, ridge: Floats, tol: float, max_iter: int
) -> tuple[Floats, Floats, int]:
    """Minimise Σ weight · -log P(y) + ½ Σ ridge · slope², where every class of 0..K-1 occurs.

    Gives the slopes, of shape (K, columns), the intercepts and the number of iterations. Of two
    classes, the first has its scores fixed at 0.
    """
    totals = np.bincount(y, weights)
    n_classes, width = len(totals), matrix.shape[1]
    slopes, intercepts = np.zeros((n_classes, width)), np.log(totals / totals[0])
    if n_classes == 1 or not width:
        return slopes, intercepts, 0
    free = slice(1 if n_classes == 2 else 0, None)
    shares, prior, ridge = weights / totals.sum(), totals / totals.sum(), ridge / totals.sum()
    transposed = matrix.T
    means = transposed @ shares
    curvature = _FLATTENING * (prior * (1 - prior)).mean()
    basis = _whitening(matrix, shares, means, ridge / curvature) / np.sqrt(curvature)
    rescale = np.matmul if basis.ndim == 2 else np.multiply
    intercept_scale = 1 / np.sqrt(_FLATTENING * prior * (1 - prior))[free]
    start = intercepts[free].copy()
    truths = y * len(y) + np.arange(len(y))
    scores = np.zeros((n_classes, len(y)))

    def unpack(point: Floats) -> None:
        point = point.reshape(-1, width + 1)
        slopes[free] = rescale(point[:, :-1], basis)
        intercepts[free] = start + point[:, -1] * intercept_scale - slopes[free] @ means

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        unpack(point)
        scores[free] = slopes[free] @ transposed + intercepts[free, None]
        shifted = scores - scores.max(axis=0)
        errors = np.exp(shifted)
        sums = errors.sum(axis=0)
        pull = slopes[free] * ridge
        loss = shares @ (np.log(sums) - shifted.take(truths)) + np.vdot(pull, slopes[free]) / 2
        errors *= shares / sums
        errors.ravel()[truths] -= shares
        by_class = errors[free].sum(axis=1)
        by_slope = errors[free] @ matrix + pull - by_class[:, None] * means
        return loss, np.column_stack(
            [rescale(by_slope, basis.T), by_class * intercept_scale]
        ).ravel()

    result = optimize.minimize(
        loss_and_gradient,
        np.zeros(len(start) * (width + 1)),
        jac=True,
        method="L-BFGS-B",
        options={"gtol": tol, "ftol": 1e-15, "maxiter": max_iter, "maxfun": 2 * max_iter + 50},
    )
    unpack(result.x)
    return slopes, intercepts, result.nit


def _whitening(matrix: Matrix, shares: Floats, means: Floats, ridge: Floats) -> Floats:
    """B such that B · (covariance + ridge) · Bᵀ = I; or for a wide matrix, a diagonal's."""
    width = len(means)
    variances = np.maximum((matrix * matrix).T @ shares - means**2, 0)
    ridge = np.maximum(ridge, _LEAST_RIDGE * variances) + 1e-12
    if width > _WIDEST_WHITENED:
        return 1 / np.sqrt(variances + ridge)
    covariance = np.diag(ridge)
    for rows in batch_slices(len(shares), _ROWS_AT_ONCE):
        block = matrix[rows] if isinstance(matrix, np.ndarray) else matrix[rows].toarray()
        block = (block - means) * np.sqrt(shares[rows, None])
        covariance += block.T @ block
    return linalg.solve_triangular(np.linalg.cholesky(covariance), np.eye(width), lower=True)


class LogisticClassifier(MonotoneModel, TableClassifier):
    """Multinomial logistic regression with a ridge penalty.

    Numbers are standardised and categorical columns are one-hot coded.

    Parameters
    ----------
    C : float
        The inverse of the penalty's strength, as in scikit-learn.
    standardize : {"numbers", "all"}
        With "all", one-hot columns are standardised too, so rare values are penalised less.
    missing : {"value", "fill"}
        Missing values get a term of their own, or become the mean or the commonest value.
    tol : float
        Fitting stops when no gradient of the mean loss, in whitened coordinates, is larger.
    max_iter : int
        Fitting stops after this many steps at the latest.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.
    monotone : dict, optional
        As for `train`. It needs two classes.
    positive : label, optional
        The class whose probability ``monotone`` is about. By default, the rarer.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "C": number(above=0),
        "standardize": one_of("numbers", "all"),
        "missing": one_of("value", "fill"),
        "tol": number(above=0),
        "max_iter": whole(1),
        "monotone": MONOTONE,
    }

    _upgrades: ClassVar = [Upgrade("monotone", add={"monotone": None, "positive": None})]

    def __init__(
        self,
        *,
        C: float = 1.0,
        standardize: str = "numbers",
        missing: str = "value",
        tol: float = 1e-5,
        max_iter: int = 1000,
        class_weight: ClassWeight = None,
        monotone: Monotone = None,
        positive: Any = None,
    ) -> None:
        self.C = C
        self.standardize = standardize
        self.missing = missing
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.monotone = monotone
        self.positive = positive

    def _fit(self, examples: Examples) -> None:
        examples = self._constrained(examples)
        weights, directions = examples.weights, examples.directions
        self.design_ = fit_design(
            examples.table, weights, mark_missing=self.missing == "value", directions=directions
        )
        matrix = self.design_.matrix(examples.table)
        ridge = np.full(self.design_.width, 1 / self.C)
        if self.standardize == "all":
            # Dividing a column by its deviation is multiplying its penalty by its variance.
            hot = slice(len(self.design_.numeric), None)
            shares = (matrix.T @ weights / weights.sum())[hot]
            ridge[hot] *= np.maximum(shares * (1 - shares), 0)
        self.present_, y = np.unique(examples.y, return_inverse=True)

        def solve(terms: Matrix) -> Floats:
            self.slopes_, self.intercepts_, self.n_iter_ = fit_softmax(
                terms, y, weights, ridge, self.tol, self.max_iter
            )
            return self.slopes_[-1]

        self.slopes_[-1] = fit_monotone(self.design_, matrix, directions, solve)

    def _proba(self, table: Table) -> Floats:
        probabilities = np.zeros((len(table), len(self.target_.values)))
        scores = self.design_.matrix(table) @ self.slopes_.T + self.intercepts_
        probabilities[:, self.present_] = softmax(scores, axis=1)
        return probabilities

    def _describe(self) -> str:
        names = [self.target_.values[label] for label in self.present_]
        lines = [
            f"Logistic regression on {counted(self.design_.width, 'term')} from "
            f"{counted(len(self.schema_), 'column')}. A number's weight is for one standard "
            "deviation above its mean.",
            *self._describe_constraints(),
        ]
        if self.n_iter_ >= self.max_iter:
            lines.append("Fitting stopped before it converged. Raise max_iter, or lower C.")
        for position in range(len(names) == 2, len(names)):
            score = f"Log odds of {names[1]} against {names[0]}" if len(names) == 2 else None
            lines += [
                "",
                f"{score or f'Score of {names[position]}'}: {self.intercepts_[position]:.3f}",
                *strongest_terms(self.design_.names, self.slopes_[position]),
            ]
        return "\n".join(lines)
