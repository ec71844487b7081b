"""Corrected and audited models, over a model of ours, over columns of answers, and over others'."""

import copy
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from onnx_support import assert_exports_alike, exported, metadata
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier
from storage.correction_specimens import corrected, with_numbers
from support import mixed_table

import secondguess as sg
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.objective import Objective
from secondguess.ensembles.correction.links import LogOdds
from secondguess.ensembles.correction.old_files import _AuditedModel
from secondguess.external.models import GivenClasses
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table


def changed(model, **attributes):
    vars(model := copy.copy(model)).update(attributes)
    return model


@pytest.fixture(scope="module")
def of_a_tree():
    """A tree has few probabilities, so rows fall on the thresholds of the rectifier's own tree."""
    X, y = mixed_table(100)
    old = sg.C45Classifier(max_depth=1).fit(X[["size"]][:20], y[:20])
    model = corrected(old, X, y, rectifier="c45(prune=false, min_samples_leaf=1)")
    return changed(model, weights_=np.full(len(model.weights_), 0.2)), X


def test_every_kind_of_member(of_a_tree):
    model, X = of_a_tree
    assert (model.members_[-1].model.rectifier_.tree_.column >= X.shape[1]).any()
    assert_exports_alike(model, X)


def test_the_order_of_the_other_classes_does_not_move_a_score():
    """The trees would split on that last bit, which ONNX Runtime rounds in its own way."""
    orders = np.array(list(permutations([0.4, 0.2, 0.2, 0.1, 0.1, 0])))
    assert len(np.unique(LogOdds().scores(orders))) == 4


@pytest.mark.parametrize(
    "objective",
    [Objective(2, 0.2), Objective(matrix=((0, 1, 1), (5.0, 0, 1), (1, 1, 0)))],
)
def test_a_limit_on_changes(of_a_tree, objective):
    model, X = of_a_tree
    free = changed(model, objective_=objective)
    limited = changed(free, least_saving_=0.8)
    assert (limited.predict(X) != free.predict(X)).any()
    assert_exports_alike(limited, X)


@pytest.mark.parametrize("loss", ["squared", "poisson", 0.9])
def test_a_regressor_with_a_limit_on_changes(loss):
    X, y = with_numbers()
    old = sg.KNNRegressor().fit(X[["noise"]][:9], y[:9] / 2)
    model = corrected(old, X.drop(columns="said"), y, effort="quick", loss=loss)
    new, said = model.predict(X), old.predict(X[["noise"]])
    model.least_saving_ = np.median(Loss.parse(loss).of_rows(new, said))
    assert (model.predict(X) == said).mean() == 0.5
    assert_exports_alike(model, X)


@pytest.mark.parametrize(
    "given",
    [
        {"predicted": "number"},
        {"probabilities": ["p0", "p1", "p2"]},
        {"predicted": "said", "probabilities": ["p0", "p1", "p2"]},
    ],
    ids=str,
)
def test_answers_in_columns_even_those_never_given_before(given):
    X, y = mixed_table(60)
    random, y = np.random.default_rng(0), y.cat.codes
    X[["p0", "p1", "p2"]] = random.dirichlet([1, 1, 1], 60).round(6)
    X = X.assign(number=random.integers(2, size=60), said=random.choice(["0", "1"], 60))
    model = corrected(None, X, y, effort="quick", **given)
    later = X.assign(number=np.arange(60) % 4, said=["2", "1", "0"] * 20)
    later.loc[:5, ["p0", "p1", "p2"]] = np.outer([0, 0.5, -1, np.nan, 1, 1 / 3], [1, 1, 1])
    assert_exports_alike(model, later)


def test_an_old_model_keeps_the_values_that_only_it_knows():
    X, y = mixed_table(100)
    X, rows = X[["colour", "noise"]], np.flatnonzero(X["colour"][:50] != "red")[:15]
    old = sg.NaiveBayesClassifier().fit(X[50:], y[50:])
    assert_exports_alike(sg.audit(old, X.iloc[rows], y.iloc[rows]).corrected_model, X)
    old = sg.NaiveBayesClassifier().fit(X[50:].to_numpy(), y[50:])
    vote = sg.VotingClassifier([FrozenEstimator(old)])
    assert_exports_alike(vote.fit(X.iloc[rows], y.iloc[rows]), X)
    rows = np.flatnonzero(X["colour"][:50] != "red")
    assert_exports_alike(sg.correct(old, X.iloc[rows], y.iloc[rows], effort="quick").model, X)


def test_rectifiers_of_audited_models_and_of_given_answers_as_older_files_hold_them():
    X, y = mixed_table(60)
    old = sg.make_model("costs(nb, costs=[[0, 1, 1], [9, 0, 1], [1, 1, 0]])").fit(X, y)
    examples = label_table(encode(X), y)
    for assorter in [_AuditedModel(FrozenEstimator(old)), GivenClasses(None, (4, -1, -1), 2)]:
        model = sg.AssorterRectifierClassifier(assorter, cv=None, guard=False, blend=0.5)
        assert_exports_alike(model._fit_encoded(examples), X)


def test_another_librarys_model_is_refused_with_a_remedy_that_works():
    X, y = mixed_table(60)
    theirs = DecisionTreeClassifier(max_depth=1).fit(X[["noise"]], y := y.astype(str))
    with pytest.raises(sg.DataError, match=r"corrects DecisionTree.*correct\(None, X, y, prob"):
        exported(corrected(theirs, X, y, effort="quick"))
    names = [f"p({label})" for label in theirs.classes_]
    X = X.join(pd.DataFrame(theirs.predict_proba(X[["noise"]]), columns=names))
    session = assert_exports_alike(corrected(None, X, y, probabilities=names, effort="quick"), X)
    assert set(names) <= {each.name for each in session.get_inputs()}


@pytest.mark.parametrize("of_answers", [False, True])
def test_values_that_are_rare_to_both_models_stay_out(of_answers):
    def towns(common, start):
        names = [common[n % 3] if n % 2 else f"rare {start + n}" for n in range(240)]
        X = pd.DataFrame({"town": names, "size": np.arange(240.0) % 7})
        return X, X["town"].isin(["b", "d"]) ^ (X["size"] == 0)

    (earlier, y), (X, later_y) = towns("abc", 0), towns("bcd", 1000)
    old, both = sg.train(earlier, y, model="nb").model, pd.concat([earlier, X], ignore_index=True)
    if of_answers:
        X, both = (rows.assign(said=old.predict(rows)) for rows in (X, both))
    given = {"predicted": "said"} if of_answers else {}
    model = sg.correct(None if of_answers else old, X, later_y, effort="quick", **given).model
    assert model.members_
    town = metadata(assert_exports_alike(model, both))["inputs"][0]
    assert sorted(town["values"]) == list("bcd" if of_answers else "abcd")
