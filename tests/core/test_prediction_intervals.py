"""Intervals hold what they promise, for each kind of row and each way of fitting."""

import numpy as np
import pandas as pd
import pytest
from support import priced_table

import secondguess as sg
from secondguess.core.uncertainty.prediction_intervals import fit_intervals
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table


def shops(n_rows, seed=0):
    """The noise is five times as large in one shop, and grows with the size."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"x": random.normal(size=n_rows), "size": random.uniform(1, 4, n_rows)})
    X["shop"] = random.choice(["calm", "wild"], n_rows)
    deviations = X["size"] * np.where(X["shop"] == "wild", 5, 1)
    return X, (30 * X["x"] + deviations * random.normal(size=n_rows)).rename("y"), deviations


def held(bounds, y):
    return np.asarray((bounds[:, 0] <= y) & (y <= bounds[:, 1]))


def test_with_few_rows_the_bounds_are_the_ranks_that_theory_gives():
    examples = label_table(encode(np.zeros((39, 1))), np.arange(1, 40) - 20.0, numeric=True)
    intervals = fit_intervals(examples, np.zeros(39))
    # 39 errors leave 40 gaps, of which the two at each end are missed.
    assert intervals.around(examples.table.take([0]), np.ones(1), 0.9).tolist() == [[-17, 19]]
    with pytest.raises(sg.DataError, match="at least 199 held-out rows"):
        intervals.around(examples.table, np.zeros(39), 0.99)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_the_width_follows_the_noise(coverage):
    (X, y, _), (new, truth, deviations) = shops(4000), shops(20_000, seed=1)
    bounds = sg.LinearRegressor().fit(X, y).predict_interval(new, coverage)
    assert held(bounds, truth).mean() == pytest.approx(coverage, abs=0.02)
    by_kind = pd.Series(held(bounds, truth)).groupby([new["shop"], new["size"] > 2.5]).mean()
    np.testing.assert_allclose(by_kind, coverage, atol=0.05)
    assert np.corrcoef(np.diff(bounds)[:, 0], deviations)[0, 1] > 0.97


def test_even_noise_gets_one_width_however_many_columns_there_are():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(400, 40)), random.normal(size=400)
    assert fit_intervals(label_table(encode(X), y, numeric=True), np.zeros(400)).factors == ()


def test_errors_that_lean_one_way_in_a_range_of_the_answers_are_held_there():
    x = np.random.default_rng(0).uniform(-1, 1, (8000, 1))
    y = np.tanh(5 * x[:, 0]) + np.random.default_rng(1).normal(0, 0.1, 8000)
    is_held = held(sg.LinearRegressor().fit(x[:4000], y[:4000]).predict_interval(x), y)[4000:]
    fifths = np.array_split(is_held[np.argsort(x[4000:, 0])], 5)
    assert min(fifth.mean() for fifth in fifths) > 0.83


@pytest.mark.parametrize("text", ["knn(n_neighbors=3)", "auto(members=[knn(n_neighbors=3)])"])
def test_they_hold_for_new_groups(text):
    random = np.random.default_rng(0)
    groups = np.arange(6000) // 6
    X = random.normal(size=(1000, 2))[groups] + random.normal(0, 0.001, (6000, 2))
    y = random.normal(size=1000)[groups] + random.normal(0, 0.1, 6000)
    model = sg.make_model(text, regression=True).fit(X[:2400], y[:2400], groups=groups[:2400])
    # With 400 groups to learn from and 600 to test on, the share has a standard error of 0.02.
    assert held(model.predict_interval(X[2400:]), y[2400:]).mean() == pytest.approx(0.9, abs=0.06)


def test_a_group_of_like_errors_counts_as_one_row():
    errors = np.arange(1, 40) - 20.0
    groups = np.arange(39, dtype=np.int32).repeat(100)
    examples = label_table(encode(np.zeros((3900, 1))), errors[groups], None, groups, numeric=True)
    intervals, row = fit_intervals(examples, np.zeros(3900)), examples.table.take([0])
    assert intervals.around(row, np.ones(1), 0.9).tolist() == [[-17, 19]]  # As for 39 rows.
    with pytest.raises(sg.DataError, match=r"3,900 rows, which .* only as much as 39\. "):
        intervals.around(row, np.ones(1), 0.99)


def test_a_few_groups_whose_errors_are_unrelated_count_as_their_rows():
    y, groups = np.random.default_rng(0).normal(size=2000), np.arange(2000) % 5
    model = sg.LinearRegressor().fit(np.zeros((2000, 1)), y, groups=groups)
    np.testing.assert_allclose(model.predict_interval([[0]]), [[-1.645, 1.645]], atol=0.15)


@pytest.mark.parametrize("model", [sg.LinearRegressor(), sg.KNNRegressor()])
def test_they_hold_for_a_small_table_of_mostly_zeros(model):
    shares = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        X = np.column_stack([random.normal(size=(1820, 2)), random.integers(0, 3, 1820) == 0])
        level = X[:, 0] + X[:, 2] + random.normal(0, 0.3, 1820)
        y = np.where(level > 1.5, np.exp(level), 0)
        shares.append(held(model.fit(X[:320], y[:320]).predict_interval(X), y)[320:].mean())
    assert min(shares) > 0.84 and np.mean(shares) < 0.94


def test_they_hold_for_later_rows():
    random = np.random.default_rng(0)
    X = np.arange(2200.0)[:, None]
    y = np.repeat(random.normal(size=220), 10) + random.normal(0, 0.1, 2200)
    shuffled, ordered = (
        held(sg.KNNRegressor().fit(X[:1200], y[:1200], time=time).predict_interval(X), y)[1200:]
        for time in (None, True)
    )
    assert shuffled.mean() < 0.7 < 0.85 < ordered.mean()


@pytest.mark.parametrize("text", ["forest(n_estimators=40)", "mlp(max_iter=3)"])
def test_a_table_larger_than_the_profile_gives_them_from_the_fit_itself(text):
    (X, y, _), (new, truth, _) = shops(11_000), shops(5000, seed=1)
    model = sg.make_model(text, regression=True).fit(X, y)
    model.profile_ = None
    assert held(model.predict_interval(new), truth).mean() == pytest.approx(0.9, abs=0.025)


def test_rows_count_by_their_weights():
    y = np.random.default_rng(0).normal(size=2000) * np.tile([1, 10], 1000)
    model = sg.LinearRegressor().fit(np.zeros((2000, 1)), y, np.tile([1, 1e-6], 1000))
    np.testing.assert_allclose(model.predict_interval([[0]]), [[-1.645, 1.645]], atol=0.2)


def test_ratings_stay_on_their_scale():
    X, y, _ = shops(1000)
    model = sg.KNNRegressor().fit(X, np.clip(np.rint(3 + y / 20), 1, 5))
    bounds = model.predict_interval(X)
    assert (bounds.min(), bounds.max()) == (1, 5)


@pytest.mark.parametrize("text", ["forest(n_estimators=20)", "auto(members=network, cv=2)"])
def test_a_row_gets_the_same_alone_and_after_saving(text, tmp_path):
    X, y = priced_table(250)
    model = sg.make_model(text, regression=True).fit(X, y)
    sg.save(model, tmp_path / "model.sg")
    alone = sg.load(tmp_path / "model.sg").predict_interval(X[7:8])
    np.testing.assert_allclose(alone, model.predict_interval(X)[7:8], rtol=1e-12)
    assert model.predict_interval(X[:0]).shape == (0, 2)


def test_a_new_fit_brings_new_intervals():
    X, y, _ = shops(200)
    model = sg.LinearRegressor()
    before = model.fit(X, y).predict_interval(X)
    np.testing.assert_allclose(model.fit(X, 1e6 * y).predict_interval(X), 1e6 * before)


def test_predict_writes_low_and_high_even_without_a_profile():
    (X, y, _), (new, truth, _) = shops(1500), shops(3000, seed=1)
    model = sg.train(X, y, model="linear", profile=False).model
    frame = sg.predict(model, new, coverage="80%")
    assert list(frame) == ["prediction", "low", "high"]
    np.testing.assert_allclose(frame[["low", "high"]], model.predict_interval(new, 0.8), 1e-8)
    assert truth.between(frame["low"], frame["high"]).mean() == pytest.approx(0.8, abs=0.03)

    # A reference stands in for the training rows' errors.
    shifted = new.assign(y=truth + 20 * np.tile([1, -1], 1500))
    frame = sg.predict(model, new[1500:], coverage=0.8, reference=shifted[:1500])
    is_held = shifted["y"][1500:].between(frame["low"], frame["high"])
    assert is_held.mean() == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("coverage", [0, 1, 90, "most", None])
def test_a_bad_coverage_is_refused(coverage):
    X, y, _ = shops(50)
    with pytest.raises(sg.OptionError, match="between 0 and 1"):
        sg.LinearRegressor().fit(X, y).predict_interval(X, coverage)
