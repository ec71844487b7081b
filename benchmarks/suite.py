"""Any models on the paper's 33 tables, unprocessed, on Weka's folds, beside other libraries.

    python -m benchmarks.suite forest "bagging(c45, n_estimators=50)" --detail

Each model's result on each table is cached until the learners' source changes. The model
"catboost" runs CatBoost here, for comparing CPU time in one run.
"""

import argparse
import hashlib
import json
import sys
from functools import cache
from pathlib import Path

import pandas as pd

import secondguess as sg
from benchmarks.scoring import build, score
from benchmarks.tables import SHARED, paper_tables, uci_table

CACHE = Path(__file__).parent / ".cache" / "suite"
MEASURES = ["accuracy", "log_loss", "cpu_seconds"]


@cache
def source_digest() -> str:
    package = Path(sg.__file__).parent
    folders = ["table", "core", "learners", "ensembles"]
    files = sorted(file for folder in folders for file in (package / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def cache_path(text: str, *key: object) -> Path:
    """Where a model's result is kept. A peer's does not depend on our source."""
    whole = repr((text, *key, "" if text in ("catboost", "autogluon") else source_digest()))
    CACHE.mkdir(parents=True, exist_ok=True)
    return CACHE / f"{hashlib.sha256(whole.encode()).hexdigest()[:24]}.json"


@cache
def warm_up(text: str) -> None:
    """Keep compiling out of the times."""
    X, y = uci_table("hepatitis")
    build(text).fit(X, y).predict_proba(X)


def fold_scores(text: str, name: str, seed: int = 1, fresh: bool = False) -> pd.DataFrame:
    """A row of measures for each of the ten folds."""
    path = cache_path(text, name, seed)
    if fresh or not path.exists():
        warm_up(text)
        X, y = uci_table(name)
        folds = [
            score(
                build(text, one_hot_max_size=255),
                *(X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test]),
            )
            for train, test in sg.WekaKFold(random_state=seed).split(X, y)
        ]
        path.write_text(json.dumps(folds))
    return pd.DataFrame(json.loads(path.read_text()))


def summarise(results: pd.DataFrame, by: str | list[str]) -> pd.DataFrame:
    means = {"accuracy": "mean", "log_loss": "mean", "cpu_seconds": "sum"}
    summary = results.groupby(by, sort=False).agg(means)
    return summary.round({"accuracy": 2, "log_loss": 4, "cpu_seconds": 1})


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

    peers = pd.read_csv(SHARED / "reference" / "peers.csv").query("dataset in @names")
    if arguments.seed != 1 or peers["dataset"].nunique() < len(names):
        peers = peers.iloc[:0]
    # The peers' times come from another machine, so they are left out.
    peers = peers.assign(model=peers["model"] + " (reference)", cpu_seconds=float("nan"))
    if arguments.detail:
        shown = pd.concat([ours, peers[peers["model"] == "catboost (reference)"]])
        detail = summarise(shown, ["dataset", "model"]).unstack(sort=False)
        print(detail.loc[:, detail.any()].to_string(), end="\n\n")
    summary = pd.concat([summarise(ours, "model"), summarise(peers, "model")[MEASURES[:2]]])
    print(summary.to_string(na_rep=""))


if __name__ == "__main__":
    main()
