"""No model may hold out part of a group, or learn from rows later than those it is tested on."""

import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import secondguess as sg
from secondguess.core.splitting import folds as folds_module
from secondguess.core.splitting.crossfit import fit_with_held_out
from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.ensembles.rectifier.guard import tally
from secondguess.learners.boosted_trees.encodings import fit_target_encodings
from secondguess.learners.boosted_trees.estimator import BoostedTrees
from secondguess.learners.discriminant import Discriminant
from secondguess.learners.laplace import LaplaceRidge
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table

NB = sg.NaiveBayesClassifier()
SPLITTING = {
    "auto": sg.AutoClassifier(cv=3),
    "rectifier": sg.AssorterRectifierClassifier(NB, sg.SVMClassifier()),
    "chain": sg.AssorterRectifierClassifier(sg.AssorterRectifierClassifier(NB), guard=False),
    "stacking": sg.StackingClassifier([NB, sg.SVMClassifier()], sg.SVMClassifier()),
    "svm": sg.SVMClassifier(),
    "mlp": sg.MLPClassifier(max_iter=2, n_networks=2),
    "adaboost": sg.AdaBoostClassifier(NB, n_estimators=3, early_stopping=True),
    "boosted trees": BoostedTrees(),
    "bagging": sg.BaggingClassifier(sg.SVMClassifier(), n_estimators=2),
    "voting": sg.VotingClassifier([NB, make_pipeline(sg.TablePreparer(), sg.SVMClassifier())]),
}


def memorable(n_groups=60, size=5, seed=0):
    """The class is a property of the group, and the features only tell which group it is."""
    random = np.random.default_rng(seed)
    group = random.permutation(np.repeat(np.arange(n_groups), size))
    cells = random.normal(size=(n_groups, 4))[group] + random.normal(0, 0.01, (len(group), 4))
    return pd.DataFrame(cells, columns=list("abcd")), group % 2, group


def examples_of(X, y, **keys):
    return label_table(encode(X), y, **keys)


@pytest.fixture
def splits(monkeypatch):
    """Every inner split that is made, with the rows that it was made of."""
    made = []

    def recording(examples, *arguments):
        made.append((examples, inner_folds(examples, *arguments)))
        return made[-1][1]

    for name, module in list(sys.modules.items()):
        if name.startswith("secondguess.") and vars(module).get("inner_folds") is inner_folds:
            monkeypatch.setattr(module, "inner_folds", recording)
    assert folds_module.inner_folds is recording
    return made


@pytest.mark.parametrize("name", SPLITTING)
def test_no_inner_fold_splits_a_group(name, splits):
    X, y, group = memorable()
    clone(SPLITTING[name]).fit(X, y, groups=group)
    group_of = dict(zip(X["a"], group, strict=True))
    assert splits
    for examples, folds in splits:
        is_own_table = examples.table.schema[0].name == "a"
        ids = (
            pd.Series(examples.table.cells[:, 0]).map(group_of) if is_own_table else examples.groups
        )
        for train, test in folds:
            assert len(train) and not set(ids[train]) & set(ids[test])


@pytest.mark.parametrize("name", SPLITTING)
def test_no_inner_fold_looks_ahead(name, splits):
    X, y, moment = memorable()
    clone(SPLITTING[name]).fit(X.assign(when=moment), y, time="when")
    assert splits
    for examples, folds in splits:
        names = examples.table.schema.names
        times = examples.table.cells[:, names.index("when")] if "when" in names else examples.times
        for train, test in folds:
            assert times[train].max() < times[test].min()


@pytest.mark.parametrize("name", SPLITTING)
def test_every_inner_fold_keeps_the_gap_and_the_groups_at_once(name, splits):
    X, y, group = memorable()
    clone(SPLITTING[name]).fit(X, y, groups=group, time=True, gap=20)
    assert splits
    for examples, folds in splits:
        for train, test in [*folds, *folds.single()]:
            assert examples.times[train].max() + 20 <= examples.times[test].min()
            assert not set(examples.groups[train]) & set(examples.groups[test])


