"""The kernels against naive twins."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.learners.forest.trees import MISSING_LEFT, in_runs
from secondguess.runtime.kernels import always_compiled
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table

NUMBERS = 0  # In place of a count of classes.


def one_tree(kind=sg.RandomForestClassifier, **options):
    defaults = {"max_features": None, "bootstrap": False, "min_samples_split": 2}
    return kind(n_estimators=1, **defaults | options)


def random_problem(seed, n_classes):
    random = np.random.default_rng(seed)
    n_rows = random.integers(20, 64)  # Each value has a bin of its own.
    X = pd.DataFrame(
        {
            "smooth": random.normal(size=n_rows),
            "coarse": random.integers(4, size=n_rows).astype(float),
            "word": random.choice(list("abcde"), n_rows).astype(object),
        }
    )
    X = X.mask(random.random(X.shape) < random.choice([0, 0.2]))
    # With more classes, the best subset is not searched for exactly.
    X = X if n_classes in (2, NUMBERS) else X.drop(columns="word")
    y = random.integers(n_classes, size=n_rows) if n_classes else random.lognormal(size=n_rows)
    return X, y, random.uniform(0.2, 2, n_rows)


def impurity(y, weights):
    """Of a vector a row: a number, or a one for its class, whose variance is Gini's impurity."""
    return weights @ ((y - np.average(y, 0, weights)) ** 2).sum(axis=1)


def every_split(cells, is_nominal):
    """Each way to send rows left, and how many times the gain of one random cut luck gives."""
    gaps = np.isnan(cells)
    keys = np.where(gaps, -np.inf, cells)
    values = np.unique(keys)
    if is_nominal:
        for size in range(1, len(values)):
            for subset in itertools.combinations(values, size):
                yield np.isin(keys, subset), len(values) - 1
    elif len(values) > 1:
        for value, missing_left in itertools.product(values, [False, True]):
            yield np.where(gaps, missing_left, cells <= value), 1 + 0.7 * math.log(len(values) - 1)


def worth(left, luck, y, weights):
    whole = impurity(y, weights)
    gain = whole - impurity(y[left], weights[left]) - impurity(y[~left], weights[~left])
    return gain - luck * whole * (weights**2).sum() / weights.sum() ** 2


def goes_left(tree, link, cells):
    column, rule = tree.splits[link, :2]
    if rule < 0:
        known = cells[:, column] <= tree.thresholds[link]
        return np.where(np.isnan(cells[:, column]), rule == MISSING_LEFT, known)
    subset = tree.subsets[rule + 1 :][: tree.subsets[rule]]
    return np.isin(np.nan_to_num(cells[:, column] + 1), subset)


def nodes(tree, cells, link=None, rows=None):
    """Each link, with the rows that reach it."""
    if link is None:
        link, rows = tree.sizes[0, 0], np.arange(len(cells))
    yield link, rows
    if link >= 0:
        left = goes_left(tree, link, cells[rows])
        yield from nodes(tree, cells, tree.splits[link, 2], rows[left])
        yield from nodes(tree, cells, tree.splits[link, 3], rows[~left])


@pytest.mark.parametrize(
    "n_classes, min_leaf", [(2, 1), (4, 1), (3, 3), (NUMBERS, 1), (NUMBERS, 3)]
)
@pytest.mark.parametrize("seed", range(8))
def test_every_split_is_the_best_of_all(seed, n_classes, min_leaf):
    X, y, weights = random_problem(seed, n_classes)
    X = X if min_leaf == 1 else X.drop(columns="word", errors="ignore")
    kind = sg.RandomForestClassifier if n_classes else sg.RandomForestRegressor
    model, table = one_tree(kind, min_samples_leaf=min_leaf).fit(X, y, weights), encode(X)
    outputs = model._outputs_encoded(table)
    vectors = np.eye(n_classes)[y] if n_classes else y[:, None]
    for link, rows in nodes(model.trees_, table.cells):
        cells, node = table.cells[rows], (vectors[rows], weights[rows])
        allowed = [
            (column, left, worth(left, luck, *node))
            for column, is_nominal in enumerate(table.schema.is_nominal)
            for left, luck in every_split(cells[:, column], is_nominal)
            if min_leaf <= left.sum() <= len(rows) - min_leaf
        ]
        if link < 0:
            assert len(set(y[rows])) == 1 or not allowed
            mean = np.average(vectors[rows], 0, weights[rows])
            np.testing.assert_allclose(outputs[rows] - mean, 0, atol=1e-12)
            continue
        made = model.trees_.splits[link, 0], list(goes_left(model.trees_, link, cells))
        made_worth = next(x for column, left, x in allowed if (column, list(left)) == made)
        assert made_worth == pytest.approx(max(x for *_, x in allowed), abs=1e-9)


