"""Every door reads rows by the model's signature, so a row has one prediction however it comes."""

import io
import json
import unicodedata

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import require_onnx

import secondguess as sg
from secondguess.io.datasets import Input
from secondguess.workflows.serve.bodies import Options
from secondguess.workflows.serve.predictor import Predictor

CAFE = "café"
DECOMPOSED = unicodedata.normalize("NFD", CAFE)


def text_table(n_rows=240, seed=0):
    """Each cell as a German spreadsheet spells it, with a target that every column moves."""
    random = np.random.default_rng(seed)
    size, count = random.uniform(1, 9, n_rows).round(2), random.integers(0, 50, n_rows)
    shop = random.choice([CAFE, "bar", "", "NA"], n_rows)
    day = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 800, n_rows), "D")
    share = random.integers(1, 99, n_rows)
    y = 10 * size + count + 30 * (shop == CAFE) - 20 * (shop == "bar") + 3 * day.month + share / 5
    cells = {
        "size": [f"{x}".replace(".", ",") for x in size],
        "count": np.where(
            random.random(n_rows) < 0.2, random.choice(["-999", "NA"], n_rows), count
        ),
        "shop": shop,
        "day": day.strftime("%d/%m/%Y"),
        "share": [f"{x}%" for x in share],
    }
    return pd.DataFrame(cells).astype(object).assign(y=y.round())


def as_csv(frame):
    return io.StringIO(frame.to_csv(sep=";", index=False))


@pytest.fixture(scope="module")
def model():
    return sg.train(as_csv(text_table()), "y", model="linear", missing="-999", n_jobs=1).model


def served(model, rows):
    return [x.output["prediction"] for x in Predictor(model).predict(rows, Options())]


def from_file(data):
    return lambda model, rows: sg.predict(model, io.BytesIO(data(rows)))["prediction"]


DOORS = {
    "CSV": lambda model, rows: sg.predict(model, as_csv(pd.DataFrame(rows)))["prediction"],
    "JSON Lines": from_file(lambda rows: "\n".join(map(json.dumps, rows)).encode()),
    "Parquet": from_file(lambda rows: pd.DataFrame(rows).to_parquet()),
    "frame": lambda model, rows: sg.predict(model, pd.DataFrame(rows))["prediction"],
    "dicts": lambda model, rows: sg.predict(model, rows)["prediction"],
    "own dicts": lambda model, rows: model.predict(rows),
    "own long frame": lambda model, rows: model.predict(pd.DataFrame(rows * 40))[: len(rows)],
    "own categoricals": lambda model, rows: model.predict(
        pd.DataFrame(rows * 40).astype("category")
    )[: len(rows)],
    "own array": lambda model, rows: model.predict(pd.DataFrame(rows).to_numpy()),
    "server": served,
}
TYPED = {"size": 2.5, "count": 7, "shop": "bar", "day": pd.Timestamp("2022-02-01"), "share": 0.12}
TEXT = {"size": "2,5", "count": "7", "shop": "bar", "day": "01/02/2022", "share": "12%"}
SPELLINGS = [
    ("size", "2,125", 2.125),
    ("count", "-999", None),
    ("count", "NA", None),
    ("count", "", None),
    ("shop", "", None),
    ("shop", " ", None),
    ("shop", "?", None),
    ("shop", "NA", None),
    ("shop", "-999", None),
    ("shop", DECOMPOSED, CAFE),
    ("shop", " Bar ", "bar"),
    ("day", "03/04/2022", pd.Timestamp("2022-04-03")),
    ("day", "2022-04-03", pd.Timestamp("2022-04-03")),
    ("day", "", None),
]


@pytest.mark.parametrize("door", DOORS)
def test_text_means_the_same_through_every_door_alone_or_in_a_batch(model, door):
    rows = [TEXT | {name: text} for name, text, _ in SPELLINGS]
    right = model.predict([TYPED | {name: value} for name, _, value in SPELLINGS])
    assert len(set(right.round(6))) >= 6, "The cells must matter."
    np.testing.assert_allclose(DOORS[door](model, rows), right)
    np.testing.assert_allclose([DOORS[door](model, [row])[0] for row in rows], right)


