"""The portfolio and the second level."""

import numpy as np
import pandas as pd
import pytest
from onnx_support import assert_exports_alike
from sklearn.metrics import log_loss
from support import mixed_table

import secondguess as sg
from secondguess.core.estimators.members import new_member
from secondguess.ensembles.auto import portfolio, roster
from secondguess.ensembles.auto.pool import ClassTask
from secondguess.ensembles.auto.portfolio import Portfolio, Tried

RECIPES = {recipe.key: recipe for recipe in roster.ROSTER}
SHAPE = roster.Shape(2000, 10, 10, 2)


def search(shares, seconds=1000):
    """What follows a member of each of these keys, if every setting takes a second."""
    tried = [Tried(RECIPES[key], 1.0) for key in shares]
    searching = Portfolio(SHAPE, 10, np.random.default_rng(0))
    while recipe := searching.next(
        tried, np.pad([*shares.values()], (0, 99))[: len(tried)], seconds
    ):
        tried.append(Tried(recipe, 1.0))
    return [x.recipe for x in tried[len(shares) :]]


def test_time_goes_to_each_learner_by_its_weight():
    learners = [x.learner for x in search({"boosting": 0.75, "network": 0.15, "nb": 0.1})]
    assert len(learners) == portfolio.MOST_SETTINGS
    assert learners.count("boosting") / learners.count("network") == pytest.approx(4, abs=0.5)


def test_only_the_pools_own_learners_are_varied_and_only_with_time():
    assert {x.learner for x in search({"network": 0.5, "nb": 0.5})} == {"network"}
    assert search({"nb": 1.0}) == search({"boosting": 1.0}, seconds=0.1) == []


def test_every_setting_is_new_and_within_its_ranges():
    recipes = search({"boosting": 0.5, "network": 0.5})
    settings = [x.options(SHAPE, roster.BEST) for x in recipes]
    assert len({x.name for x in recipes}) == len({str(x) for x in settings}) == len(recipes)
    for recipe, options in zip(recipes, settings, strict=True):
        new_member(ClassTask.learners[recipe.learner](**options))._check_options()
        for name, (low, high) in portfolio.RANGES[recipe.learner].items():
            assert low <= options.get(name, low) <= high


def test_the_luckiest_of_many_settings_does_not_flatter_the_score():
    X, _ = mixed_table(200)
    y = np.arange(200) % 2
    model = sg.AutoClassifier(effort="best", members="boosting", time_limit=600).fit(X, y)
    assert "setting" in model.describe()
    assert model.expected_log_loss_ > np.log(2) - 0.02


def products(n_rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(0, 2, (n_rows, 2)), columns=["a", "b"])
    return X, X["a"] * X["b"] + random.normal(0, 0.15, n_rows)


def test_the_second_level_learns_what_no_weighted_mean_can(tmp_path):
    (X, y), (new, truth) = products(1000, 0), products(300, 1)
    members = ["linear", sg.RandomForestRegressor(n_estimators=3, max_depth=2)]
    model = sg.AutoRegressor(effort="best", members=members).fit(X, y)
    error = np.std(model.predict(new) - truth)
    assert error < 0.8 * np.std(sg.AutoRegressor(members=members).fit(X, y).predict(new) - truth)
    assert error == pytest.approx(model.expected_rmse_, rel=0.25)
    sg.save(model, tmp_path / "model.sg")
    np.testing.assert_array_equal(sg.load(tmp_path / "model.sg").predict(new), model.predict(new))
    assert_exports_alike(model, new, 1e-6)


@pytest.mark.parametrize("edges", [[0.5], [0.3, 1.2]])
def test_the_second_level_of_classes_is_exported(edges):
    (X, y), (new, truth) = products(1000, 0), products(300, 1)
    y, truth = np.searchsorted(edges, y), np.searchsorted(edges, truth)
    members = ["logistic", sg.C45Classifier(max_depth=2)]
    model = sg.AutoClassifier(effort="best", members=members).fit(X, y)
    assert model.ensemble_.assorter_.members_[-1].reads
    loss = log_loss(truth, model.predict_proba(new))
    assert loss == pytest.approx(model.expected_log_loss_, abs=0.08)
    assert_exports_alike(model, new, 1e-6)


@pytest.mark.parametrize(("seed", "n_values", "n_rows"), [(2, 20, 1000), (1, 200, 6000)])
def test_nothing_is_gained_from_what_folds_give_away(seed, n_values, n_rows):
    """Unchecked, the second level finds a pattern in the first noise, and the rectifier next."""
    random = np.random.default_rng(seed)
    random.normal(size=(n_values, 2))  # Skips to draws on which both faults show.
    X = pd.DataFrame({"shop": [f"v{x}" for x in random.integers(0, n_values, n_rows)]})
    model = sg.AutoClassifier(effort="best", members=["crosses", "nb", "logistic"])
    model.fit(X, random.gumbel(size=(n_rows, 2)).argmax(axis=1))
    assert not any(member.reads for member in model.ensemble_.assorter_.members_)
    assert model.expected_log_loss_ > np.log(2) - 0.004


@pytest.mark.parametrize("given", [{"time": True}, {"monotone": {"a": 1}}])
def test_time_order_and_constraints_have_no_second_level(given):
    model = sg.AutoRegressor(
        effort="best", members=["linear", "ridge"], monotone=given.get("monotone")
    )
    assert "second level" not in model.fit(*products(1000, 0), time=given.get("time")).describe()
