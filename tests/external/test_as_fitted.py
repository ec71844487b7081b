"""Another library's model predicts in every workflow as it does when its user calls it."""

import io
import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RANSACRegressor, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from support import require_onnx

import secondguess as sg
from secondguess.core.scoring.losses import Loss
from secondguess.external.inspection import own_losses

RANDOM, N = np.random.default_rng(0), 160
X = pd.DataFrame(
    {
        "unit price": RANDOM.normal(size=N).round(2),
        "store": RANDOM.integers(1, 4, N),
        "town": pd.Categorical(RANDOM.choice(["b", "a", "c"], N), ["c", "a", "b"]),
    }
)
AMOUNT = X["unit price"] + 2 * (X["store"] == 2) + (X["town"] == "a") + RANDOM.normal(0, 0.3, N)
Y = (AMOUNT > 1).astype(int).rename("sold")
LIGHTGBM = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 5, "min_data_per_group": 5}


def cycled(values, dtype=None):
    return pd.Series([values[at % len(values)] for at in range(60)], dtype=dtype)


AWKWARD = pd.DataFrame(
    {
        "int": cycled([1, 2, 3], "int16"),
        "nullable": cycled([1, None, 7], "Int64"),
        "single": cycled([0.1, np.nan, 2.7, 5], "float32"),
        "flag": cycled([True, False]),
        "nullable flag": cycled([True, None, False], "boolean"),
        "ordered": cycled(["low", "high"], pd.CategoricalDtype(["low", "mid", "high"], True)),
        "coded": cycled([10, 20, None], pd.CategoricalDtype([20, 10])),
        "text": cycled(["", None, "a", "A", " a", "?", "NA", "caf\xe9", "cafe\u0301"], object),
        "string": cycled(["x", None, ""], "string"),
        "date text": cycled(["09/22/1986", "01/02/1990"]),
        "amount text": cycled(["$1,200", "$35"]),
        "moment": cycled(pd.date_range("2024-01-01 03:00", periods=5, tz="Europe/Paris")),
        "day": cycled([date(2024, 1, 1), date(2020, 2, 29)], object),
        "span": cycled(pd.to_timedelta([1, 30], unit="h")),
        "month": cycled(pd.period_range("2024-01", periods=3, freq="M")),
        "decimal": cycled([Decimal("1.5"), Decimal("2.25")], object),
        "objects": cycled([1, 2, None], object),
        7: cycled([0.5, 1.5]),
    }
)


class Recorder(RegressorMixin, BaseEstimator):
    def __init__(self):
        self.given = []

    def predict(self, X):
        self.given.append(X)
        return np.arange(np.shape(X)[0]) % 2 * 1.0


def handed_on(rows):
    sg.predict(model := Recorder(), rows)
    assert model.given[-1] is not rows
    return model.given[-1]


def test_a_frame_is_handed_on_in_its_own_types():
    found = handed_on(AWKWARD)
    pd.testing.assert_frame_equal(found, AWKWARD, check_exact=True)
    assert found["text"][1] is None and type(found["objects"][0]) is int
    numbered = pd.DataFrame({10: [1, 2], 5: [0.5, 1.0]})
    pd.testing.assert_frame_equal(handed_on(numbered), numbered)


def test_polars_arrow_arrays_and_sparse_matrices_stay_what_they_are():
    frame = pl.DataFrame(
        {
            "a": pl.Series([1, None, 3], dtype=pl.Int32),
            "b": ["", None, "x"],
            "c": pl.Series(["u", "v", "u"], dtype=pl.Enum(["v", "u"])),
            "d": [date(2024, 1, 1)] * 3,
            "e": pl.Series(["u", "v", "u"], dtype=pl.Categorical),
            "f": [True, None, False],
        }
    )
    assert_frame_equal(handed_on(frame), frame, categorical_as_str=True)
    arrow = pa.table({"a": [1, None, 3], "b": ["", None, "x"]})
    assert handed_on(arrow).to_pydict() == arrow.to_pydict()
    for array in (np.eye(3, dtype="int8"), np.eye(3, dtype="f"), np.array([["a", 1]], object)):
        assert (found := handed_on(array)).dtype == array.dtype and (found == array).all()
    found = handed_on(matrix := sparse.csr_matrix(np.eye(3, dtype="f")))
    assert found.nnz == 3 and found.dtype == matrix.dtype


def test_changed_rows_keep_the_types_too():
    model, target = Recorder(), np.arange(60.0)
    assert len(sg.explain(model, AWKWARD[:3], reference=AWKWARD, samples=2, n_jobs=1).effects) == 3
    sg.monitor(model, AWKWARD, target, reference=AWKWARD, loss="squared")
    corrected = sg.correct(model, AWKWARD, target, loss="squared", effort="quick").model
    corrected.predict(AWKWARD[::-1])
    assert all(given.dtypes.equals(AWKWARD.dtypes) for given in model.given)


def as_text(frame):
    return frame.astype(str)


