"""AutoRegressor: the default model for a numeric target."""

from typing import Any, ClassVar

from secondguess.core.folds import Folds
from secondguess.core.losses import LOSS
from secondguess.core.quantities import quantity_text
from secondguess.core.regression_metrics import mae, numeric_predictions, r2, rmse
from secondguess.core.regressor import TableRegressor
from secondguess.ensembles.auto.base import AutoModel
from secondguess.ensembles.auto.candidates import members_rule
from secondguess.ensembles.auto.members import FittedPool
from secondguess.ensembles.auto.numbers import NumberTask
from secondguess.ensembles.auto.selection import Selection
from secondguess.learners.target_scale import TargetScale, fit_target_scale
from secondguess.runtime.arrays import Floats
from secondguess.runtime.options import REGRESSOR
from secondguess.runtime.parallel import Seed
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.table import Table


class AutoRegressor(FittedPool, AutoModel, TableRegressor):
    """The weighted mean of a pool of diverse learners.

    The table's size and shape choose the members. Rows that they did not see weigh them, and give
    the error to expect and the intervals. A skewed target is learned on the log scale.

    Parameters
    ----------
    loss : "squared", "absolute", "poisson" or a quantile such as 0.9
        The answer is a mean, a median, a mean count, or that quantile.
    effort, time_limit, cv, preparer, n_jobs, random_state
        As for `AutoClassifier`.
    members : list, optional
        The candidates: regressors of any library, names from the roster such as "boosting" and
        "network", and "default" for those that the table's shape would choose.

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

    def __init__(
        self,
        *,
        loss: str | float = "squared",
        effort: str = "normal",
        members: Any = None,
        time_limit: float | None = None,
        cv: int = 5,
        preparer: TablePreparer | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.loss = loss
        self.effort = effort
        self.members = members
        self.time_limit = time_limit
        self.cv = cv
        self.preparer = preparer
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _linear_targets(self, examples: Examples) -> Floats:
        return fit_target_scale(examples, is_log=False).scaled(examples.y)[:, None]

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
        self.log_scale_, tested = task.log_scale, examples.take(folds.tested)
        predictions = numeric_predictions(tested.y, held_out[folds.tested, 0], tested.weights)
        self.expected_rmse_, self.expected_mae_ = rmse(predictions), mae(predictions)
        self.expected_r2_ = r2(predictions)
        return held_out

    def _estimate(self, table: Table) -> Floats:
        return self._pooled(self.preparer_._transform(table))[:, 0]

    def _describe(self) -> str:
        expected = (
            f"Expected RMSE: {quantity_text(self.expected_rmse_)}, with an MAE of "
            f"{quantity_text(self.expected_mae_)} and an R² of {self.expected_r2_:z.3f}, "
            "out of fold."
        )
        parts = [expected, self._describe_preparation(), self._describe_pool()]
        return "\n\n".join(filter(None, parts))

    def _describe_pool(self) -> str:
        text = self._describe_members(self.preparer_.output_schema_.names)
        if on_logs := [x.name for x in self.members_ if _is_on_log_scale(x.model)]:
            text += f"\nOn the log scale: {', '.join(on_logs)}."
        return text


def _is_on_log_scale(model: Any) -> bool:
    return any(isinstance(part, TargetScale) and part.is_log for part in vars(model).values())