@pytest.mark.parametrize("dtype", ["int64", "float32", "Int64", "object"])
@pytest.mark.parametrize("n_rows", [1, 50])
def test_a_marker_that_is_a_number_is_missing_too(model, dtype, n_rows):
    marked = pd.DataFrame([TYPED | {"count": -999}] * n_rows).astype({"count": dtype})
    right = model.predict(TYPED | {"count": None})
    np.testing.assert_allclose(model.predict(marked), right[0])
    np.testing.assert_allclose(sg.predict(model, marked)["prediction"], right[0])
    assert (marked["count"] == -999).all()


def test_a_number_among_text_is_not_read_again_as_text(model):
    mixed = pd.DataFrame([TYPED | {"size": size} for size in [6.096, "2,5"] * 20])
    right = model.predict(mixed.assign(size=[6.096, 2.5] * 20))
    np.testing.assert_allclose(model.predict(mixed), right)
    np.testing.assert_allclose(sg.predict(model, mixed, keep="shop")["prediction"], right)


def test_onnx_takes_the_markers_and_unicodes_forms(model, tmp_path):
    require_onnx()
    import onnxruntime

    sg.export(model, output=tmp_path / "m.onnx")
    rows = pd.DataFrame(
        [TYPED | {"shop": x} for x in ["?", "NA", "-999", "", DECOMPOSED]]
        + [TYPED | {"count": -999}]
    )
    seconds = (rows["day"] - pd.Timestamp(0)).dt.total_seconds()
    inputs = {
        name: x.to_numpy(object if name == "shop" else float)
        for name, x in rows.assign(day=seconds).items()
    }
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)
    np.testing.assert_allclose(found, model.predict(rows), rtol=1e-6)


@pytest.mark.parametrize("how", ["train", "fit", "parquet"])
def test_the_frame_that_pandas_reads_trains_the_model_of_its_file(how):
    table = text_table().replace({"shop": {"NA": "?"}, "count": {"-999": ""}})
    table.loc[::2, "shop"] = table["shop"][::2].replace(CAFE, DECOMPOSED)
    frame = pd.read_csv(as_csv(table), sep=";")
    if how == "fit":
        read = sg.read_table(as_csv(table))
        of_file, model = (
            sg.LinearRegressor().fit(x.drop(columns="y"), x["y"]) for x in (read, frame)
        )
    else:
        source = frame if how == "train" else io.BytesIO(frame.to_parquet())
        of_file, model = (sg.train(x, "y", model="linear").model for x in (as_csv(table), source))
    assert [x.kind for x in model.schema_] == ["numeric", "numeric", "nominal", "date", "numeric"]
    assert model.schema_[2].values == ("bar", CAFE)
    np.testing.assert_allclose(model.predict([TEXT]), of_file.predict([TYPED]))


def test_text_that_a_user_chose_or_that_cannot_be_read_stays_text(caplog):
    frame = pd.DataFrame({"zip": ["10", "20"] * 5, "day": ["01/02/2024", "03/04/2024"] * 5})
    model = sg.NaiveBayesClassifier().fit(frame, ["2024-01", "2024-02"] * 5)
    assert all(model.schema_.is_nominal) and "day or the month" in caplog.text
    trained = sg.train(frame.assign(y=["2024-01", "2024-02"] * 5), model="nb", date_order="dmy")
    assert trained.model.schema_[1].kind == "date"
    assert trained.model.classes_.tolist() == ["2024-01", "2024-02"]


def test_classes_that_are_the_same_in_unicode_are_one_and_a_blank_is_none():
    y = [DECOMPOSED, CAFE, "bar", ""] * 3
    model = sg.NaiveBayesClassifier().fit(np.arange(12.0)[:, None], y)
    assert model.classes_.tolist() == ["bar", DECOMPOSED]
    assert model.class_totals_.tolist() == [3, 6]


