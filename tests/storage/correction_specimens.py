"""Specimens of corrected models, one for each form of old model."""

from unittest.mock import patch

import lightgbm
import numpy as np
import pandas as pd
from support import mixed_table, priced_table

import secondguess as sg
from secondguess.ensembles.correction import boosting, classifier


def corrected(*arguments, **options):
    """Kept small: few trees, and naive Bayes in place of auto's pool, which has specimens."""
    with (
        patch.object(classifier, "Pool", lambda **_: sg.NaiveBayesClassifier()),
        patch.object(boosting, "_MAX_TREES", 0),
    ):
        fix = sg.correct(*arguments, **options)
    assert fix.is_corrected
    return fix.model


def with_answers():
    X, y = mixed_table(60)
    return X.assign(said=np.where(X["member"], "small", "large")), y


def with_numbers():
    X, y = priced_table(100)
    return X.assign(said=y - 150 * (X["colour"] == "red") - 90 * (X["noise"] > 0.7)), y


def of_numbers(X, y):
    model = corrected(None, X, y, predicted="said", effort="quick")
    assert len(model.rules_) > 1
    return model


def of_our_model(X, y):
    old = sg.NaiveBayesClassifier().fit(X[["noise"]][:9], y[:9])
    return corrected(old, X[9:], y[9:], rectifier="nb", max_changes=0.5)


def of_booster(X, y):
    rows = lightgbm.Dataset(X[["noise"]], y == "large")
    old = lightgbm.train({"objective": "binary", "verbosity": -1, "num_threads": 1}, rows, 1)
    return corrected(old, X, y == "large", costs=(2, 1))


def of_boosted_regressor(X, y):
    old = lightgbm.LGBMRegressor(n_estimators=1, verbose=-1, n_jobs=1).fit(X[["noise"]], y)
    return corrected(old, X, y, effort="quick")


def in_time(X, y):
    rows = X.assign(said=y - np.arange(len(y)) // 50 * 300)
    model = corrected(None, rows, y, predicted="said", time=True, effort="quick")
    assert model.shifts_ is not None and model.date_limits_
    return model


def with_days():
    X, y = with_numbers()
    return X.assign(day=pd.date_range("2024-01-01", periods=len(X))), y


SPECIMENS = {
    "correction-in-time": (with_days, in_time),
    "correction-of-outside-classifier": (lambda: mixed_table(60), of_booster),
    "correction-of-outside-regressor": (lambda: priced_table(100), of_boosted_regressor),
    "correction-of-answers": (with_answers, lambda X, y: corrected(None, X, y, predicted="said")),
    "correction-of-numbers": (with_numbers, of_numbers),
    "correction-of-model": (lambda: mixed_table(60), of_our_model),
    "correction-of-booster": (lambda: mixed_table(60), of_booster),
}
