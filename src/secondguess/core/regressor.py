"""The base class of every regressor of tables."""

import numpy as np
from sklearn.base import RegressorMixin

from secondguess.core.losses import Loss
from secondguess.core.model import TableModel
from secondguess.core.objective import Objective
from secondguess.core.regression_metrics import numeric_predictions, r2
from secondguess.core.regression_objective import RegressionObjective
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import single_threaded_blas
from secondguess.table.examples import Examples
from secondguess.table.table import Table


class TableRegressor(RegressorMixin, TableModel):
    """A model whose one output is its answer.

    A subclass writes ``_fit``, ``_estimate`` and ``_describe``.
    """

    _is_numeric = True

    score = TableModel.score  # And not the mixin's.

    def _estimate(self, table: Table) -> Floats:
        """A number for each row."""
        raise NotImplementedError

    def _outputs(self, table: Table) -> Floats:
        return self._estimate(table)[:, None]

    def _decide(self, outputs: Floats) -> Floats:
        return outputs[:, 0]

    @property
    def _loss(self) -> Loss:
        """That of the ``loss`` option, where there is one."""
        return Loss.parse(getattr(self, "loss", "squared"))

    def _accept(self, examples: Examples) -> Examples:
        self._loss.check_target(examples.target.name, examples.y)
        return examples

    def _default_objective(self) -> Objective:
        return RegressionObjective(loss=self._loss)

    def _score_answers(self, answers: Floats, examples: Examples) -> float:
        return r2(numeric_predictions(examples.y, answers, examples.weights))

    def _outputs_encoded(self, table: Table) -> Floats:
        if not len(table):
            return np.empty((0, 1))
        if not self._keeps_unseen_values:
            table = table.conform(self.schema_)
        with single_threaded_blas():
            return self._outputs(table)
