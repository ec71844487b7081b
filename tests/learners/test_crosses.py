import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from secondguess.ensembles.auto.candidates import shape_of
from secondguess.ensembles.auto.number_roster import NUMBER_ROSTER
from secondguess.ensembles.auto.roster import NORMAL
from secondguess.learners import crosses
from secondguess.learners.crosses import Crosses, CrossesRegressor
from secondguess.learners.score_losses import ScoreLoss
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table


def codes(n_rows, n_values, seed=0):
    """Two columns of codes, and a score that only their pairs tell."""
    first, second = np.random.default_rng(seed).integers(n_values, size=(2, n_rows))
    effects = np.random.default_rng(99).normal(size=(n_values, n_values))
    X = pd.DataFrame({"shop": first, "item": second}).map("v{}".format)
    return X, effects[first, second]


def test_it_solves_the_ridge_equations():
    X, score = codes(300, 6)
    cells = pd.get_dummies(X.assign(both=X["shop"] + X["item"])).to_numpy(float)
    cells = cells[:, cells.sum(axis=0) >= 3]
    priors = 2.0 / 3 * (cells.sum(axis=0) / 3) ** -0.3
    exact = np.linalg.solve(cells.T @ cells + np.diag(1 / priors), cells.T @ (score - score.mean()))
    loss = ScoreLoss(score, np.ones(300), None, None)
    solver = crosses._Solver(crosses.sparse.csr_array(cells), loss, 3)
    intercepts, slopes = solver.fit(np.arange(300), 2.0)
    assert intercepts == pytest.approx(score.mean())
    np.testing.assert_allclose(cells @ slopes[:, 0], cells @ exact, atol=0.01)


@pytest.mark.parametrize("edges", [[0], [-0.5, 0.5]])
def test_it_learns_what_only_pairs_tell(edges):
    (X, score), (new, new_score) = codes(2000, 12), codes(500, 12, seed=1)
    model = Crosses().fit(X, np.searchsorted(edges, score))
    assert log_loss(np.searchsorted(edges, new_score), model.predict_proba(new)) < 0.3


def test_a_cell_of_two_rows_leaves_no_trace():
    X = pd.DataFrame({"shop": [*"aaabbbcc"]})
    model = CrossesRegressor().fit(X, [1, 1, 1, 2, 2, 2, 9, 9])
    a, b, c, unknown = model.predict(pd.DataFrame({"shop": [*"abc", None]}))
    assert a < b < c == unknown and len(model.cells_.keys) == 1 + 2


def test_auto_tries_it_among_categories_of_many_values():
    def is_tried(n_values):
        X, score = codes(1600, n_values)
        shape = shape_of(label_table(encode(X), score, numeric=True))
        return next(x for x in NUMBER_ROSTER if x.key == "crosses").suits(shape, NORMAL)

    assert is_tried(50) and not is_tried(49)
