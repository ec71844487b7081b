import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import cross_val_score
from support import SHARED, needs_shared

import secondguess as sg

CELLS = ["gru", "elman", "jordan"]
QUICK = {"n_networks": 1, "hidden_size": 12, "max_iter": 15}
WAVE = 10 + np.sin(np.arange(240) * np.pi / 6)


def ragged(count, seed=0):
    random = np.random.default_rng(seed)
    return [random.normal(size=(length, 2)) for length in random.integers(1, 7, count)]


def test_remembers_across_thirty_steps():
    X = np.random.default_rng(0).choice([-1.0, 1.0], (1300, 31))
    model = sg.RecurrentClassifier(n_networks=1).fit(X[:1000], X[:1000, 0] > 0)
    assert model.score(X[1000:], X[1000:, 0] > 0) > 0.99


@pytest.mark.parametrize("cell", CELLS)
def test_adds_up_sequences_of_different_lengths(cell):
    X = ragged(700)
    y = np.array([1000 + 50 * steps[:, 0].sum() for steps in X])
    model = sg.RecurrentRegressor(cell=cell, **QUICK).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.95
    alone = [model.predict([steps])[0] for steps in X[:20]]
    np.testing.assert_allclose(alone, model.predict(X[:20]), rtol=1e-12)


def test_steps_may_be_frames_with_words_and_gaps():
    random = np.random.default_rng(0)
    X = [
        pd.DataFrame({"page": random.choice(["home", "cart", None], n), "wait": random.random(n)})
        for n in random.integers(2, 6, 200)
    ]
    y = ["buys" if (steps["page"] == "cart").any() else "leaves" for steps in X]
    model = sg.RecurrentClassifier(**QUICK | {"max_iter": 30}).fit(X, y)
    assert model.classes_.tolist() == ["buys", "leaves"] and model.score(X, y) > 0.97
    assert "'page', 'wait'" in model.describe()
    reordered = [pl.from_pandas(steps[["wait", "page"]]) for steps in X[:9]]
    np.testing.assert_allclose(model.predict_proba(reordered), model.predict_proba(X[:9]))


def test_every_form_of_the_same_sequences_gives_the_same_model():
    X = np.random.default_rng(0).normal(size=(40, 5))
    forms = [X[:, :, None], X.tolist(), list(X), pd.DataFrame(X), list(map(pd.Series, X))]
    model = sg.RecurrentRegressor(**QUICK | {"max_iter": 2})
    expected = clone(model).fit(X, X[:, 0]).predict(X)
    for form in forms:
        np.testing.assert_allclose(clone(model).fit(form, X[:, 0]).predict(form), expected)


def test_several_outputs_with_gaps_and_a_constant():
    X = ragged(400)
    y = np.array([[*steps[-1], 7.0] for steps in X])
    model = sg.RecurrentRegressor(**QUICK).fit(X, np.where(np.eye(400, 3), np.nan, y))
    assert rmse(y, model.predict(X)) < 0.15 and (model.predict(X)[:, 2] == 7).all()


def test_sequences_without_a_class_or_a_weight_change_nothing():
    X, y = ragged(40), ["a", "b"] * 20
    model = sg.RecurrentClassifier(**QUICK | {"max_iter": 2})
    expected = clone(model).fit(X, y).predict_proba(X)
    model.fit([*X, *ragged(2, 1)], [*y, None, "c"], [1] * 41 + [0])
    np.testing.assert_array_equal(model.predict_proba(X), expected)


def test_works_in_cross_validation():
    X = ragged(200)
    y = [steps[-1, 0] > 0 for steps in X]
    assert cross_val_score(sg.RecurrentClassifier(**QUICK), X, y, cv=2).min() > 0.85


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2], []], [0, 1], "Sequence 1 is empty"),
        ([[[1, 2]], [[1]]], [0, 1], "Sequence 1 has the inputs 0, but the first has 0, 1"),
        ([[1], [2]], [0, 1, 2], "X has 2 sequences, but y has 3"),
        ([1, 2, 3], [1, 2, 3], "use fit_series"),
        ([1, 2, 3], None, "use fit_series"),
        ([[1], [2]], ["a", "b"], "use RecurrentClassifier"),
        ([[1], [np.inf]], [0, 1], "infinite"),
        ("abc", [0], "must be a list"),
    ],
)
def test_bad_sequences_are_named(X, y, message):
    with pytest.raises(sg.DataError, match=message):
        sg.RecurrentRegressor().fit(X, y)


