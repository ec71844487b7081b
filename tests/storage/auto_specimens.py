"""Specimens of the parts of ``auto`` that only larger or sparse tables lead to."""

import numpy as np
import pandas as pd
from scipy import sparse
from support import mixed_table

import secondguess as sg


def close_columns():
    X, _ = mixed_table(1600)
    random = np.random.default_rng(0)
    X["start"] = random.uniform(0, 100, len(X)).round(2)
    X["end"] = X["start"] + random.normal(size=len(X)).round(2)
    return X[["start", "end"]], (X["end"] > X["start"]).rename("rose")


def with_pairs(X, y):
    return sg.AutoClassifier(effort="quick", members="boosting", cv=2).fit(X, y)


def mostly_zeros():
    cells = np.eye(6, 1001, dtype=int) + np.eye(6, 1001, 995, dtype=int)
    return pd.DataFrame(cells).add_prefix("x"), pd.Series(np.arange(6) % 2, name="truth")


def from_sparse(X, y):
    return sg.AutoClassifier(members="nb", cv=2).fit(sparse.csr_array(X.to_numpy()), y)


def of_summaries(X, y):
    return sg.AutoClassifier(members=["aode", "tan", "laplace", "wide_svm"], cv=2).fit(X, y)


def of_crosses(X, y):
    return sg.AutoClassifier(members="crosses", cv=2).fit(X, y)


SPECIMENS = {
    "auto-crosses": (lambda: mixed_table(40), of_crosses),
    "auto-pairs": (close_columns, with_pairs),
    "auto-sparse": (mostly_zeros, from_sparse),
    "auto-summaries": (lambda: mixed_table(40), of_summaries),
}
