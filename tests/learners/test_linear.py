import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor, QuantileRegressor, Ridge
from sklearn.metrics import mean_pinball_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import priced_table

import secondguess as sg


def numbers(n_rows=400):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 4)) * [1, 100, 0.01, 5]
    return X, X @ [1, 0.01, 50, 0] + random.standard_t(3, n_rows), random.random(n_rows) + 0.1


@pytest.mark.parametrize("alpha", [0, 1, 50])
def test_it_is_scikit_learns_ridge_on_standardised_columns(alpha):
    X, y, weights = numbers()
    scaled = StandardScaler().fit(X, sample_weight=weights).transform(X)
    np.testing.assert_allclose(
        sg.LinearRegressor(alpha=alpha).fit(X, y, weights).predict(X),
        Ridge(alpha).fit(scaled, y, weights).predict(scaled),
        atol=1e-9,
    )


@pytest.mark.parametrize(("loss", "level"), [("absolute", 0.5), (0.9, 0.9), ("quantile=5%", 0.05)])
def test_a_quantile_is_as_good_as_the_exact_solvers(loss, level):
    X, y, _ = numbers()
    ours = sg.LinearRegressor(alpha=0, loss=loss).fit(X, y).predict(X)
    exact = QuantileRegressor(quantile=level, alpha=0).fit(X, y).predict(X)
    assert mean_pinball_loss(y, ours, alpha=level) < 1.01 * mean_pinball_loss(y, exact, alpha=level)
    assert np.mean(y < ours) == pytest.approx(level, abs=0.015)


def test_a_quantile_follows_the_targets_units():
    X, y, _ = numbers()
    in_units, in_cents = (sg.LinearRegressor(loss=0.9).fit(X, y * k).predict(X) for k in (1, 100))
    np.testing.assert_allclose(in_cents, 100 * in_units, atol=1e-3)


def test_counts_are_scikit_learns():
    X, _, _ = numbers()
    y = np.random.default_rng(1).poisson(np.exp(X[:, 0] / 2))
    theirs = make_pipeline(StandardScaler(), PoissonRegressor(alpha=0, tol=1e-9)).fit(X, y)
    ours = sg.LinearRegressor(alpha=0, loss="poisson").fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-4)
    with pytest.raises(sg.DataError, match="Poisson loss is for counts"):
        ours.fit(X, y - 1)


def test_it_finds_the_effect_of_a_category():
    X, y = priced_table(2000)
    model = sg.LinearRegressor().fit(X, y)
    red, blue = (model.predict(X.assign(colour=colour)).mean() for colour in ["red", "blue"])
    assert red - blue == pytest.approx(80, abs=2)
    assert "colour = red" in model.describe()


def test_many_categories_go_through_a_sparse_matrix():
    random = np.random.default_rng(0)
    codes, effects = random.integers(200, size=3000), random.normal(size=200)
    X = pd.DataFrame({"shop": codes.astype(str).astype(object)})
    np.testing.assert_allclose(
        sg.LinearRegressor().fit(X, effects[codes]).predict(X),
        Ridge().fit(np.eye(200)[codes], effects[codes]).predict(np.eye(200)[codes]),
        atol=1e-6,
    )
