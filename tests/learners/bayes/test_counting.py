import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from support import mixed_table

import secondguess as sg
from secondguess.io import sampling, sources
from secondguess.io.formats import parquet
from secondguess.learners.bayes import tan

MODELS = ["nb", "tan", "aode", "aode(missing=value, backoff=3)"]


def word_table(n_rows=900, seed=0):
    """Sorted so that later rows bring new classes, values and gaps, and two large columns."""
    random = np.random.default_rng(seed)
    y = np.sort(random.choice(["c", "b", "a"], n_rows))[::-1]
    X = pd.DataFrame(
        {
            "hint": np.where(random.random(n_rows) < 0.6, y, "hid"),
            "many": [f"m{value}" for value in random.integers(0, 90, n_rows)],
            "more": [f"n{value}" for value in np.sort(random.integers(0, 120, n_rows))[::-1]],
            "flag": random.random(n_rows) < np.where(y == "a", 0.8, 0.3),
            "late": random.choice(["x", "z"], n_rows),
        }
    )
    X.loc[n_rows - 50 :, "hint"] = "hId"
    X.loc[n_rows - 99 :: 3, "late"] = None
    return X, pd.Series(y, name="y")


def assert_same(model, other, X):
    np.testing.assert_array_equal(model.classes_, other.classes_)
    np.testing.assert_array_equal(model.class_totals_, other.class_totals_)
    np.testing.assert_array_equal(model.predict_proba(X), other.predict_proba(X))


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(sources, "PIECE_SIZE", 2000)
    monkeypatch.setattr(parquet, "PIECE_SIZE", 2000)
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 200)


@pytest.mark.parametrize("text", MODELS)
def test_partial_fits_equal_one_fit(text):
    (X, y), model = word_table(), sg.make_model(text)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    for rows in np.split(np.arange(len(y)), [1, 40, 500, 880]):
        model.partial_fit(X.iloc[rows], y.iloc[rows], sample_weight=weights[rows])
    assert_same(model, clone(model).fit(X, y, weights), X)


@pytest.mark.parametrize("text", MODELS)
def test_merged_models_equal_one_fit_and_stay_as_they_were(text, tmp_path):
    X, y = word_table()
    shards = [sg.make_model(text).fit(X[rows], y[rows]) for rows in (slice(450), slice(450, None))]
    before = shards[0].predict_proba(X)
    sg.save(shards[0].merge(shards[1]), tmp_path / "merged.sg")
    assert_same(sg.load(tmp_path / "merged.sg"), sg.make_model(text).fit(X, y), X)
    np.testing.assert_array_equal(shards[0].predict_proba(X), before)


@pytest.mark.parametrize("text", ["tan", "aode"])
def test_the_first_rows_fix_the_bins(text):
    X, y = mixed_table(600)
    model = sg.make_model(text).fit(X[:200], y[:200]).partial_fit(X[200:], y[200:])
    binned = sg.MDLDiscretizer().fit(X[:200], y[:200]).transform(X)
    whole = sg.make_model(text).fit(binned, y)
    np.testing.assert_array_equal(model.predict_proba(X), whole.predict_proba(binned))


def test_naive_bayes_adds_the_moments_of_numbers():
    random = np.random.default_rng(0)
    x = np.append(np.arange(20), random.integers(0, 20, 400)).astype(float)[:, None]
    y = x[:, 0] + random.normal(0, 4, len(x)) > 9
    whole = sg.NaiveBayesClassifier().fit(x, y).predict_proba(x)
    model = sg.NaiveBayesClassifier().fit(x[:100], y[:100]).partial_fit(x[100:], y[100:])
    np.testing.assert_allclose(model.predict_proba(x), whole, rtol=1e-8)
    # Even numbers alone are counted in steps of 2.
    rows = [np.arange(100), 100 + np.flatnonzero(x[100:, 0] % 2 == 0)]
    fine, coarse = (sg.NaiveBayesClassifier().fit(x[some], y[some]) for some in rows)
    both = sg.NaiveBayesClassifier().fit(x[np.append(*rows)], y[np.append(*rows)])
    np.testing.assert_allclose(
        coarse.merge(fine).predict_proba(x), both.predict_proba(x), rtol=1e-8
    )


def test_a_tan_too_large_to_keep_all_pairs_keeps_its_first_tree(monkeypatch):
    X, y = word_table()
    kept = sg.TANClassifier().fit(X, y)
    monkeypatch.setattr(tan, "_CELLS_KEPT", 0)
    model = sg.TANClassifier().fit(X, y)
    assert_same(model, kept, X)
    model.partial_fit(X, y)
    assert_same(model, sg.TANClassifier().fit(X, y, 2), X)


