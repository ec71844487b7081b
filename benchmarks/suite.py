"""Any models on the paper's 33 tables, unprocessed, on Weka's folds, beside other libraries.

    python -m benchmarks.suite forest "bagging(c45, n_estimators=50)" --detail

Each model's result on each table is cached until the learners' source changes. The model
"catboost" runs CatBoost here, for comparing CPU time in one run.
"""

import argparse
import sys
from functools import cache
from pathlib import Path

import pandas as pd

import secondguess as sg
from benchmarks.caching import MODELS, remembered, result_path, source_digest
from benchmarks.scoring import build, score
from benchmarks.tables import paper_tables, stored_figures, uci_table

MEASURES = ["accuracy", "log_loss", "cpu_seconds"]


def cache_path(text: str, *key: object) -> Path:
    """Where a model's result is kept. A peer's does not depend on our source."""
    is_peer = text in ("catboost", "autogluon")
    return result_path("suite", text, *key, "" if is_peer else source_digest(*MODELS))


@cache
def warm_up(text: str) -> None:
    """Keep compiling out of the times."""
    X, y = uci_table("hepatitis")
    build(text).fit(X, y).predict_proba(X)


def fold_scores(text: str, name: str, seed: int = 1, fresh: bool = False) -> pd.DataFrame:
    """A row of measures for each of the ten folds."""

    def measure() -> list[dict[str, float]]:
        warm_up(text)
        X, y = uci_table(name)
        return [
            score(
                build(text, one_hot_max_size=255),
                *(X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test]),
            )
            for train, test in sg.WekaKFold(random_state=seed).split(X, y)
        ]

    return pd.DataFrame(remembered(cache_path(text, name, seed), measure, fresh))


def summarise(results: pd.DataFrame, by: str | list[str]) -> pd.DataFrame:
    means = {"accuracy": "mean", "log_loss": "mean", "cpu_seconds": "sum"}
    summary = results.groupby(by, sort=False).agg(means)
    return summary.round({"accuracy": 2, "log_loss": 4, "cpu_seconds": 1})


def stored_peers(names: list[str], seed: int) -> pd.DataFrame:
    """No rows, unless there are stored figures for all of these tables, on the same folds."""
    peers = stored_figures("peers")
    if peers is None or seed != 1 or not set(names) <= set(peers["dataset"]):
        return pd.DataFrame(columns=["dataset", "model", *MEASURES], dtype=float)
    peers = peers[peers["dataset"].isin(names)]
    # The peers' times come from another machine, so they are left out.
    return peers.assign(model=peers["model"] + " (reference)", cpu_seconds=float("nan"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="model text, or catboost")
    parser.add_argument("--tables", help="comma-separated names, instead of the 33")
    parser.add_argument("--seed", type=int, default=1, help="of the folds; the peers' is 1")
    parser.add_argument("--detail", action="store_true", help="also print each table")
    parser.add_argument("--fresh", action="store_true", help="ignore the cache")
    arguments = parser.parse_args()
    names = arguments.tables.split(",") if arguments.tables else paper_tables()

    parts = []
    for name in names:
        print(name, end=" ", file=sys.stderr, flush=True)
        for text in arguments.models:
            folds = fold_scores(text, name, arguments.seed, arguments.fresh)
            parts.append(folds.assign(dataset=name, model=text))
    print(file=sys.stderr)
    ours = pd.concat(parts)

    peers = stored_peers(names, arguments.seed)
    if arguments.detail:
        shown = pd.concat([ours, peers[peers["model"] == "catboost (reference)"]])
        detail = summarise(shown, ["dataset", "model"]).unstack(sort=False)
        print(detail.loc[:, detail.any()].to_string(), end="\n\n")
    summary = pd.concat([summarise(ours, "model"), summarise(peers, "model")[MEASURES[:2]]])
    print(summary.to_string(na_rep=""))


if __name__ == "__main__":
    main()
