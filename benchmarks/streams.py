"""A model's life: after each period, ``correct`` gets the model in use and all the labels so far.

    python -m benchmarks.streams [STREAM ...] [--methods keep refit recipe newest everything]
        [--seeds N]
    python -m benchmarks.streams --growth [STREAM ...]

The first model learns from period 0, at quick effort. 1,000 labels arrive after each later period.
Periods from 2 on are scored, by log loss or RMSE, with what was known before them.
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import secondguess as sg
from benchmarks.scoring import log_loss
from benchmarks.tables import SHARED, large_table, table_file
from benchmarks.timing import cpu_timed
from secondguess.runtime.errors import without_notices

N_FIRST, N_LABELS, N_ROWS = 8000, 1000, 2500
LOCAL = ["weather", "bank"]
MADE_UP = ["abrupt", "slow", "seasonal", "none", "prices"]
STREAMS = [*LOCAL, "temperature", "flights", "covertype", "adult", *MADE_UP]
METHODS = ["keep", "refit", "recipe", "newest", "everything"]


def in_periods(table: pd.DataFrame, n_periods: int) -> pd.DataFrame:
    """The first rows are period 0, and the others are cut evenly."""
    later = np.arange(len(table) - N_FIRST) * n_periods // (len(table) - N_FIRST)
    table = table.assign(period=np.append(np.zeros(N_FIRST, int), later + 1))
    drawn = table.sample(frac=1, random_state=0).groupby("period").cumcount() < N_LABELS
    return table.assign(labelled=drawn | (table["period"] == 0))


def made_up(name: str, n_periods: int) -> pd.DataFrame:
    """``abrupt`` changes two effects in period 4, and ``slow`` bit by bit. The base rate is
    ``seasonal``, and ``prices`` rise by fits and starts. Only those two have dates.
    """
    random, n_rows = np.random.default_rng(MADE_UP.index(name)), N_FIRST + n_periods * N_ROWS
    age = (np.arange(n_rows) - N_FIRST) / N_ROWS
    a, b, c, d, e = random.normal(size=(5, n_rows)).round(2)
    shop = random.choice(list("ABCDEF"), n_rows)
    table = pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": e, "shop": shop})
    change = {"abrupt": age > 3.3, "slow": age.clip(0) / 8}.get(name, 0)
    score = (1 - 2 * change) * a + b * c / 2 + np.sin(2 * d) + (shop == "A") + 1.5 * change * e - 1
    if name in ("seasonal", "prices"):
        days = pd.to_timedelta((30 * age).round(), "D")
        table.insert(0, "date", pd.Timestamp("2021-01-01") + days)
    if name == "prices":
        level = random.normal(0.08 / N_ROWS, 0.1 / np.sqrt(N_ROWS), n_rows).cumsum()
        target = (100 * np.exp(score / 5 + level + random.normal(0, 0.15, n_rows))).round(2)
    else:
        score += (name == "seasonal") * np.sin(2 * np.pi * age / 12)
        target = np.where(score + random.logistic(size=n_rows) > 0, "yes", "no")
    return in_periods(table.assign(target=target), n_periods)


def stream(name: str, n_periods: int = 8) -> pd.DataFrame:
    if name in LOCAL:
        return pd.read_csv(SHARED / "data" / "streams" / f"{name}.csv.gz")
    if name in MADE_UP:
        return made_up(name, n_periods)
    if name == "temperature":  # The afternoon's, from the morning's weather.
        table = pd.read_csv(table_file("large/weatherAUS.csv.gz")).dropna(subset="Temp3pm")
        table = table[table["Date"] >= "2015"].sort_values("Date", kind="stable")
        morning = ["Location", "MinTemp", "Rainfall", *table.filter(like="9am")]
        table = table[morning].assign(date=table["Date"], target=table["Temp3pm"])
        return in_periods(table[: N_FIRST + n_periods * 1400], n_periods)
    if name == "flights":  # Through one year, so that no month comes again.
        table = pd.read_csv(table_file("large/flight_delays_train.csv.gz"))
        table = table.sample(N_FIRST + n_periods * N_ROWS, random_state=0)
        table = table.sort_values(["Month", "DayofMonth"], key=lambda x: x.str[2:].astype(int))
        return in_periods(table.rename(columns={"dep_delayed_15min": "target"}), n_periods)
    X, y = large_table(name)  # Shuffled, so that nothing changes.
    table = X.assign(target="c" + y.astype(str)).sample(frac=1, random_state=0)
    return in_periods(table[: N_FIRST + n_periods * N_ROWS].reset_index(drop=True), n_periods)


def loss(model: Any, rows: pd.DataFrame) -> float:
    truth = rows["target"].to_numpy()
    if truth.dtype.kind == "f":
        return float(np.sqrt(np.mean((model.predict(rows) - truth) ** 2)))
    return log_loss(truth, model.predict_proba(rows), model.classes_)


def life(table: pd.DataFrame, method: str, last: int, seed: int = 0) -> Iterator[tuple[Any, Any]]:
    """The model after each period up to the ``last``, and the correction that made it, if any."""
    periods, time = table["period"], "date" if "date" in table else None
    known = table[table["labelled"]].drop(columns=["period", "labelled"])
    periods = periods[known.index]
    train = partial(sg.train, y="target", effort="quick", time=time, n_jobs=1, random_state=seed)
    model, fix = train(known[periods == 0]).model, None
    extra = {"trained_on": known[periods == 0]} if method == "everything" else {}
    for period in range(1, last + 1):
        if method == "refit":
            model = train(known[periods <= period]).model
        elif method != "keep":
            labels = known[periods.between(period if method == "newest" else 1, period)]
            fix = sg.correct(model, labels, "target", n_jobs=1, random_state=seed, **extra)
            model = fix.model
        yield model, fix


def scores(name: str, method: str, seed: int) -> dict[str, Any]:
    """With the sums of the gains that were printed and found, and how many intervals held."""
    table, losses, gains, last = stream(name), [], [], None
    seconds, models = cpu_timed(lambda: list(life(table, method, 7, seed)))
    for period, (model, fix) in enumerate(models, 2):
        rows = table[table["period"] == period]
        losses.append(loss(model, rows))
        if fix is not None and fix.is_corrected:
            gain = loss(last or fix.model._uncorrected(), rows) - losses[-1]
            gains.append((fix.gain, gain, fix.interval[0] <= gain <= fix.interval[1]))
        last = model
    record = {"loss": np.mean(losses), "seconds": seconds}
    if not gains:
        return record
    printed, found, held = np.sum(gains, axis=0)
    return record | {"printed": printed, "found": found, "held": held, "of": len(gains)}


def growth(name: str, method: str, seed: int) -> dict[str, Any]:
    """The file's megabytes and one row's milliseconds, after one correction and after twelve."""
    table = stream(name, 12)
    if table["period"].max() < 12:
        table = in_periods(table.drop(columns=["period", "labelled"]), 12)
    first, *_, last = (model for model, _ in life(table, method, 12, seed))
    rows = [table.iloc[[-at]] for at in range(1, 21)]
    record: dict[str, Any] = {}
    for count, model in [(1, first), (12, last)]:
        with tempfile.TemporaryDirectory() as folder:
            sg.save(model, path := Path(folder) / "model.sg")
            record[f"MB {count}"] = path.stat().st_size / 1e6
        seconds = cpu_timed(lambda model=model: [model.predict(row) for row in rows], 10)[0]
        record[f"ms {count}"] = 1000 * seconds / len(rows)
    return record


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", nargs="*", help=f"of {', '.join(STREAMS)}")
    parser.add_argument("--methods", nargs="+", choices=METHODS)
    parser.add_argument("--seeds", type=int, default=1, help="how many runs to average")
    parser.add_argument("--growth", action="store_true")
    given = parser.parse_args()
    at_hand = [x for x in STREAMS if x not in LOCAL or (SHARED / "data" / "streams").exists()]
    measure, usual = (growth, ["recipe"]) if given.growth else (scores, METHODS[:3])
    for name, method in product(given.streams or at_hand, given.methods or usual):
        with without_notices():
            runs = pd.DataFrame([measure(name, method, seed) for seed in range(given.seeds)])
        figures = ", ".join(f"{key} {value:.4g}" for key, value in runs.mean().items())
        print(f"{name}, {method}: {figures}", flush=True)
