import json

import numpy as np
import pandas as pd
import pytest

import secondguess as sg

STEPS = np.arange(207)
TRUTH = 50 + 0.3 * STEPS + 10 * np.sin(2 * np.pi * STEPS / 7)
SALES = TRUTH[:200] + np.random.default_rng(0).normal(size=200)
MONTHS = pd.date_range("2018-01-01", periods=66, freq="MS")
WAVE = 1 + 0.3 * np.sin(2 * np.pi * np.arange(66) / 12)


def daily(values, **others):
    dates = pd.date_range("2024-01-01", periods=len(values))
    return pd.DataFrame({"date": dates, **others, "sales": values})


def words(result):
    return " ".join(str(result).split())


def test_the_forecast_continues_trend_season_and_dates():
    result = sg.forecast(daily(SALES), "sales", horizon=7, n_jobs=1)
    frame, scores = result.to_frame(), result.backtest
    assert frame["date"].tolist() == list(pd.date_range("2024-07-19", periods=7))
    np.testing.assert_allclose(frame["forecast"], TRUTH[200:], atol=1.5)
    assert scores.at["pool", "rmse"] < 1.4 and scores["weight"].drop("pool").sum() == pytest.approx(
        1
    )
    for method, lag in [("last value", 1), ("seasonal", 7)]:
        expected = np.sqrt(np.mean((SALES[160:] - SALES[160 - lag : -lag]) ** 2))
        assert scores.at[method, "rmse_one_step"] == pytest.approx(expected)


def test_series_of_any_scale_and_length_are_each_continued():
    random = np.random.default_rng(0)
    shops = {("n", 1): (1e-3, 60), ("n", 2): (50, 45), ("s", 1): (1e7, 60), ("s", 2): (300, 4)}
    parts = [
        pd.DataFrame({"area": area, "shop": shop, "month": MONTHS, "truth": level * WAVE})[60 - n :]
        for (area, shop), (level, n) in shops.items()
    ]
    table = pd.concat(parts).assign(units=lambda x: x["truth"] * random.normal(1, 0.01, len(x)))
    is_past = table["month"] < MONTHS[60]
    result = sg.forecast(table[is_past], "units", series=["area", "shop"], horizon=6, drop="truth")
    found = result.to_frame().merge(table[~is_past], on=["area", "shop", "month"])
    assert len(found) == 24 and list(found)[:6] == [
        "area",
        "shop",
        "month",
        "forecast",
        "low",
        "high",
    ]
    # The shop of four months can know its season only from the others.
    np.testing.assert_allclose(found["forecast"], found["truth"], rtol=0.08)
    assert "units is forecast 6 months ahead, for 4 series." in words(result)
    with pytest.raises(sg.OptionError, match="continues one series"):
        _ = result.model


def test_a_shop_that_closes_at_weekends_is_no_slow_seller():
    days = np.arange(147)
    means = 100.0 * (days % 7 < 5) * (days % 30 != 9)
    sold = np.random.default_rng(0).poisson(means)[:140]
    found = sg.forecast(daily(sold), "sales", horizon=7).to_frame()
    assert (found.iloc[5:, 1:] == 0).all(axis=None)
    np.testing.assert_allclose(found["forecast"][:5], 100, atol=10)
    assert found["low"][:5].min() > 60


def test_a_new_product_closes_with_the_others():
    sold = np.random.default_rng(0).poisson(100.0 * (np.arange(70) % 7 < 6))
    table = pd.concat([daily(sold, item="old"), daily(sold, item="new")[64:69]])
    found = sg.forecast(table, "sales", series="item", horizon=3, model="theta").to_frame()
    np.testing.assert_allclose(found["forecast"][:3], [0, 100, 100], rtol=0.15)


def test_constant_series_take_no_effects_from_the_others_and_give_them_no_weights():
    random = np.random.default_rng(0)
    price = random.uniform(8, 12, 67)
    sold = [300 - 12 * price + random.normal(size=67), *[np.full(67, 5.0)] * 3]
    table = pd.concat(daily(x, item=i, price=price) for i, x in enumerate(sold))
    table.loc[range(60, 67), "sales"] = np.nan
    found = sg.forecast(table, "sales", series="item", known="price", horizon=7).to_frame()
    np.testing.assert_allclose(found["forecast"][:7], 300 - 12 * price[60:], atol=3)
    np.testing.assert_allclose(found["forecast"][7:], 5, atol=0.01)
    assert (found["high"] - found["low"])[:7].between(1.5, 6).all()  # The noise's is 2.6.