@pytest.mark.parametrize(
    ("gap", "text"),
    [("90d", "90d"), ("2 Weeks", "14d"), (timedelta(hours=36), "36h"), ("1.5s", "1.5s"), (0, "0d")],
)
def test_the_signature_remembers_the_gap(gap, text):
    X, y, _ = memorable()
    X["day"] = pd.date_range("2024", periods=len(X))
    signature = clone(NB).fit(X, y, time="day", gap=gap).signature_
    assert signature.gap == signature.gap_for("day", None) == text
    assert signature.gap_for("a", None) is None


def test_a_gap_longer_than_the_rows_is_refused():
    with pytest.raises(ValueError, match="gap is longer"):
        sg.SVMClassifier().fit(*memorable()[:2], time=True, gap=300)


@pytest.mark.parametrize("key", ["groups", "times", "gap"])
@pytest.mark.parametrize(
    "model",
    [LaplaceRidge(), Discriminant(), Discriminant(quadratic=True), NB, sg.SVMClassifier()],
    ids=repr,
)
def test_held_out_answers_ignore_the_classes_of_rows_that_the_fold_may_not_see(model, key):
    X, y, group = memorable()
    keys = {"times": group, "gap": 5} if key == "gap" else {key: group}
    examples = examples_of(X, y, **keys)
    folds = inner_folds(examples, 4, 0)
    train, test = folds.fold(1)
    flipped = np.where(np.isin(np.arange(len(y)), train), y, 1 - y)
    first, second = (
        fit_with_held_out(model, examples_of(X, each, **keys), folds)[1] for each in (y, flipped)
    )
    np.testing.assert_allclose(first[test], second[test], atol=1e-6)
    assert not np.allclose(first[folds.fold(2).test], second[folds.fold(2).test], atol=1e-6)


def test_auto_expects_chance_where_only_the_group_tells_the_class():
    X, y, group = memorable(n_groups=120, size=4)
    assert sg.AutoClassifier().fit(X, y).expected_accuracy_ > 0.95
    grouped = sg.AutoClassifier().fit(X, y, groups=group)
    assert grouped.expected_accuracy_ == pytest.approx(0.5, abs=0.1)
    assert grouped.expected_log_loss_ == pytest.approx(np.log(2), abs=0.05)


@pytest.mark.parametrize("name", [*SPLITTING, "forest"])
@pytest.mark.parametrize("option", ["groups", "time"])
@pytest.mark.parametrize("n_values", [1, 2])
def test_too_few_groups_or_times_still_fit(name, option, n_values):
    X, y, _ = memorable(n_groups=24)
    model = clone(SPLITTING.get(name, sg.RandomForestClassifier(n_estimators=5)))
    # With two values, each holds one class alone.
    probabilities = model.fit(X, y, **{option: y % n_values}).predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize(
    "model",
    [
        sg.RandomForestClassifier(n_estimators=40, oob_score=True),
        sg.RandomForestClassifier(
            n_estimators=40, oob_score=True, bootstrap=False, max_samples=0.6
        ),
        sg.BaggingClassifier(sg.KNNClassifier(n_neighbors=1), n_estimators=20, oob_score=True),
    ],
    ids=repr,
)
def test_out_of_bag_scores_are_of_new_groups(model):
    X, y, group = memorable(n_groups=120)
    assert clone(model).fit(X, y).oob_score_ > 0.9
    assert clone(model).fit(X, y, groups=group).oob_score_ < 0.62
    with pytest.raises(sg.OptionError, match="later ones"):
        clone(model).fit(X, y, time=True)


def test_the_forest_chooses_larger_nodes_where_memorising_does_not_pay():
    X, y, group = memorable(n_groups=200)
    forest = sg.RandomForestClassifier(n_estimators=48)
    sizes = [
        forest.fit(X, y, **keys).min_samples_split_
        for keys in [{}, {"groups": group}, {"time": group}]
    ]
    assert sizes[0] <= 4 and min(sizes[1:]) >= 16


