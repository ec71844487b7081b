"""The tabular network as a regressor."""

from secondguess.core.folds import Folds
from secondguess.core.regressor import TableRegressor
from secondguess.learners.neural.tabular.estimator import FoldNetworks
from secondguess.learners.target_scale import ScoreLoss, scale_for
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import Seed
from secondguess.table.examples import Examples
from secondguess.table.table import Table

# On a noisy target the loss creeps down for a long time, by shares smaller than this.
_NEGLIGIBLE = 1e-3


class TabularNetworkRegressor(FoldNetworks, TableRegressor):
    def __init__(
        self,
        *,
        loss: str | float = "squared",
        log_scale: bool = False,
        max_epochs: int = 24,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(max_epochs=max_epochs, n_jobs=n_jobs, random_state=random_state)
        self.loss = loss
        self.log_scale = log_scale

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        self.scale_ = scale_for(examples, self._loss, self.log_scale)
        loss = ScoreLoss.of(examples, self._loss, self.scale_)
        scores = self._train(examples, folds, loss, _NEGLIGIBLE)
        return self.scale_.answers(scores) * folds.tested[:, None]

    def _estimate(self, table: Table) -> Floats:
        return self.scale_.answers(self._scores(table)[:, 0])
