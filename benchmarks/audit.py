"""Whether the audit finds real blind spots and wrong labels, and how often it invents them.

Run as ``python -m benchmarks.audit [sensor] [chance] [flipped] [planted] [bias] [speed]``.
Each case's result is cached until the audit's source changes.
"""

import sys
from functools import cache, wraps

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.model_selection import train_test_split

import secondguess as sg
from benchmarks.caching import remembered, result_path, source_digest
from benchmarks.tables import deployed_table, practice_table, uci_table
from benchmarks.timing import cpu_timed

N_SEEDS = 20
# A segment counts as the planted one if this much of the rows in either are in both.
MIN_AGREEMENT = 0.8
PRACTICE = ["attrition", "caravan", "credit", "lending", "satellite"]
EASY = ["breast-w", "hypothyroid", "kr-vs-kp", "mushroom", "segment", "sick", "splice", "vote"]


def cached(case):
    """Keep a case's record on disk, by its arguments and the source that it depends on."""
    digest = source_digest(__file__, "workflows/audit", "evaluation/segments")

    @wraps(case)
    def record(*arguments):
        path = result_path("audit", case.__name__, *arguments, digest)
        return remembered(path, lambda: {key: float(x) for key, x in case(*arguments).items()})

    return record


def show(title, records):
    print(f"\n{title}\n{pd.DataFrame(records).T.round(3).to_string()}", flush=True)


def over_seeds(case, *arguments, seeds=N_SEEDS):
    return pd.DataFrame([case(*arguments, seed) for seed in range(seeds)])


def agreement(audit, index, inside):
    """How nearly the first segment is these rows."""
    first = index.isin(audit.rows_in(0)) if len(audit.segments) else np.zeros(len(index), bool)
    return (first & inside).sum() / (first | inside).sum()


def is_blind(audit):
    return (audit.segments["kind"] == "blind spot").any()


@cached
def sensor_case(part, seed):
    table = deployed_table("weather-broken-sensor")
    table = table[table.pop("part") == part]
    audit = sg.audit(None, table, "target", probabilities=["p(No)", "p(Yes)"], random_state=seed)
    broken = table["Humidity3pm"] <= 1
    is_first = broken.sum() > 10 and agreement(audit, table.index, broken) >= MIN_AGREEMENT
    return {
        "blind spot": is_blind(audit),
        "the broken rows are first": is_first and is_blind(audit),
    }


def sensor():
    parts = {x: over_seeds(sensor_case, x, seeds=5).sum() for x in ("new", "test", "reference")}
    show("Of 5 seeds on weather-broken-sensor", parts)


@cache
def answered(name):
    """Half of a table, and the probabilities of a LightGBM that learned from the other half."""
    if name in EASY:
        X, y = uci_table(name)
    else:
        X = practice_table(name)
        y = X.pop("target")
    X = X.set_axis(range(X.shape[1]), axis=1).add_prefix("column")
    X_old, X, y_old, y = train_test_split(X, y.astype(str), test_size=0.5, random_state=0)
    model = LGBMClassifier(verbose=-1, n_jobs=1).fit(X_old, y_old)
    given = pd.DataFrame(model.predict_proba(X), columns=model.classes_).add_prefix("p_")
    return X.reset_index(drop=True), y.to_numpy(object), given, model.classes_


@cached
def chance_case(name, seed):
    X, _, given, classes = answered(name)
    draws = np.random.default_rng(seed).random((len(X), 1))
    y = classes[(draws > given.to_numpy().cumsum(axis=1)[:, :-1]).sum(axis=1)]
    audit = sg.audit(None, X, y, probabilities=given, random_state=seed)
    return {"blind spot": is_blind(audit), "suspect": suspect_share(audit, y)}


@cached
def true_case(name):
    X, y, given, _ = answered(name)
    return {"suspect": suspect_share(sg.audit(None, X, y, probabilities=given), y)}


def suspect_share(audit, y):
    counts = pd.Series(y).value_counts()
    return (audit.mislabelled["label"] == counts.idxmin()).sum() / counts.min()


def chance():
    records = {}
    for name in PRACTICE:
        runs = over_seeds(chance_case, name)
        records[name] = {
            "audits with a blind spot": runs["blind spot"].sum(),
            "most of the rarest class suspected": runs["suspect"].max(),
            "the same, with the real labels": true_case(name)["suspect"],
        }
    show(f"Labels drawn from the model's own probabilities, {N_SEEDS} times", records)