@pytest.mark.parametrize("has_returns", [False, True])
def test_sales_that_are_mostly_zero_get_their_mean(has_returns):
    random, rates = np.random.default_rng(0), np.linspace(0.1, 0.6, 8)
    table = pd.concat(daily(random.poisson(x, 200), item=i) for i, x in enumerate(rates))
    if has_returns:
        table.loc[20, "sales"] = -1
    found = sg.forecast(table, "sales", series="item", horizon=7).to_frame()
    np.testing.assert_allclose(found.groupby("item")["forecast"].mean(), rates, atol=0.17)
    assert found["forecast"].mean() == pytest.approx(rates.mean(), rel=0.15)
    assert (found["low"] == 0).all() and (found["high"] >= found["forecast"]).all()


@pytest.mark.parametrize("n_shops", [1, 5])
def test_a_planted_effect_of_a_known_price_is_recovered(n_shops):
    random, parts = np.random.default_rng(0), []
    for shop in range(n_shops):
        price = random.uniform(8, 12, 66) + np.arange(66) / 30
        truth = 300 + 40 * shop + 2 * np.arange(66) + 50 * WAVE - 12 * price
        units = np.where(np.arange(66) < 60, truth + random.normal(0, 2, 66), np.nan)
        columns = {"shop": shop, "month": MONTHS, "price": price, "truth": truth, "units": units}
        parts.append(pd.DataFrame(columns))
    table = pd.concat(parts)
    result = sg.forecast(table, "units", series="shop", known=["price"], horizon=6, drop="truth")
    assert json.loads(result.to_json())["effects"]["price"] == pytest.approx(-12, abs=0.6)
    errors = result.to_frame()["forecast"] - table["truth"][table["units"].isna()].to_numpy()
    assert errors.abs().mean() < 3  # Without the price, it could not be under 12.


@pytest.mark.parametrize(("row", "value"), [(190, 1e5), (199, 1e5), (100, -9999)])
def test_one_huge_outlier_moves_no_forecast_and_no_range(row, value, caplog):
    clean, found = (
        sg.forecast(daily(x), horizon=7, n_jobs=1).to_frame().iloc[:, 1:]
        for x in (SALES, np.where(STEPS[:200] == row, value, SALES))
    )
    np.testing.assert_allclose(found, clean, atol=0.5)
    assert "far from all its other values on 1 day" in caplog.text


def test_a_peak_that_a_known_input_explains_is_no_outlier(caplog):
    is_on = np.isin(STEPS, [150, 203])
    table = daily(np.append(SALES, [np.nan] * 7) + 900 * is_on, offer=1 * is_on)
    found = sg.forecast(table, "sales", known="offer", horizon=7, model="theta").to_frame()
    np.testing.assert_allclose(found["forecast"], (TRUTH + 900 * is_on)[200:], rtol=0.05)
    assert "Outliers" not in caplog.text


def test_the_past_of_another_column_is_read():
    orders = np.random.default_rng(0).normal(100, 10, 402)
    result = sg.forecast(daily(orders[:-2], orders=orders[2:]), "sales", horizon=2)
    np.testing.assert_allclose(result.to_frame()["forecast"], orders[-2:], atol=3)
    assert result.backtest.at["pool", "mae"] < result.backtest.at["smoothing", "mae"] / 2


def test_threads_change_nothing():
    one, two = (sg.forecast(daily(SALES), horizon=2, n_jobs=n).to_frame() for n in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


@pytest.mark.parametrize("cell", ["elman", "jordan"])
def test_the_network_can_be_had_alone(cell):
    result = sg.forecast(daily(SALES), horizon=7, model="network", cell=cell)
    assert result.backtest["weight"].idxmax() == "network" and f"network ({cell}) 100%" in words(
        result
    )
    np.testing.assert_allclose(result.to_frame()["forecast"], TRUTH[200:], atol=2.5)


def test_one_series_gives_a_model_that_continues_it():
    result = sg.forecast(daily(SALES[:60]).set_index("date")["sales"], horizon=3, window=7)
    assert result.to_frame()["date"][0] == pd.Timestamp("2024-03-01")
    np.testing.assert_allclose(result.model.forecast(), TRUTH[60:63], atol=4)


@pytest.mark.parametrize("values", [[3.0] * 30, [0.0] * 30, [-1, -2, -3, -4], [0] * 29 + [5]])
def test_odd_series_get_finite_forecasts_within_their_bounds(values):
    result = sg.forecast(daily(values), horizon=4)
    frame = result.to_frame()
    assert (frame["low"] <= frame["forecast"]).all() and (frame["forecast"] <= frame["high"]).all()
    assert frame["forecast"].abs().max() <= 1.5 * np.abs(values).max() and "nan" not in words(
        result
    )
    if not np.ptp(values):
        np.testing.assert_allclose(frame["forecast"], values[0], rtol=1e-3)


def test_it_says_so_when_a_baseline_is_as_good():
    result = sg.forecast(daily([1, 5, 2, 8, 3, 9, 4] * 15), horizon=3)
    assert "did no better than repeating the last season" in words(result)
    np.testing.assert_allclose(result.to_frame()["forecast"], [1, 5, 2], atol=0.01)
