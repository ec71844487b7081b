"""A model with related tables, in every workflow and through every door."""

import io
import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from crossings import cases
from related_support import days, latest, links, shop, tables, train, trained

import secondguess as sg
from secondguess.cli.main import run

OTHERS = tables()[1]
DOORS = [cases.polars, cases.csv, cases.semicolons, cases.parquet, *cases.DATABASE_DOORS]
JOBS = {
    "predict": lambda *x, **options: sg.predict(*x, reasons=2, keep="customer", **options),
    "evaluate": lambda *x, **options: sg.evaluate(*x, **options).to_frame(),
    "explain": lambda *x, **options: sg.explain(*x, **options).to_frame(),
    "monitor": lambda *x, **options: sg.monitor(*x, to_label=20, **options).to_label,
    "audit": lambda *x, **options: sg.audit(*x, **options).to_frame(),
    "correct": lambda *x, **options: sg.correct(*x, effort="quick", **options).to_frame(),
}


def with_features(rows):
    return sg.features(trained().model, rows, related=shop()[1])


@pytest.mark.parametrize("door", DOORS, ids=lambda door: door.__name__)
def test_every_door_trains_and_predicts_alike(door, tmp_path):
    rows, others = tables(30)
    if door is cases.semicolons:  # It writes no time of day.
        payments = others["payments"]
        others = others | {
            "payments": payments.assign(**{"paid at": payments["paid at"].dt.floor("D")})
        }
    given = {name: door(table, tmp_path / f"related_{name}") for name, table in others.items()}
    X, related = door(rows, tmp_path / "related_rows"), links(**given)
    model = train(rows, links(**others)).model
    expected = sg.predict(model, rows, related=links(**others))
    for each in (model, train(X, related).model):
        pd.testing.assert_frame_equal(sg.predict(each, X, related=related), expected)


@pytest.mark.parametrize("name", JOBS)
def test_a_workflow_takes_the_tables_or_the_features_and_names_what_is_missing(name):
    job, model, (_, related) = JOBS[name], trained().model, shop()
    found, expected = job(model, latest(), related=related), job(model, with_features(latest()))
    pd.testing.assert_frame_equal(found, expected, check_like=True)
    with pytest.raises(sg.DataError, match=r"related tables 'payments'.*'customers'.*--related"):
        job(model, latest())
    with pytest.raises(sg.OptionError, match="'customers', which --related does not give"):
        job(model, latest(), related={"payments": related["payments"]})


def test_a_feature_can_be_kept_or_make_subgroups():
    model, options = trained().model, {"related": shop()[1]}
    kept = sg.predict(model, latest(), keep=["customers: plan", "customer"], **options)
    assert (
        kept.iloc[:, :2].to_numpy().tolist()
        == OTHERS["customers"][["plan", "id"]].to_numpy().tolist()
    )
    assert "paid" in str(sg.evaluate(model, latest(), by="customers: plan", **options))


def test_a_model_without_related_tables_refuses_them_but_can_be_compared():
    rows, related = shop()
    plain = train(rows[rows["as of"] < days(200)], None).model
    with pytest.raises(sg.OptionError, match="trained without related tables"):
        sg.predict(plain, latest(), related=related)
    assert sg.evaluate([plain, trained().model], latest(), related=related).best == 1


def test_labels_are_joined_and_a_correction_inherits_the_plan():
    rows, related = shop(seed=1)
    rows = rows.assign(id=range(len(rows)))
    labels = rows[["id"]].assign(buys=rows["buys"].mask(rows["age"] > 60, "no"))
    options = {"related": related, "labels": labels, "on": "id"}
    further = {"effort": "quick", "trained_on": shop()[0][:480]}
    fix = sg.correct(trained().model, rows.drop(columns="buys"), **further, **options)
    scores = [
        sg.evaluate(x, rows.drop(columns="buys"), **options).scores["log_loss"]
        for x in (trained().model, fix.model)
    ]
    assert scores[1] < 0.8 * scores[0]


@pytest.mark.parametrize("way", cases.SHIPPING, ids=lambda way: way.__name__)
def test_a_shipped_model_takes_the_features_as_inputs(way, tmp_path):
    model = trained().model
    expected = sg.predict(model, latest(), related=shop()[1], probabilities=True)["p(yes)"]
    np.testing.assert_allclose(way(model, with_features(latest()), tmp_path), expected, atol=1e-5)


def test_the_models_own_predict_names_the_tables():
    with pytest.raises(sg.DataError, match="related tables 'payments'"):
        trained().model.predict(latest())


def test_the_sql_gives_the_features():
    expected = with_features(latest())
    with duckdb.connect() as database:
        for name, table in {"rows": latest(), **OTHERS}.items():
            database.from_df(table).create(name)
        found = database.sql(sg.features(trained().model, sql=True)).df()
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_categorical=False)


def test_monitor_notices_a_table_that_is_stale_or_cut_short():
    payments, rows = OTHERS["payments"], latest().drop(columns="buys")
    fresh, stale, short = (
        sg.monitor(trained().model, rows, related=shop(payments=x)[1])
        for x in (
            payments[payments["paid at"] < days(210)],
            payments[payments["paid at"] < days(205)],
            payments[payments["paid at"] > days(180)],
        )
    )
    assert not fresh.stale and stale.stale == short.stale == ["payments"]
    assert stale.next_step == "mend" and str(stale).startswith("Alarm: 'payments' is stale")
    assert "Give its earlier rows too" in " ".join(str(short).split())


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows, others = tables(30)
    for name, table in {"rows": rows, **others}.items():
        table.to_csv(f"{name}.csv", index=False)

    def printed(*words):
        assert run(list(words)) == 0
        return capsys.readouterr().out

    first = ["rows.csv", "--time", "as of", "--related", "payments.csv, on=customer, time=paid at"]
    first += ["--related", "customers.csv, on=customer:id"]
    found = json.loads(printed("inspect", *first, "--format", "json"))["related"]
    assert [(x["table"], x["is_lookup"]) for x in found] == [
        ("payments", False),
        ("customers", True),
    ]
    printed("train", *first, "--model", "logistic")
    later = ["model.sg", "rows.csv", "--related", "payments.csv", "--related", "customers.csv"]
    expected = sg.predict("model.sg", rows, related=others)
    printed("features", *later, "-o", "ready.csv")
    for words in (later, ["model.sg", "ready.csv"]):
        found = pd.read_csv(io.StringIO(printed("predict", *words)))
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    assert printed("features", "model.sg", "--sql") == sg.features("model.sg", sql=True)
    assert run(["predict", *later, "-o", "payments.csv"]) == 2
    assert "would overwrite" in capsys.readouterr().err
