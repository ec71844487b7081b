"""Models on the five large tables, beside any stored figures of the boosting libraries.

    python -m benchmarks.large auto catboost

Every fifth row, from the first, is the test set. Each fit has a process of its own, on one thread,
so that its peak memory can be read; that includes the table and the libraries.
"""

import argparse

import pandas as pd

from benchmarks.scoring import build, score
from benchmarks.tables import LARGE, large_split, stored_figures
from benchmarks.timing import in_new_process, peak_megabytes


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
    names = arguments.tables.split(",")
    results = pd.DataFrame(
        in_new_process(measure, x, name) for name in names for x in arguments.models
    )
    if (peers := stored_figures("peers-large")) is not None:
        best = peers.groupby("dataset")["log_loss"].min()
        results["best_peer_log_loss"] = results["dataset"].map(best)
    print(results.round({"accuracy": 2, "log_loss": 4, "cpu_seconds": 1}).to_string(index=False))


if __name__ == "__main__":
    main()