@pytest.mark.parametrize("key", ["groups", "times"])
def test_target_encoding_does_not_read_a_class_from_its_own_group_or_moment(key):
    X, y, group = memorable()
    examples, random = examples_of(X, y, **{key: group}), np.random.default_rng(0)
    [(_, held_out)] = fit_target_encodings([group], examples, np.c_[examples.y == 1], random)
    np.testing.assert_allclose(held_out, 0, atol=1e-12)


def test_boosted_trees_in_time_learn_from_the_latest_rows():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=1200), "late": np.arange(1200) >= 1050})
    y = (X["x"] > 0) | X["late"]
    assert BoostedTrees().fit(X, y, time=True).score(X[X["late"]], y[X["late"]]) > 0.95


def test_the_guard_counts_groups():
    y, group = np.ones(40, int), np.repeat([0, 1], 20)
    y[0] = 0
    before, after = np.eye(2)[1 - y], np.eye(2)[y]
    X = np.zeros((40, 1))
    assert tally(examples_of(X, y), before, after).is_convincing
    grouped = tally(examples_of(X, y, groups=group), before, after)
    assert grouped.standard_error == pytest.approx(np.sqrt(0.5))
    assert not grouped.is_convincing


def test_forward_folds():
    folds = inner_folds(
        examples_of(np.zeros((6, 1)), [0, 1] * 3, times=np.array([3, 1, 2, 1, 3, 2])), 5, 0
    )
    assert [(a.tolist(), b.tolist()) for a, b in folds] == [
        ([1, 3], [2, 5]),
        ([1, 2, 3, 5], [0, 4]),
    ]
    assert folds.holdout().nonzero()[0].tolist() == [0, 4]
    assert folds.second_stage().fold_of.tolist() == [0, -1, 0, -1]
    assert not list(Folds.none(3))


def test_a_group_column_is_no_feature_and_its_name_is_saved(tmp_path):
    X, y, group = memorable()
    model = sg.SVMClassifier().fit(X.assign(Who=group), y, groups="who")
    by_values = sg.SVMClassifier().fit(X, y, groups=pd.Series(group, index=group))
    sg.save(model, tmp_path / "model.sg")
    loaded = sg.load(tmp_path / "model.sg")
    assert (loaded.signature_.group_column, loaded.signature_.time_column) == ("Who", None)
    np.testing.assert_allclose(loaded.predict_proba(X), by_values.predict_proba(X))
    model.fit(X, y, time="a")
    assert (model.signature_.group_column, model.signature_.time_column, model.n_features_in_) == (
        None,
        "a",
        4,
    )


def test_groups_pass_through_a_pipeline_and_past_rows_without_a_class():
    X, y, group = memorable()
    y = np.where(np.arange(len(y)) % 7 == 0, np.nan, y)
    pipeline = make_pipeline(sg.TablePreparer(), sg.StackingClassifier([sg.KNNClassifier()]))
    pipeline.fit(X, y, stackingclassifier__groups=group)
    assert pipeline[-1].member_scores_[0] < 0.7


def test_recurrent_networks_hold_out_groups(splits):
    X, y, group = memorable()
    sg.RecurrentClassifier(max_iter=1, hidden_size=2).fit(X.to_numpy(), y, groups=group)
    [(_, folds)] = splits
    assert all(not set(group[train]) & set(group[test]) for train, test in folds)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"gap": 3}, "needs time"),
        ({"time": True, "gap": "3d"}, "as a number, in rows"),
        ({"time": pd.date_range("2024", periods=300), "gap": 90}, "needs a unit, as in 90d"),
        *(({"time": True, "gap": x}, "must be a span") for x in ["3m", "2 months", -1, True, ""]),
        ({"groups": [1, 2]}, "a value for each of 300 rows"),
        ({"time": "when"}, "no column 'when'"),
        ({"time": ["soon"] * 300}, "has no order"),
    ],
)
def test_bad_keys_are_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        sg.LogisticClassifier().fit(*memorable()[:2], **keys)


def test_a_forest_with_groups_and_time_tries_its_leaves_on_rows_that_no_tree_drew():
    X, y, group = memorable(n_groups=100)
    with np.errstate(invalid="raise"):
        sg.RandomForestClassifier(n_estimators=20).fit(X, y, groups=group, time=True, gap=10)