def test_a_frozen_member_gets_the_cells_that_it_was_trained_on():
    X = pd.DataFrame({"job": [" a", "a", "?", "", "1/2/2024"] * 20})
    y = [0, 1, 0, 1, 0] * 20
    theirs = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, y)
    ours = sg.VotingClassifier([("theirs", FrozenEstimator(theirs))]).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_the_signature_is_saved_and_extended_without_what_was_left_out(tmp_path):
    table = text_table().assign(leak=1.0, w=2.0, opened=lambda x: x["day"])
    options = {"drop": ["leak", "opened"], "sample_weight": "w", "time": "opened"}
    sg.train(as_csv(table), "y", model="linear", output=tmp_path / "m.sg", **options)
    signature = sg.load(tmp_path / "m.sg")._signature
    assert (set(signature.left_out), signature.weight_column) == ({"leak", "opened"}, "w")
    new = table[:3].assign(day="01/02/2024", opened="03/04/2024", fee=["1,5", "2", "3"])
    data = Input(as_csv(new), None, {}).read_like(signature, others=True)
    assert list(data.X) == [*TEXT, "fee"] and data.weights.tolist() == [2, 2, 2]
    assert data.signature.conventions.decimal_marks["fee"] == ","
    assert data.signature.conventions.date_orders == signature.conventions.date_orders
    assert data.frame["opened"][0] == pd.Timestamp("2024-04-03")


def read_with_options(tmp_path):
    lines = [f"{n if n % 9 else -999},5;{n % 28 + 1}/02/2024;{n}" for n in range(60)]
    text = "\n".join(["size;day;y", *lines]).replace("-999,5", "-999")
    (path := tmp_path / "t.csv").write_text(text)
    frame = sg.read_table(path, missing="-999", decimal=",", date_order="dmy")
    return frame.drop(columns="y"), frame["y"]


def test_a_frame_from_read_table_brings_the_options_that_it_was_read_with(tmp_path):
    model = sg.LinearRegressor().fit(*read_with_options(tmp_path))
    day = pd.Timestamp("2024-02-03")
    typed = [{"size": np.nan, "day": day}, {"size": 2.125, "day": day}]
    for spelled, row in zip([-999, "2,125"], typed, strict=True):
        assert model.predict({"size": spelled, "day": "03/02/2024"}) == model.predict(row)


def test_a_marker_that_the_user_has_filled_in_since_is_a_value(tmp_path):
    X, y = read_with_options(tmp_path)
    model = sg.LinearRegressor().fit(X[["size"]].fillna(-999), y)
    assert model.predict({"size": -999}) == pytest.approx(model.predict({"size": -999.001}), 1e-4)
    assert model.predict({"size": -999}) != pytest.approx(model.predict({"size": None}), 1e-4)


def test_fit_file_remembers_how_the_file_was_spelled(tmp_path):
    text_table().assign(y=lambda x: x["y"] > 100).to_csv(
        path := tmp_path / "t.csv", sep=";", index=False
    )
    model = sg.NaiveBayesClassifier().fit_file(path, "y", missing="-999")
    found = model.predict_proba(TEXT | {"count": -999})
    np.testing.assert_allclose(found, model.predict_proba(TYPED | {"count": None}))


@pytest.fixture(scope="module")
def with_units():
    random = np.random.default_rng(0)
    engine, fans, minutes, price = random.integers(1, 900, (4, 200))
    cells = {
        "engine": [f"{x} CC" for x in engine],
        "fans": [f"{x}k" for x in fans],
        "trip": [f"{x // 60}h {x % 60}m" for x in minutes],
        "price": [f"${x}" for x in price],
        "y": engine + 2 * fans + 3 * minutes + price + 0.5,
    }
    return sg.train(as_csv(pd.DataFrame(cells)), "y", model="linear", n_jobs=1).model


@pytest.mark.parametrize("door", DOORS)
def test_units_are_those_of_training_through_every_door(with_units, door):
    row = {"engine": "500cc", "fans": "0.3M", "trip": "45m", "price": "$10"}
    assert DOORS[door](with_units, [row])[0] == pytest.approx(500 + 600 + 135 + 10, rel=0.01)
    for other in ({"engine": "2 L"}, {"fans": "3 kg"}, {"price": "€10"}):
        with pytest.raises(Exception, match=next(iter(other.values()))):
            DOORS[door](with_units, [row | other])


def calls(zones, start="2024-01-01", days=300, seed=0):
    """Times as text, and whether each is in its own place's office hours."""
    random = np.random.default_rng(seed)
    utc = pd.Timestamp(start, tz="UTC") + pd.to_timedelta(random.integers(0, days * 24, 400), "h")
    local = [x.tz_convert(zone) for x, zone in zip(utc, random.choice(zones, 400), strict=True)]
    return pd.DataFrame({"at": list(map(str, local)), "y": [9 <= x.hour < 17 for x in local]})


