"""Quick boosted trees, for the models that monitoring fits for its own use."""

from typing import Any

import numpy as np

from secondguess.learners.boosted_trees.driver import BoostingRun
from secondguess.runtime.arrays import Floats
from secondguess.table.table import Table

_SETTINGS = {
    "learning_rate": 0.25,
    "num_leaves": 16,
    "min_data_in_leaf": 10,
    "max_bin": 127,
    "min_data_per_group": 20,
}


def fit_trees(table: Table, y: Floats, n_rounds: int, **settings: Any) -> BoostingRun:
    """By least squares."""
    trees = BoostingRun(table.cells, y, table.schema.is_nominal, _SETTINGS | settings)
    trees.grow(n_rounds)
    return trees


def predict_trees(trees: BoostingRun, table: Table) -> Floats:
    return trees.scores(table.cells)[:, 0]


def stacked(first: Table, second: Table) -> Table:
    return Table(first.schema, np.vstack([first.cells, second.cells]))