def test_listed_classes_have_columns_from_the_start():
    model = sg.AODEClassifier().partial_fit([["x"], ["z"]], [2, 2], classes=[3, 2, 1])
    assert model.classes_.tolist() == [1, 2, 3] and model.predict([["x"]]) == 2
    assert model.partial_fit([["w"]], ["1"]).predict_proba([["w"]]).argmax() == 0


def test_what_cannot_be_added_is_refused_and_changes_nothing():
    X, y = mixed_table(600)
    first, second = (
        sg.AODEClassifier().fit(X[:300], y[:300]),
        sg.AODEClassifier().fit(X[300:], y[300:]),
    )
    before = first.predict_proba(X)
    with pytest.raises(sg.DataError, match="cut column 'size' into different bins"):
        first.merge(second)
    with pytest.raises(sg.DataError, match="the same columns"):
        first.merge(sg.AODEClassifier().fit(X[["noise"]], y))
    with pytest.raises(sg.OptionError, match="merges only with its like"):
        first.merge(sg.AODEClassifier(alpha=2).fit(X, y))
    with pytest.raises(sg.DataError, match="'size' holds 'big', which is not a number"):
        first.partial_fit(X.assign(size="big"), y)
    with pytest.raises(sg.OptionError, match="needs all rows at once"):
        sg.AODEClassifier(class_weight="balanced").partial_fit(X, y)
    np.testing.assert_array_equal(first.predict_proba(X), before)


@pytest.mark.parametrize("name", ["table.csv", "table.parquet"])
@pytest.mark.parametrize("text", ["nb", "tan", "aode(class_weight={a: 2})"])
def test_fitting_a_file_in_batches_equals_one_fit(small_parts, tmp_path, caplog, text, name):
    X, y = word_table()
    X.loc[:400, "late"], y[300:520] = None, None
    table, path = X.assign(id=range(len(X)), y=y), tmp_path / name
    table.to_csv(path, index=False) if name.endswith("csv") else table.to_parquet(path)
    model = sg.make_model(text).fit_file(path, "Y", drop="id")
    assert caplog.text.count("Left out 220 rows") == 1 and caplog.text.count("'hId'") <= 1
    assert_same(model, sg.make_model(text).fit(X, y), X)


def test_bins_come_from_all_along_a_sorted_file(small_parts, tmp_path):
    x = np.arange(3000.0)
    pd.DataFrame({"x": x, "y": x // 1000}).to_csv(tmp_path / "sorted.csv", index=False)
    model = sg.AODEClassifier().fit_file(tmp_path / "sorted.csv", "y")
    np.testing.assert_allclose(model.binning_.cuts[0], [1000, 2000], atol=50)
    assert model.class_totals_.tolist() == [1000] * 3


def test_an_identifier_does_not_grow_the_model(small_parts, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sampling, "MAX_VALUES", 50)
    X, y = word_table()
    codes = {"part": [f"p{row % 60}" for row in X.index], "id": [f"r{row}" for row in X.index]}
    X[["hint"]].assign(**codes, y=y).to_csv(tmp_path / "t.csv", index=False)
    model = sg.NaiveBayesClassifier().fit_file(tmp_path / "t.csv", "y")
    assert model.schema_.n_values.tolist() == [5, 50, 0]
    assert "over 50 values in 'id', 'part'" in caplog.text


def test_bad_files(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,a\n2,a\n")
    with pytest.raises(sg.DataError, match="only one class"):
        sg.TANClassifier().fit_file(tmp_path / "t.csv", "y")
    with pytest.raises(sg.DataError, match=r"t\.csv: The table has no column 'z'"):
        sg.TANClassifier().fit_file(tmp_path / "t.csv", "z")
    with pytest.raises(sg.OptionError, match="read twice"):
        sg.TANClassifier().fit_file("-", "y")


@pytest.mark.parametrize("text", ["nb", "tan", "aode"])
def test_fitting_a_dask_frame_equals_one_fit(small_parts, text):
    dask_frames = pytest.importorskip("dask.dataframe")
    X, y = word_table()
    weights = np.arange(len(y)) % 3
    table = dask_frames.from_pandas(X.assign(y=y, w=weights), npartitions=9)
    table = table[table["more"] < "n7"]  # Some partitions are left empty.
    rows = X["more"] < "n7"
    whole = sg.make_model(text).fit(X[rows], y[rows], weights[rows])
    assert_same(sg.make_model(text).fit(table, "y", "w"), whole, X)
    assert_same(sg.make_model(text).fit(table[list(X)], table["y"], table["w"]), whole, X)
    with pytest.raises(sg.DataError, match="y must be a Dask series or a column's name"):
        sg.make_model(text).fit(table, y)
