"""Every workflow finds another library's columns and loss in the same way."""

import json

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.metrics import mean_pinball_loss

import secondguess as sg

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(100, 2)), columns=["unit price", "age"])
AMOUNT = X["unit price"] + RANDOM.normal(0, 0.5, len(X))
Y = np.where(AMOUNT > 0, "yes", "no")
# In another order, and with a column that the model never had.
ROWS = X[["age", "unit price"]].assign(extra=RANDOM.normal(size=len(X)), sold=Y)
SMALL = {"n_estimators": 5, "verbose": -1, "n_jobs": 1}


def test_a_space_in_a_name_is_found_though_lightgbm_writes_an_underscore():
    model = LGBMClassifier(**SMALL).fit(X, Y)
    accuracy = pytest.approx(model.score(X, Y))
    assert sg.evaluate(model, ROWS, "sold").scores["accuracy"] == accuracy
    assert 1 - sg.audit(model, ROWS, "sold").error_rate == accuracy
    watched = sg.monitor(model, ROWS.drop(columns="sold"), reference=ROWS)
    assert watched.scores["accuracy"] == accuracy
    explained = sg.explain(model, ROWS[:20], "sold", reference=ROWS)
    assert list(explained.importances["column"]) == ["unit price", "age"]


def test_a_quantile_regressor_is_judged_by_its_own_loss():
    model = LGBMRegressor(objective="quantile", alpha=0.9, **SMALL).fit(X, AMOUNT)
    found = sg.evaluate(model, X, AMOUNT)
    assert json.loads(found.to_json())["lead"] == "pinball_loss"
    expected = mean_pinball_loss(AMOUNT, model.predict(X), alpha=0.9)
    assert found.scores["pinball_loss"] == pytest.approx(expected)
