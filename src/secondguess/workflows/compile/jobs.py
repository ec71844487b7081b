"""Small jobs that between them call every kernel, with every list of types that it is used with.

Numba learns the types from a call, so running the learners is what keeps them right.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from secondguess.learners.boosted_trees.classifier import BoostedTrees
from secondguess.learners.laplace import LaplaceRidge
from secondguess.learners.neural.recurrent import RecurrentRegressor
from secondguess.learners.neural.tabular.classifier import TabularNetwork
from secondguess.learners.som.estimator import SelfOrganizingMap
from secondguess.model_text.making import make_model
from secondguess.runtime.kernels import always_compiled
from secondguess.workflows.explain.run import explain


def _table(n_rows: int = 200) -> tuple[pd.DataFrame, pd.Series]:
    """Numbers and categories, and a numeric target whose sign gives the classes."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["width", "height"])
    X["colour"] = random.choice(["red", "green", "blue"], n_rows)
    return X, X["width"] + (X["colour"] == "red") + random.normal(0, 0.5, n_rows)


def _classify(model: Any, n_rows: int = 200) -> Any:
    X, y = _table(n_rows)
    fitted = (make_model(model) if isinstance(model, str) else model).fit(X, y > 0)
    fitted.predict_proba(X)
    return fitted


def forest() -> None:
    fitted = _classify("forest(n_estimators=40, oob_score=True)")
    explain(fitted, _table(5)[0], row=1, n_jobs=1)


def regression_forest() -> None:
    make_model("forest(n_estimators=2, min_samples_split=2)", regression=True).fit(*_table())


def c45() -> None:
    explain(_classify("c45"), _table(5)[0], row=1, n_jobs=1)


def networks() -> None:
    _classify("mlp(max_iter=1, n_bins=4)")
    _classify("mlp(max_iter=1, solver=sgd)")
    _classify(TabularNetwork(max_epochs=1))
    RecurrentRegressor(max_iter=1).fit_series(_table()[1])


def bayes() -> None:
    _classify("aode")
    _classify("tan(criterion=bayes)")


def boosted_trees() -> None:
    _classify(BoostedTrees(learning_rate=0.5))
    # Trees of over 255 nodes are numbered in a wider type.
    _classify(BoostedTrees(learning_rate=0.5, n_leaves=200, leaf_rows=1, ridge=0.0), 3000)


def distances() -> None:
    _classify("knn")
    _classify(LaplaceRidge())
    SelfOrganizingMap(shape=(10, 10)).fit(_table()[0])


# The longest first, so that the workers end together.
JOBS = [forest, regression_forest, c45, networks, bayes, distances, boosted_trees]


def run_job(job: Callable[[], None]) -> None:
    with always_compiled():
        job()
