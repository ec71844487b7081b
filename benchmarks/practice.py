"""Models on the mid-sized practice tables, beside AutoGluon and CatBoost.

    python -m benchmarks.practice auto "auto(effort=quick)" catboost --autogluon PYTHON
    python -m benchmarks.practice auto forest --kind numbers
    python -m benchmarks.practice "auto(effort=best, time_limit=300)" --best 300 --autogluon PYTHON

Every fourth row, from the first, is the test set. AutoGluon wants an environment of its own, so
name that environment's interpreter; without one, its stored figures are used, or it is left out.
Each result is cached: a peer's for good, and ours until the learners' source changes. For numbers,
our models' 90% intervals are judged too.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import secondguess as sg
from benchmarks.caching import remembered
from benchmarks.packaged import PRACTICE
from benchmarks.practice_peer import loss_of, split
from benchmarks.scoring import CatBoost, build
from benchmarks.suite import cache_path
from benchmarks.tables import practice_file, practice_tables, stored_figures
from benchmarks.timing import cpu_timed

PEER_SCRIPT = Path(__file__).with_name("practice_peer.py")
OF_INTERVALS = ["held", "in the worst fifth", "width"]


def run_classes(text: str, path: Path) -> dict[str, float]:
    train, test = split(path)
    X, X_test = train.drop(columns="target"), test.drop(columns="target")
    # Keeps compiling and loading out of the times.
    if text != "catboost":
        build("auto(members=[boosting, forest, laplace, aode])").fit(X[:99], np.arange(99) % 2)
    model = build(text)
    with threadpool_limits(1):
        seconds, answers = cpu_timed(lambda: model.fit(X, train["target"]).predict_proba(X_test))
    answers = pd.DataFrame(answers, columns=model.classes_)
    return {"loss": loss_of(answers, test["target"]), "seconds": seconds}


def run_numbers(text: str, path: Path) -> dict[str, float]:
    train, test = split(path)
    X, X_test = train.drop(columns="target"), test.drop(columns="target")
    warming = sg.AutoRegressor(members=["boosting", "forest", "laplace"], cv=2)
    warming.fit(X[:99], train["target"][:99]).predict(X[:9])
    is_peer = text == "catboost"
    model = (
        CatBoost(regression=True)
        if is_peer
        else sg.make_model(text, regression=True, random_state=0)
    )
    with threadpool_limits(1):
        seconds, answers = cpu_timed(lambda: model.fit(X, train["target"]).predict(X_test))
    figures = {"loss": loss_of(pd.Series(answers), test["target"]), "seconds": seconds}
    if is_peer:
        return figures
    bounds = model.predict_interval(X_test, coverage=0.9)
    return figures | judge_intervals(bounds, answers, test["target"].to_numpy())


def judge_intervals(bounds: np.ndarray, answers: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The mean width is a ratio to the one width around the answers that holds as many rows."""
    low, high = bounds.T
    is_held = (low <= truth) & (truth <= high)
    fifths = np.array_split(is_held[np.argsort(answers, kind="stable")], 5)
    one_width = 2 * np.quantile(np.abs(truth - answers), is_held.mean())
    figures = is_held.mean(), min(x.mean() for x in fifths), np.mean(high - low) / one_width
    return dict(zip(OF_INTERVALS, map(float, figures), strict=True))


def run_autogluon(python: str, path: Path, best: int | None) -> dict[str, float]:
    command = [python, PEER_SCRIPT, path, *([str(best)] if best else [])]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout.splitlines()[-1])


def stored_loss(text: str, table: str) -> dict[str, float] | None:
    """Its time is of another machine, so it is left out."""
    name = "wild" if table in practice_tables("behind") else "practice"
    stored = stored_figures(name, index_col=[1, 2])
    if stored is None or (table, text) not in stored.index:
        return None
    return {"loss": stored.loc[(table, text), "loss"], "seconds": np.nan}


def result(text: str, table: str, python: str | None, best: int | None) -> dict[str, float]:
    path = practice_file(table)
    is_numeric = split(path)[0]["target"].dtype.kind in "if"
    cached = cache_path(text, table, best if text == "autogluon" else None)
    if text == "autogluon" and (python or cached.exists()):
        return remembered(cached, lambda: run_autogluon(python, path, best))
    if text == "autogluon":
        return (not best and stored_loss(text, table)) or {"loss": np.nan, "seconds": np.nan}
    if text == "catboost" and is_numeric and (stored := stored_loss(text, table)):
        return stored
    return remembered(cached, lambda: (run_numbers if is_numeric else run_classes)(text, path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="model text, or catboost")
    parser.add_argument(
        "--kind", default="classes", choices=[*PRACTICE, "behind"], help="of tables"
    )
    parser.add_argument("--tables", help="comma-separated names, instead of all")
    parser.add_argument("--autogluon", metavar="PYTHON", help="an interpreter that has AutoGluon")
    parser.add_argument("--best", type=int, metavar="SECONDS", help="for AutoGluon's best preset")
    arguments = parser.parse_args()
    tables = arguments.tables.split(",") if arguments.tables else practice_tables(arguments.kind)
    models = [*arguments.models, "autogluon"]
    results = pd.DataFrame(
        {"table": table, "model": x} | result(x, table, arguments.autogluon, arguments.best)
        for x in models
        for table in tables
    )

    losses, seconds = (
        results.pivot(index="table", columns="model", values=name)[models]
        for name in ("loss", "seconds")
    )
    if losses["autogluon"].isna().any():
        print(f"AutoGluon is left out: give --autogluon. Ratios are to {models[0]}.\n")
        losses, seconds = (frame.drop(columns="autogluon") for frame in (losses, seconds))
    yardstick = "autogluon" if "autogluon" in losses else models[0]
    ratios = losses.div(losses[yardstick], axis=0)
    summary = {
        f"of {yardstick}'s loss": np.exp(np.log(ratios).mean()),
        "lower on": (ratios < 1).sum(),
        "at worst": ratios.max(),
        "CPU seconds": seconds.sum(skipna=False).round(1),
    }
    print(losses.round(4).to_string(), pd.DataFrame(summary).round(4).to_string(), sep="\n\n")
    if OF_INTERVALS[0] in results:
        judged = results.set_index(["model", "table"]).reindex(columns=OF_INTERVALS).dropna()
        print("\n90% intervals:", judged.round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
