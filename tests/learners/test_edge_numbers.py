"""The largest numbers, and tables with nothing to split on."""

import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.learners.boosted_trees.estimator import BoostedTrees

x = np.random.default_rng(0).normal(size=120)
y = x > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text", ["nb", "tan", "aode", "logistic", "knn", "svm", "c45", "perceptron", "mlp", "forest"]
)
def test_the_largest_numbers_are_learned_from(text):
    for column in (np.sign(x), x / np.abs(x).max(), np.where(y, 1, 0.9)):
        X = np.c_[1.7e308 * column]
        X[5] = np.nan
        model = sg.make_model(text).fit(X, y)
        assert np.isfinite(model.predict_proba(X)).all() and model.score(X, y) > 0.95


def test_the_mean_of_the_largest_numbers_fills_in():
    filled = sg.MeanModeImputer().fit_transform([[1.7e308], [1.5e308], [np.nan]])
    assert filled[2, 0] == pytest.approx(1.6e308)


def test_boosted_trees_with_no_column_to_split_give_the_prior():
    X = pd.DataFrame({f"f{j}": (np.arange(600) // 2 == j) * 1 for j in range(3)})
    model = BoostedTrees().fit(X, np.arange(600) % 4 == 0)
    np.testing.assert_allclose(model.predict_proba(X[10:])[:, 1], 0.25, atol=0.02)
