"""Rows, texts, identifiers and rare values are planted in a table, and looked for in all output."""

import json
import pickle
import zipfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from support import COLUMN_LIST, require_onnx

import secondguess as sg
from secondguess.cli.main import run
from secondguess.workflows.serve.limits import Limits
from secondguess.workflows.serve.openapi import openapi_schema
from secondguess.workflows.serve.predictor import Predictor

NUMBERS = list("abcdefg")
OLD_FILES = Path(__file__).with_name("files_with_rows")  # Written by 0.2.0.
FOREST = "forest(n_estimators=5)"


def planted(n_rows, seed=0, numeric=False, sign=1):
    """All that is private is spelled with "secret", and every number is its row's own."""
    random, rows = np.random.default_rng(seed), np.arange(n_rows)
    X = pd.DataFrame(random.uniform(-1, 1, (n_rows, len(NUMBERS))), columns=NUMBERS)
    names = ["".join(x) for x in random.choice(list("bcdfghjklm"), (n_rows, 9))]
    topic = random.choice(["bill", "fault"], n_rows)
    X["id"] = [f"secret-{seed}-{row}" for row in rows]
    X["note"] = [f"secret{x} rang about the {y} again" for x, y in zip(names, topic, strict=True)]
    X["doctor"] = np.where(rows % 5 == 0, [f"Secret{x}" for x in names], "clinic" + topic)
    X["form"] = "the same secret text in every row"
    score = sign * 2 * X["a"] + (topic == "bill") + random.normal(0, 0.3, n_rows)
    return X.assign(y=score if numeric else np.where(score > 0.5, "yes", "no"))


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def arrays_of(path):
    with zipfile.ZipFile(path) as archive:
        objects, data = json.loads(archive.read("objects.json")), archive.read("arrays.bin")
    for _, dtype, shape, order, offset in (x for x in objects if x[0] == "array"):
        flat = np.frombuffer(data, dtype, int(np.prod(shape)), offset)
        yield flat.reshape(shape, order=order)


def leaks(path, *tables):
    """The kinds of private thing that a model file holds."""
    table, found = pd.concat(tables), set()
    if b"secret" in contents(path).lower():
        found.add("text")
    real, own = KDTree(table[NUMBERS]), table.select_dtypes(float).to_numpy().ravel()
    for array in (x for x in arrays_of(path) if x.dtype.kind == "f"):
        if np.isin(own, array).any():
            found.add("numbers")
        for rows in (array, array.T) if array.ndim == 2 else ():
            if len(rows) >= 15 and rows.shape[1] >= len(NUMBERS):
                rows = np.nan_to_num(rows[:, : len(NUMBERS)])
                rescaled = 2 * (rows - rows.min(axis=0)) / np.ptp(rows, axis=0).clip(1e-9) - 1
                if real.query(np.vstack([rows, rescaled]), p=np.inf)[0].min() < 0.04:
                    found.add("rows")
    return found


@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.parametrize("n_rows", [20, 300, 1500])
def test_fit_and_train_save_nothing_of_a_row(n_rows, numeric, tmp_path, monkeypatch):
    monkeypatch.setattr("secondguess.core.estimators.profile.MAX_ROWS", 1000)
    table, path = planted(n_rows, numeric=numeric), tmp_path / "model.sg"
    text = "linear" if numeric else "nb"
    sg.train(table, "y", model=text, output=path, n_jobs=1)
    assert not leaks(path, table)
    # A learner with no preparer keeps a value that every row has, as one of its categories.
    X = table.drop(columns=["y", "form"])
    bare = sg.make_model(text, regression=numeric).fit(X, table["y"])
    assert b"secret" not in pickle.dumps(bare).lower()
    sg.save(bare, path)
    assert not leaks(path, table)


@pytest.mark.parametrize(
    "text", ["auto(effort=quick)", "bagging(auto(members=[nb()]), n_estimators=2)"]
)
def test_a_model_that_prepares_for_itself_saves_nothing_of_a_row(text, tmp_path):
    table = planted(200).drop(columns="form")
    model = sg.make_model(text).fit(table.drop(columns="y"), table["y"])
    sg.save(model, path := tmp_path / "model.sg")
    assert not leaks(path, table)
    later = planted(200, 1)
    assert model.score(later, later["y"]) > 0.8


