"""The pool's second level: boosted trees that learn when to believe which of its members.

They get only the members' predictions. With the table's columns too they were no better, and could
tell from a cell's out-of-fold prediction which way its own rows' labels lean.
"""

import numpy as np

from secondguess.core.estimators.profile import row_hashes
from secondguess.core.splitting.folds import Folds
from secondguess.ensembles.auto.roster import MANY_CLASSES, Recipe, Shape, boosting_seconds
from secondguess.runtime.arrays import Floats
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table

_FEWEST_ROWS, _LEADERS = 1000, 12
_FOR_CLASSES = {"n_leaves": 16, "leaf_rows": 10, "column_share": 0.3, "extra_trees": True}
# Random thresholds would take thousands of rounds to follow a number closely.
_FOR_NUMBERS = {"n_leaves": 4, "leaf_rows": 30, "column_share": 0.4, "row_share": 0.6}

# It lowers the loss by 5% on satellite, and by 1% on proteins.
RECIPE = Recipe(
    key="",
    name="second level",
    learner="boosting",
    options=lambda s, effort: (
        {"learning_rate": 0.06, "find_crossings": False}
        | (_FOR_CLASSES if s.outputs > 1 else _FOR_NUMBERS)
    ),
    seconds=lambda s: boosting_seconds(Shape(s.rows, _LEADERS * s.scores, 0, s.outputs)),
)


def suits(shape: Shape, folds: Folds) -> bool:
    """It would break a monotone constraint. In time order, the first fold has nothing to learn."""
    is_large_enough = shape.rows >= _FEWEST_ROWS and shape.outputs <= MANY_CLASSES
    return is_large_enough and not shape.is_constrained and bool(folds.tested.all())


def spurious_gain(table: Table, n_outputs: int, n_folds: int) -> float:
    """The total log loss that a model of out-of-fold predictions may only seem to save.

    Where one category decides the predictions, they give the category away. Among its rows, a fold
    with a lower prediction has more of the class, since those labels were left out. That reveals
    one mean for each cell, fold and score, which is worth half a nat. In simulations the trees took
    up to a third of that for classes, and nothing for a number.
    """
    sizes = [table.value_counts(at) for at, x in enumerate(table.schema) if x.is_nominal]
    sizes.append(np.unique(row_hashes(table), return_counts=True)[1])
    n_cells = max(np.count_nonzero(x >= n_folds) for x in sizes)
    return float(n_cells * n_folds * (n_outputs - 1) / 4)


def leaders(recipes: list[Recipe], shares: Floats) -> list[int]:
    """The members that it reads: the weightiest of each kind. Even one of no weight may tell when
    the others are wrong. On satellite, these are 4% better than the six weightiest of all.
    """
    of_kind: dict[str, int] = {}
    for position in np.argsort(-shares, kind="stable").tolist():
        of_kind.setdefault(recipes[position].key or recipes[position].name, position)
    return list(of_kind.values())[:_LEADERS]


def first_output(n_outputs: int) -> int:
    """Of two classes, the first's probability follows from the second's."""
    return int(n_outputs == 2)


def table_of(of_members: list[Floats]) -> Table:
    """From calibrated predictions."""
    cells = np.hstack([x[:, first_output(x.shape[1]) :] for x in of_members])
    return Table(Schema(tuple(Column(f"x{at}") for at in range(cells.shape[1]))), cells)
