"""The deployed suite: an old model's answers on its own population and on a changed one.

A case has the table's columns, the answers as ``p(CLASS)``, the true ``target``, and a ``part``:
``reference`` is old rows that the model never saw, and ``new`` and ``test`` are new rows.
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

N_REFERENCE, N_NEW, N_TEST = 4000, 3000, 10_000


def _any_half(X: pd.DataFrame) -> np.ndarray:
    return np.arange(len(X)) % 2 == 1


# Which rows are the new population. A name starts with that of its table.
POPULATIONS = {
    "adult-older": lambda X: X["x0"] > 35,
    "adult-scorecard": _any_half,
    "bank-later": lambda X: np.arange(len(X)) >= 0.7 * len(X),
    "covertype-new-area": lambda X: X["Wilderness_Area3"] == 1,
    "diamonds-larger": lambda X: X["carat"] > 0.9,
    "flights-unchanged": _any_half,
    "weather-broken-sensor": _any_half,
    "weather-new-stations": lambda X: X["Location"].astype(str) >= "N",
}


def _old_model(name: str) -> object:
    if name != "adult-scorecard":
        return LGBMClassifier(verbose=-1, n_jobs=1, random_state=0)
    # Age, years of education and hours of work; race and sex.
    columns = (StandardScaler(), ["x0", "x4", "x12"]), (OneHotEncoder(), ["x8", "x9"])
    return make_pipeline(make_column_transformer(*columns), LogisticRegression())


def deployed_case(name: str, X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    # Classes that are numbers get a prefix, so that they are read back as words.
    table = X.assign(target="c" + y.astype(str) if y.dtype.kind == "i" else y.astype(str))
    is_new = POPULATIONS[name](X)
    old, new = (table[rows].sample(frac=1, random_state=0) for rows in (~is_new, is_new))
    if name == "weather-broken-sensor":
        new.loc[new["Location"].astype(str) < "H", "Humidity3pm"] /= 100
    n_reference = min(N_REFERENCE, len(old) // 3)
    model = _old_model(name).fit(old[list(X)][n_reference:], old["target"][n_reference:])
    parts = {"reference": old[:n_reference], "new": new[:N_NEW], "test": new[N_NEW:][:N_TEST]}
    case = pd.concat(rows.assign(part=part) for part, rows in parts.items())
    answers = model.predict_proba(case[list(X)]).round(6)
    return case.assign(**{f"p({x})": p for x, p in zip(model.classes_, answers.T, strict=True)})
