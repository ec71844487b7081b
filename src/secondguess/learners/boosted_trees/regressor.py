"""Boosted trees as a regressor."""

import math
from typing import Any

import numpy as np

from secondguess.core.folds import Folds
from secondguess.core.regressor import TableRegressor
from secondguess.learners.boosted_trees.estimator import Boosting
from secondguess.learners.target_scale import ScoreLoss, scale_for
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import Seed
from secondguess.table.examples import Examples
from secondguess.table.table import Table

# On the log scale, one huge count would otherwise send its leaf's score off to infinity.
_LARGEST_STEP = 2.0
# In the scaled target's units. A fit that is closer than this is not worth more trees.
_EXACT = 1e-6


class BoostedTreesRegressor(Boosting, TableRegressor):
    """With ``log_scale``, the trees' effects multiply."""

    def __init__(
        self,
        *,
        loss: str | float = "squared",
        log_scale: bool = False,
        learning_rate: float = 0.1,
        n_leaves: int = 31,
        leaf_rows: int = 20,
        column_share: float = 0.5,
        ridge: float = 3.0,
        extra_trees: bool = False,
        find_crossings: bool = True,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate,
            n_leaves=n_leaves,
            leaf_rows=leaf_rows,
            column_share=column_share,
            ridge=ridge,
            extra_trees=extra_trees,
            find_crossings=find_crossings,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.loss = loss
        self.log_scale = log_scale

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        self.scale_ = scale_for(examples, self._loss, self.log_scale)
        loss = ScoreLoss.of(examples, self._loss, self.scale_)
        self.power_, tested = loss.power, np.flatnonzero(folds.tested)

        def scores(outputs: Floats) -> Floats:
            return outputs if loss.power is None else np.log(outputs + 1e-300)

        def log_loss(outputs: Floats) -> float:
            """That of a normal distribution, with the mean loss for its variance."""
            return math.log(loss.total(scores(outputs[tested]), tested) / len(tested) + _EXACT) / 2

        # On the log scale, LightGBM refuses a fold whose targets are all zero.
        y = loss.y if loss.power is None else np.maximum(loss.y, _EXACT)
        outputs = self._grow(examples.with_target(examples.target, y), folds, log_loss)
        return self.scale_.answers(scores(outputs)) * folds.tested[:, None]

    def _objective_settings(self, examples: Examples) -> dict[str, Any]:
        if (quantile := self._loss.quantile) is not None:
            return {"objective": "quantile", "alpha": quantile}
        if self.power_ is None:
            return {"objective": "regression"}
        return {
            "objective": "tweedie",
            "tweedie_variance_power": self.power_,
            "max_delta_step": _LARGEST_STEP,
        }

    def _residuals(self, examples: Examples, outputs: Floats) -> Floats:
        """Centred, as those of a quantile are not."""
        residuals = examples.y[:, None] - outputs
        return residuals - residuals.mean()

    def _estimate(self, table: Table) -> Floats:
        return self.scale_.answers(self._scores(table)[:, 0])
