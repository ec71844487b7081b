"""A regressor that reads its answers from a column."""

import numpy as np

from secondguess.core.estimators.regressor import TableRegressor
from secondguess.runtime.arrays import Floats
from secondguess.table.examples import Examples
from secondguess.table.table import Table


class GivenNumbers(TableRegressor):
    """Predictions made elsewhere, in the column at ``predicted``.

    A row that has none gets the mean of the target.
    """

    def __init__(self, predicted: int) -> None:
        self.predicted = predicted

    @property
    def positions(self) -> list[int]:
        return [self.predicted]

    def _fit(self, examples: Examples) -> None:
        self.mean_ = float(np.average(examples.y, weights=examples.weights))

    def _estimate(self, table: Table) -> Floats:
        return np.nan_to_num(table.cells[:, self.predicted], nan=self.mean_)

    def _describe(self) -> str:
        return f"Predictions made elsewhere, in {self.schema_[self.predicted].name}."
