"""Differences that are only rounding, and digits that are not."""

import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.table.design import fit_scaling

random = np.random.default_rng(0)
X = pd.DataFrame({"x": random.normal(size=120), "rate": random.choice([0.3, 0.1 + 0.2], 120)})
Y = 2 * X["x"] + random.normal(0, 0.3, 120)


@pytest.mark.parametrize("scale", ["standard", "range", "robust"])
@pytest.mark.parametrize("size", [1e-30, 1, -1e12])
def test_rounding_is_not_scaled_up_but_small_changes_are(scale, size):
    numbers = size * np.column_stack([X["rate"], 1 + 1e-11 * X["x"]])
    scaled = fit_scaling(numbers, np.ones(len(X)), scale).apply(numbers)
    assert not scaled[:, 0].any() and np.ptp(scaled[:, 1]) >= 0.99


def test_quartiles_that_differ_by_rounding_give_way_to_the_deviation():
    numbers = np.append(X["rate"], [1.0, 2.0])[:, None]
    assert fit_scaling(numbers, np.ones(122), "robust").spread == pytest.approx(numbers.std())


@pytest.mark.parametrize(
    "model",
    [sg.LinearRegressor(), sg.KNNRegressor(), sg.LogisticClassifier(), sg.NaiveBayesClassifier()],
)
def test_a_column_that_is_constant_but_for_rounding_moves_no_prediction(model):
    model.fit(X, Y if model._is_numeric else Y > 0)
    predict = model.predict if model._is_numeric else model.predict_proba
    np.testing.assert_allclose(predict(X.assign(rate=0.31)), predict(X), atol=1e-6)


def test_a_target_that_is_constant_but_for_rounding_is_refused():
    with pytest.raises(sg.DataError, match=r"is always 0\.3"):
        sg.train(X, "rate", model="linear")


@pytest.mark.parametrize(("level", "unit"), [(0, 1), (1.7e9, 1), (-1.7e12, 1), (52, 1e-9)])
def test_predict_keeps_the_digits_in_which_the_target_varies(level, unit):
    model = sg.train(X[["x"]], level + unit * Y, model="linear").model
    written = sg.predict(model, X, coverage=0.9)[["prediction", "low", "high"]]
    exact = np.column_stack([model.predict(X), model.predict_interval(X, 0.9)])
    np.testing.assert_allclose(written, exact, rtol=0, atol=1e-5 * unit)
