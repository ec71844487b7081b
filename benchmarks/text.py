"""``train`` on six tables with prose or dirty strings, beside AutoGluon and skrub.

    python -m benchmarks.text default skrub autogluon --autogluon PYTHON
    python -m benchmarks.text default embed
    python -m benchmarks.text --scale
    python -m benchmarks.text --splits

The tables are those of ``../shared/data/text``. Every fourth row, from the first, is the test set,
and losses are also given as shares of those of a version that read only 100 words of a text. Any
other model is model text. A result is cached until the source of the learners changes.
"""

import logging
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

import secondguess as sg
from benchmarks.caching import MODELS, remembered, result_path, source_digest
from benchmarks.practice import run_autogluon
from benchmarks.practice_peer import loss_of, split
from benchmarks.tables import SHARED
from benchmarks.timing import cpu_timed

TABLES = ["bank-requests", "clothing-reviews", "coffee-reviews", "film-drama", "ramen", "salaries"]
OPTIONS = {
    "default": {},
    "quick": {"effort": "quick"},
    "words": {"ngrams": "words"},
    "embed": {"embed": True},
}


def path_of(table: str) -> Path:
    if not (path := SHARED / "data" / "text" / f"{table}.csv.gz").exists():
        raise SystemExit(f"This benchmark needs {path}.")
    return path


def loss_on(model, test: pd.DataFrame) -> float:
    X = test.drop(columns="target")
    if not hasattr(model, "classes_"):
        return loss_of(pd.Series(model.predict(X)), test["target"])
    return loss_of(pd.DataFrame(model.predict_proba(X), columns=model.classes_), test["target"])


def run_ours(train: pd.DataFrame, test: pd.DataFrame, **options) -> dict[str, float]:
    """With the loss that ``train`` promised, and that promise's 95% interval."""
    logging.getLogger("secondguess").setLevel(logging.ERROR)
    is_numeric = train["target"].dtype.kind == "f"
    options |= {"loss": "squared"} if is_numeric else {}
    with threadpool_limits(1):
        fitting, trained = cpu_timed(lambda: sg.train(train, "target", n_jobs=1, **options))
        predicting, loss = cpu_timed(lambda: loss_on(trained.model, test))
    return {"loss": loss, "seconds": fitting + predicting} | promise(trained, is_numeric)


def promise(trained, is_numeric: bool) -> dict[str, float]:
    return {"promised": trained.scores["rmse" if is_numeric else "log_loss"]}


def run_skrub(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    from skrub import tabular_pipeline

    model = tabular_pipeline("regressor" if train["target"].dtype.kind == "f" else "classifier")
    with threadpool_limits(1):
        seconds, loss = cpu_timed(
            lambda: loss_on(model.fit(train.drop(columns="target"), train["target"]), test)
        )
    return {"loss": loss, "seconds": seconds}


def result(model: str, table: str, python: str | None) -> dict[str, float]:
    def measure() -> dict[str, float]:
        if model == "autogluon":
            if python is None:
                raise SystemExit("Give --autogluon, an interpreter that has AutoGluon.")
            return run_autogluon(python, path_of(table))
        if model == "skrub":
            return run_skrub(*split(path_of(table)))
        return run_ours(*split(path_of(table)), **OPTIONS.get(model, {"model": model}))

    source = "" if model in ("autogluon", "skrub") else source_digest(*MODELS)
    return remembered(result_path("text", model, table, source), measure)
