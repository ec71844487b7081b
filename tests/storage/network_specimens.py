"""Specimens of the recurrent networks."""

import numpy as np

import secondguess as sg


def sequences():
    steps = np.random.default_rng(0).normal(size=(40, 6, 2))
    return steps, steps[:, :, 0].sum(axis=1)


def series():
    return np.sin(np.arange(60) / 3), None


# For each name, a function that gives X and y, and one that fits a model on them.
SPECIMENS = {
    "recurrent-classifier": (
        sequences,
        lambda X, y: sg.RecurrentClassifier(max_iter=2).fit(X, y > 0),
    ),
    "recurrent-regressor": (sequences, lambda X, y: sg.RecurrentRegressor(max_iter=2).fit(X, y)),
    "forecaster": (series, lambda X, y: sg.RecurrentRegressor(max_iter=2).fit_series(X, window=5)),
}
