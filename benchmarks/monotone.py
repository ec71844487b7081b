"""What monotone constraints cost ``auto``, beside monotone LightGBM and CatBoost.

    python -m benchmarks.monotone
    python -m benchmarks.monotone --tables attrition,concrete --models free,auto

Every fourth row, from the first, is the test set. The peers are at their defaults, and get ordered
categories as their ranks. ``free`` is ``auto`` with no constraints, and ``trees`` is ``auto``
with them and only its boosted trees.
"""

import argparse
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import secondguess as sg
from benchmarks.practice_peer import loss_of, split
from benchmarks.scoring import CatBoost
from benchmarks.tables import practice_file
from benchmarks.timing import cpu_timed


def _signs(rising: str, falling: str = "") -> dict[str, Any]:
    return dict.fromkeys(rising.split(), 1) | dict.fromkeys(falling.split(), -1)


_SATISFACTION = ["Very_High", "High", "Medium", "Low"]
# What a committee would expect of the target, or of the rarer class.
CONSTRAINTS = {
    "credit": _signs("Amount Debt Expenses", "Income Assets Seniority")
    | {"Records": ["no", "yes"]},
    "lending": _signs("int_rate delinq_2yrs inq_last_6mths revol_util all_util", "annual_inc")
    | {"sub_grade": [grade + step for grade in "ABCDEFG" for step in "12345"]},
    "ames": _signs(
        "Gr_Liv_Area Lot_Area Total_Bsmt_SF First_Flr_SF Second_Flr_SF Garage_Area Garage_Cars "
        "Year_Built Year_Remod_Add Full_Bath Fireplaces"
    )
    | {"Heating_QC": ["Poor", "Fair", "Typical", "Good", "Excellent"]},
    "diamond-price": {
        "carat": 1,
        "cut": ["Fair", "Good", "Very Good", "Premium", "Ideal"],
        "color": list("JIHGFED"),
        "clarity": ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"],
    },
    "attrition": _signs("DistanceFromHome", "MonthlyIncome TotalWorkingYears")
    | {"JobSatisfaction": _SATISFACTION, "EnvironmentSatisfaction": _SATISFACTION},
    "insurance": _signs("", "age"),
    "concrete": _signs("cement blast_furnace_slag age", "water"),
    "deliveries": _signs("distance " + " ".join(f"item_{x:02}" for x in range(1, 28))),
    "wages": _signs("education"),
}
MAIN_TABLES = "credit,lending,ames,diamond-price"


def _for_peers(X: pd.DataFrame, monotone: dict[str, Any]) -> tuple[pd.DataFrame, list[int]]:
    orders = {name: order for name, order in monotone.items() if isinstance(order, list)}
    ranks = {name: X[name].map(order.index) for name, order in orders.items()}
    return X.assign(**ranks), [1 if name in orders else monotone.get(name, 0) for name in X]


def run(name: str, table: str) -> dict[str, float]:
    train, test = split(path := practice_file(table))
    monotone, y, truth = CONSTRAINTS[table], train["target"], test["target"]
    X = pd.concat([train, test]).drop(columns="target")
    is_numeric = y.dtype.kind == "f" or path.parent.name == "numbers"
    if not is_numeric:
        y, truth = (each == y.value_counts().idxmin() for each in (y, truth))
    if name in ("auto", "free", "trees"):
        kind = sg.AutoRegressor if is_numeric else sg.AutoClassifier
        members = ["boosting", "random_boosting"] if name == "trees" else None
        model = kind(monotone=None if name == "free" else monotone, members=members)
    elif name == "catboost":
        X, signs = _for_peers(X, monotone)
        model = CatBoost(is_numeric, monotone_constraints=signs)
    else:
        X, signs = _for_peers(X, monotone)
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        learner = lightgbm.LGBMRegressor if is_numeric else lightgbm.LGBMClassifier
        model = learner(monotone_constraints=signs, n_jobs=1, verbose=-1)
    with threadpool_limits(1):
        seconds, _ = cpu_timed(lambda: model.fit(X[: len(y)], y))
        if is_numeric:
            predicted = pd.Series(model.predict(X[len(y) :]))
        else:
            predicted = pd.DataFrame(model.predict_proba(X[len(y) :]), columns=[False, True])
    return {"loss": loss_of(predicted, truth), "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", default=MAIN_TABLES, help=f"from {','.join(CONSTRAINTS)}")
    parser.add_argument("--models", default="free,auto,lightgbm,catboost")
    arguments = parser.parse_args()
    tables, models = arguments.tables.split(","), arguments.models.split(",")
    results = pd.DataFrame({"table": x, "model": m} | run(m, x) for x in tables for m in models)
    losses, seconds = (
        results.pivot(index="table", columns="model", values=name).loc[tables, models]
        for name in ("loss", "seconds")
    )
    ratios = losses.div(losses[models[0]], axis=0)
    summary = {
        f"of {models[0]}'s loss": np.exp(np.log(ratios).mean()),
        "at worst": ratios.max(),
        "CPU seconds": seconds.sum().round(1),
    }
    print(losses.round(4).to_string(), pd.DataFrame(summary).round(4).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