def test_a_learner_with_no_preparer_keeps_thin_categories_but_not_entities():
    codes = np.random.default_rng(0).integers(150, size=600)
    X = pd.DataFrame({"part": [f"p{x}" for x in codes], "patient id": [f"i{x}" for x in codes]})
    part, patient = sg.NaiveBayesClassifier().fit(X, codes % 2).schema_
    assert set(part.values) == set(X["part"])
    assert set(patient.values) == {x for x, n in X["patient id"].value_counts().items() if n >= 10}


@pytest.mark.parametrize("groups", ["id", None])
def test_a_person_with_many_rows_is_not_given_away_by_their_being_common(groups, tmp_path):
    people, path = planted(100)[[*NUMBERS, "id", "y"]], tmp_path / "model.sg"
    visits = people.loc[people.index.repeat(8)].assign(visit=np.tile(np.arange(8), 100))
    sg.train(visits, "y", model="nb", groups=groups, output=path, n_jobs=1)
    assert not leaks(path, people)


def test_the_search_finds_the_rows_that_were_asked_for(tmp_path):
    table, path = planted(300), tmp_path / "model.sg"
    table.to_csv(file := tmp_path / "rows.csv", index=False)
    table = pd.read_csv(file, float_precision="round_trip")
    assert run(["train", str(file), "--model", "nb", "--profile", "rows", "-o", str(path)]) == 0
    assert leaks(path, table) == {"text", "numbers", "rows"}
    sg.save(sg.load(path), path)
    assert leaks(path, table) == {"text", "numbers", "rows"}
    sg.save(sg.load(path), path, profile=True)
    assert not leaks(path, table)
    with pytest.raises(sg.OptionError, match="none to keep"):
        sg.save(sg.load(path), path, profile="rows")


@pytest.mark.parametrize("prepare", [False, True])
def test_tune_saves_nothing_of_a_row(prepare, tmp_path):
    table = planted(200).drop(columns="form")
    for profile, expected in [(True, False), ("rows", True)]:
        options = {"options": {"alpha": [1, 2]}, "cv": 2, "nested": False}
        tuned = sg.tune("nb", table, "y", prepare=prepare, profile=profile, **options)
        sg.save(tuned.best_model, path := tmp_path / "model.sg")
        assert bool(leaks(path, table)) == expected


@pytest.mark.parametrize(("n_rows", "numeric"), [(25, False), (300, False), (300, True)])
def test_a_correction_saves_neither_its_rows_nor_the_old_models(n_rows, numeric, tmp_path):
    old, new = planted(300, 0, numeric), planted(n_rows, 1, numeric, sign=-1)
    text, path = "linear" if numeric else "nb", tmp_path / "model.sg"
    model = sg.train(old, "y", model=text, profile="rows", n_jobs=1).model
    fix = sg.correct(model, new, effort="quick" if numeric else "normal", output=path, n_jobs=1)
    assert not leaks(path, old, new)
    assert model.profile_.origin == "real"
    np.testing.assert_array_equal(sg.load(path).predict(new), fix.model.predict(new))
    sg.correct(model, new, effort="quick", output=path, profile="rows", n_jobs=1)
    assert "rows" in leaks(path, new)
    assert "rows" not in leaks(path, old)


def test_an_outside_model_still_gets_the_cells_that_its_correction_does_not_keep(tmp_path):
    old, new, later = planted(300), planted(300, 1, sign=-1), planted(300, 2, sign=-1)
    words = CountVectorizer(vocabulary=["bill", "fault"])
    codes = OneHotEncoder(handle_unknown="ignore", categories=[["clinicbill", "clinicfault"]])
    columns = make_column_transformer(
        (words, "note"), (codes, ["doctor"]), ("passthrough", NUMBERS)
    )
    outside = make_pipeline(columns, LogisticRegression()).fit(old.drop(columns="y"), old["y"])
    sg.correct(outside, new, "y", effort="quick", output=(path := tmp_path / "model.sg"))
    assert not leaks(path, new)
    model = sg.load(path, trusted=COLUMN_LIST)
    given = model.old.model.layout.restore(model.old._own_table(model._encode(later)))
    pd.testing.assert_frame_equal(given, later[list(given)])
    assert not sg.monitor(model, later).alarm
    assert len(sg.predict(model, later[:2], reasons=2)) == 2


