"""Each form in which an old model can come."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from support import mixed_table
from workflows.correct.loans import FEATURES, loans

import secondguess as sg

OLD, NEW, LATER = (
    loans(n, seed, shift).drop(columns="p(yes)").astype({"region": "category"})
    for n, seed, shift in [(1000, 1, 0), (400, 2, 3), (3000, 3, 3)]
)
NUMBERS, IS_YES = ["income", "debt"], OLD["default"] == "yes"
LIGHTGBM = {"objective": "binary", "num_leaves": 4, "verbosity": -1, "num_threads": 1}


def correct(*arguments, **options):
    """How the old model is taken does not depend on the candidates."""
    return sg.correct(*arguments, **{"effort": "quick"} | options)


def accuracy(answers):
    return np.mean(answers == LATER["default"])


def lightgbm_booster():
    booster = lightgbm.train(LIGHTGBM, lightgbm.Dataset(OLD[FEATURES], IS_YES), 30)
    return booster, booster.predict(LATER[FEATURES])


def xgboost_booster():
    xgboost = pytest.importorskip("xgboost", "3.1")
    rows = xgboost.DMatrix(OLD[FEATURES], IS_YES, enable_categorical=True)
    booster = xgboost.train({"objective": "binary:logistic", "max_depth": 2, "nthread": 1}, rows)
    return booster, booster.inplace_predict(LATER[FEATURES])


def fitted(model, columns=FEATURES):
    model.fit(OLD[columns], OLD["default"])
    return model, model.predict_proba(LATER[columns])[:, 1]


def pipeline():
    coding = make_column_transformer((OneHotEncoder(), ["region", "term"]), remainder="passthrough")
    return fitted(make_pipeline(coding, LogisticRegression()))


MODELS = {
    "lightgbm": lightgbm_booster,
    "xgboost": xgboost_booster,
    "LGBMClassifier": lambda: fitted(lightgbm.LGBMClassifier(n_estimators=30, **LIGHTGBM)),
    "pipeline": pipeline,
    "fewer columns": lambda: fitted(LogisticRegression(), NUMBERS),
    "ours": lambda: fitted(sg.NaiveBayesClassifier()),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_corrected_saved_and_loaded(name, tmp_path):
    model, old = MODELS[name]()
    # The order of the columns, and of a column's categories, is not the old model's.
    rows = NEW[NEW.columns[::-1]].astype({"region": str})
    fix = correct(model, rows, "default", output=tmp_path / "a.sg")
    # A ColumnTransformer holds one in scikit-learn 1.6.
    remainder = "sklearn.compose._column_transformer._RemainderColsList"
    loaded = sg.load(tmp_path / "a.sg", trusted=[remainder])
    assert np.array_equal(loaded.predict_proba(LATER), fix.model.predict_proba(LATER))
    assert accuracy(loaded.predict(LATER)) > accuracy(np.where(old > 0.5, "yes", "no")) + 0.05
    asked = loaded.old.predict(loaded._encode(LATER), loaded.target_)[1]
    assert asked[:, 1] == pytest.approx(old, abs=1e-6)


def test_a_model_without_probabilities_or_names_takes_the_first_columns():
    model = RidgeClassifier().fit(OLD[NUMBERS].to_numpy(), OLD["default"])
    fix = correct(model, NEW, "default")
    old = model.predict(LATER[NUMBERS].to_numpy())
    assert fix.metric == "accuracy" and accuracy(fix.model.predict(LATER)) > accuracy(old) + 0.05


def test_arrays_need_no_names():
    old, new, later = (
        np.column_stack([x[NUMBERS], x["region"] == "north", np.ones(len(x))])
        for x in (OLD, NEW, LATER)
    )
    model = LogisticRegression().fit(old, OLD["default"])
    corrected = correct(model, new, NEW["default"].to_numpy()).model
    assert accuracy(corrected.predict(later)) > accuracy(model.predict(later)) + 0.05
    narrow = LogisticRegression().fit(old[:, :2], OLD["default"])
    corrected = correct(narrow, new, NEW["default"].to_numpy()).model
    assert accuracy(corrected.predict(later)) > accuracy(narrow.predict(later[:, :2])) + 0.05


def test_whole_numbers_reach_the_old_model_as_integers():
    as_text = FunctionTransformer(lambda X: X.astype(str))
    model, _ = fitted(make_pipeline(as_text, OneHotEncoder(), LogisticRegression()), ["term"])
    assert correct(model, NEW, "default").is_corrected


def test_our_models_costs_and_groups_carry_over(tmp_path):
    old, new = (x.assign(branch=np.arange(len(x)) % 40) for x in (OLD, NEW))
    model = sg.train(old, "default", model="logistic", costs=(4, 1), groups="branch").model
    fix = correct(model, new)
    answers = fix.model.predict(LATER)
    assert fix.metric == "cost" and fix.model.signature_.group_column == "branch"
    assert np.array_equal(answers == "yes", fix.model.predict_proba(LATER)[:, 1] >= 0.2)
    costs = [sg.evaluate(x, LATER).scores["cost"] for x in (model, fix.model)]
    assert costs[1] < 0.9 * costs[0]


def test_a_kept_model_answers_by_its_own_threshold():
    model = sg.train(OLD, "default", model="logistic", threshold="f1").model
    fix = correct(model, loans(200, 5, shift=0).drop(columns="p(yes)"))
    assert not fix.is_corrected
    assert np.array_equal(fix.model.predict(LATER), model.predict(LATER))


def test_a_new_class_is_learned():
    (X, y), (later, truth) = mixed_table(700), mixed_table(1000, seed=1)
    known = (y != "medium") & (X.index < 400)
    model = sg.LogisticClassifier().fit(X[known], y[known].astype(str))
    answers = correct(model, X[400:], y[400:], effort="normal").model.predict(later)
    assert np.mean(answers[truth == "medium"] == "medium") > 0.7 and np.mean(answers == truth) > 0.8


def test_a_new_column_of_a_file_is_learned_and_read_alike_later(tmp_path):
    for name, rows in {"old": OLD[[*NUMBERS, "default"]], "new": NEW, "later": LATER}.items():
        rows = rows.assign(north=0.5 + (rows["region"] == "north")) if "region" in rows else rows
        rows = rows.drop(columns="region", errors="ignore")
        rows.to_csv(tmp_path / f"{name}.csv", sep=";", decimal=",", index=False)
    sg.train(tmp_path / "old.csv", "default", model="logistic", output=tmp_path / "a.sg")
    correct(tmp_path / "a.sg", tmp_path / "new.csv", output=tmp_path / "b.sg")
    old, new = (sg.predict(tmp_path / x, tmp_path / "later.csv") for x in ("a.sg", "b.sg"))
    assert accuracy(new["prediction"]) > accuracy(old["prediction"]) + 0.05


def test_a_corrected_model_can_be_corrected_again():
    first = correct(pipeline()[0], NEW, "default").model
    back = loans(500, 7, shift=0).drop(columns="p(yes)")
    later = loans(2000, 8, shift=0)
    second = correct(first, back).model
    assert second.score(later, later["default"]) > first.score(later, later["default"]) + 0.05


def test_wrong_models_and_tables_are_named():
    model, _ = pipeline()
    with pytest.raises(sg.OptionError, match="not a fitted classifier"):
        correct(LogisticRegression(), NEW, "default")
    with pytest.raises(sg.OptionError, match="Fit it first"):
        correct(sg.NaiveBayesClassifier(), NEW, "default")
    with pytest.raises(sg.OptionError, match="either a model, or predictions"):
        correct(None, NEW, "default")
    with pytest.raises(sg.DataError, match="debt"):
        correct(model, NEW.drop(columns="debt"), "default")
    with pytest.raises(sg.DataError, match="Pipeline cannot predict"):
        correct(model, NEW.assign(term=NEW["term"] + 1), "default")
    with pytest.raises(sg.DataError, match="Spell them alike"):
        correct(model, NEW[FEATURES], pd.Series(np.where(NEW["default"] == "yes", "bad", "good")))
    regressor = lightgbm.train(
        LIGHTGBM | {"objective": "l2"}, lightgbm.Dataset(OLD[NUMBERS], 9 * OLD["debt"]), 5
    )
    with pytest.raises(sg.DataError, match="gives no probabilities"):
        correct(regressor, NEW, "default")


def test_large_numbers_are_not_counted_as_if_they_were_categories():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"revenue": random.uniform(1e9, 9e9, 100)})
    old = LinearRegression().fit(X, X["revenue"] / 1e9)
    fix = sg.correct(old, X, X["revenue"] / 1e9 + random.normal(3, 0.1, 100), effort="quick")
    assert fix.model.predict(X) == pytest.approx(old.predict(X) + 3, abs=0.2)