@pytest.mark.parametrize("extra_trees", [False, True])
@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_new_rows_reach_the_leaves_that_a_plain_walk_finds(extra_trees, voting):
    X, y, weights = random_problem(1, 2)
    new = pd.concat([random_problem(seed, 2)[0] for seed in range(2, 6)])
    options = {"extra_trees": extra_trees, "voting": voting, "min_samples_split": 6}
    model = sg.RandomForestClassifier(n_estimators=9, **options).fit(X, y, weights)
    expected = np.zeros((len(new), 2))
    for tree in in_runs(model.trees_, 1):
        for link, rows in nodes(tree, model._encode(new).cells):
            if link < -2:
                first = ~link - 2
                shares = tree.shares[first : first + 2][:: -1 if tree.classes[first] else 1]
                expected[rows] += (
                    shares if voting == "soft" else (np.sign(shares - shares[::-1]) + 1) / 2
                )
            elif link < 0:
                expected[rows, ~link] += 1
    np.testing.assert_allclose(model.predict_proba(new), expected / 9)


@pytest.mark.parametrize("extra_trees", [False, True])
@pytest.mark.parametrize(
    "low, high",
    [(1.0, np.nextafter(1, 2)), (0.0, 5e-324), (-1.7e308, 1.7e308), (1.6e308, 1.7e308)],
)
def test_any_two_numbers_can_be_parted(low, high, extra_trees):
    X = [[low], [high]]
    assert list(one_tree(extra_trees=extra_trees).fit(X, [0, 1]).predict(X)) == [0, 1]


def test_bins_that_merge_in_a_large_node_part_again_below():
    X = np.arange(20_000.0)[:, None]
    y = X[:, 0] > 12_345
    model = one_tree().fit(X, y)
    assert model.score(X, y) == 1 and len(model.trees_.splits) <= 3


def test_a_threshold_between_merged_bins_is_halfway_between_the_nodes_own_rows():
    X = np.arange(6000.0)[:, None]
    weights = np.where((X[:, 0] < 2001) | (X[:, 0] > 2998), 1, 0)
    X = np.column_stack([X, weights])
    y = np.where(weights, X[:, 0] > 2500, 100.0)
    tree = one_tree(sg.RandomForestRegressor).fit(X, y).trees_
    assert tree.thresholds.tolist() == [0.5, 2499.5]


@pytest.mark.parametrize("extra_trees", [False, True])
@pytest.mark.parametrize("n_classes", [2, 5, NUMBERS])
def test_a_full_tree_fits_every_row_whatever_its_weight(n_classes, extra_trees):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": random.random(5000), "b": random.integers(2000, size=5000).astype(str)})
    y = random.integers(n_classes or 1000, size=5000)
    kind = sg.RandomForestClassifier if n_classes else sg.RandomForestRegressor
    model = one_tree(kind, extra_trees=extra_trees).fit(X, y, 10 ** random.uniform(-30, 30, 5000))
    np.testing.assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("n_rows", [1, 5])
def test_rows_of_one_class_make_a_leaf(n_rows):
    examples = label_table(encode(np.arange(n_rows)[:, None]), ["a"] * n_rows)
    assert one_tree()._fit_encoded(examples).trees_.sizes.tolist() == [[-1, 0, 0, 0]]


@pytest.mark.parametrize("n_values", [60, 1500, 6000])
def test_words_split_into_subsets_at_once(n_values):
    X = pd.DataFrame({"word": [f"w{code:04}" for code in range(n_values)] * 3})
    y = np.arange(len(X)) % 3 == 0
    model = one_tree().fit(X, y)
    assert model.score(X, y) == 1 and len(model.trees_.splits) == 1