def pipeline():
    coding = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(FunctionTransformer(as_text), coding, LogisticRegression(C=0.5))


def of_xgboost(bare):
    xgboost = pytest.importorskip("xgboost", "3.1")
    model = xgboost.XGBClassifier(n_estimators=4, enable_categorical=True, n_jobs=1).fit(X, Y)
    return model.get_booster() if bare else model, model.predict_proba(X)[:, 1]


def of_catboost():
    catboost = pytest.importorskip("catboost")
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return fitted(catboost.CatBoostClassifier(5, cat_features=["store", "town"], **options))


def of_lightgbm():
    booster = lightgbm.train(LIGHTGBM | {"objective": "binary"}, lightgbm.Dataset(X, Y), 9)
    return booster, booster.predict(X)


def fitted(model):
    return model.fit(X, Y), model.predict_proba(X)[:, 1]


def boosted():
    return lightgbm.LGBMClassifier(n_estimators=9, verbose=-1, n_jobs=1)


MODELS = {
    "pipeline": lambda: fitted(pipeline()),
    "search": lambda: fitted(GridSearchCV(boosted(), {"num_leaves": [3]}, cv=2)),
    "calibrated": lambda: fitted(CalibratedClassifierCV(FrozenEstimator(boosted().fit(X, Y)))),
    "lightgbm": of_lightgbm,
    "xgboost": lambda: of_xgboost(bare=True),
    "XGBClassifier": lambda: of_xgboost(bare=False),
    "catboost": of_catboost,
}


@pytest.mark.parametrize("name", MODELS)
def test_every_workflow_gives_the_models_own_predictions(name, tmp_path):
    model, chances = MODELS[name]()
    accuracy = pytest.approx(np.mean((chances > 0.5) == Y))
    rows = X[X.columns[::-1]].assign(extra=1.5 * np.arange(N) % 7, sold=Y)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    for door in (rows, path, io.BytesIO(path.read_bytes())):
        found = sg.predict(model, door, probabilities=True)["p(1)"]
        assert found.to_numpy() == pytest.approx(chances, abs=1e-6)
    assert sg.evaluate(model, path, "sold").scores["accuracy"] == accuracy
    assert 1 - sg.audit(model, rows, "sold").error_rate == accuracy
    assert sg.monitor(model, X, reference=rows).scores["accuracy"] == accuracy
    why = sg.explain(model, rows[:3], reference=rows, samples=2)
    assert (why.effects.sum(axis=1) + why.baseline).to_numpy() == pytest.approx(chances[:3], 1e-5)
    assert sg.plots.roc_curve(model, X, Y).lines

    sg.correct(model, rows, "sold", effort="quick", output=tmp_path / "a.sg", n_jobs=1)
    if name not in ("pipeline", "calibrated"):  # Those need their types to be trusted.
        kept = sg.load(tmp_path / "a.sg")._uncorrected()
        assert kept.predict_proba(rows)[:, 1] == pytest.approx(chances, abs=1e-6)


@pytest.mark.parametrize("kind", ["encoder", "columns", "lightgbm"])
def test_a_file_gives_text_where_the_model_learned_from_text(kind, tmp_path):
    days = np.where(Y, "09/22/1986", "01/02/1990")
    rows = pd.DataFrame({"post code": X["store"].astype(str), "born": days})
    rows.to_csv(tmp_path / "a.csv", index=False)
    coding = OneHotEncoder(handle_unknown="ignore")
    coding = make_column_transformer((coding, list(rows))) if kind == "columns" else coding
    model = boosted() if kind == "lightgbm" else make_pipeline(coding, LogisticRegression())
    expected = model.fit(rows := rows.astype("category"), Y).predict_proba(rows)[:, 1]
    found = sg.predict(model, tmp_path / "a.csv", probabilities=True)["p(1)"]
    assert found.to_numpy() == pytest.approx(expected, abs=1e-6)


class ByIndex(Recorder):
    def predict(self, X):
        return X.index.to_numpy(float)


class Broken(Recorder):
    def predict(self, X):
        raise RuntimeError("no such column")


def test_a_model_that_cannot_be_matched_or_called_is_refused():
    with pytest.raises(sg.DataError, match="predicts otherwise for 160"):
        sg.predict(ByIndex(), X[::-1])
    with pytest.raises(sg.DataError, match=r"Broken cannot predict.*no such column"):
        sg.evaluate(Broken(), X, AMOUNT)
    require_onnx()
    with pytest.raises(sg.DataError, match="one of secondguess's"):
        sg.export(of_lightgbm()[0], "never.onnx")


def test_a_classifier_without_probabilities_claims_no_confidence():
    model = RidgeClassifier().fit(numbers := X[["unit price", "store"]], Y)
    assert sg.predict(model, numbers).to_dict("list") == {
        "prediction": list(model.predict(numbers))
    }
    with pytest.raises(sg.OptionError, match="need probabilities"):
        sg.predict(model, numbers, rank=True)


