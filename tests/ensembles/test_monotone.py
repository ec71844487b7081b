"""Monotone constraints hold for every row, whatever the member, the loss or the way of asking."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from crossings.cases import onnx
from monotone_support import GRADES, MONOTONE, assert_monotone, wavy_table, worst_violations
from scipy import optimize, sparse

import secondguess as sg
from secondguess.ensembles.auto.pairs import MonotonePair

X, SCORE = wavy_table(0)
TARGETS = {"signed": SCORE, "skewed": np.exp(SCORE / 2), "zeros": np.floor(np.exp(SCORE / 2 - 1))}
# Single precision, in the exported network.
ONNX_ROUNDING = 1e-6


def chance_of(label, model):
    return lambda rows: model.predict_proba(rows)[:, list(model.classes_).index(label)]


def test_the_search_finds_violations_of_every_constraint_in_a_free_model():
    free = sg.AutoRegressor(members=["boosting"], cv=2).fit(X, SCORE)
    assert min(worst_violations(free.predict, X).values()) > 0.01


@pytest.mark.parametrize("member", ["boosting", "random_boosting", "network", "linear"])
@pytest.mark.parametrize(
    ("loss", "target"),
    [
        *[("squared", "signed"), ("squared", "skewed"), ("absolute", "signed"), (0.9, "skewed")],
        *[("poisson", "zeros"), ("tweedie", "zeros"), ("gamma", "skewed")],
    ],
)
def test_each_member_obeys_under_each_loss(member, loss, target):
    options = {"members": [member], "effort": "quick", "cv": 2, "monotone": MONOTONE}
    model = sg.AutoRegressor(loss=loss, **options).fit(X, TARGETS[target])
    assert_monotone(model.predict, X)
    assert np.corrcoef(model.predict(X), TARGETS[target])[0, 1] > 0.4


@cache
def classifier(rare, common, positive):
    y = np.where(SCORE > 2.3, rare, common)
    options = {"class_weight": {rare: 9}, "cv": 2, "positive": positive}
    return sg.AutoClassifier(monotone=MONOTONE, **options).fit(X, y)


@pytest.mark.parametrize(
    ("rare", "common", "positive"), [("a", "b", None), ("b", "a", None), ("a", "b", "b")]
)
def test_constraints_are_about_the_positive_class(rare, common, positive):
    model = classifier(rare, common, positive)
    assert_monotone(chance_of(positive or rare, model), X)
    assert f"'income' never raises the probability of {positive or rare!r}" in model.describe()


def test_members_that_cannot_obey_are_left_out():
    assert "Left out as not monotone: forest, extra trees" in classifier("a", "b", None).describe()
    with pytest.raises(sg.OptionError, match="None of auto's members can honour"):
        sg.AutoRegressor(members=["laplace", sg.KNNRegressor()], monotone=MONOTONE).fit(X, SCORE)


def test_a_saved_and_an_exported_classifier_obey(tmp_path):
    sg.save(classifier("b", "a", None), tmp_path / "model.sg")
    model = sg.load(tmp_path / "model.sg")
    assert_monotone(chance_of("b", model), X)
    assert_monotone(lambda rows: onnx(model, rows, tmp_path), X, rounding=ONNX_ROUNDING)


def test_added_ratios_and_target_encodings_obey(tmp_path):
    table, score = wavy_table(1, 5200)
    table["debt"] = table["income"].fillna(3) * np.exp(
        table["age"].sample(frac=1, random_state=0).fillna(0).to_numpy() / 30
    )
    y = score + 40 * np.log(table["debt"] / table["income"]).fillna(0)
    options = {"members": ["boosting"], "effort": "quick", "cv": 2, "monotone": MONOTONE}
    model = sg.AutoRegressor(**options).fit(table, y)
    assert any(isinstance(pair, MonotonePair) and pair.is_ratio for pair in model.pairs_)
    assert model.members_[0].model.crossings_
    assert_monotone(model.predict, table)
    sg.save(model, tmp_path / "model.sg")
    assert_monotone(lambda rows: onnx(sg.load(tmp_path / "model.sg"), rows, tmp_path), table)


def _with_text(table, score, random):
    words = np.where(score + random.normal(size=len(score)) > 2, "late and angry", "fine and calm")
    notes = [f"{x} call about item {random.integers(9999)} in the shop" for x in words]
    return table.assign(note=notes, y=score > 2.3), {"ngrams": "words", "effort": "quick"}


def _in_time(table, score, random):
    return table.assign(y=score > 2.3), {"time": "opened", "threshold": "f1"}


def _of_claims(table, score, random):
    costs = random.poisson(np.exp(score / 2 - 2)) * random.gamma(2, 50, len(score))
    return table.assign(y=costs), {"loss": "tweedie", "members": "additive,boosting"}


@pytest.mark.parametrize(("seed", "job"), list(enumerate([_with_text, _in_time, _of_claims], 1)))
def test_what_train_makes_obeys_and_so_does_its_export(seed, job, tmp_path):
    table, options = job(*wavy_table(seed, 500), np.random.default_rng(seed))
    model = sg.train(table, "y", monotone=MONOTONE, n_jobs=1, **options).model
    predict = model.predict if model._is_numeric else chance_of(True, model)
    for way in (predict, lambda rows: onnx(model, rows, tmp_path)):
        worst = worst_violations(way, table.drop(columns="y"), seed=seed)
        assert max(worst.values()) <= ONNX_ROUNDING, worst


def test_a_constrained_quantile_covers_its_share():
    options = {"members": ["boosting"], "monotone": {"debt": 1}, "loss": 0.9}
    model = sg.AutoRegressor(**options).fit(*wavy_table(2, 1200))
    new, truth = wavy_table(3, 3000)
    assert np.mean(truth <= model.predict(new)) == pytest.approx(0.9, abs=0.03)


def test_linear_models_obey_alone_and_when_exported(tmp_path):
    linear = sg.LinearRegressor(monotone=MONOTONE).fit(X, -SCORE)
    logistic = sg.LogisticClassifier(monotone=MONOTONE).fit(X, SCORE < 0.5)
    for model, predict in [(linear, linear.predict), (logistic, chance_of(True, logistic))]:
        assert_monotone(predict, X)
        assert_monotone(lambda rows, model=model: onnx(model, rows, tmp_path), X)


def test_linear_slopes_are_those_of_bounded_least_squares():
    random = np.random.default_rng(0)
    cells = random.normal(size=(200, 4))
    y = cells @ [1, -1, 2, -2] + random.normal(size=200)
    model = sg.LinearRegressor(alpha=0, monotone={0: 1, 1: 1, 2: -1}).fit(cells, y)
    matrix = np.column_stack([cells, np.ones(200)])
    bounds = [0, 0, -np.inf, -np.inf, -np.inf], [np.inf, np.inf, 0, np.inf, np.inf]
    expected = matrix @ optimize.lsq_linear(matrix, y, bounds, method="bvls").x
    np.testing.assert_allclose(model.predict(cells), expected, atol=1e-8)


def test_an_ordered_column_alone_gives_isotonic_regression():
    table = pd.DataFrame({"grade": np.repeat(["poor", "fair", "good", "great"], 10)})
    model = sg.LinearRegressor(alpha=0, monotone={"grade": GRADES})
    model.fit(table, np.repeat([0.0, 3, 1, 4], 10))
    np.testing.assert_allclose(model.predict(table)[::10], [0, 2, 2, 4], atol=1e-8)


def test_an_ordered_categorical_needs_no_list():
    table = X.assign(grade=pd.Categorical(X["grade"], GRADES[::-1], ordered=True))
    model = sg.LinearRegressor(monotone={"GRADE": -1}).fit(table, SCORE)
    assert_monotone(model.predict, X, {"grade": GRADES})


@pytest.mark.parametrize(
    ("monotone", "message"),
    [
        ({"incme": 1}, "no column 'incme'. Did you mean 'income'"),
        ({"income": 2}, "must be None or a dict from columns to 1, -1"),
        (["income"], "must be None or a dict"),
        ({"income": 1, "Income": -1}, "no column 'Income'|twice"),
        ({"income": [1, 2]}, "holds numbers or dates"),
        ({"grade": 1}, "categories that have no order"),
        ({"grade": ["poor", "fair", "good", "graet"]}, "lacks 'great'. Did you mean 'great'"),
        ({"grade": [*GRADES, "Poor"]}, "has a value twice"),
    ],
)
def test_bad_constraints_are_named(monotone, message):
    with pytest.raises(ValueError, match=message):
        sg.LinearRegressor(monotone=monotone).fit(X.astype({"grade": "category"}), SCORE)


def test_what_cannot_be_constrained_is_refused():
    with pytest.raises(sg.DataError, match="for a number or for two classes"):
        sg.AutoClassifier(monotone={"debt": 1}).fit(X, np.arange(len(X)) % 3)
    with pytest.raises(sg.OptionError, match="wide sparse matrix"):
        sg.AutoRegressor(monotone={0: 1}).fit(sparse.eye_array(1100).tocsr(), np.arange(1100.0))
    with pytest.raises(sg.OptionError, match="'debt' is named for --drop and --monotone"):
        sg.AutoRegressor(monotone={"debt": 1}, preparer=sg.TablePreparer(drop="debt")).fit(X, SCORE)
