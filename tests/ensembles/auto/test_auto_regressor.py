"""AutoRegressor: its scale, its losses, its weights and awkward targets."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats
from sklearn.tree import DecisionTreeRegressor
from support import priced_table

import secondguess as sg
from secondguess.core.scoring.losses import Loss
from secondguess.ensembles.auto.mixture import fit_shares


def skewed(n_rows, seed=0):
    """A price whose median is ``medians``, and whose noise on the log scale varies by shop."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"x": random.uniform(-1, 1, n_rows), "shop": random.choice([*"ab"], n_rows)})
    medians, deviations = 100 * np.exp(X["x"]), np.where(X["shop"] == "a", 0.1, 0.9)
    return X, medians * np.exp(deviations * random.normal(size=n_rows)), medians, deviations


def alone(member, **options):
    return sg.AutoRegressor(members=member, effort="quick", cv=2, **options)


@pytest.mark.parametrize("member", ["boosting", "network"])
@pytest.mark.parametrize("loss", ["squared", "poisson", "absolute", 0.9])
def test_a_skewed_target_gets_its_mean_or_quantile_in_each_shop(member, loss):
    X, y, medians, deviations = skewed(3000)
    level = Loss.parse(loss).quantile
    # The mean of the logarithms would be a third too low in one shop.
    truth = medians * np.exp(deviations * (stats.norm.ppf(level) if level else deviations / 2))
    model = alone(member, loss=loss).fit(X, y)
    assert model.log_scale_
    np.testing.assert_allclose((model.predict(X) / truth).groupby(X["shop"]).mean(), 1, atol=0.1)


def test_only_members_that_took_logs_are_said_to_have():
    X, y, _, _ = skewed(200)
    assert alone("laplace").fit(X, y).describe().endswith("On the log scale: Laplace kernel.")
    assert "log scale" not in alone("ridge").fit(X, y).describe()
    assert "log scale" not in alone("laplace").fit(X, y * (X["x"] > -0.9)).describe()


def test_the_expected_error_is_that_on_new_rows():
    (X, y), (new, truth) = priced_table(300), priced_table(3000, seed=5)
    model = sg.AutoRegressor().fit(X, y)
    assert not model.log_scale_ and "Expected RMSE" in model.describe()
    assert model.expected_mae_ == pytest.approx((model.predict(new) - truth).abs().mean(), rel=0.15)


def test_a_member_that_memorises_gets_little_weight():
    X, y = priced_table(300)
    model = sg.AutoRegressor(members=["linear", DecisionTreeRegressor()]).fit(X, y)
    assert model.members_[0].name == "linear" and model.mixture_.weights[0] > 0.7


@pytest.mark.parametrize("loss", ["squared", "poisson", "absolute", 0.8])
def test_the_shares_are_those_that_a_general_solver_finds(loss):
    random, loss = np.random.default_rng(0), Loss.parse(loss)
    means = random.uniform(5, 20, 20_000)
    y = random.poisson(means).astype(float)
    answers = means * np.exp(random.normal([[0], [0.2]], [[0.2], [0.3]], (2, len(y))))
    best = optimize.minimize_scalar(
        lambda x: loss.of_rows(y, [x, 1 - x] @ answers).sum(), bounds=(0, 1)
    ).x
    assert fit_shares(answers, y, np.ones(len(y)), loss)[0] == pytest.approx(best, abs=0.02)


@pytest.mark.parametrize("member", ["boosting", "laplace"])
@pytest.mark.parametrize(("unit", "origin"), [(2.0**-200, 0), (2.0**200, 0), (1, 2.0**33)])
def test_the_units_of_the_target_change_nothing(member, unit, origin):
    X, y = priced_table(150)
    plain, moved = (alone(member).fit(X, x).predict(X) for x in (y, y * unit + origin))
    np.testing.assert_allclose((moved - origin) / unit, plain, rtol=0.02)


@pytest.mark.parametrize("loss", ["squared", "poisson", 0.9])
@pytest.mark.parametrize("y", [[7.0] * 30, [0.0] * 29 + [3.0], [2.0]])
def test_a_target_that_hardly_varies_gets_answers_in_its_range(y, loss):
    X, _ = priced_table(len(y))
    model = alone(["default", "boosting"], loss=loss).fit(X, y)
    assert min(y) - 1e-9 <= model.predict(X).mean() <= max(y) + 1e-9


def test_threads_change_no_answer():
    X, y = priced_table(200)
    one, two = (alone(["default", "boosting"], n_jobs=n).fit(X, y).predict(X) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_with_no_time_there_is_still_an_answer():
    X, y = priced_table(2000)
    model = sg.AutoRegressor(time_limit=1e-6).fit(X, y)
    assert [member.name for member in model.members_] == ["ridge"] and model.score(X, y) > 0.8


def test_a_wide_sparse_matrix_is_reduced():
    X = sparse.random_array((900, 1100), density=0.01, format="lil", random_state=0)
    X[::2, 1050] = 1
    model = alone("ridge").fit(X.tocsr()[:600], y := 50.0 * (np.arange(600) % 2))
    assert model.reduction_ is not None and model.score(X.tocsr()[600:], y[:300]) > 0.9


def test_the_kernel_finds_the_columns_that_matter():
    X = np.random.default_rng(0).uniform(-2, 2, (1500, 20))
    y = X[:, 3] * X[:, 11]
    assert alone("laplace").fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.8
