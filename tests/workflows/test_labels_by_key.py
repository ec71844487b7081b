"""Labels in a table of their own give what a join by hand gives."""

import gzip
import json
import sqlite3
from contextlib import closing
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from monitoring_support import loan_model, loans
from sklearn.metrics import log_loss

import secondguess as sg
from secondguess.cli.main import run

ROWS = loans(400, 5, start=3000).assign(id=np.arange(400) + 1000)
X, OUTCOMES = ROWS.drop(columns="late"), ROWS[["id", "late"]].sample(300, random_state=0)
JOINED = ROWS.loc[OUTCOMES.index.sort_values()]


@cache
def expected():
    return sg.evaluate(loan_model(), JOINED).scores


def scores(rows, labels, on="id", **options):
    return sg.evaluate(loan_model(), rows, labels=labels, on=on, **options).scores


def log_lines(rows, version=None, minute=0, model=None):
    """Without a version, as 0.2.0 wrote them: no probabilities, and the ID among other keys."""
    said = sg.predict(model or loan_model(), rows, probabilities=bool(version))
    cells = json.loads(rows.drop(columns="id").to_json(orient="records", date_format="iso"))
    for key, own, output in zip(rows["id"].tolist(), cells, said.to_dict("records"), strict=True):
        sent = {"id": key} if version else {"other keys": json.dumps({"id": key})}
        line = {"served at": f"2024-06-01T10:{minute:02}:00.000+00:00"} | own | sent | output
        yield json.dumps(line | ({"version": version} if version else {})) + "\n"


def write_log(path, *parts):
    path.write_text("".join(line for part in parts for line in part))
    return path


@pytest.mark.parametrize("kind", [float, str, "Int64", "category"])
def test_keys_match_whatever_their_type(kind, caplog):
    assert scores(X, OUTCOMES.astype({"id": kind})) == expected()
    assert "300 of 400 rows (75.0%) have a label so far." in caplog.text
    assert "Warning" not in caplog.text


@pytest.mark.parametrize("workflow", [sg.evaluate, sg.audit, partial(sg.correct, effort="quick")])
def test_rows_without_a_label_are_counted_once(workflow, caplog):
    workflow(loan_model(), X, labels=OUTCOMES, on="id")
    assert "have a label so far" in caplog.text and "Left out 100" not in caplog.text


def test_labels_come_from_a_file_a_database_a_series_or_an_index(tmp_path):
    named = OUTCOMES.rename(columns={"id": "Loan No", "late": "outcome"}).assign(on="01/02/2024")
    named.to_csv(tmp_path / "a.csv", sep=";", index=False)
    assert scores(X, tmp_path / "a.csv", "id=loan no", y="outcome", separator=";") == expected()
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        OUTCOMES.to_sql("outcomes", connection, index=False)
    assert scores(X, tmp_path / "a.db", query="select * from outcomes") == expected()
    assert scores(X, f"{tmp_path / 'a.db'}#outcomes") == expected()
    assert scores(X.set_index("id"), OUTCOMES.set_index("id")["late"]) == expected()