def test_an_audit_names_no_rare_value(tmp_path):
    old, new = planted(600), planted(1500, 1)
    # Three doctors of nine rows each are wrong throughout, and so is a range of a number.
    new.loc[:26, "doctor"] = np.repeat(["Secret A", "Secret B", "Secret C"], 9)
    is_wrong = (new.index < 27) | (new["b"] > 0.8)
    new.loc[is_wrong, "y"] = new["y"].map({"yes": "no", "no": "yes"})
    model = sg.train(old, "y", model="logistic", n_jobs=1).model
    found = sg.audit(model, new, save_segments=(segments := tmp_path / "segments.json"))
    assert '"b"' in segments.read_text()
    assert "secret" not in segments.read_text().lower()
    sg.save(found.corrected_model, path := tmp_path / "model.sg")
    assert not leaks(path, old, new)


@pytest.fixture(scope="module")
def corrected():
    old, new = (planted(n, n, sign=x).drop(columns="note") for n, x in [(300, 1), (60, -1)])
    model = sg.train(old, "y", model=FOREST, n_jobs=1).model
    return sg.correct(model, new, effort="quick", n_jobs=1).model, pd.concat([old, new])


def test_an_export_holds_nothing_of_a_row(corrected, tmp_path):
    require_onnx()
    model, table = corrected
    sg.export(model, path := tmp_path / "model.onnx")
    assert b"clinicbill" in path.read_bytes()
    assert b"secret" not in path.read_bytes().lower()
    assert not any(x.tobytes() in path.read_bytes() for x in table[NUMBERS].to_numpy()[:, :2])


def test_a_server_lists_no_rare_value(corrected):
    listed = json.dumps(openapi_schema(Predictor(corrected[0]), Limits(10**6, 500)))
    assert "clinicbill" in listed
    assert "secret" not in listed.lower()


def test_what_needs_the_rows_is_the_same_before_and_after_saving(tmp_path):
    table, later = (planted(300, seed, numeric=True) for seed in (0, 1))
    first, second = (sg.LinearRegressor().fit(table.drop(columns="y"), table["y"]) for _ in "12")
    sg.save(second, path := tmp_path / "model.sg")
    options = {"coverage": 0.9, "reasons": 2}
    for other in (sg.load(path), pickle.loads(pickle.dumps(second))):
        pd.testing.assert_frame_equal(*(sg.predict(x, later, **options) for x in (first, other)))
        assert str(sg.monitor(first, later)) == str(sg.monitor(other, later))


@pytest.mark.parametrize("name", ["trained", "regressor", "corrected"])
def test_an_old_file_opens_whole_and_is_saved_without_its_rows(name, tmp_path):
    numeric = name == "regressor"
    tables = planted(520, 0, numeric), planted(60, 1, numeric, sign=-1)
    old, path = OLD_FILES / f"{name}.sg", tmp_path / "model.sg"
    assert leaks(old, *tables) >= {"rows", "numbers"}
    model, later = sg.load(old), planted(200, 2, numeric)
    assert np.isin(model.profile_.sample.cells[:, 0], pd.concat(tables)["a"]).all()
    sg.save(model, path)
    assert not leaks(path, *tables)
    stripped = sg.load(path)
    pd.testing.assert_frame_equal(*(sg.predict(x, later, coverage=0.8) for x in (model, stripped)))
    assert not sg.monitor(stripped, later.drop(columns="y")).alarm
    sg.correct(model, later, effort="quick", output=path, n_jobs=1)
    assert not leaks(path, *tables, later)


def as_categoricals(table):
    return table.astype(dict.fromkeys(["id", "note", "doctor"], "category")).drop(columns="form")


@pytest.mark.parametrize(("n_rows", "n_declared"), [(30, 30), (200, 200), (30, 1000)])
def test_a_categorical_hides_no_names(n_rows, n_declared, tmp_path):
    """A slice of a frame declares the values of the whole."""
    table, path = as_categoricals(planted(n_declared))[:n_rows], tmp_path / "model.sg"
    sg.train(table, "y", model="nb", output=path, n_jobs=1)
    assert b"clinic" in contents(path)
    assert not leaks(path, table)
    sg.save(sg.NaiveBayesClassifier().fit(table.drop(columns="y"), table["y"]), path)
    assert not leaks(path, table)


def test_a_correction_keeps_no_rare_value_of_an_outside_models_categoricals(tmp_path):
    old, new, later = (as_categoricals(planted(200, x, sign=-1 if x else 1)) for x in range(3))
    codes = OneHotEncoder(handle_unknown="ignore", categories=[["clinicbill", "clinicfault"]])
    columns = make_column_transformer((codes, ["doctor"]), ("passthrough", NUMBERS))
    outside = make_pipeline(columns, LogisticRegression()).fit(old.drop(columns="y"), old["y"])
    path, options = tmp_path / "model.sg", {"effort": "quick", "n_jobs": 1}
    sg.correct(outside, new, "y", output=path, **options)
    assert not leaks(path, new)
    kept = sg.load(path, trusted=COLUMN_LIST)._uncorrected()
    np.testing.assert_allclose(kept.predict_proba(later), outside.predict_proba(later))
    sg.correct(None, new.assign(p=outside.predict(new)), "y", predicted="p", output=path, **options)
    assert not leaks(path, new)


