import numpy as np
import pandas as pd
import pytest
from onnx_support import assert_exports_alike, exported, feed, metadata
from sklearn.frozen import FrozenEstimator
from storage.specimens import messy_table
from support import mixed_table

import secondguess as sg
from secondguess.core.estimators.prepared import PreparedClassifier, PreparedRegressor


def test_a_raw_table_has_an_input_for_each_column():
    X, y = messy_table(300)
    X = X.drop(columns="note").assign(due=X["day"].dt.strftime("%Y-%m-%dT07:30"))
    model = PreparedClassifier(sg.LogisticClassifier()).fit(X, y)
    X.loc[:9, "product"], X.loc[10:19, "product"] = "a new one", None
    session = exported(model)
    inputs = {x.name: (x.type, x.shape) for x in session.get_inputs()}
    strings = {"id", "colour", "member", "grade", "town", "product", "said"}
    assert inputs == {
        name: (f"tensor({'string' if name in strings else 'double'})", ["rows"])
        for name in X.columns
    }
    given = X.assign(
        price=X["price"].astype(float),
        due=pd.to_datetime(X["due"]),
        time=pd.to_timedelta(X["time"] + ":00").dt.total_seconds(),
    )
    np.testing.assert_allclose(session.run(None, feed(session, given))[1], model.predict_proba(X))
    assert [x["values"] for x in metadata(session)["inputs"] if x["name"] == "product"] == [["p0"]]
    assert [x["values"] for x in metadata(session)["inputs"] if x["name"] == "id"] == [[]]
    kinds = {x["name"]: x["kind"] for x in metadata(session)["inputs"]}
    assert [kinds[x] for x in ["price", "due", "time"]] == ["number", "date", "number"]


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_the_parts_of_dates_over_eight_centuries(zone):
    random = np.random.default_rng(0)
    # From 1684, as pandas 2 has no local times before 1678.
    seconds = np.append(random.integers(-9e9, 1.7e10, 3000), 951_782_400 + np.arange(-2, 2))
    moments = pd.Series(seconds.astype("datetime64[s]"))
    X = pd.DataFrame({"at": moments.dt.tz_localize("UTC").dt.tz_convert(zone)})
    model = PreparedRegressor(sg.LinearRegressor()).fit(X, random.normal(size=len(X)))
    assert model.preparer_.steps_[0].parts == ("month", "day", "weekday", "hour")
    assert_exports_alike(model, X)


@pytest.mark.parametrize(
    ("values", "spellings"),
    [
        (["New York", "Zürich"], ["new york", "NEW YORK", " New York", "ZÜRICH", "Zurich"]),
        ([" Private", " State"], ["Private", "state ", " State"]),
        (["a", "A"], ["a", "A", " a"]),
        ([False, True], ["True", "true", "FALSE", "1", "0", "1.0", "yes"]),
        ([1, 2], ["1", "2.0", "02", "true"]),
        ([1.0, 2.5], ["1", "1.0", "2.5"]),
        (list(pd.date_range("2024", periods=2)), ["2024-01-02 00:00:00"]),
    ],
)
def test_a_category_may_be_spelled_as_predict_allows(values, spellings):
    X = pd.DataFrame({"kind": pd.Categorical([*values, None] * 5)})
    model = sg.LinearRegressor().fit(X, [1, 2, 4] * 5)
    (found,) = exported(model).run(None, {"kind": np.array(spellings, object)})
    np.testing.assert_allclose(found, model.predict(pd.DataFrame({"kind": spellings})))


def test_categories_that_strings_cannot_tell_apart_are_refused():
    X = pd.DataFrame({"kind": [1, "1", "a"] * 6})
    with pytest.raises(sg.DataError, match="same as text"):
        exported(sg.LinearRegressor().fit(X, np.arange(len(X))))


@pytest.mark.parametrize("broken", ["name", "value", "label"])
def test_invalid_unicode_is_refused(broken):
    texts = {"name": "a", "value": "b", "label": "c"} | {broken: "caf\udce9"}
    X = pd.DataFrame([texts["value"], "x"], columns=pd.Index([texts["name"]], object), dtype=object)
    model = sg.NaiveBayesClassifier().fit(X, np.array([texts["label"], "y"], object))
    with pytest.raises(sg.DataError, match=r"'caf\\udce9', which is not valid Unicode"):
        exported(model)


def test_any_name_can_be_a_columns():
    X, y = mixed_table(60)
    X = X.set_axis(["prediction", "_0.0", "", "__batch", "größe [m]/2"], axis=1)
    model = sg.LogisticClassifier().fit(X, y)
    session = exported(model)
    names = {x["column"]: x["name"] for x in metadata(session)["inputs"]}
    assert names == {x: x for x in X} | {"prediction": "prediction_column", "": "unnamed_column"}
    found = session.run(["probabilities"], feed(session, X.rename(columns=names)))[0]
    np.testing.assert_allclose(found, model.predict_proba(X))


def test_columns_without_names():
    X, y = mixed_table(60)
    numbered, array = X.set_axis([7, 3, 2, 1, 0], axis=1), X[["size", "noise"]].to_numpy()
    assert_exports_alike(sg.LogisticClassifier().fit(numbered, y), numbered)
    assert_exports_alike(sg.LogisticClassifier().fit(array, y), array)


@pytest.mark.parametrize(
    ("labels", "kind"),
    [([7, 3], "int64"), ([True, False], "bool"), (["7", "10"], "string"), ([2.0, 1.0], "double")],
)
def test_classes_keep_their_type_and_are_sorted(labels, kind):
    X, y = mixed_table(60)
    y = pd.Categorical.from_codes((y == "large").astype(int), labels)
    model = sg.LogisticClassifier().fit(X, y)
    session = assert_exports_alike(model, X)
    assert session.get_outputs()[0].type == f"tensor({kind})"
    assert metadata(session)["classes"] == sorted(labels)


def test_no_rows_give_no_answers_and_infinity_is_missing():
    X, y = mixed_table(60)
    session = exported(sg.LogisticClassifier().fit(X, y))
    assert [x.shape for x in session.run(None, feed(session, X[:0]))] == [(0,), (0, 3)]
    infinite, missing = (session.run(None, feed(session, X.assign(size=x))) for x in (np.inf, None))
    np.testing.assert_array_equal(infinite[1], missing[1])


def test_a_frozen_member_keeps_the_values_that_only_it_knows():
    X, y = mixed_table(120)
    frozen, rows = FrozenEstimator(sg.LogisticClassifier().fit(X, y)), X["colour"] != "red"
    model = sg.VotingClassifier([frozen, sg.LogisticClassifier()]).fit(X[rows], y[rows])
    assert_exports_alike(model, X)


def test_text_that_is_both_dates_and_categories_is_refused():
    X, y = messy_table()
    members = [PreparedClassifier(sg.LogisticClassifier()), sg.LogisticClassifier()]
    with pytest.raises(sg.DataError, match="'x0' as dates or numbers, and another as categories"):
        exported(sg.VotingClassifier(members).fit(X[["day"]].astype(str).to_numpy(), y))
