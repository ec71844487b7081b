"""Whether ``auto`` keeps to its time limit on awkward shapes, and how it grows with the rows.

    python -m benchmarks.limits --limits 5,20,60
    python -m benchmarks.limits --rows 100000,1000000

The tables are made up. Times are by the clock, so run it on an idle machine, or give ``--cpu`` to
count the limit and the times in this process's CPU seconds.
"""

import argparse
import time
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

import secondguess as sg
from benchmarks.timing import peak_megabytes, timed
from secondguess.runtime import deadline

ROWS = {"tall": 200_000, "wide": 1000, "sparse": 2000, "classes": 10_000}


def made_up(shape: str, n_rows: int, seed: int) -> tuple[Any, np.ndarray]:
    random, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    if shape == "tall":
        X = random.normal(size=(n_rows, 30))
        signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:10].sum(axis=1) / 2
        return X, signal + random.logistic(size=n_rows) / 2 > 0
    if shape == "wide":
        return random.normal(size=(n_rows, 5000)) + 0.3 * np.outer(y, np.arange(5000) < 100), y
    if shape == "sparse":
        words = random.integers(20_000, size=(n_rows, 60))
        words[:, :6] = random.integers(300, size=(n_rows, 6)) + 150 * y[:, None]
        places = np.repeat(np.arange(n_rows), 60), words.ravel()
        return sparse.csr_array((np.ones(words.size), places), shape=(n_rows, 20_000)), y
    centres, y = np.random.default_rng(99).normal(size=(500, 20)), np.arange(n_rows) % 500
    return centres[y] + 0.85 * random.normal(size=(n_rows, 20)), y


def measure(shape: str, n_rows: int, limit: float | None) -> str:
    (X, y), test = made_up(shape, n_rows, 0), made_up(shape, 2000, 1)
    model = sg.AutoClassifier(time_limit=limit)
    seconds, _ = timed(lambda: model.fit(X, y), clock=deadline.now)
    line = f"{shape}, {n_rows:,} rows, limit {limit}: {seconds:.1f} s, {model.score(*test):.1%}"
    if limit is None:
        return f"{line}, {peak_megabytes():,.0f} MB"
    return f"{line}; naive Bayes {sg.NaiveBayesClassifier().fit(X, y).score(*test):.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limits", default="", help="comma-separated seconds")
    parser.add_argument("--shapes", default=",".join(ROWS), help="for the limits")
    parser.add_argument("--rows", default="", help="rising sizes of the tall table, with no limit")
    parser.add_argument("--cpu", action="store_true", help="count CPU seconds")
    arguments = parser.parse_args()
    if arguments.cpu:
        deadline.time = SimpleNamespace(perf_counter=time.process_time)  # type: ignore[assignment]
    sg.AutoClassifier(effort="quick").fit(*made_up("tall", 1600, 0))
    for limit in filter(None, arguments.limits.split(",")):
        for shape in arguments.shapes.split(","):
            print(measure(shape, ROWS[shape], float(limit)), flush=True)
    for n_rows in filter(None, arguments.rows.split(",")):
        print(measure("tall", int(n_rows), None), flush=True)


if __name__ == "__main__":
    main()
