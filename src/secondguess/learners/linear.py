"""Ridge regression."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.linear_model import Ridge, TweedieRegressor

from secondguess.core.estimators.monotone import MonotoneModel
from secondguess.core.regressor import TableRegressor
from secondguess.core.scoring.losses import LOSS
from secondguess.learners.descriptions import strongest_terms
from secondguess.learners.monotone_slopes import fit_monotone
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import counted
from secondguess.runtime.options import Rule, number
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.design import fit_design
from secondguess.table.examples import Examples
from secondguess.table.monotone import MONOTONE, Monotone
from secondguess.table.table import Table

_REWEIGHTINGS = 60
# In the target's mean deviations: a row that is fitted more closely than this gains no more weight.
_CLOSEST = 1e-4
MAX_LOG = 700.0


class LinearRegressor(MonotoneModel, TableRegressor):
    """Linear regression with a ridge penalty.

    Numbers are standardised, categorical columns are one-hot coded, and missing values get a term
    of their own.

    Parameters
    ----------
    alpha : float
        The penalty's strength, as in scikit-learn's ``Ridge``.
    loss : "squared", "absolute", "poisson", "tweedie", "gamma" or a quantile such as 0.9
        The prediction is a mean, a median or that quantile. For the other three, it is a mean whose
        logarithm is linear, and the predictions for the training rows add up to their total.
    monotone : dict, optional
        As for `train`.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "alpha": number(at_least=0),
        "loss": LOSS,
        "monotone": MONOTONE,
    }

    _upgrades: ClassVar = [Upgrade("monotone", add={"monotone": None})]

    def __init__(
        self, *, alpha: float = 1.0, loss: str | float = "squared", monotone: Monotone = None
    ) -> None:
        self.alpha = alpha
        self.loss = loss
        self.monotone = monotone

    def _fit(self, examples: Examples) -> None:
        examples = self._constrained(examples)
        y, weights, loss = examples.y, examples.weights, self._loss
        self.design_ = fit_design(examples.table, weights, directions=examples.directions)
        matrix = self.design_.matrix(examples.table)
        if not (self.design_.width and np.ptp(y)):
            constant = loss.best_constant(y, weights)
            is_log = loss.power is not None
            self.slopes_ = np.zeros(self.design_.width)
            self.intercept_ = float(np.log(max(constant, 1e-300))) if is_log else constant
            return
        solve = partial(self._solve, y, weights)
        self.slopes_ = fit_monotone(self.design_, matrix, examples.directions, solve)

    def _solve(self, y: Floats, weights: Floats, matrix: Any) -> Floats:
        """Sets the intercept, and gives the slopes."""
        if (loss := self._loss).power is not None:
            fitted = self._log_linear(matrix, y, weights, loss.power)
        elif loss.quantile is None:
            fitted = self._ridge(matrix, y, weights)
        else:
            fitted = self._quantile(matrix, y, weights, loss.quantile)
        self.intercept_ = float(fitted.intercept_)
        return fitted.coef_

    def _ridge(self, matrix: Any, y: Floats, weights: Floats) -> Ridge:
        # With no penalty, one-hot columns make the equations singular.
        solver = "svd" if self.alpha == 0 and isinstance(matrix, np.ndarray) else "auto"
        return Ridge(self.alpha, solver=solver, tol=1e-10).fit(matrix, y, weights)

    def _log_linear(self, matrix: Any, y: Floats, weights: Floats, power: float) -> Any:
        solver = "newton-cholesky" if isinstance(matrix, np.ndarray) else "lbfgs"
        alpha = self.alpha / weights.sum()  # Its penalty is on the mean loss.
        # A count has no units, and the penalty's strength must not depend on those of an amount.
        unit = 1 if power == 1 else np.average(y, weights=weights)
        fitted = TweedieRegressor(
            power=power, link="log", alpha=alpha, solver=solver, tol=1e-6, max_iter=1000
        ).fit(matrix, y / unit, weights)
        # Only Poisson's loss keeps the total by itself.
        fitted.intercept_ += np.log(weights @ y / (weights @ fitted.predict(matrix)))
        return fitted

    def _quantile(self, matrix: Any, y: Floats, weights: Floats, level: float) -> Ridge:
        """By reweighted least squares (Hunter and Lange 2000), as an exact solver is slow."""
        fitted = self._ridge(matrix, y, weights)
        # So that the penalty's strength does not depend on the target's units.
        unit = np.average(np.abs(y - np.average(y, weights=weights)), weights=weights)
        for _ in range(_REWEIGHTINGS):
            sizes = np.abs(y - fitted.predict(matrix)) + _CLOSEST * unit
            fitted = self._ridge(matrix, y + (2 * level - 1) * sizes, weights * unit / sizes)
        return fitted

    def _estimate(self, table: Table) -> Floats:
        scores = self.design_.matrix(table) @ self.slopes_ + self.intercept_
        return np.exp(np.minimum(scores, MAX_LOG)) if self._loss.power else scores

    def _describe(self) -> str:
        name = self.target_.name
        return "\n".join(
            [
                f"Ridge regression on {counted(self.design_.width, 'term')} from "
                f"{counted(len(self.schema_), 'column')}. A number's weight is for one standard "
                "deviation above its mean.",
                *self._describe_constraints(),
                "",
                f"{f'Logarithm of {name}' if self._loss.power else name}: {self.intercept_:.6g}",
                *strongest_terms(self.design_.names, self.slopes_, style="+10.4g"),
            ]
        )
