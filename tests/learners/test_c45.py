import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from support import SHARED, mixed_table, needs_shared, needs_weka, uci_table, weka_predictions

from secondguess import C45Classifier
from secondguess.learners.trees.pruning import _Bound, _leaf_errors
from secondguess.table.encoding import encode


def test_a_printed_tree_with_a_shared_gap_and_an_empty_branch():
    colours = pd.Categorical([*["red"] * 4, *["green"] * 2, None], ["red", "green", "blue"])
    model = C45Classifier().fit(pd.DataFrame({"colour": colours}), list("bbbbaaa"))
    assert model.describe().splitlines()[3:] == [
        "colour = red: b (4.67/0.67)",
        "colour = green: a (2.33)",
        "colour = blue: b (0.0)",
        "",
        "Number of Leaves  : \t3",
        "",
        "Size of the tree : \t4",
    ]
    rows = pd.DataFrame({"colour": ["red", "blue", None]})
    np.testing.assert_allclose(model.predict_proba(rows)[:, 0], [1 / 7, 3 / 7, 3 / 7])


@pytest.mark.parametrize(
    ("weight", "errors", "added"), [(6, 0, 1.237797), (16, 1, 1.475715), (5, 0.5, 1.230521)]
)
def test_estimated_errors(weight, errors, added):
    estimate = _leaf_errors(np.array([weight - errors, errors], float), _Bound(0.25, ndtri(0.75)))
    assert estimate == pytest.approx(errors + added, abs=1e-6)


def test_smoothing_leans_on_the_parent():
    model = C45Classifier(smoothing=4).fit([["x"]] * 6 + [["z"]] * 2, list("aaaaaabb"))
    np.testing.assert_allclose(model.predict_proba([["z"]]), [[3 / 6, 3 / 6]])


def test_depth_is_limited():
    X, y = mixed_table()
    for limit in (1, 2):
        tree = C45Classifier(max_depth=limit).fit(X, y).tree_
        assert max(depth for *_, depth in tree.walk()) == limit


def test_a_deep_and_narrow_tree_is_grown_in_full():
    x = np.arange(3000.0)[:, None]
    y = x[:, 0] // 30 % 2
    model = C45Classifier(prune=False).fit(x, y)
    assert max(depth for *_, depth in model.tree_.walk()) > 50
    assert model.score(x, y) == 1


def test_rules_cover_the_rows_that_reach_their_leaves():
    X, y = mixed_table()
    model, table = C45Classifier().fit(X, y), encode(X.dropna())
    reached = model._nodes_reached(table)
    for rule in model._leaf_rules():
        np.testing.assert_array_equal(rule.mask(table), reached == rule.node)


@needs_shared
@pytest.mark.parametrize("name", ["anneal.orig", "autos", "colic.orig", "hepatitis", "soybean"])
def test_predictions_equal_j48s_on_unprocessed_tables(name):
    (X, y), weka = uci_table(name), weka_predictions("raw", name)
    for _, fold in weka.groupby("fold"):
        model = C45Classifier().fit(X.drop(fold.index), y.drop(fold.index))
        assert model.predict(X.loc[fold.index]).tolist() == y.cat.categories[fold["c45"]].tolist()


@needs_weka
@pytest.mark.parametrize(
    ("name", "flags", "options"),
    [
        ("credit-a", "", {}),
        (
            "autos",
            "-C 0.1 -M 3 -S",
            {"confidence": 0.1, "min_samples_leaf": 3, "subtree_raising": False},
        ),
        ("labor", "-U", {"prune": False}),
    ],
)
def test_the_printed_tree_is_j48s(name, flags, options):
    java = ["java", "-cp", "/usr/share/java/weka.jar", "weka.classifiers.trees.J48", "-no-cv"]
    command = [*java, "-t", SHARED / "data" / "uci" / f"{name}.arff", *flags.split()]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert C45Classifier(**options).fit(*uci_table(name)).describe() in printed
