"""What every regressor shares: its target, its losses and metrics, and the ensembles over it."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, metrics
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.tree import DecisionTreeRegressor
from support import priced_table

import secondguess as sg
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.objective import RegressionObjective
from secondguess.core.scoring.regression_metrics import numeric_predictions
from secondguess.model_text.names import model_text

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 3)) * [1, 10, 100]
Y = np.exp(X[:, 0] / 2) + RANDOM.random(300)


@pytest.mark.parametrize(
    ("loss", "name", "theirs"),
    [
        ("squared", "rmse", metrics.root_mean_squared_error),
        ("squared", "mae", metrics.mean_absolute_error),
        ("squared", "r2", metrics.r2_score),
        ("squared", "mape", metrics.mean_absolute_percentage_error),
        ("poisson", "poisson_deviance", metrics.mean_poisson_deviance),
        (0.9, "pinball_loss", lambda *x, **kw: metrics.mean_pinball_loss(*x, **kw, alpha=0.9)),
    ],
)
def test_metrics_equal_scikit_learns(loss, name, theirs):
    answers, weights = Y[::-1], np.linspace(0.1, 2, len(Y))
    metric = RegressionObjective(loss=Loss.parse(loss)).metric(name)
    assert metric.compute(numeric_predictions(Y, answers, weights)) == pytest.approx(
        theirs(Y, answers, sample_weight=weights)
    )


@pytest.mark.parametrize("loss", ["mean", 0, 1, "quantile", "150%", None])
def test_a_bad_loss_is_refused(loss):
    with pytest.raises(sg.OptionError, match=r"quantile such as 0\.9"):
        sg.LinearRegressor(loss=loss).fit(X, Y)


def test_rows_without_a_target_are_left_out_and_text_is_read():
    written = pd.Series([None, "n/a", *map(repr, Y[2:].tolist())])
    np.testing.assert_allclose(
        sg.LinearRegressor().fit(X, written).predict(X),
        sg.LinearRegressor().fit(X[2:], Y[2:]).predict(X),
    )


@pytest.mark.parametrize(("cell", "cause"), [(np.inf, "infinite"), ("cheap", "'cheap'")])
def test_a_target_that_is_no_number_is_named(cell, cause):
    with pytest.raises(sg.DataError, match=cause):
        sg.LinearRegressor().fit(X, [cell, *Y[1:]])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_knn_equals_scikit_learns_on_columns_scaled_by_their_range(weights):
    theirs = make_pipeline(MinMaxScaler(), KNeighborsRegressor(7, weights=weights))
    ours = sg.KNNRegressor(n_neighbors=7, weights=weights)
    np.testing.assert_allclose(
        ours.fit(X[:200], Y[:200]).predict(X), theirs.fit(X[:200], Y[:200]).predict(X)
    )


def test_knn_averages_all_tied_rows():
    shops = pd.DataFrame({"shop": list("aaaabb")})
    model = sg.KNNRegressor(n_neighbors=2).fit(shops, [1, 2, 3, -10, 5, 7], [1, 1, 1, 2, 1, 1])
    np.testing.assert_allclose(model.predict(shops[3:5]), [-14 / 5, 6])
    assert model.set_params(ties="first").predict(shops[:1]) == [1.5]


def test_a_vote_equals_scikit_learns():
    members = [("line", LinearRegression()), ("tree", DecisionTreeRegressor(max_depth=1))]
    np.testing.assert_allclose(
        sg.VotingRegressor(members, weights=[3, 1]).fit(X, Y).predict(X),
        ensemble.VotingRegressor(members, weights=[3, 1]).fit(X, Y).predict(X),
    )


def test_stacking_is_not_taken_in_by_a_member_that_memorises():
    (X, y), new = priced_table(400), priced_table(400, seed=5)
    stack = sg.StackingRegressor([sg.KNNRegressor(n_neighbors=1), sg.LinearRegressor()]).fit(X, y)
    assert stack.score(*new) > sg.LinearRegressor().fit(X, y).score(*new) - 0.005


def test_the_out_of_bag_score_is_that_on_new_rows():
    (X, y), new = priced_table(600), priced_table(2000, seed=5)
    model = sg.BaggingRegressor(n_estimators=30, oob_score=True).fit(X, y)
    assert model.oob_score_ == pytest.approx(metrics.r2_score(y, model.oob_prediction_))
    assert model.oob_score_ == pytest.approx(model.score(*new), abs=0.015)


def test_the_kinds_of_model_do_not_mix():
    with pytest.raises(sg.OptionError, match="a regressor"):
        sg.VotingRegressor([sg.KNNClassifier()]).fit(X, Y)
    with pytest.raises(sg.OptionError, match="nb is for classes"):
        sg.make_model("vote(linear, nb)")


def test_model_text_names_regressors():
    model = sg.make_model("stack(linear(alpha=2), knn)")
    assert type(model.estimators[1]) is sg.KNNRegressor
    assert model_text(model) == "stack(linear(alpha=2), knn)"


@pytest.mark.parametrize("y", [Y, pd.Series(Y), pd.Series(Y, name="")])
def test_a_number_without_a_name_is_called_the_target(y):
    assert sg.LinearRegressor().fit(X, y).target_.name == "target"
    assert sg.NaiveBayesClassifier().fit(X, y > 1.5).target_.name == "class"
