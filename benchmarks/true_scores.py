"""Monitoring with labels: false alarms, the alarms that a fall of 5 points raises, and a stream.

python -m benchmarks.true_scores [TABLE ...]
python -m benchmarks.true_scores weather
"""

import logging
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

import secondguess as sg
from benchmarks.monitoring import show
from benchmarks.streams import stream
from benchmarks.tables import practice_table, practice_tables

# Those with rows enough for training and for several months.
TABLES = ["diamond-cut", "insurance", "lending", "deliveries", "diamond-price", "proteins", "wages"]
N_TRAINED, N_NEW, FALL = 4000, 2000, 0.05
# The promise is wrong by chance once for each model, so there are many models, of few runs each.
N_MODELS, RUNS_A_MODEL = 10, 3


def fallen(rows, model, score, random):
    """With outcomes that lower the accuracy, or R², of all such rows by 5 points."""
    y = rows["target"]
    if not hasattr(model, "classes_"):
        return rows.assign(target=y + random.normal(0, y.std() * FALL**0.5, len(y)))
    probabilities = model.predict_proba(rows.drop(columns="target"))
    best, second = model.classes_[np.argsort(-probabilities)[:, :2]].T
    is_hit = (y == best) & (random.random(len(y)) < FALL / score)
    return rows.assign(target=y.mask(is_hit, second))


def runs(name):
    table, is_numeric = practice_table(name), name in practice_tables("numbers")
    options = {"numeric": "target"} if is_numeric else {"nominal": "target"}
    table["target"] = table["target"].astype(float if is_numeric else str)
    for seed in range(N_MODELS):
        random, shuffled = np.random.default_rng(seed), table.sample(frac=1, random_state=seed)
        old, later = shuffled[:N_TRAINED], shuffled[N_TRAINED:]
        kind = "forest(n_estimators=20)"
        model = sg.train(
            old, "target", model=kind, n_jobs=1, groups=False, time=False, **options
        ).model
        score = model.score(later.drop(columns="target"), later["target"])
        for _ in range(RUNS_A_MODEL):
            rows = later.sample(N_NEW, random_state=random)
            yield {
                "target": "numbers" if is_numeric else "classes",
                "table": name,
                "score": score,
                "false alarm": sg.monitor(model, rows).alarm,
                "alarm after a fall": sg.monitor(model, fallen(rows, model, score, random)).alarm,
            }


def weather():
    """What each of eight months calls for, with more or fewer labels."""
    table = stream("weather").rename_axis("id").reset_index()
    labels = table.loc[table.pop("labelled"), ["id", "target"]]
    first, *months = (rows.drop(columns="period") for _, rows in table.groupby("period"))
    months = [rows.drop(columns="target") for rows in months]
    model = sg.train(first, "target", time="date", effort="quick", n_jobs=1).model
    by_key = {"labels": labels, "on": "id"}
    with tempfile.TemporaryDirectory() as folder:
        steps, alone, late = defaultdict(list), Path(folder, "alone"), Path(folder, "late")
        for rows in months:
            steps["no labels"].append(sg.monitor(model, rows).next_step)
            found = sg.monitor(model, rows, history=alone)
            steps["no labels, each alarm accepted"].append(found.next_step)
            if found.alarm:
                harms = found.to_frame().set_index("column")["harm"].to_dict()
                sg.monitor(model, rows, history=alone, accept=harms)
            # As a monthly job: each month is run before its labels come, and again once they have.
            for way, options in {"earlier months' labels": {}, "its own labels": by_key}.items():
                steps[way].append(sg.monitor(model, rows, history=late, **options).next_step)
    print(pd.DataFrame(steps).fillna("-").T.to_string())


def main():
    logging.getLogger("secondguess").setLevel(logging.ERROR)
    if sys.argv[1:] == ["weather"]:
        return weather()
    frame = pd.DataFrame(run for name in sys.argv[1:] or TABLES for run in runs(name))
    for keys in (["target", "table"], ["target"]):
        groups = frame.groupby(keys)
        show(groups.mean(numeric_only=True).assign(runs=groups.size()))
    return None


if __name__ == "__main__":
    main()