@cached
def flipped_case(name, seed):
    X, y, given, classes = answered(name)
    random = np.random.default_rng(seed)
    rows, y = random.choice(len(y), round(0.05 * len(y)), replace=False), y.copy()
    y[rows] = [random.choice(classes[classes != label]) for label in y[rows]]
    audit = sg.audit(None, X, y, probabilities=given, random_state=seed)
    return {
        "flipped": len(rows),
        "listed": len(audit.mislabelled),
        "found": audit.mislabelled["row"].isin(rows).sum(),
        "promised false alarms": audit.mislabelled_false_alarms,
    }


def flipped():
    runs = pd.DataFrame({name: over_seeds(flipped_case, name, seeds=5).sum() for name in EASY}).T
    runs.loc["all"] = runs.sum()
    runs["false alarms"] = runs["listed"] - runs["found"]
    runs["recall"], runs["precision"] = (runs["found"] / runs[x] for x in ("flipped", "listed"))
    show("5% of the labels flipped, summed over 5 seeds", runs.T)


def planted_table(n_rows, seed):
    """Twenty columns, and a segment of two conditions that holds 3% of the rows.

    The seed also picks the conditions: a category and a number, two numbers, or two categories.
    """
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n_rows, 12))).add_prefix("number")
    for position, n_values in enumerate([2, 3, 4, 5, 6, 8, 12, 40]):
        table[f"category{position}"] = random.choice([f"v{i}" for i in range(n_values)], n_rows)
    share = table[["number0", "number1"]].rank(pct=True)
    inside = [
        (table["category2"] == "v1") & (share["number0"] <= 0.12),
        (share["number0"] > 0.85) & (share["number1"] <= 0.2),
        (table["category2"] == "v3") & (table["category5"] == "v0"),
    ][seed % 3].to_numpy()
    return table, inside, random


def planted_audit(given, n_rows, rate, seed):
    """The model errs on about 10% of the rows, and at this rate in the segment."""
    table, inside, random = planted_table(n_rows, seed)
    if given == "classes":
        truth = table["number2"] + table["number3"] + random.normal(0, 0.5, n_rows) > 0
        wrong = random.random(n_rows) < np.where(inside, rate, 0.1)
        return sg.audit(None, table, truth, predicted=truth ^ wrong), inside
    chances = expit(3.7 * (table["number2"] + table["number3"]).to_numpy())
    is_flipped = inside & (random.random(n_rows) < (rate - 0.1) / 0.8)
    truth = (random.random(n_rows) < chances) ^ is_flipped
    return sg.audit(None, table, truth, probabilities=np.c_[1 - chances, chances]), inside


def findings(audit, inside):
    return {
        "it is first": agreement(audit, pd.RangeIndex(len(inside)), inside) >= MIN_AGREEMENT,
        "any segment": len(audit.segments) > 0,
        "any blind spot": is_blind(audit),
    }


@cached
def planted_case(given, n_rows, rate, seed):
    return findings(*planted_audit(given, n_rows, rate, seed))


def planted():
    records = {
        f"{given}, {n_rows:,} rows, {rate:.0%}": over_seeds(
            planted_case, given, n_rows, rate, seeds=10
        ).sum()
        for given in ("classes", "probabilities")
        for n_rows, rate in [(10_000, 0.5), (10_000, 0.3), (3000, 0.5), (3000, 0.1)]
    }
    show("A planted segment, of 10 seeds", records)


@cached
def bias_case(noise, n_rows, bias, seed):
    """The model gives the true mean, but is too high in the segment by ``bias`` deviations."""
    table, inside, random = planted_table(n_rows, seed)
    means = np.exp(5 + 0.3 * (table["number2"] + table["number3"]).to_numpy())
    errors = {
        "normal": 20 * random.normal(size=n_rows),
        "skewed": 20 * (random.exponential(size=n_rows) - 1),
        "growing": means / 8 * random.normal(size=n_rows),
    }[noise]
    audit = sg.audit(None, table, means + errors, predicted=means + bias * errors.std() * inside)
    return findings(audit, inside)


def bias():
    records = {
        f"{noise} noise, {n_rows:,} rows, bias of {size}": over_seeds(
            bias_case, noise, n_rows, size, seeds=10 if size else N_SEEDS
        ).mean()
        for noise in ("normal", "skewed", "growing")
        for n_rows, size in [(10_000, 1), (3000, 1.5), (3000, 0)]
    }
    show("A numeric target: the share of 10 seeds with a bias, and of 20 with none", records)


@cached
def speed_case(n_rows):
    seconds, (audit, _) = cpu_timed(lambda: planted_audit("probabilities", n_rows, 0.5, 0))
    return {"audit": seconds, "correction and report": cpu_timed(lambda: str(audit))[0]}


def speed():
    str(planted_audit("probabilities", 300, 0.5, 0)[0])  # Keeps compiling out of the times.
    show("CPU seconds", {f"{n:,} rows": speed_case(n) for n in (2000, 100_000)})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sensor, chance, flipped, planted, bias, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
