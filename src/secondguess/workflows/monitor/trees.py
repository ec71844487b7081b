"""Quick boosted trees, for the models that monitoring fits for its own use."""

from typing import Any

import numpy as np

from secondguess.learners.boosted_trees.fold_booster import load_lightgbm
from secondguess.runtime.arrays import Floats
from secondguess.table.table import Table

_SETTINGS = {
    "learning_rate": 0.25,
    "num_leaves": 16,
    "min_data_in_leaf": 10,
    "max_bin": 127,
    "min_data_per_group": 20,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


def fit_trees(table: Table, y: Floats, n_rounds: int, **settings: Any) -> Any:
    """A LightGBM ``Booster`` of least squares, unless ``settings`` name another objective."""
    lightgbm, settings = load_lightgbm(), _SETTINGS | settings
    categorical = np.flatnonzero(table.schema.is_nominal).tolist()
    rows = lightgbm.Dataset(table.cells, y, categorical_feature=categorical, params=settings)
    return lightgbm.train(settings, rows, n_rounds)


def predict_trees(trees: Any, table: Table) -> Floats:
    return trees.predict(table.cells, num_threads=1)


def stacked(first: Table, second: Table) -> Table:
    return Table(first.schema, np.vstack([first.cells, second.cells]))
