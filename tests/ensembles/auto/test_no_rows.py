"""No member of the default pool keeps a row, or anything from which one can be read off."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import secondguess as sg
from secondguess.ensembles.auto.pool import ClassTask
from secondguess.learners.bayes.pairs import counts_at
from secondguess.learners.coordinates import draw_centres, fit_coordinates
from secondguess.storage.held_rows import row_holders
from secondguess.table.encoding import encode
from secondguess.table.estimator import fitted_parts
from secondguess.table.summaries import smoothed_values

LEARNERS = ClassTask.learners


def normal(n_rows, n_columns=8, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns))


def centres_of(rows):
    return draw_centres(rows, rows[:, :0], len(rows), np.random.default_rng(0))


@pytest.mark.parametrize("n_rows", [12, 60, 600])
def test_centres_are_hardly_nearer_to_the_rows_than_new_rows_are(n_rows):
    rows = normal(n_rows)
    to_centres, to_new = (
        cdist(rows, x).min(axis=1) for x in (centres_of(rows), normal(n_rows, seed=1))
    )
    assert np.median(to_centres) > 0.8 * np.median(to_new)
    assert to_centres.min() > 0.3


def test_centres_lie_where_the_rows_do():
    rows = normal(400, 3) + np.repeat([[0], [20]], 200, axis=0)
    assert cdist(centres_of(rows), rows).min(axis=1).max() < 5
    assert (centres_of(rows)[:, 0] > 10).mean() == 0.5


def test_no_centre_is_a_row_that_has_many_copies():
    rows = normal(200)
    rows[:100] = rows[0]
    assert cdist(rows[:1], centres_of(rows)).min() > 0.5


def test_no_centre_is_a_row_of_categories():
    codes = np.random.default_rng(0).integers(6, size=(200, 20)).astype(float)
    centres = draw_centres(codes[:, :0], codes, 200, np.random.default_rng(0))
    assert cdist(codes, centres, "hamming").min() > 0.15


def test_no_centre_of_an_svm_follows_an_outlier():
    X = normal(300)
    X[0] = 1000
    model = LEARNERS["svm"]().fit(X, X[:, 0] > 0)
    assert cdist(model.design_.dense(encode(X))[:1], model.centres_).min() > 30


def test_smoothing_hides_rare_values_and_keeps_common_ones():
    values = np.array([0.1] * 6 + [9.0, 1.0, 2.0, 30.0, 10.0, 20.0, 40.0])
    assert smoothed_values(values).tolist() == [0.1] * 6 + [4, 4, 4, 25, 25, 25, 25]


@pytest.mark.parametrize("n_rows", [4, 40, 400])
def test_the_knots_of_ranks_are_no_cells(n_rows):
    table = encode(normal(n_rows, 2))
    fitted = fit_coordinates(table, np.ones(n_rows))
    assert not np.isin(fitted.knots, fitted.standard(table).cells).any()


def test_the_mean_of_a_class_of_one_row_is_not_that_row():
    X = normal(100)
    X[0] += 3
    y = np.append(2, X[1:, 0] > 0)
    model = LEARNERS["nb"]().fit(X, y)
    assert np.linalg.norm([x.means[2] * x.step for x in model.columns_] - X[0]) > 2
    assert model.class_totals_[2] == pytest.approx(1)
    model = LEARNERS["discriminant"]().fit(X, y)
    point = model._matrix(encode(X))[0] @ model.ellipsoids_.whitening
    assert np.linalg.norm(model.ellipsoids_.means[2] - point) > 1
    assert model.predict(X[:1]) == 2


@pytest.mark.parametrize("learner", ["aode", "tan"])
def test_the_pairs_of_a_lone_value_do_not_spell_its_row(learner):
    X = pd.DataFrame(np.random.default_rng(0).choice(["a", "b"], (100, 4)))
    X.iloc[0, 0] = "z"
    model = LEARNERS[learner]().fit(X, X[1])
    lone, size = model.schema_[0].values.index("z"), model.values_.sizes[1]
    assert not counts_at(model.pairs_, 0, lone * size + np.arange(size), 2).any()
    assert model.values_.known(0).sum() == 100


@pytest.mark.parametrize("loss", ["squared", 0.9])
@pytest.mark.parametrize("member", ["forest", "extra_trees"])
def test_no_forest_holds_a_target(member, loss):
    X = normal(60)
    y = X[:, 0] + 100
    forest = sg.AutoRegressor(members=member, loss=loss, cv=2).fit(X, y).members_[0].model
    held = forest.trees_.shares * forest.levels_ if loss == "squared" else forest.levels_
    assert len(held) > 10
    assert not np.isclose(held[:, None], y, rtol=1e-12).any()


def test_the_directions_of_a_sparse_matrix_spell_no_row():
    random = np.random.default_rng(0)
    X = (random.random((200, 1200)) < 0.02).astype(float)
    X[0, :600], X[:, -5:] = 1, 0
    X[1, -5:] = 1
    y = np.where(np.arange(200) == 0, 2, np.arange(200) % 2)
    model = sg.AutoClassifier(members="nb", cv=2).fit(sparse.csr_array(X), y)
    directions = model.reduction_.directions
    assert not directions[-5:].any()
    common = X.sum(axis=0) >= 3
    assert np.abs(1 - cdist(X[:, common], directions[common].T, "correlation")).max() < 0.7


@pytest.mark.parametrize("kind", [sg.AutoClassifier, sg.AutoRegressor])
def test_no_candidate_holds_rows(kind):
    X = normal(60, 3)
    y = X[:, 0] if kind is sg.AutoRegressor else X[:, 0] > 0
    kernels = ["laplace"] if kind is sg.AutoRegressor else ["laplace", "narrow_svm", "wide_svm"]
    model = kind(members=kernels, cv=2).fit(X, y)
    assert any(hasattr(part, "centres_") for part in fitted_parts(model))
    assert not list(row_holders(model))
