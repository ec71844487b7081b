"""Monitoring a regressor: alarms, estimated errors and picked rows, on the tables of numbers.

python -m benchmarks.monitoring_numbers [TABLE ...]
"""

import logging
import sys

import numpy as np
import pandas as pd

import secondguess as sg
from benchmarks.monitoring import N_PICKED, Practice, show
from benchmarks.tables import practice_tables

PICKING_SEEDS = 25
METRICS = ("rmse", "mae")


def errors_of(misses):
    return {"rmse": np.sqrt((misses**2).mean()), "mae": misses.abs().mean()}


def monitoring(case):
    for label, rows in case.runs():
        found = sg.monitor(case.model, rows, random_state=label["seed"])
        run = label | {"alarm": found.alarm, "vouched": bool(found.scores)}
        if label["column"]:
            run["named first"] = found.changed[:1] == [label["column"]]
        true = errors_of(case.truth[rows.index] - case.model.predict(rows))
        for name, (low, high) in found.intervals.items():
            run[f"{name} held"] = low <= true[name] <= high
            run[f"{name} off by"] = abs(found.scores[name] / true[name] - 1)
        yield run


def picking(case, misses):
    true, answers = errors_of(misses), pd.DataFrame({"said": case.truth - misses, "y": case.truth})
    for seed in range(PICKING_SEEDS):
        picked = sg.monitor(case.model, case.test, to_label=N_PICKED, random_state=seed).to_label
        samples = {
            "picked": answers.loc[picked.index].assign(
                secondguess_weight=picked["secondguess_weight"]
            ),
            "random": answers.sample(N_PICKED, random_state=seed),
        }
        for way, sample in samples.items():
            intervals = sg.evaluate(None, sample, "y", predicted="said", numeric="y").intervals
            run = {"way": way}
            for name in METRICS:
                low, high = intervals[name]
                run[f"{name} held"] = low <= true[name] <= high
                run[f"{name} width"] = (high - low) / true[name]
            yield run


def main():
    logging.getLogger("secondguess").setLevel(logging.ERROR)
    runs, picks = [], []
    for name in sys.argv[1:] or practice_tables("numbers"):
        case = Practice(name, numeric="target")
        misses = case.truth - case.model.predict(case.test)
        runs += monitoring(case)
        if len(case.test) >= 5 * N_PICKED:
            picks += (run | {"table": name} for run in picking(case, misses))
    by_table = (picks, ["table", "way"])
    for records, keys in [(runs, ["fault", "size"]), (runs, ["fault"]), by_table, (picks, ["way"])]:
        frame = pd.DataFrame(records).drop(columns=["seed", "column"], errors="ignore")
        figures = frame.set_index(keys).drop(columns=["size", "table"], errors="ignore")
        groups = figures.astype(float).groupby(keys)
        show(groups.mean().assign(runs=groups.size()))


if __name__ == "__main__":
    main()
