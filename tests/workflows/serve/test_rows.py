"""From a request's bytes to its answers, without a socket."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from storage.write_fixtures import FIXTURES, load_fixture, read_rows
from support import mixed_table, priced_table

import secondguess as sg
from secondguess.core.model import TableModel
from secondguess.io.datasets import Input
from secondguess.workflows.serve.bodies import as_json, read_request
from secondguess.workflows.serve.limits import Limits, Refusal
from secondguess.workflows.serve.log import Log
from secondguess.workflows.serve.openapi import openapi_schema
from secondguess.workflows.serve.predictor import Predictor

LIMITS = Limits(10**6, 500)
ROW = {"size (m²)": 9.5, "colour": "red", "member": True, "zone": 2, "day": "2024-03-04"}


def answered(predictor, body, **query):
    text = body if isinstance(body, str) else json.dumps(body)
    request = read_request(text.encode(), [(k, str(x)) for k, x in query.items()], LIMITS)
    return request, predictor.predict(request.rows, request.options)


def ask(predictor, body, **query):
    request, rows = answered(predictor, body, **query)
    return json.loads(as_json(request.reply([row.output for row in rows])))


def records(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))


def predicted(model, X, **options):
    answers = sg.predict(model, X, **options).astype(object)
    return answers.where(answers.notna(), None).to_dict("records")


def cell_schemas(predictor):
    return openapi_schema(predictor, LIMITS)["components"]["schemas"]["Row"]["properties"]


@pytest.fixture(scope="module")
def table():
    X, y = mixed_table(240)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(240), "D")
    X = X.rename(columns={"size": "size (m²)"}).drop(columns=["grade", "noise"]).round(2)
    ids = [f"c{number}" for number in range(240)]
    return X.assign(zone=np.arange(240) % 4, day=days, id=ids, kind=y.astype(str))


@pytest.fixture(scope="module")
def predictor(table):
    """Trained on a file with the day first, whole numbers for categories and a marker."""
    file = io.BytesIO(table.to_csv(index=False, date_format="%d/%m/%Y").encode())
    return Predictor(sg.train(file, "kind", model="logistic", nominal="zone", missing="-9").model)


def test_every_option_gives_what_predict_gives(predictor, table):
    options = {"probabilities": True, "reasons": 4, "coverage": 0.9, "abstain": 0.1, "keep": "id"}
    rows, expected = records(table[:40]), predicted(predictor.model, table[:40], **options)
    assert ask(predictor, rows, **options) == expected
    assert ask(predictor, {"rows": rows, **options}) == {"rows": expected}
    assert [ask(predictor, row, **options) for row in rows[:5]] == expected[:5]
    assert ask(predictor, []) == []


@pytest.mark.parametrize("objective", [{"costs": (9, 1)}, {"threshold": 0.05}])
def test_answers_follow_the_costs_or_the_threshold(table, objective):
    rows = table.assign(kind=table["kind"] == "large")
    model = sg.train(rows, "kind", model="nb", **objective).model
    found = ask(Predictor(model), records(rows))
    assert found == predicted(model, rows)
    assert min(answer["confidence"] for answer in found) < 0.5


def test_a_regressor_gives_intervals_and_reasons():
    X, y = priced_table(200)
    predictor = Predictor(sg.train(X, y, model="linear").model)
    rows, options = records(X := X[:9].round(3)), {"coverage": 0.8, "reasons": 2}
    assert ask(predictor, rows, **options) == predicted(predictor.model, X, **options)
    with pytest.raises(sg.OptionError, match="probabilities is for classes"):
        ask(predictor, rows, probabilities=True)


def test_a_refusal_by_the_model_itself_is_given_its_row():
    X = pd.DataFrame({"a": np.arange(20.0), "b": np.arange(20.0) % 3})
    model = sg.LinearRegressor().fit(X, X["a"] * 1e295)
    with pytest.raises(Refusal, match="too large") as refused:
        ask(Predictor(model), [*records(X[:6]), {"a": 1e300, "b": 1}, *records(X[:2])])
    assert (refused.value.row, refused.value.column) == (6, "a")


def test_times_in_a_zone_need_one_and_the_schemas_example_has_it(table):
    X = table[["size (m²)"]].assign(day=table["day"].dt.tz_localize("Asia/Tokyo"))
    predictor, rows = Predictor(sg.NaiveBayesClassifier().fit(X, table["kind"])), records(X[:9])
    assert ask(predictor, rows) == predicted(predictor.model, X[:9])
    (example,) = cell_schemas(predictor)["day"]["examples"]
    assert ask(predictor, rows[0] | {"day": example})
    for text in ["2024-01-01 09:00", "2024-01-01"]:
        rows[6]["day"] = text
        with pytest.raises(Refusal, match=r"no time zone.*Add its offset") as refused:
            ask(predictor, rows)
        assert (refused.value.row, refused.value.column) == (6, "day")


def test_a_frames_durations_are_read_as_pandas_writes_them(predictor):
    X = pd.DataFrame({"took": pd.to_timedelta(np.arange(-3, 27) * 5000, "s")})
    timed = Predictor(sg.LinearRegressor().fit(X, np.arange(30.0)))
    rows = [*records(X), *({"took": str(x)} for x in X["took"])]
    assert ask(timed, rows) == predicted(timed.model, X) * 2
    assert ask(timed, [{"took": "1:00:00"}, {"took": "1000"}, {"took": "NA"}]) == ask(
        timed, [{"took": 3600}, {"took": 1000}, {"took": None}]
    )
    for server, row in [(timed, {"took": "1,000"}), (predictor, ROW | {"size (m²)": "1:00:00"})]:
        with pytest.raises(Refusal, match=r"not a (duration|number)"):
            ask(server, row)


def test_a_reference_serves_a_model_that_keeps_no_rows(table):
    X, y = table.drop(columns=["kind", "id"]), table["kind"]
    model = sg.NaiveBayesClassifier().fit(X[:140], y[:140])
    model.profile_ = None
    with pytest.raises(sg.OptionError, match="--reference"):
        ask(Predictor(model), ROW, reasons=1)
    predictor = Predictor(model, Input(table[140:], None, {}))
    options = {"reasons": 1, "coverage": 0.8}
    expected = predicted(model, X[:9], reference=table[140:], **options)
    assert ask(predictor, records(X[:9]), **options) == expected


def test_every_kind_of_saved_model_is_served():
    n_served = 0
    for path in FIXTURES.glob("*/*.sg"):
        model, recorded = load_fixture(path)
        if isinstance(model, TableModel):
            predictor, X = Predictor(model), read_rows(recorded["rows"])
            frame = X if model.schema_.named else pd.DataFrame(X).set_axis(predictor.names, axis=1)
            assert ask(predictor, records(frame)) == predicted(model, X), path.name
            assert openapi_schema(predictor, LIMITS)["components"]["schemas"]["Row"]["required"]
            huge = {x.name: -1.7e308 for x in model._signature.schema if x.kind == "numeric"}
            try:  # An answer that is not finite could not be written.
                ask(predictor, records(frame)[0] | huge)
            except Refusal as refusal:
                assert refusal.column in huge, path.name
            n_served += 1
    assert n_served > 40


@pytest.mark.parametrize(
    ("column", "plain", "spellings"),
    [
        ("size (m²)", 1200, ["1200", " 1,200.0 ", "1.2e3", "$1,200", 1200.0]),
        ("size (m²)", None, ["", "NA", "?", float("nan"), -9, "-9.0"]),
        ("size (m²)", 1, [True, "true"]),
        ("size (m²)", 1e30, [10**30]),
        ("colour", "blue", ["BLUE", " blue "]),
        ("colour", None, ["", "?", "mauve", 7]),
        ("member", False, ["false", "FALSE", 0, "no"]),
        ("zone", 3, ["3", 3.0]),
        ("day", "2024-02-01", ["01/02/2024", "1 Feb 2024", "2024-02-01T01:00:00+01:00"]),
    ],
)
def test_spellings_of_a_value_get_one_answer(predictor, column, plain, spellings):
    (expected,) = predicted(predictor.model, [ROW | {column: plain}], probabilities=True)
    assert expected != ask(predictor, ROW, probabilities=True)
    rows = [ROW | {column: spelling} for spelling in spellings]
    assert ask(predictor, rows, probabilities=True) == [expected] * len(rows)


@pytest.mark.parametrize(
    ("column", "doubtful", "telling"),
    [("size (m²)", "1,234", "1,5"), ("day", "01/02/2024", "12/31/2024")],
)
def test_no_cell_settles_how_another_is_read(predictor, column, doubtful, telling):
    rows = [ROW | {column: doubtful}, ROW | {column: telling}]
    together = [row.cells for row in answered(predictor, rows)[1]]
    assert together == [answered(predictor, row)[1][0].cells for row in rows]


def test_what_training_leaves_in_doubt_is_refused(table):
    text = table.to_csv(index=False, sep=";", decimal=",")
    predictor = Predictor(sg.train(io.BytesIO(text.encode()), "kind", model="nb").model)
    assert ask(predictor, ROW | {"size (m²)": "9,5"}) == ask(predictor, ROW)
    assert ask(predictor, ROW | {"size (m²)": "1,234"}) == ask(
        predictor, ROW | {"size (m²)": 1.234}
    )
    for cells, problem in [({"size (m²)": "1.234"}, "decimals"), ({"day": "01/02/2024"}, "first")]:
        with pytest.raises(Refusal, match=problem):
            ask(predictor, [ROW | {"day": "31/12/2024", "size (m²)": "2,5"}, ROW | cells])


@pytest.mark.parametrize(
    ("column", "text", "problem"),
    [
        ("size (m²)", '"big"', "not a number"),
        ("size (m²)", '"inf"', "infinite"),
        ("size (m²)", "-Infinity", "infinite"),
        ("size (m²)", "1e999", "infinite"),
        ("size (m²)", "9" * 5000, "infinite"),
        ("size (m²)", "[1]", "a list"),
        ("colour", '{"a": 1}', "an object"),
        ("colour", r'"\ud83d"', "surrogate"),
        ("colour", '"red", "colour": "blue"', "twice"),
        ("day", '"2024-02-30"', "not a date"),
        ("day", '"0000-01-01"', "years 1 to 9999"),
        ("day", "true", "not a date"),
        ("note", "[" * 40 + "]" * 40, "nested more than 32"),
        ("note", '{"a": 1, "a": 2}', "twice"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_cell_is_named_with_its_row(predictor, column, text, problem):
    body = json.dumps([ROW, ROW | {column: "HERE"}, ROW]).replace('"HERE"', text)
    with pytest.raises(Refusal, match=problem) as refused:
        ask(predictor, body)
    content = refused.value.content()
    assert (refused.value.status, content["row"], content["column"]) == (422, 2, column)
    assert content["detail"].startswith(f"Row 2: column {column!r}")


def test_an_absent_key_is_missing_only_if_allowed_and_not_misspelled(predictor):
    lenient, lacking = Predictor(predictor.model, allow_absent=True), dict(ROW)
    colour = lacking.pop("colour")
    assert ask(predictor, lacking | {"Colour": colour, "other": [1]}) == ask(predictor, ROW)
    assert ask(lenient, lacking | {"colour code": 1}) == ask(predictor, ROW | {"colour": None})
    with pytest.raises(Refusal, match="lacks 'colour'"):
        ask(predictor, lacking)
    with pytest.raises(Refusal, match="'colour' is absent, but there is 'color'"):
        ask(lenient, lacking | {"color": colour})


@pytest.mark.parametrize("body", [{"instances": [ROW]}, {"data": ROW}, {"rows": ROW}])
@pytest.mark.parametrize("allow_absent", [False, True])
def test_rows_inside_another_key_are_told_the_forms(predictor, body, allow_absent):
    with pytest.raises(Refusal, match=r"lacks .* Send a row as an object"):
        ask(Predictor(predictor.model, allow_absent=allow_absent), body)


def test_inner_objects_and_durations_are_read_as_in_training(tmp_path):
    rows = [
        {"car": {"doors": n % 5}, "rows": n % 3, "took": f"{n}:30:00", "y": "ab"[n % 5 > 2]}
        for n in range(40)
    ]
    rows[3]["car"] = None
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    predictor = Predictor(sg.train(file, "y", model="logistic").model)
    assert [ask(predictor, row) for row in rows] == predicted(predictor.model, file)
    write_log(tmp_path / "log", predictor, rows)
    assert predicted(predictor.model, tmp_path / "log") == ask(predictor, rows)


def test_the_schema_has_the_columns_and_the_fields_of_a_prediction(predictor):
    schemas = openapi_schema(predictor, LIMITS)["components"]["schemas"]
    assert schemas["Row"]["required"] == list(ROW)
    assert schemas["Row"]["properties"]["colour"]["examples"] == ["blue", "green", "red"]
    assert schemas["Row"]["properties"]["size (m²)"] == {"type": ["number", "null"]}
    answer = ask(predictor, ROW, probabilities=True, coverage=0.9, abstain=0.1)
    assert list(schemas["Prediction"]["properties"]) == list(answer)


def test_the_schema_does_not_list_a_column_of_names(table):
    model = sg.NaiveBayesClassifier().fit(table[["id"]], table["kind"])
    assert cell_schemas(Predictor(model)) == {"id": {"type": ["string", "null"]}}


@pytest.mark.parametrize("how", ["trained", "no profile", "in a vote", "corrected", "bare"])
def test_the_schema_lists_no_free_text_identifier_or_rare_value(how, quick_retraining):
    at = np.arange(120)
    X = pd.DataFrame(
        {
            "doctor": [f"Secret{x}" if x % 3 == 0 else f"clinic{x % 4}" for x in at],
            "note": [f"Secret {x} rang about her bill" if x < 15 else None for x in at],
            "case": [f"Secret-{x}" if x < 90 else None for x in at],
            "size": np.sin(at),
        }
    )
    y = X["size"] > 0
    model = sg.train(X, y, model="logistic").model
    if how == "no profile":
        model.profile_ = None
    elif how == "in a vote":
        model = sg.VotingClassifier([clone(model), sg.NaiveBayesClassifier()]).fit(X, y)
    elif how == "corrected":
        model = sg.correct(model, X.assign(size=X["size"] - 0.4), y, effort="quick").model
    elif how == "bare":
        model = sg.NaiveBayesClassifier().fit(X, y)
    schemas = cell_schemas(Predictor(model))
    assert "Secret" not in json.dumps(schemas)
    if how != "bare":
        assert sorted(schemas["doctor"]["examples"]) == [f"clinic{x}" for x in range(4)]


def write_log(path, predictor, rows, **query):
    log = Log(path)
    log.write(predictor, answered(predictor, rows, **query)[1])
    log.close()


def test_a_log_of_any_spellings_reads_as_its_rows_were_answered(predictor, table, tmp_path):
    odd = [
        {"day": "12/31/2024", "size (m²)": "1,5", "kind": {"not": "a class"}},
        {"day": "01/02/2024", "size (m²)": "1,234", "id": [1], "served at": "x\u2028\n"},
        {"day": "2024-02-01T01:00+01:00", "colour": "mauve", "prediction": "ours"},
    ]
    rows, path = [*records(table), *(ROW | cells for cells in odd)], tmp_path / "served.log"
    write_log(path, predictor, rows)
    assert predicted(predictor.model, path) == ask(predictor, rows)
    logged = sg.read_table(path, like=predictor.model)
    assert logged["prediction"].tolist() == [x["prediction"] for x in ask(predictor, rows)]
    assert logged["id"][0] == "c0"
    assert json.loads(logged["other keys"].iloc[-1]) == {"prediction": "ours"}


def test_the_logs_own_fields_give_way_to_the_tables(table, tmp_path):
    names = {"size (m²)": "Served At", "colour": "confidence", "kind": "prediction"}
    rows = table.rename(columns=names)
    predictor = Predictor(sg.train(rows, "prediction", model="nb").model)
    for _ in range(2):
        write_log(path := tmp_path / "log.jsonl", predictor, records(rows))
    first = json.loads(path.read_text().splitlines()[0])
    assert {"new served at", "new confidence", "new prediction"} < set(first)
    assert first["confidence"] == rows["confidence"][0]
    assert not sg.monitor(predictor.model, path).alarm


@pytest.mark.parametrize(
    ("model", "target", "options"),
    [
        ("nb", "kind", {"probabilities": True, "abstain": 0.2}),
        ("linear", "size (m²)", {"reasons": 1}),
    ],
)
def test_a_model_corrected_on_its_labelled_log_serves_the_same_requests(
    table, tmp_path, model, target, options
):
    table = table.dropna(subset=target).rename(columns={"zone": "low"})
    old, later = Predictor(sg.train(table[:140], target, model=model).model), table[140:200]
    rows = [row | {"trace": n % 3} for n, row in enumerate(records(later.drop(columns=target)))]
    for start in range(0, 60, 10):
        write_log(tmp_path / "old", old, rows[start : start + 10], coverage=0.8, **options)
    labelled = sg.read_table(tmp_path / "old").assign(**{target: later[target].to_numpy()})
    labelled["served at"] = pd.date_range("2025-01-01", periods=60)
    labelled.to_csv(file := tmp_path / "labelled.csv", index=False)
    new = Predictor(sg.correct(old.model, file, time="served at", effort="quick").model)
    assert new.names == old.names
    write_log(tmp_path / "new", new, rows, coverage=0.8, **options)
    assert set(sg.read_table(tmp_path / "new")) == set(labelled) - {target}


def test_the_log_of_a_model_without_names_is_monitored(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 2))
    predictor = Predictor(sg.train(X, X[:, 0] > 0, model="logistic").model)
    write_log(tmp_path / "log", predictor, [{"x0": a + 3, "x1": b} for a, b in X.tolist()])
    assert sg.monitor(predictor.model, tmp_path / "log").changed == ["x0"]


@pytest.mark.parametrize(("n_cut", "n_left"), [(1, 3), (20, 2), (None, 2)])
def test_a_line_that_was_cut_short_is_left_out(predictor, tmp_path, n_cut, n_left):
    write_log(path := tmp_path / "log.jsonl", predictor, [ROW] * 3)
    text = path.read_text()
    path.write_text(text[: -n_cut if n_cut else text.rindex("\n{") + 2])
    assert len(sg.read_table(path)) == n_left
    write_log(path, predictor, [ROW])
    assert len([json.loads(line) for line in path.read_text().splitlines()]) == n_left + 1


def test_another_file_is_no_log_and_may_not_be_cut_short(predictor, tmp_path):
    (path := tmp_path / "rows.jsonl").write_text(text := '{"a": 1}\n{"a": 2}\n{"a"')
    with pytest.raises(sg.OptionError, match="no log"):
        Log(path)
    assert path.read_text() == text
    with pytest.raises(sg.DataError, match="line 3"):
        sg.read_table(path)
