"""The pool's task when the target is a number: its learners, calibration and mixing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from secondguess.core.folds import Folds
from secondguess.core.losses import Loss
from secondguess.core.regression_metrics import numeric_predictions, r2
from secondguess.ensembles.auto.number_roster import NUMBER_ROSTER
from secondguess.ensembles.auto.weighted_mean import Adjustment, WeightedMean, fit_shares
from secondguess.learners.boosted_trees.regressor import BoostedTreesRegressor
from secondguess.learners.forest.regressor import RandomForestRegressor
from secondguess.learners.laplace_regressor import LaplaceRidgeRegressor
from secondguess.learners.linear import LinearRegressor
from secondguess.learners.neural.tabular.regressor import TabularNetworkRegressor
from secondguess.learners.target_scale import fit_target_scale, is_skewed
from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.examples import Examples


class NumberTask:
    """Meets ``Task``."""

    roster = NUMBER_ROSTER

    def __init__(self, examples: Examples, folds: Folds, loss: Loss) -> None:
        self._y, self._weights = examples.y, examples.weights / examples.weights.mean()
        self._tested, self._loss = folds.tested, loss
        self._unit = fit_target_scale(examples, is_log=False).unit or 1.0
        self.log_scale = loss.name == "poisson" or is_skewed(examples)
        # A trend may go on for as far again, but a target that was never negative stays so.
        low, high = float(self._y.min()), float(self._y.max())
        self._bounds = Adjustment(max(2 * low - high, 0 if low >= 0 else -np.inf), 2 * high - low)

    @property
    def learners(self) -> dict[str, Callable[..., Any]]:
        loss, log_scale = self._loss.option, self.log_scale
        return {
            "boosting": partial(BoostedTreesRegressor, loss=loss, log_scale=log_scale),
            "network": partial(TabularNetworkRegressor, loss=loss, log_scale=log_scale),
            "forest": partial(RandomForestRegressor, loss=loss),
            "laplace": partial(LaplaceRidgeRegressor, log_scale=log_scale),
            "ridge": LinearRegressor,
            "linear": partial(LinearRegressor, loss=loss),
        }

    def calibrate(self, answers: Floats, rows: Indices, is_coarse: bool) -> Adjustment:
        rows = self._among_tested(rows)
        return self._bounds.fitted(answers[rows, 0], self._y[rows], self._weights[rows], self._loss)

    def mix(self, of_members: list[Floats], rows: Indices) -> WeightedMean:
        rows = self._among_tested(rows)
        stacked, y = np.stack([answers[rows, 0] for answers in of_members]), self._y[rows]
        if not len(rows):
            return WeightedMean(np.full(len(stacked), 1 / len(stacked)), self._bounds)
        shares = fit_shares(stacked, y, self._weights[rows], self._loss)
        adjustment = self._bounds.fitted(shares @ stacked, y, self._weights[rows], self._loss)
        return WeightedMean(shares, adjustment)

    def loss(self, of_members: list[Floats], rows: Indices) -> float:
        rows = self._among_tested(rows)
        pooled = self.mix(of_members, rows).apply(np.stack([x[rows] for x in of_members]))[:, 0]
        losses = self._loss.of_rows(self._y[rows] / self._unit, pooled / self._unit)
        return float(self._weights[rows] @ losses)

    def score(self, answers: Floats) -> float:
        tested = self._tested
        return r2(numeric_predictions(self._y[tested], answers[tested, 0], self._weights[tested]))

    def residuals(self, examples: Examples, answers: Floats) -> Floats:
        """Clipped, so that a few large ones hide nothing."""
        residuals = (examples.y[:, None] - answers) / self._unit
        return np.clip(residuals, *np.quantile(residuals, [0.02, 0.98]))

    def _among_tested(self, rows: Indices) -> Indices:
        return rows[self._tested[rows]]
