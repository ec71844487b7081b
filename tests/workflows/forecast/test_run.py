import re

import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.workflows.forecast.result import choose_season, repeating
from secondguess.workflows.forecast.run import forecast_timeline as forecast
from secondguess.workflows.forecast.timeline import make_timeline

MODEL = sg.RecurrentRegressor(n_networks=1, hidden_size=8, max_iter=4)
STEPS = np.arange(207)
TRUTH = 50 + 0.3 * STEPS + 10 * np.sin(2 * np.pi * STEPS / 7)
SALES = TRUTH[:200] + np.random.default_rng(0).normal(size=200)


def daily(values, **others):
    dates = pd.date_range("2024-01-01", periods=len(values))
    return make_timeline(pd.DataFrame({"date": dates, "sales": values, **others}), "sales")


def test_baselines_repeat_only_what_came_before():
    values, origins = np.array([1, 2, 3, np.nan, 5, 6]), np.array([4, 5])
    assert repeating(values, origins, 4, 1).tolist() == [[3] * 4, [5] * 4]
    assert repeating(values, origins, 4, 3).tolist() == [[2, 3, 3, 2], [3, 3, 5, 3]]


@pytest.mark.parametrize("season", [4, 7, 30])
def test_a_season_is_found_without_dates_despite_a_trend(season):
    assert choose_season(STEPS + 10 * np.sin(2 * np.pi * STEPS / season), []) == season


def test_the_forecast_continues_trend_season_and_dates():
    result = forecast(daily(SALES), MODEL, 7)
    frame, scores = result.to_frame(), result._backtest.scores()
    assert frame["date"].tolist() == list(pd.date_range("2024-07-19", periods=7))
    np.testing.assert_allclose(frame["forecast"], TRUTH[200:], atol=2.5)
    assert scores["rmse"].idxmin() == "network" and result._season == 7
    for method, lag in [("last value", 1), ("seasonal", 7)]:
        expected = np.sqrt(np.mean((SALES[160:] - SALES[160 - lag : -lag]) ** 2))
        assert scores.at[method, "rmse_one_step"] == pytest.approx(expected)


def test_nothing_in_a_backtest_comes_from_its_future():
    def backtest(values):
        return forecast(daily(values, other=np.sqrt(np.abs(values))), MODEL, 3)._backtest

    holed = np.where(STEPS[:200] == 169, np.nan, SALES)
    honest, changed = backtest(holed), backtest(np.where(STEPS[:200] < 170, holed, -1e6))
    before = honest.origins <= 170
    for method, found in honest.forecasts.items():
        np.testing.assert_array_equal(found[before], changed.forecasts[method][before])
        assert (found[~before] != changed.forecasts[method][~before]).any()


def test_threads_change_nothing():
    one, two = (forecast(daily(SALES), MODEL, 2, n_jobs=n).to_frame() for n in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


@pytest.mark.parametrize(("window", "horizon"), [(30, 1), (None, 1), (None, 12), (9, 2), (5, 30)])
def test_the_length_that_a_refusal_asks_for_is_exactly_enough(window, horizon):
    with pytest.raises(sg.DataError, match=f"has 10 days, but a window of {window or 4}") as error:
        forecast(daily(SALES[:10]), MODEL, horizon, window=window)
    needed = int(re.search(r"at least (\d+)", str(error.value))[1])
    assert len(forecast(daily(SALES[:needed]), MODEL, horizon, window=window)._values) == horizon
    with pytest.raises(sg.DataError):
        forecast(daily(SALES[: needed - 1]), MODEL, horizon, window=window)


def test_it_says_so_when_a_baseline_is_as_good():
    words = " ".join(str(forecast(daily([1, 5, 2, 8, 3, 9, 4] * 15), MODEL, 3)).split())
    assert "did no better than repeating the last season" in words
