"""A table of loans whose true rule is known, for the tests of monitoring."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import secondguess as sg


def loans(n_rows, seed=0, start=0):
    """``mood`` is symmetric and goes with ``savings`` and ``debt``. ``noise`` does not matter."""
    random = np.random.default_rng(seed)
    mood, savings, debt = random.normal(size=n_rows) + 0.7 * random.normal(size=(3, n_rows))
    X = pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(start + np.arange(n_rows), "h"),
            "visit": start + np.arange(n_rows),
            "income": np.exp(random.normal(4, 0.4, n_rows)).round(2),
            "mood": mood,
            "savings": savings,
            "debt": debt,
            "plan": random.choice(["basic", "plus", "pro"], n_rows),
            "noise": random.normal(size=n_rows),
        }
    )
    return X.assign(late=np.where(random.random(n_rows) < chance_of_late(X), "yes", "no"))


def chance_of_late(X):
    plan = X["plan"].map({"basic": 1.5, "plus": 0, "pro": -1.5}).fillna(0)
    return expit((60 - X["income"].fillna(60)) / 15 + 1.2 * X["mood"] + plan).to_numpy()


def scored(X):
    """With the answers of a model that cannot be asked."""
    return X.assign(**{"p(yes)": chance_of_late(X)})


def later(n_rows, seed=1):
    return loans(n_rows, seed, start=3000).drop(columns="late")


@cache
def loan_model():
    return sg.train(loans(3000), "late", model="logistic", n_jobs=1).model