NEW_YORK = ["America/New_York"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (calls(NEW_YORK), calls(NEW_YORK, "2025-01-01")),
        (calls(NEW_YORK, "2024-05-01", 100), calls(NEW_YORK, "2024-10-01", 100)),
        (calls([*NEW_YORK, "Asia/Tokyo"]), calls(["Asia/Dubai", "UTC"], seed=1)),
    ],
    ids=["one place", "another season", "many places"],
)
@pytest.mark.parametrize("through", [as_csv, lambda x: x, lambda x: sg.read_table(as_csv(x))])
def test_hours_are_local_through_every_door(old, new, through):
    model = sg.train(through(old), "y", model="c45", n_jobs=1).model
    rows, right = new[["at"]][:12].to_dict("records"), new["y"][:12].tolist()
    for door in DOORS.values():
        assert list(door(model, rows)) == right
    assert [model.predict({"at": pd.Timestamp(x["at"])})[0] for x in rows] == right
    assert model.score(sg.read_table(as_csv(new), like=model), new["y"]) == 1
    assert model.score(sg.read_table(as_csv(new)), new["y"]) == 1


def test_times_in_utc_are_moved_to_the_zone_of_training_in_onnx_too():
    require_onnx()
    from onnx_support import exported

    model = sg.train(as_csv(calls(NEW_YORK)), "y", model="c45", n_jobs=1).model
    new = calls(NEW_YORK, "2031-01-01", seed=1)
    utc = pd.to_datetime(new["at"], utc=True)
    assert model.score(utc.dt.strftime("%FT%TZ").to_frame(), new["y"]) == 1
    seconds = np.array([x.timestamp() for x in utc])
    chances = exported(model).run(["probabilities"], {"at": seconds})[0]
    assert chances.argmax(axis=1).tolist() == new["y"].tolist()


def marked_target():
    """The numbers, and the rows with those spelled as 2,125. The first ten have a marker."""
    x = np.arange(60) / 8 + 1
    y = np.where(np.arange(60) < 10, -999, 2 * x)
    spelled = [[f"{cell:.3f}".replace(".", ",") for cell in column] for column in (x, y)]
    return x, pd.DataFrame(dict(zip("xy", spelled, strict=True)))


@pytest.mark.parametrize("is_apart", [False, True])
def test_a_frames_target_has_the_tables_markers_and_decimal_commas(is_apart):
    x, rows = marked_target()
    given = (rows[["x"]], rows["y"]) if is_apart else (rows, "y")
    model = sg.train(*given, model="linear", missing="-999", decimal=",", n_jobs=1).model
    assert model.predict(pd.DataFrame({"x": x})) == pytest.approx(2 * x, abs=0.2)


def test_true_values_apart_from_their_rows_are_read_as_in_training():
    x, rows = marked_target()
    file = io.StringIO(rows.to_csv(sep=";", index=False))
    model = sg.train(file, "y", model="linear", missing="-999", decimal=",", n_jobs=1).model
    for y in (rows["y"], np.where(np.arange(60) < 10, -999, 2 * x)):
        assert sg.evaluate(model, rows[["x"]], y).scores["rmse"] < 0.2
        assert model.score(rows[["x"]], y) > 0.99


def test_a_class_apart_from_the_table_is_not_taken_for_its_marker():
    X, y = pd.DataFrame({"x": np.arange(60) % 7 - 1}), np.arange(60) % 3 - 1
    model = sg.train(X, y, model="nb", missing="-1", n_jobs=1).model
    assert model.classes_.tolist() == [-1, 0, 1]
    assert sg.evaluate(model, X, y).scores["accuracy"] == pytest.approx(
        (model.predict(X) == y).mean()
    )


def test_an_iso_date_in_one_row_needs_no_converter(model, monkeypatch):
    right = model.predict(TYPED)
    monkeypatch.setattr("secondguess.io.typed_cells.ColumnConverter", None)
    assert model.predict(TYPED | {"day": "2022-02-01"}) == right
    with pytest.raises(TypeError):
        model.predict(TYPED | {"day": "01/02/2022"})
