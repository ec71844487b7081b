import numpy as np
import pytest
from onnx_support import assert_exports_alike
from support import mixed_table, priced_table

import secondguess as sg


@pytest.mark.parametrize("columns", [slice(None), ["noise"], ["colour"], ["size", "member"]])
def test_logistic_regression(columns):
    X, y = mixed_table(100)
    X = X.loc[:, columns]
    assert_exports_alike(sg.LogisticClassifier().fit(X, y), X)


def test_a_class_that_is_only_declared_has_no_column():
    X, y = mixed_table(100)
    rows = np.asarray(y != "medium")
    assert_exports_alike(sg.LogisticClassifier().fit(X[rows], y[rows]), X)


@pytest.mark.parametrize("loss", ["squared", "poisson", 0.9])
def test_linear_regression(loss):
    X, y = priced_table(100)
    assert_exports_alike(sg.LinearRegressor(loss=loss).fit(X, y), X)
