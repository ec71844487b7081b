import io
import json

import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.cli.main import run

MONTHS = pd.period_range("2019-01", periods=48, freq="M").astype(str)
SERIES = pd.DataFrame({"month": MONTHS, "sales": np.arange(48) + np.arange(48) % 12 * 3})
QUICK = ["--cell", "elman", "--window", 12, "--horizon", 3]


@pytest.fixture
def cli(capsys, tmp_path):
    def forecast(table, *flags):
        table.to_csv(tmp_path / "series.csv", index=False)
        status = run(["forecast", str(tmp_path / "series.csv"), *map(str, flags)])
        return status, *capsys.readouterr()

    return forecast


def test_leads_with_the_forecast_and_reports_with_pictures(cli, tmp_path):
    name = "<b>$sales$</b>"
    table = SERIES.rename(columns={"sales": name})
    status, out, _ = cli(table, *QUICK, "--report", tmp_path / "out.html")
    assert status == 0 and out.startswith(f"{name} is forecast at 48.") and "for 2023-01" in out
    assert "last value" in out and "seasonal (12 months)" in out
    page = (tmp_path / "out.html").read_text()
    assert page.count("<svg") >= 3 and name not in page


def test_a_shuffled_file_gives_the_same_figures_as_csv_and_json(cli):
    as_csv = pd.read_csv(io.StringIO(cli(SERIES, *QUICK, "--format", "csv")[1]))
    shuffled = SERIES.sample(frac=1, random_state=0)[["sales", "month"]]
    _, out, err = cli(shuffled, *QUICK, "--format", "json")
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(out)["results"]), as_csv)
    assert as_csv["month"].tolist() == ["2023-01", "2023-02", "2023-03"]
    assert json.loads(out)["backtest"]["seasonal"]["rmse"] == 12 and "sorted by 'month'" in err


def test_a_cell_gives_the_network_alone(cli):
    for flags, is_alone in [([], False), (["--cell", "gru"], True)]:
        scores = json.loads(cli(SERIES, *flags, "--horizon", 2, "--format", "json")[1])["backtest"]
        assert (scores["network"]["weight"] == 1) == is_alone == ("pool" not in scores)


def test_many_series_are_written_to_a_file_as_spelled_or_to_a_database(cli, tmp_path):
    shops = pd.concat(SERIES.assign(shop=x, sales=SERIES["sales"] + x) for x in (100, 900))
    flags = ["--series", "shop", "--horizon", 2, "--model", "seasonal"]
    assert cli(shops, *flags, "-o", tmp_path / "plan.csv")[0] == 0
    assert cli(shops, *flags, "--coverage", "99%", "-o", f"{tmp_path / 'shop.db'}#plan")[0] == 0
    spelled, stored = pd.read_csv(tmp_path / "plan.csv"), sg.read_table(tmp_path / "shop.db")
    assert spelled["month"].tolist() == ["2023-01", "2023-02"] * 2
    assert stored["month"].tolist() == pd.to_datetime(spelled["month"]).tolist()
    assert spelled["forecast"].tolist() == stored["forecast"].tolist() == [136, 140, 936, 940]
    assert (stored["high"] > spelled["high"]).all()


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        (SERIES, ["--window", 60], "has 48 months, but a window of 60"),
        (SERIES, ["--horizon", 10**9], "horizon of 1,000,000,000"),
        (SERIES, ["--season", 100], "shorter --season"),
        (SERIES, ["--target", "month"], "'month' holds dates"),
        (SERIES, ["--target", "sale"], "Did you mean 'sales'"),
        (SERIES, ["--target", "sales", "--drop", "sales"], "cannot be dropped"),
        (SERIES.assign(sales="many"), [], "categories such as 'many'"),
        (SERIES.assign(shop="a"), ["--time", "shop"], "--time needs dates or numbers"),
        (SERIES, ["--cell", "gru", "--model", "theta"], "--cell is for the network"),
        (SERIES, ["--coverage", 80], "a share between 0 and 1"),
        (SERIES.assign(price=2), ["--target", "sales", "--known", "price"], "has 0 of 12"),
        (SERIES[:1], [], "this one has 1"),
        (SERIES.assign(sales=SERIES["sales"][:30]), ["--window", 40], "has 30 months"),
    ],
)
def test_bad_input_exits_2_with_the_cause(cli, table, flags, message):
    status, out, err = cli(table, *flags)
    assert (status, out) == (2, "") and message in err
