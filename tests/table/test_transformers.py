"""The discretisers and the imputer."""

import io
import math
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import entropy
from support import SHARED, needs_weka, uci_table

from secondguess import EqualWidthDiscretizer, MDLDiscretizer, MeanModeImputer, read_table


def test_equal_width_bins_include_their_upper_edge():
    X = pd.DataFrame({"x": [0, 10, None], "same": 3, "word": ["a", "b", None]}, index=[7, 8, 9])
    model = EqualWidthDiscretizer(n_bins=4).fit(X)
    assert model.cuts_ == {"x": [2.5, 5, 7.5], "same": []}
    binned = model.transform(X.assign(x=[2.5, 99, None]))
    assert binned.loc[7].tolist() == ["(-inf, 2.5]", "(-inf, inf)", "a"]
    assert binned.loc[8, "x"] == "(7.5, inf)" and binned.loc[9, ["x", "word"]].isna().all()


@pytest.mark.parametrize("n_bins", [1, 2, 7, 256, 257, 1000])
def test_bins_are_found_as_by_a_sorted_search(n_bins):
    X = np.linspace(0, 1, 2 * n_bins + 1).repeat(20)[:, None] * [1, -3]
    model = EqualWidthDiscretizer(n_bins=n_bins).fit(X)
    expected = list(map(np.searchsorted, model.cuts_.values(), X.T))
    np.testing.assert_array_equal(model.transform(X).T, expected)


def test_an_array_gives_positions_and_polars_gives_polars():
    model = EqualWidthDiscretizer(n_bins=2)
    assert model.fit_transform(np.array([[-1.7e308], [1.7e308]])).tolist() == [[0], [1]]
    binned = model.fit_transform(pl.DataFrame({"x": [0, 4]}))
    assert binned.schema["x"] == pl.Enum(["(-inf, 2]", "(2, inf)"])


def naive_cuts(x, y):
    def bits(labels):
        return entropy(np.bincount(labels), base=2)

    middles = np.convolve(np.unique(x), [0.5, 0.5], "valid") if len(set(x)) > 1 else []
    if not len(middles):
        return []
    left = [sum(len(part) * bits(part) for part in (y[x <= m], y[x > m])) for m in middles]
    cut = middles[np.argmin(np.round(left, 9))]
    parts = y, y[x <= cut], y[x > cut]
    k = [len(set(part)) for part in parts]
    cost = math.log2(len(y) - 1) + math.log2(3 ** k[0] - 2)
    cost += np.dot([-k[0], k[1], k[2]], [bits(part) for part in parts])
    if len(y) * bits(y) - min(left) <= max(cost, 0):
        return []
    return [*naive_cuts(x[x <= cut], parts[1]), cut, *naive_cuts(x[x > cut], parts[2])]


@pytest.mark.parametrize("seed", range(5))
def test_mdl_cuts_equal_a_naive_search(seed):
    random = np.random.default_rng(seed)
    x = random.integers(40, size=250)
    y = np.where(random.random(250) < 0.8, x // 7 % 3, random.integers(3, size=250))
    cuts = MDLDiscretizer().fit(x[:, None], y).cuts_["x0"]
    assert len(cuts) > 1 and cuts == naive_cuts(x, y)


def test_mdl_parts_neighbouring_floats():
    X = np.repeat([1 + 2**-52, 1 + 2**-51], 20)[:, None]
    y = np.repeat([0, 1], 20)
    assert MDLDiscretizer().fit_transform(X, y)[:, 0].tolist() == y.tolist()


@needs_weka
def test_mdl_bins_are_wekas():
    path = SHARED / "data" / "uci" / "autos.arff"
    java = ["java", "-cp", "/usr/share/java/weka.jar"]
    command = [*java, "weka.filters.supervised.attribute.Discretize", "-c", "last", "-i", path]
    weka = read_table(io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout))
    for name, bins in MDLDiscretizer().fit_transform(*uci_table("autos")).items():
        assert bins.cat.codes.tolist() == weka[name].cat.codes.tolist(), name


def test_gaps_become_the_weighted_mean_or_the_first_declared_mode():
    X = pd.DataFrame(
        {
            "x": [1, 4, None],
            "word": ["a", "b", None],
            "tied": pd.Categorical([None, "a", "b"], ["b", "a"]),
            "none": np.nan,
        }
    )
    model = MeanModeImputer().fit(X, sample_weight=[1, 2, 2])
    rows = pd.DataFrame({"x": [None], "word": "unseen", "tied": None, "none": None})
    assert model.transform(rows).iloc[0].tolist() == [3, "b", "b", 0]
