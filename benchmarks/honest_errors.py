"""How often ``train``'s intervals hold the error on new rows, for numeric targets.

    python -m benchmarks.honest_errors

Each draw trains ``linear`` on a few of a table's rows, and scores it on the others.
"""

import logging

import numpy as np
import pandas as pd

import secondguess as sg
from benchmarks.tables import practice_file, practice_tables

N_DRAWS, N_ROWS, N_NEW_ROWS = 25, 400, 20_000
METRICS = ["rmse", "mae", "r2"]


def one_draw(table: pd.DataFrame, seed: int) -> dict[str, bool]:
    rows = table.sample(frac=1, random_state=seed)
    trained = sg.train(rows[:N_ROWS], "target", model="linear", n_jobs=1)
    found = sg.evaluate(trained.model, rows[N_ROWS:][:N_NEW_ROWS]).scores
    ends = trained.intervals
    return {name: ends[name][0] <= found[name] <= ends[name][1] for name in METRICS}


def main() -> None:
    logging.getLogger("secondguess").setLevel(logging.ERROR)
    shares = {}
    for name in practice_tables("numbers"):
        table = sg.read_table(practice_file(name))
        draws = pd.DataFrame(one_draw(table, seed) for seed in range(N_DRAWS))
        shares[name] = draws.mean()
    frame = pd.DataFrame(shares).T
    frame.loc["all"] = frame.mean()
    print(np.round(100 * frame, 1))


if __name__ == "__main__":
    main()