def test_an_outside_model_that_goes_by_positions_keeps_its_list():
    random, kinds = np.random.default_rng(0), [f"kind {x:02}" for x in range(40)]
    X = pd.DataFrame({"kind": pd.Categorical(random.choice(kinds, 260), kinds)})
    y = X["kind"].cat.codes + random.normal(0, 8, 260) > 20
    codes = FunctionTransformer(lambda x: x["kind"].cat.codes.to_frame())
    outside = make_pipeline(codes, LogisticRegression()).fit(X[:200], y[:200])
    kept = sg.correct(outside, X[200:], y[200:], effort="quick", n_jobs=1).model._uncorrected()
    np.testing.assert_allclose(kept.predict_proba(X), outside.predict_proba(X))


def test_fit_file_keeps_no_identifier_or_text(tmp_path):
    (table := planted(300).drop(columns="form")).to_csv(file := tmp_path / "rows.csv", index=False)
    sg.save(model := sg.NaiveBayesClassifier().fit_file(file, "y"), path := tmp_path / "model.sg")
    assert not leaks(path, table)
    later = planted(200, 1)
    assert model.score(later, later["y"]) > 0.8


@pytest.mark.parametrize("learner", [sg.NaiveBayesClassifier, sg.MLPClassifier, sg.MLPRegressor])
def test_partial_fit_keeps_thin_categories_but_no_identifier_or_text(learner, tmp_path):
    model, numeric, parts = learner(), learner is sg.MLPRegressor, set()
    for seed in range(3):
        table = planted(120, seed, numeric).drop(columns=["form", "doctor"])
        table["part"] = [f"p{x}" for x in np.random.default_rng(seed).integers(1000, size=120)]
        classes = {} if numeric else {"classes": ["no", "yes"]}
        model.partial_fit(table.drop(columns="y"), table["y"], **classes)
        parts |= set(table["part"])
    sg.save(model, path := tmp_path / "model.sg")
    assert b"secret" not in contents(path)
    assert set(model.schema_[len(model.schema_) - 1].values) == parts
    assert len(sg.load(path).predict(table)) == len(table)


def test_a_correction_keeps_only_the_categories_that_lightgbm_splits_on(tmp_path):
    old, new = (as_categoricals(planted(400, x)).drop(columns="note") for x in range(2))
    old.loc[1::9, "doctor"] = np.nan
    X, path = old.drop(columns="y"), tmp_path / "model.sg"
    outside = lightgbm.LGBMClassifier(n_estimators=20, min_data_per_group=5, n_jobs=1, verbose=-1)
    expected = outside.fit(X, old["y"]).predict_proba(X)
    assert outside.feature_importances_[-1] > 0
    sg.correct(outside, new, "y", effort="quick", output=path, n_jobs=1)
    assert b"secret" not in contents(path).lower()
    np.testing.assert_allclose(sg.load(path)._uncorrected().predict_proba(X), expected)
    np.testing.assert_array_equal(outside.predict_proba(X), expected)


@pytest.mark.parametrize(("spelling", "ordered"), [(" kind {}", False), ("kind {}", True)])
def test_lightgbm_still_gets_categories_that_the_labelled_rows_lack(spelling, ordered, tmp_path):
    codes, kinds = np.arange(1000) // 40, [spelling.format(x) for x in range(25)]
    X = pd.DataFrame({"kind": pd.Categorical.from_codes(codes, kinds, ordered)})
    outside = lightgbm.LGBMRegressor(n_estimators=9, min_data_per_group=5, n_jobs=1, verbose=-1)
    expected = outside.fit(X, codes).predict(X)
    rows, path = np.arange(0, 600, 15), tmp_path / "model.sg"
    sg.correct(outside, X.iloc[rows], codes[rows] + 0.5, effort="quick", output=path, n_jobs=1)
    X.to_csv(file := tmp_path / "rows.csv", index=False)
    found = sg.predict(sg.load(path)._uncorrected(), file)["prediction"]
    np.testing.assert_allclose(found, expected)
