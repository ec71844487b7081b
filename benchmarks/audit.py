"""How often the audit finds a planted segment, how often it invents one, and how long it takes.

Run as ``python -m benchmarks.audit [power] [speed] [adult]``.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

import secondguess as sg
from benchmarks.tables import large_table

N_SEEDS = 20
# A segment counts as the planted one if this much of the rows in either are in both.
MIN_AGREEMENT = 0.8
ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week", "country"),
]
ADULT_TRAINING_ROWS = 32_561


def predictions(n_rows: int, seed: int, inside_rate: float) -> tuple[pd.DataFrame, np.ndarray]:
    """Twenty columns, and 10% errors except in a segment of two conditions and 3% of the rows.

    The seed also picks the conditions: a word and a number, two numbers, or two words.
    """
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n_rows, 12))).add_prefix("number")
    for position, n_values in enumerate([2, 3, 4, 5, 6, 8, 12, 40]):
        table[f"word{position}"] = random.choice([f"v{i}" for i in range(n_values)], n_rows)
    share = table[["number0", "number1"]].rank(pct=True)
    inside = [
        (table["word2"] == "v1") & (share["number0"] <= 0.12),
        (share["number0"] > 0.85) & (share["number1"] <= 0.2),
        (table["word2"] == "v3") & (table["word5"] == "v0"),
    ][seed % 3].to_numpy()
    truth = table["number2"] + table["number3"] + random.normal(0, 0.5, n_rows) > 0
    wrong = random.random(n_rows) < np.where(inside, inside_rate, 0.1)
    words = np.array(["no", "yes"])
    return table.assign(predicted=words[1 * (truth ^ wrong)], truth=words[1 * truth]), inside


def power() -> None:
    for n_rows, rate in [(10_000, 0.5), (10_000, 0.3), (3000, 0.5), (10_000, 0.1)]:
        first = any_segment = 0
        for seed in range(N_SEEDS):
            table, inside = predictions(n_rows, seed, rate)
            found = sg.audit(
                None, table.drop(columns="truth"), table["truth"], predicted="predicted"
            )
            if len(found.segments):
                top = table.index.isin(found.rows_in(0))
                any_segment += 1
                first += (top & inside).sum() >= MIN_AGREEMENT * (top | inside).sum()
        print(
            f"{n_rows:,} rows, {rate:.0%} errors in the segment: it is first in {first} of "
            f"{N_SEEDS} seeds, and some segment is reported in {any_segment}"
        )


def speed() -> None:
    """The whole command, start-up included, on one thread. The first run warms the caches."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "predictions.csv"
        predictions(100_000, 0, 0.5)[0].round(4).to_csv(file, index=False)
        command = [sys.executable, "-m", "secondguess", "audit", str(file), "--jobs", "1"]
        for run in ("first", "warm"):
            started, used = time.perf_counter(), _children_seconds()
            subprocess.run([*command, "--predicted", "predicted"], check=True, capture_output=True)
            print(
                f"100,000 predictions, {run}: {_children_seconds() - used:.1f} s of CPU, "
                f"{time.perf_counter() - started:.1f} s by the clock"
            )


def adult() -> None:
    X, y = large_table("adult")
    X, cut = X.set_axis(ADULT_COLUMNS, axis=1), ADULT_TRAINING_ROWS
    model = LGBMClassifier(verbose=-1, n_jobs=1).fit(X[:cut], y[:cut])
    print(sg.audit(model, X[cut:], y[cut:]))


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    parts = {"power": power, "speed": speed, "adult": adult}
    for name in sys.argv[1:] or parts:
        parts[name]()