@pytest.mark.parametrize("gaps_are", ["low", "high"])
def test_gaps_go_where_they_were_learned_to_belong(gaps_are):
    X = [[1], [2], [3], [4], [5], [np.nan]]
    model = one_tree(max_depth=1).fit(X, ["low", "low", "high", "high", "high", gaps_are])
    assert list(model.predict([[np.nan], [2.4], [2.6]])) == [gaps_are, "low", "high"]


@pytest.mark.parametrize("cells, new", [([1, 2, 3], np.nan), (["a", "b", "c"], "z")])
def test_what_training_never_met_joins_the_larger_side(cells, new):
    for y in [["few", "many", "many"], ["many", "many", "few"]]:
        assert one_tree().fit([[cell] for cell in cells], y).predict([[new]]) == ["many"]


def large_problem(n_classes):
    """Large enough for samples, merged bins and sharpened cuts, and with gaps everywhere."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.random((6000, 3)), columns=["step", "slope", "noise"])
    X["word"] = random.integers(90, size=6000).astype(str).astype(object)
    score = 2 * (X["step"] > 0.37) + X["slope"] + (X["word"] < "4") + random.normal(0, 0.3, 6000)
    y = pd.qcut(score, n_classes, labels=False) if n_classes else score
    return X.mask(random.random(X.shape) < 0.1), y.to_numpy(), random.uniform(0.2, 2, 6000)


@pytest.mark.parametrize("n_classes", [2, 4, NUMBERS])
@pytest.mark.parametrize("extra_trees", [False, True])
def test_a_large_trees_leaves_hold_the_rows_that_reach_them(n_classes, extra_trees):
    X, y, weights = large_problem(n_classes)
    kind = sg.RandomForestClassifier if n_classes else sg.RandomForestRegressor
    model = one_tree(kind, min_samples_leaf=40, extra_trees=extra_trees).fit(X, y, weights)
    table, vectors = model._encode(X), np.eye(n_classes)[y] if n_classes else y[:, None]
    outputs = model._outputs_encoded(table)
    leaves = [rows for link, rows in nodes(model.trees_, table.cells) if link < 0]
    assert len(leaves) > 20 and min(map(len, leaves)) >= 40
    for rows in leaves:
        mean = np.average(vectors[rows], 0, weights[rows])
        np.testing.assert_allclose(outputs[rows] - mean, 0, atol=1e-12)


@pytest.mark.parametrize("gaps_are", [False, True])
def test_a_step_is_found_exactly_among_many_values(gaps_are):
    X = np.random.default_rng(0).random((70_000, 2))  # Their ranks take four bytes.
    X[::9, 1] = np.nan
    y = np.where(np.isnan(X[:, 1]), gaps_are, X[:, 1] > 0.3)
    model = one_tree().fit(X, y)
    assert model.score(X, y) == 1 and len(model.trees_.splits) == 1


def test_a_sample_does_not_hide_a_rare_class():
    X = np.random.default_rng(0).random((20_000, 6))
    y = X[:, 4] > 0.9995
    forest = sg.RandomForestClassifier(n_estimators=8, max_features=None, max_depth=1).fit(X, y)
    assert set(forest.trees_.splits[:, 0]) == {4}


def test_numbers_that_single_precision_confuses_are_predicted_apart():
    X = np.array([-1e300, -1e299, -1e-300, -0.0, 1e-300, *(1.7e9 + np.arange(5)), 1e299, 1e300])
    y = np.arange(len(X))
    model = one_tree(sg.RandomForestRegressor).fit(X[:, None], y)
    with always_compiled():
        np.testing.assert_array_equal(model.predict(X[:, None]), y)


def test_a_table_without_columns_gives_a_leaf():
    examples = label_table(encode(np.zeros((4, 1))).select([]), ["a", "b", "b", "b"])
    outputs = one_tree()._fit_encoded(examples)._outputs_encoded(examples.table)
    assert outputs.tolist() == [[0.25, 0.75]] * 4
