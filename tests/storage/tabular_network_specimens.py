"""A specimen of the pool's network."""

from support import mixed_table

from secondguess.core.splitting.crossfit import fit_with_held_out
from secondguess.core.splitting.folds import inner_folds
from secondguess.learners.neural.tabular.estimator import TabularNetwork
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table


def on_two_folds(X, y):
    """Two networks keep the fixture small."""
    examples = label_table(encode(X), y)
    return fit_with_held_out(TabularNetwork(max_epochs=1), examples, inner_folds(examples, 2, 0))[0]


SPECIMENS = {"tabular-network": (lambda: mixed_table(60), on_two_folds)}