def test_xgboost_keeps_its_absent_cells_and_its_rounds(monkeypatch):
    xgboost = pytest.importorskip("xgboost")
    matrix = sparse.csr_matrix(X[["unit price", "store"]].clip(lower=0).to_numpy())
    model = xgboost.XGBRegressor(n_estimators=30, early_stopping_rounds=3, learning_rate=1)
    model.fit(matrix[:80], AMOUNT[:80], eval_set=[(matrix[80:], AMOUNT[80:])], verbose=False)
    early, whole = model.predict(matrix), model.get_booster().predict(xgboost.DMatrix(matrix))
    assert not np.allclose(early, whole)
    for given, expected in [(model, early), (model.get_booster(), whole)]:
        assert sg.predict(given, matrix)["prediction"].to_numpy() == pytest.approx(expected, 1e-4)
    with pytest.raises(sg.OptionError, match="not a fitted"):
        sg.predict(xgboost.Booster(), X)
    of_categories = xgboost.XGBRegressor(n_estimators=1, enable_categorical=True).fit(X, AMOUNT)
    monkeypatch.setattr(xgboost, "__version__", "3.0.5")
    with pytest.raises(sg.DataError, match=r"3\.1 or later"):
        sg.predict(make_pipeline(FunctionTransformer().fit(X), of_categories), X)


FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.sg")), ids=lambda path: path.stem)
def test_a_corrected_model_of_the_second_release_predicts_as_it_did(path, tmp_path):
    if path.stem == "xgboost":
        pytest.importorskip("xgboost", "3.1")
    if path.stem == "frame":  # Its old model is one that an earlier scikit-learn cannot run.
        pytest.importorskip("sklearn", "1.8")
    recorded = json.loads((FIXTURES / "predictions.json").read_text())
    rows, old = pd.DataFrame(recorded["rows"]), sg.load(path)
    sg.save(old, tmp_path / "again.sg")
    for model in (old, sg.load(tmp_path / "again.sg")):
        found = model.predict(rows) if model._is_numeric else model.predict_proba(rows)[:, 1]
        assert found == pytest.approx(recorded["outputs"][path.stem], abs=1e-9)


@pytest.mark.parametrize("kind", ["by name", "by position", "lightgbm", "histogram", "voting"])
@pytest.mark.parametrize(
    "labels", [[" a", " b", " ?"], ["?", "a", "b"], ["cafe\u0301", "a", "b"], ["5%", "6%", "7%"]]
)
def test_a_files_categories_are_spelled_as_the_model_learned_them(kind, labels, tmp_path):
    rows = pd.DataFrame({"the job": pd.Categorical(np.array(labels)[X["store"] - 1]), "x": AMOUNT})
    rows.insert(1, "rank", pd.Categorical(X["town"], ordered=True))
    rows.to_csv(tmp_path / "a.csv", index=False)
    columns = ["the job"] if kind == "by name" else [0]
    coding = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), columns))
    others = {"lightgbm": boosted(), "histogram": HistGradientBoostingClassifier(max_iter=5)}
    model = others.get(kind, make_pipeline(coding, LogisticRegression()))
    model = VotingClassifier([("one", model)], voting="soft") if kind == "voting" else model
    expected = model.fit(rows, X["store"]).predict_proba(rows)
    found = sg.predict(model, tmp_path / "a.csv", probabilities=True).filter(like="p(")
    assert found.to_numpy() == pytest.approx(expected, abs=1e-6)


def test_ransac_is_judged_by_the_loss_of_what_it_fits():
    assert own_losses(RANSACRegressor(random_state=0).fit(X[["store"]], AMOUNT)) == [Loss()]


def test_later_rows_may_have_cells_and_gaps_that_the_labelled_ones_lacked(tmp_path):
    rows = pd.DataFrame({"price": X["unit price"], "big": X["store"] == 2})
    old = lightgbm.LGBMRegressor(n_estimators=20, **LIGHTGBM).fit(rows, AMOUNT)
    blank = rows.assign(price=np.nan)
    blank.assign(y=old.predict(blank) + 5).to_csv(tmp_path / "a.csv", index=False)
    model = sg.correct(old, tmp_path / "a.csv", "y", effort="quick", n_jobs=1).model
    later = rows.assign(big=rows["big"].astype(object).mask(rows.index < 5))
    is_small = ~rows["big"]  # Among these, only the price can move a prediction.
    found, expected = model.predict(later)[is_small], old.predict(later.astype(float))[is_small]
    assert np.corrcoef(found, expected)[0, 1] > 0.9


def test_a_frozen_member_gets_whole_numbers_as_integers():
    coding = make_pipeline(FunctionTransformer(as_text), OneHotEncoder(handle_unknown="ignore"))
    old = make_pipeline(coding, LogisticRegression()).fit(X[["store"]], Y)
    model = sg.VotingClassifier([FrozenEstimator(old)]).fit(X, Y)
    assert model.predict_proba(X) == pytest.approx(old.predict_proba(X[["store"]]))
