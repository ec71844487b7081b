"""The pool's second level: boosted trees that learn when to believe which of its members.

They get only the members' predictions. With the table's columns too they were no better, and could
tell from a cell's out-of-fold prediction which way its own rows' labels lean.
"""

import numpy as np

from secondguess.core.splitting.folds import Folds
from secondguess.ensembles.auto.roster import MANY_CLASSES, Recipe, Shape, boosting_seconds
from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table

_FEWEST_ROWS, _LEADERS, _LEAST_SHARE = 1000, 6, 0.03
_FOR_CLASSES = {"n_leaves": 8, "extra_trees": True}
# Random thresholds would take thousands of rounds to follow a number closely.
_FOR_NUMBERS = {"n_leaves": 4, "leaf_rows": 30, "column_share": 0.4, "row_share": 0.6}

# It lowers the loss by 2% to 3% on jobs and satellite, and by 1% on proteins.
RECIPE = Recipe(
    key="",
    name="second level",
    learner="boosting",
    options=lambda s, effort: (
        {"learning_rate": 0.08, "find_crossings": False}
        | (_FOR_CLASSES if s.outputs > 1 else _FOR_NUMBERS)
    ),
    seconds=lambda s: boosting_seconds(Shape(s.rows, _LEADERS * s.scores, 0, s.outputs)),
)


def suits(shape: Shape, folds: Folds) -> bool:
    """It would break a monotone constraint. In time order, the first fold has nothing to learn."""
    is_large_enough = shape.rows >= _FEWEST_ROWS and shape.outputs <= MANY_CLASSES
    return is_large_enough and not shape.is_constrained and bool(folds.tested.all())


def leaders(shares: Floats) -> Indices:
    """The members whose predictions it reads."""
    first = np.argsort(-shares, kind="stable")[:_LEADERS]
    return first[shares[first] >= _LEAST_SHARE]


def first_output(n_outputs: int) -> int:
    """Of two classes, the first's probability follows from the second's."""
    return int(n_outputs == 2)


def table_of(of_members: list[Floats]) -> Table:
    """From calibrated predictions."""
    cells = np.hstack([x[:, first_output(x.shape[1]) :] for x in of_members])
    return Table(Schema(tuple(Column(f"x{at}") for at in range(cells.shape[1]))), cells)
