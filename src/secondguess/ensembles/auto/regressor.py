"""AutoRegressor: the default model for a numeric target, and the task that it sets its pool."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from secondguess.core.regressor import TableRegressor
from secondguess.core.scoring.losses import LOSS, Loss
from secondguess.core.scoring.regression_metrics import (
    mae,
    numeric_predictions,
    quantity_text,
    r2,
    rmse,
)
from secondguess.core.splitting.folds import Folds
from secondguess.ensembles.auto.base import AutoModel
from secondguess.ensembles.auto.candidates import members_rule
from secondguess.ensembles.auto.members import FittedPool
from secondguess.ensembles.auto.mixture import Adjustment, WeightedMean, fit_shares
from secondguess.ensembles.auto.number_roster import DEVIANCE_ROSTER, NUMBER_ROSTER
from secondguess.ensembles.auto.selection import Selection
from secondguess.learners.additive import AdditiveRegressor
from secondguess.learners.boosted_trees.estimator import BoostedTreesRegressor
from secondguess.learners.crosses import CrossesRegressor
from secondguess.learners.forest.estimators import RandomForestRegressor
from secondguess.learners.laplace import LaplaceRidgeRegressor
from secondguess.learners.linear import LinearRegressor
from secondguess.learners.neural.tabular.estimator import TabularNetworkRegressor
from secondguess.learners.target_scale import TargetScale, fit_target_scale, is_skewed
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.runtime.options import REGRESSOR
from secondguess.runtime.parallel import Seed
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.monotone import Monotone
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.summaries import smoothed_values
from secondguess.table.table import Table
from secondguess.table.text.embeddings import Embed

# As a share of the mean target, or of the least if none is 0.
_LEAST_MEAN = 1e-3


class NumberTask:
    """Meets ``Task``."""

    roster = NUMBER_ROSTER

    def __init__(self, examples: Examples, folds: Folds, loss: Loss) -> None:
        self._y, self._weights = examples.y, examples.weights / examples.weights.mean()
        self._tested, self._loss = folds.tested, loss
        self._unit = fit_target_scale(examples, is_log=False).unit or 1.0
        self.log_scale = loss.power is not None or is_skewed(examples)
        # A trend may go on for as far again, but a target that was never negative stays so.
        low, high = float(self._y.min()), float(self._y.max())
        self._bounds = Adjustment(max(2 * low - high, 0 if low >= 0 else -np.inf), 2 * high - low)
        if loss.power is not None:
            self.roster = DEVIANCE_ROSTER
            # A mean of 0 would call a claim impossible, at an infinite deviance.
            least = _LEAST_MEAN * min(self._y.mean(), low or np.inf)
            self._bounds = replace(self._bounds, low=float(least))

    @property
    def learners(self) -> dict[str, Callable[..., Any]]:
        loss, log_scale = self._loss.option, self.log_scale
        return {
            "boosting": partial(BoostedTreesRegressor, loss=loss, log_scale=log_scale),
            "network": partial(TabularNetworkRegressor, loss=loss, log_scale=log_scale),
            "crosses": partial(CrossesRegressor, loss=loss, log_scale=log_scale),
            "forest": partial(RandomForestRegressor, loss=loss),
            "laplace": partial(LaplaceRidgeRegressor, log_scale=log_scale),
            "additive": partial(AdditiveRegressor, loss=loss),
            "ridge": LinearRegressor,
            "linear": partial(LinearRegressor, loss=loss),
        }

    def calibrate(self, predicted: Floats, rows: Indices, is_coarse: bool) -> Adjustment:
        rows = self._among_tested(rows)
        return self._bounds.fitted(
            predicted[rows, 0], self._y[rows], self._weights[rows], self._loss
        )

    def mix(self, of_members: list[Floats], rows: Indices) -> WeightedMean:
        rows = self._among_tested(rows)
        stacked, y = np.stack([predicted[rows, 0] for predicted in of_members]), self._y[rows]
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

    def score(self, predicted: Floats) -> float:
        tested = self._tested
        return r2(numeric_predictions(self._y[tested], predicted[tested, 0], self._weights[tested]))

    def residuals(self, examples: Examples, predicted: Floats) -> Floats:
        """Clipped, so that a few large ones hide nothing."""
        residuals = (examples.y[:, None] - predicted) / self._unit
        return np.clip(residuals, *np.quantile(residuals, [0.02, 0.98]))

    def _among_tested(self, rows: Indices) -> Indices:
        return rows[self._tested[rows]]


class AutoRegressor(FittedPool, AutoModel, TableRegressor):
    """The weighted mean of a pool of diverse learners.

    The table's size and shape choose the members. Rows that they did not see weigh them, and give
    the error to expect and the intervals. A skewed target is learned on the log scale.

    Parameters
    ----------
    loss : "squared", "absolute", "poisson", "tweedie", "gamma" or a quantile such as 0.9
        As for `train`.
    effort, time_limit, cv, preparer, embed, n_jobs, random_state
        As for `AutoClassifier`.
    members : list, optional
        The candidates: regressors of any library, names from the roster such as "boosting" and
        "network", and "default" for those that the table's shape would choose.
    monotone : dict, optional
        As for `train`.

    Attributes
    ----------
    expected_rmse_, expected_mae_, expected_r2_ : float
        The scores out of fold.
    log_scale_ : bool
        Whether the target was skewed, or a count. `describe` names the members that took logs.
    feature_importances_ : array of shape (columns,)
        Each column's share in the mean size of the effects. It is computed when first read.
    preparer_ : TablePreparer
    """

    _rules: ClassVar = AutoModel._rules | {
        "loss": LOSS,
        "members": members_rule(REGRESSOR, NumberTask.roster),
    }

    _upgrades: ClassVar = [Upgrade("monotone", add={"monotone": None})]

    def __init__(
        self,
        *,
        loss: str | float = "squared",
        effort: str = "normal",
        members: Any = None,
        time_limit: float | None = None,
        cv: int = 5,
        preparer: TablePreparer | None = None,
        embed: Embed = None,
        monotone: Monotone = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.loss = loss
        self.effort = effort
        self.members = members
        self.time_limit = time_limit
        self.cv = cv
        self.preparer = preparer
        self.embed = embed
        self.monotone = monotone
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _linear_targets(self, examples: Examples) -> Floats:
        """Smoothed, since the slopes for one far target would be its row."""
        scaled = fit_target_scale(examples, is_log=False).scaled(examples.y)
        return smoothed_values(scaled)[:, None]

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        with self._preparing(examples) as prepared:
            task = NumberTask(prepared, folds, self._loss)
            selection = Selection(
                task,
                prepared,
                folds,
                effort=self.effort,
                members=self.members,
                n_jobs=self.n_jobs,
                random_state=self.random_state,
            )
            self.members_, self.mixture_, self.pairs_, self.left_out_, held_out = selection.run()
        self.log_scale_ = task.log_scale
        self._expect(examples, held_out, folds.tested)
        return held_out

    def _expect(self, examples: Examples, held_out: Floats, tested: Mask) -> None:
        y, weights = examples.y[tested], examples.weights[tested]
        predictions = numeric_predictions(y, held_out[tested, 0], weights)
        self.expected_rmse_, self.expected_mae_ = rmse(predictions), mae(predictions)
        self.expected_r2_ = r2(predictions)

    def _estimate(self, table: Table) -> Floats:
        return self._pooled(self._for_members(table))[:, 0]

    def _describe(self) -> str:
        expected = (
            f"Expected RMSE: {quantity_text(self.expected_rmse_)}, with an MAE of "
            f"{quantity_text(self.expected_mae_)} and an R² of {self.expected_r2_:z.3f}, "
            "out of fold."
        )
        # These say nothing of sparse claims, nor of a row's total if the target is a rate.
        expected *= self._loss.power is None
        parts = [expected, self._describe_preparation(), self._describe_pool()]
        return "\n\n".join(filter(None, parts))

    def _describe_pool(self) -> str:
        text = self._describe_members(self.preparer_._learner_schema().names)
        if on_logs := [x.name for x in self.members_ if _is_on_log_scale(x.model)]:
            text += f"\nOn the log scale: {', '.join(on_logs)}."
        return text


def _is_on_log_scale(model: Any) -> bool:
    return any(isinstance(part, TargetScale) and part.is_log for part in vars(model).values())
