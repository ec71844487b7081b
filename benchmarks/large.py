"""Models on the five large tables, beside the reference figures of the boosting libraries.

    python -m benchmarks.large auto catboost

Every fifth row, from the first, is the test set. Each fit has a process of its own, on one thread,
so that its peak memory can be read; that includes the table and the libraries.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pandas as pd

from benchmarks.scoring import build, score
from benchmarks.tables import LARGE, SHARED, large_split
from benchmarks.timing import peak_megabytes


def measure(text: str, name: str) -> dict[str, object]:
    X, y, X_test, y_test = large_split(name)
    build(text).fit(X[:: len(X) // 300], y[:: len(X) // 300]).predict_proba(X_test[:10])
    figures = score(build(text), X, y, X_test, y_test)
    return {"dataset": name, "model": text, **figures, "peak_mb": round(peak_megabytes())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="model text, or catboost")
    parser.add_argument("--tables", default=",".join(LARGE), help="comma-separated names")
    arguments = parser.parse_args()
    peers = pd.read_csv(SHARED / "reference" / "peers-large.csv")
    best = peers.groupby("dataset")["log_loss"].min()

    rows = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        for name in arguments.tables.split(","):
            rows += [processes.submit(measure, text, name).result() for text in arguments.models]
    results = pd.DataFrame(rows)
    results["best_peer_log_loss"] = results["dataset"].map(best)
    print(results.round({"accuracy": 2, "log_loss": 4, "cpu_seconds": 1}).to_string(index=False))


if __name__ == "__main__":
    main()
