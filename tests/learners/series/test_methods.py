import numpy as np
import pandas as pd
import pytest
from panels import panel_of
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.forecasting.theta import ThetaModel

from secondguess.learners.series.history import fit_history
from secondguess.learners.series.outliers import find_outliers
from secondguess.learners.series.seasons import find_season
from secondguess.learners.series.smoothing import Smoother, _fit

STEPS = np.arange(400)
NOISE = np.random.default_rng(0).normal(size=400)


def history_of(series, seasons, horizon=1, **inputs):
    panel = panel_of(series, horizon, **inputs)
    return fit_history(panel, seasons, panel.ends)


@pytest.mark.parametrize("season", [4, 7, 30])
def test_a_season_is_found_without_dates_despite_a_trend(season):
    panel = panel_of([STEPS + 10 * np.sin(2 * np.pi * STEPS / season) + NOISE / 3], 1)
    assert find_season(panel, panel.ends) == season


@pytest.mark.parametrize("values", [NOISE, NOISE.cumsum(), 1.0 * STEPS])
def test_no_season_is_found_where_there_is_none(values):
    panel = panel_of([values], 1)
    assert find_season(panel, panel.ends) is None


def test_two_seasons_are_taken_out_whether_they_add_or_multiply():
    waves = np.sin(2 * np.pi * STEPS / 5), np.cos(2 * np.pi * STEPS / 35)
    level = 100.0 + STEPS
    series = [level - 300 + 9 * sum(waves), level * (1 + 0.3 * waves[0]) * (1 + 0.2 * waves[1])]
    adjusted = history_of(series, [5, 35]).adjusted.reshape(2, -1)[:, :-1]
    np.testing.assert_allclose(adjusted[0], level - 300, atol=0.5)
    np.testing.assert_allclose(adjusted[1], level, rtol=0.03)


def test_theta_is_that_of_statsmodels():
    values = 50 + 0.4 * STEPS[:90] + NOISE[:90].cumsum() + NOISE[100:190]
    theirs = ThetaModel(values, deseasonalize=False).fit().forecast(12)
    ours = Smoother(history_of([values], [], 12), 0).theta(np.array([90]), np.arange(12))[0]
    np.testing.assert_allclose(ours, theirs, atol=0.05)


@pytest.mark.parametrize("is_damped", [False, True])
def test_forecasts_from_the_states_are_those_of_statsmodels(is_damped, monkeypatch):
    values = 5 + STEPS[:80] / 20 + np.sin(STEPS[:80] * np.pi / 2) + NOISE[:80] / 5
    calls, smooth = [], ETSModel.smooth
    monkeypatch.setattr(
        ETSModel, "smooth", lambda *x, **named: calls.append(x) or smooth(*x, **named)
    )
    states = _fit(values, 60, slope=0.05, is_damped=is_damped, period=4)
    ours = states.forecasts(np.array([70]), np.arange(9))[0]
    model, parameters = calls[-1]
    names = ["initial_level", "initial_trend", "initial_seasonal"]
    theirs = ETSModel(
        pd.Series(values[:70]),
        trend="add",
        damped_trend=is_damped,
        seasonal="add",
        seasonal_periods=4,
        initialization_method="known",
        **{name: getattr(model, name) for name in names},
    )
    np.testing.assert_allclose(ours, smooth(theirs, parameters).forecast(9))


def test_an_input_that_only_drifts_as_the_series_does_has_no_effect():
    price = 10 + STEPS / 40 + NOISE[::-1] / 4
    history = history_of([100 + STEPS + NOISE.cumsum()], [], known=np.append(price, 20)[:, None])
    assert abs(history.effects[0, 0]) < 0.5  # A plain regression gives 40.


def test_a_series_whose_price_never_moved_borrows_the_effect_of_the_others():
    random = np.random.default_rng(0)
    prices = random.uniform(0.8, 1.2, (6, 41)) * np.arange(1, 7)[:, None]
    prices[5, :40], prices[5, 40] = 6, 5.4
    sales = 1000 * (prices / np.arange(1, 7)[:, None]) ** -2 * random.normal(1, 0.02, (6, 41))
    history = history_of(sales[:, :40], [], known=prices.reshape(-1, 1))
    assert history.outer.factor[-1] == pytest.approx(0.9**-2, abs=0.05)


@pytest.mark.parametrize(
    ("rows", "times", "expected"),
    [
        ([0], 30, [0]),
        ([20, 41], 30, [20, 41]),
        ([59], 30, [59]),
        ([20], 0, [20]),
        ([59], 2, []),  # It may be a new level.
        (range(30, 60), 30, []),
        ([40, 52], 30, []),  # A season apart.
    ],
)
def test_only_a_lone_and_huge_value_is_an_outlier(rows, times, expected):
    values = np.random.default_rng(0).normal(100, 3, 60)
    values[list(rows)] *= times
    panel = panel_of([values], 1)
    assert np.flatnonzero(find_outliers(panel, panel.values, [12], panel.ends)).tolist() == expected