def test_divergence_stops_with_advice_and_leaves_no_model():
    model = sg.RecurrentRegressor(learning_rate_init=1e6, **QUICK)
    with pytest.raises(sg.OptionError, match="Lower learning_rate_init"):
        model.fit_series(WAVE)
    with pytest.raises(NotFittedError):
        model.forecast()


class TestSeries:
    @pytest.mark.parametrize("shortcut", [True, False])
    def test_continues_a_wave_past_its_horizon(self, shortcut):
        model = sg.RecurrentRegressor(n_networks=1, max_iter=40)
        model.fit_series(WAVE[:216], window=12, horizon=4, linear_shortcut=shortcut)
        np.testing.assert_allclose(model.forecast(24), WAVE[216:], atol=0.15)
        np.testing.assert_allclose(model.forecast(history=WAVE[:99]), WAVE[99:103], atol=0.15)

    def test_follows_growth_to_levels_that_it_never_saw(self):
        growing = WAVE * 1.01 ** np.arange(240)
        model = sg.RecurrentRegressor(**QUICK).fit_series(growing[:150], horizon=12)
        np.testing.assert_allclose(model.forecast(history=growing[:228]), growing[228:], rtol=0.02)
        assert "drifting" in model.describe()

    def test_the_cells_learn_what_no_line_can(self):
        chaos = [0.3]
        for _ in range(700):
            chaos.append(3.9 * chaos[-1] * (1 - chaos[-1]))
        model = sg.RecurrentRegressor(n_networks=1).fit_series(chaos[:600], window=3)
        found = [model.forecast(history=chaos[:end])[0] for end in range(600, 630)]
        assert rmse(chaos[600:630], found) < 0.15 * np.std(chaos)

    def test_uses_other_columns(self):
        offer = np.random.default_rng(0).choice(["yes", "no"], 300)
        table = pd.DataFrame({"sales": 5 + 3 * np.roll(offer == "yes", 1), "offer": offer})
        model = sg.RecurrentRegressor(**QUICK).fit_series(table, "sales", window=4)
        found = [model.forecast(history=table[:end])[0] for end in range(280, 300)]
        np.testing.assert_allclose(found, table["sales"][280:], atol=0.5)
        with pytest.raises(sg.OptionError, match="Fit it with horizon=2"):
            model.forecast(2)

    def test_gaps_carry_the_last_value_even_from_before_the_window(self, tmp_path):
        holed = WAVE.copy()
        holed[[0, 50, 51, -14, -13, -12, -1]] = np.nan
        model = sg.RecurrentRegressor(**QUICK).fit_series(holed, window=12)
        sg.save(model, tmp_path / "model.sg")
        assert sg.load(tmp_path / "model.sg").forecast() == model.forecast(history=holed)
        assert np.isfinite(model.forecast(15)).all()

    def test_a_constant_series_stays_constant(self):
        assert (sg.RecurrentRegressor(**QUICK).fit_series([4] * 50).forecast(3) == 4).all()

    def test_too_short_for_its_window_gives_both_numbers(self):
        with pytest.raises(sg.DataError, match="has 20 steps, but a window of 30"):
            sg.RecurrentRegressor().fit_series(WAVE[:20])
        with pytest.raises(sg.DataError, match="has 20 steps, but the window is 30"):
            sg.RecurrentRegressor(**QUICK).fit_series(WAVE).forecast(history=WAVE[:20])

    @needs_shared
    @pytest.mark.parametrize("name", ["daily-max-temperatures", "monthly-sunspots"])
    def test_is_within_three_percent_of_an_autoregression(self, name):
        values = pd.read_csv(SHARED / "data" / "series" / f"{name}.csv").iloc[:, 1].to_numpy()
        start, windows = len(values) * 4 // 5, sliding_window_view(values[:-1], 30)
        line = LinearRegression().fit(windows[: start - 30], values[30:start])
        model = sg.RecurrentRegressor().fit_series(values[:start])
        found = model._forecasts_from(model._history(values), np.arange(start, len(values)))
        error = rmse(values[start:], found)
        assert error < 1.03 * rmse(values[start:], line.predict(windows[start - 30 :]))
        assert error < rmse(values[start:], values[start - 1 : -1])
