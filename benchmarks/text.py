"""``train`` on six tables with prose or dirty strings, beside AutoGluon and skrub.

    python -m benchmarks.text default embed skrub autogluon [--autogluon PYTHON]
    python -m benchmarks.text --scale 20000,200000

The tables are those of ``../shared/data/text``. Every fourth row, from the first, is the test set.
Losses are given as shares of the stored ones of ``auto`` when it read only 100 words of a text.
AutoGluon's are stored too, unless it is given an interpreter. Any other model is model text. A
result is cached until the source of the learners changes.
"""

import argparse
import logging
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import secondguess as sg
from benchmarks.caching import MODELS, remembered, result_path, source_digest
from benchmarks.practice import run_autogluon
from benchmarks.practice_peer import loss_of, split
from benchmarks.tables import SHARED
from benchmarks.timing import cpu_timed, in_new_process, peak_megabytes

TABLES = ["bank-requests", "clothing-reviews", "coffee-reviews", "film-drama", "ramen", "salaries"]
PROMISE = ["promised", "low", "high"]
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
    metric = "rmse" if is_numeric else "log_loss"
    promise = [trained.scores[metric], *trained.intervals[metric]]
    return {"loss": loss, "seconds": fitting + predicting} | dict(
        zip(PROMISE, promise, strict=True)
    )


def run_skrub(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    from skrub import tabular_pipeline

    model = tabular_pipeline("regressor" if train["target"].dtype.kind == "f" else "classifier")
    with threadpool_limits(1):
        seconds, loss = cpu_timed(
            lambda: loss_on(model.fit(train.drop(columns="target"), train["target"]), test)
        )
    return {"loss": loss, "seconds": seconds}


def stored(model: str, table: str) -> dict[str, float]:
    figures = pd.read_csv(SHARED / "reference" / "wild.csv", index_col=["suite", "table", "model"])
    return figures.loc[("text", table, model), ["loss", "seconds"]].to_dict()


def result(model: str, table: str, python: str | None) -> dict[str, float]:
    if model == "autogluon" and python is None:
        return stored(model, table)

    def measure() -> dict[str, float]:
        if model == "autogluon":
            return run_autogluon(python, path_of(table))
        if model == "skrub":
            return run_skrub(*split(path_of(table)))
        return run_ours(*split(path_of(table)), **OPTIONS.get(model, {"model": model}))

    source = "" if model in ("autogluon", "skrub") else source_digest(*MODELS)
    return remembered(result_path("text", model, table, source), measure)


def many_reviews(n_rows: int) -> pd.DataFrame:
    """Like the clothing reviews, but none is a copy: each text is made of pieces of others.

    Half the pieces are of reviews with its own rating. The other columns are drawn on their own.
    """
    real, random = pd.read_csv(path_of("clothing-reviews")).dropna(), np.random.default_rng(0)
    rows = pd.DataFrame({name: random.choice(real[name].to_numpy(), n_rows) for name in real})
    for name, size in {"Title": 10, "Review Text": 40}.items():
        of_rating, of_all = real.groupby("target")[name].agg(" ".join), " ".join(real[name])
        of_rating, texts = of_rating.to_dict(), []
        for rating, like in zip(rows["target"], rows[name], strict=True):
            starts = random.random(len(like) // size + 1)
            sources = zip(cycle([of_rating[rating], of_all]), starts)
            texts.append(" ".join(x[(at := int(u * len(x))) : at + size] for x, u in sources))
        rows[name] = texts
    return rows


def at_scale(n_rows: int) -> dict[str, float]:
    logging.getLogger("secondguess").setLevel(logging.ERROR)
    rows = many_reviews(n_rows)
    with threadpool_limits(1):
        seconds, _ = cpu_timed(lambda: sg.train(rows, "target", n_jobs=1))
    return {"rows": n_rows, "CPU seconds": round(seconds, 1), "peak MB": round(peak_megabytes())}


def show(results: pd.DataFrame, models: list[str]) -> None:
    losses, seconds = (
        results.pivot(index="table", columns="model", values=name)[models]
        for name in ("loss", "seconds")
    )
    shares = losses.div([stored("auto", table)["loss"] for table in losses.index], axis=0)
    shares.loc["geometric mean"] = np.exp(np.log(shares).mean())
    shares.loc["CPU seconds"] = seconds.sum()
    print(losses.round(4).to_string(), shares.round(3).to_string(), sep="\n\n")
    promises = results.set_index(["model", "table"]).reindex(columns=[*PROMISE, "loss"]).dropna()
    print("\nWhat train promised, and the loss on the test rows:")
    print(promises.round(3).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"{', '.join(OPTIONS)}, a peer or model text")
    parser.add_argument("--tables", help="comma-separated names, instead of all")
    parser.add_argument("--autogluon", metavar="PYTHON", help="an interpreter that has AutoGluon")
    parser.add_argument("--scale", metavar="ROWS", help="comma-separated numbers of reviews")
    arguments = parser.parse_args()
    if arguments.scale:
        for n_rows in arguments.scale.split(","):
            print(in_new_process(at_scale, int(n_rows)), flush=True)
        return
    models = arguments.models or ["default"]
    results = pd.DataFrame(
        {"table": table, "model": model} | result(model, table, arguments.autogluon)
        for model in models
        for table in (arguments.tables.split(",") if arguments.tables else TABLES)
    )
    show(results, models)


if __name__ == "__main__":
    main()
