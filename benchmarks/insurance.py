"""Claims and their cost with an exposure: ``auto`` beside a GLM on banded columns, and LightGBM.

    python -m benchmarks.insurance cars.csv.gz

The table is de Jong and Heller's ``dataCar``, with its outcomes named ``claims`` and ``cost``. Each
split tests on a random quarter. The figure is the share of a constant rate's deviance that a model
removes, on rates weighted by their exposure.
"""

import argparse
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import secondguess as sg
from benchmarks.caching import MODELS as SOURCES
from benchmarks.caching import remembered, result_path, source_digest
from benchmarks.tables import SHARED, with_categories
from benchmarks.timing import cpu_timed

LOSSES = {"claims": ("poisson", 1.0), "cost": ("tweedie=1.5", 1.5)}
_BANDS, _STOPPING_SHARE = 5, 0.2


def _features(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=["exposure", *LOSSES])


def auto(train: pd.DataFrame, target: str) -> Any:
    rows = train.drop(columns=[x for x in LOSSES if x != target])
    model = sg.train(rows, target, exposure="exposure", loss=LOSSES[target][0], n_jobs=1).model
    return lambda table: model.predict(table) / table["exposure"]


def glm(train: pd.DataFrame, target: str, alpha: float) -> Any:
    numbers = _features(train).select_dtypes("float")
    edges = {name: x.quantile(np.arange(1, _BANDS) / _BANDS) for name, x in numbers.items()}

    def banded(table: pd.DataFrame) -> pd.DataFrame:
        bands = {name: np.searchsorted(x, table[name]) for name, x in edges.items()}
        return pd.get_dummies(_features(table).assign(**bands).astype(str), dtype=float)

    X, rates = banded(train), train[target] / train["exposure"]
    scale = np.average(rates, weights=train["exposure"])  # So that one penalty suits both targets.
    model = TweedieRegressor(power=LOSSES[target][1], alpha=alpha, solver="newton-cholesky")
    model.fit(X, rates / scale, train["exposure"])
    return lambda table: scale * model.predict(banded(table).reindex(columns=X.columns).fillna(0))


def boosting(train: pd.DataFrame, target: str, is_careful: bool) -> Any:
    def data(table: pd.DataFrame) -> lightgbm.Dataset:
        exposures = table["exposure"]
        return lightgbm.Dataset(_features(table), table[target] / exposures, weight=exposures)

    options = {"objective": LOSSES[target][0].partition("=")[0], "verbose": -1, "num_threads": 1}
    if is_careful:
        options |= {"num_leaves": 4, "learning_rate": 0.03, "min_data_in_leaf": 500}
        fitted, stopping = map(
            data, train_test_split(train, test_size=_STOPPING_SHARE, shuffle=False)
        )
        stop = lightgbm.early_stopping(50, verbose=False)
        model = lightgbm.train(options, fitted, 2000, [stopping], callbacks=[stop])
    else:
        model = lightgbm.train(options, data(train))
    return lambda table: model.predict(_features(table))


MODELS = {
    "auto": auto,
    "GLM": partial(glm, alpha=1e-4),
    "GLM, firm penalty": partial(glm, alpha=0.03),
    "LightGBM": partial(boosting, is_careful=False),
    "LightGBM, small trees": partial(boosting, is_careful=True),
}


def measure(table: pd.DataFrame, target: str, name: str, seed: int) -> dict[str, float]:
    train, test = train_test_split(table, test_size=0.25, random_state=seed)
    seconds, rates_of = cpu_timed(lambda: MODELS[name](train, target))
    deviance = partial(
        mean_tweedie_deviance,
        test[target] / test["exposure"],
        sample_weight=test["exposure"],
        power=LOSSES[target][1],
    )
    constant = np.full(len(test), train[target].sum() / train["exposure"].sum())
    return {
        "% of deviance removed": 100 * (1 - deviance(rates_of(test)) / deviance(constant)),
        "training total, %": 100
        * (rates_of(train) * train["exposure"]).sum()
        / train[target].sum(),
        "CPU seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", nargs="?", default=SHARED / "data/insurance/cars.csv.gz")
    parser.add_argument("--splits", type=int, default=10)
    arguments = parser.parse_args()
    table = with_categories(pd.read_csv(arguments.table))
    digest = source_digest(*SOURCES, __file__)
    with threadpool_limits(1):
        found = {
            key: remembered(result_path("insurance", digest, *key), partial(measure, table, *key))
            for seed in range(arguments.splits)
            for target in LOSSES
            for name in MODELS
            for key in [(target, name, seed)]
        }
    figures = pd.DataFrame(found).T.groupby(level=[0, 1], sort=False)
    worst = figures["training total, %"].agg(lambda x: (x - 100).abs().max())
    print(figures.mean().assign(**{"furthest from 100": worst}).sort_index().round(3).to_string())


if __name__ == "__main__":
    main()