def test_a_key_may_have_several_columns_and_dates_in_any_spelling(tmp_path):
    rows = ROWS.assign(shop=ROWS.index % 20, on=pd.to_datetime(ROWS.index // 20, unit="D"))
    labels = rows.loc[OUTCOMES.index, ["shop", "on", "late"]]
    labels.to_csv(tmp_path / "a.csv", index=False, date_format="%d.%m.%Y")
    assert scores(rows.drop(columns="late"), tmp_path / "a.csv", ["shop", "on"]) == expected()


def test_each_label_counts_once_and_goes_to_the_first_row(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("secondguess.io.sources.PIECE_SIZE", 20_000)
    pd.concat([X, X[:200].assign(income=1.0)]).to_csv(tmp_path / "rows.csv", index=False)
    extra = pd.DataFrame({"id": [1, 2, None, 1000], "late": ["yes", "no", "no", None]})
    found = scores(tmp_path / "rows.csv", pd.concat([OUTCOMES, OUTCOMES[:50], extra]))
    assert found == pytest.approx(expected())
    assert f"Left out {(OUTCOMES.index < 200).sum()} rows with the key of an earlier" in caplog.text
    assert "2 labels of labels found no row" in caplog.text


def test_labels_that_disagree_are_left_out_or_refused(caplog):
    other = OUTCOMES.assign(late=OUTCOMES["late"].map({"yes": "no", "no": "yes"}))
    assert scores(X, pd.concat([OUTCOMES, other[:3]])) == scores(X, OUTCOMES[3:])
    assert "left out 3 keys whose labels disagree" in caplog.text
    with pytest.raises(sg.DataError, match="100 keys whose labels disagree"):
        scores(X, pd.concat([OUTCOMES, other[:100]]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": OUTCOMES.assign(id="0" + OUTCOMES["id"].astype(str))}, r"'(10\d\d)'.*'0\1'"),
        ({"labels": OUTCOMES.assign(id=-OUTCOMES["id"])}, "No row of X has a label"),
        ({"labels": OUTCOMES[:0]}, "no true value yet"),
        ({"on": "ident"}, "labels has no column 'ident'"),
        ({"on": {"ident": "id"}}, "X has no column 'ident'"),
        ({"y": "lat"}, "Did you mean 'late'"),
        ({"on": None}, "needs the column"),
        ({"labels": None}, "Add --labels"),
        ({"labels": ["yes"] * 400}, "as y"),
    ],
)
def test_a_join_that_cannot_work_says_why(options, message):
    with pytest.raises((sg.DataError, sg.OptionError), match=message):
        sg.evaluate(loan_model(), X, **{"labels": OUTCOMES, "on": "id"} | options)


def test_labelled_rows_that_are_unlike_the_rest_get_a_warning(caplog):
    scores(X, ROWS.loc[loan_model().predict(X) == "no", ["id", "late"]])
    assert "unlike the rest in 'p(yes)'" in caplog.text
    scores(X, ROWS.loc[ROWS["noise"] > 0, ["id", "late"]])
    assert "unlike the rest in 'noise'" in caplog.text
    scores(X, OUTCOMES[OUTCOMES["late"] == "yes"])
    assert "every label is 'yes'" in caplog.text


@pytest.mark.parametrize("versions", [(None, None), (None, "12e345678901"), ("aa", "bb")])
@pytest.mark.parametrize("has_model", [True, False])
def test_a_log_works_as_it_is(versions, has_model, tmp_path):
    log = write_log(
        tmp_path / "log", log_lines(X[:150], versions[0]), log_lines(X[150:], versions[1])
    )
    found = sg.evaluate(loan_model() if has_model else None, log, labels=OUTCOMES, on="id").scores
    truth = log_loss(JOINED["late"], loan_model().predict_proba(JOINED[X.columns]))
    assert found["log_loss"] == pytest.approx(truth, abs=1e-4)
    assert found["accuracy"] == expected()["accuracy"]


def test_rotated_logs_are_one_table_from_the_earliest(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "logs").mkdir()
    oldest = "".join(log_lines(X[:100], "aa", 0)) + '{"served at": "2024-'
    (folder / "served.jsonl.10.gz").write_bytes(gzip.compress(oldest.encode()))
    write_log(folder / "served.jsonl.9", log_lines(X[100:], "aa", 1))
    write_log(folder / "served.jsonl.1", log_lines(X.assign(income=1.0), "aa", 2))
    (folder / "served.jsonl").touch()
    OUTCOMES.to_csv("outcomes.csv", index=False)
    assert scores(folder, OUTCOMES) == pytest.approx(expected())
    flags = ["--labels", "outcomes.csv", "--on", "id", "--format", "json"]
    assert run(["evaluate", "logs/served.jsonl*", *flags]) == 0
    assert f"{expected()['accuracy']:.1%}" in json.loads(capsys.readouterr().out)["finding"]


@pytest.mark.parametrize("has_model", [True, False])
def test_a_correction_learns_from_no_field_of_the_log_and_no_key(has_model, tmp_path, caplog):
    log = write_log(tmp_path / "log", log_lines(X[:100], "aa"), log_lines(X[100:], "bb", 1))
    labels = ROWS[["id"]].assign(late=np.where(ROWS["debt"] > 0, "yes", "no"))
    model = loan_model() if has_model else None
    fix = sg.correct(model, log, labels=labels, on="id", effort="quick", n_jobs=1)
    given = set() if has_model else {"prediction", "p(no)", "p(yes)"}
    assert fix.is_corrected and set(fix.model.schema_.names) - {*X} == given
    assert "id" not in fix.model.schema_.names
    assert ("Only those of the last, bb" in caplog.text) != has_model


def test_an_audit_numbers_rows_as_their_table_does():
    found = sg.audit(loan_model(), X, labels=OUTCOMES, on="id")
    by_hand = sg.audit(loan_model(), ROWS.assign(late=OUTCOMES["late"]))
    assert str(found) == str(by_hand) and found.mislabelled.equals(by_hand.mislabelled)


def test_picked_rows_keep_their_weights_as_labels():
    picked = sg.monitor(loan_model(), X, to_label=100).to_label.assign(late=ROWS["late"])
    labels = picked[["id", "late", "secondguess_weight"]]
    assert scores(X, labels) == pytest.approx(sg.evaluate(loan_model(), picked).scores)
    watched = sg.monitor(loan_model(), X, labels=labels, on="id")
    assert watched.true_scores["accuracy"] == pytest.approx(scores(X, labels)["accuracy"])


def test_a_monitor_needs_only_two_logs_and_their_labels(tmp_path):
    old = loans(600, 6, start=2000).assign(id=np.arange(600))
    may = write_log(tmp_path / "may", log_lines(old.drop(columns="late"), "aa"))
    june = write_log(tmp_path / "june", log_lines(X, "bb", 5))
    labels = pd.concat([OUTCOMES, old[["id", "late"]]])
    watched = sg.monitor(None, june, reference=may, labels=labels, on="id", history=tmp_path / "h")
    assert not watched.alarm and not watched.changed
    assert watched.true_scores["accuracy"] == expected()["accuracy"]
    assert "promised" in str(watched) and watched.history["version"].tolist() == ["bb"]
