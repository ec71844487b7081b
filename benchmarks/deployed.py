"""Correcting eight deployed models from 300 and from 3,000 labels.

Run as ``python -m benchmarks.deployed [loss] [classes] [costs] [ablation] [others] [scaling]
[numbers] [needless] [needless_quick] [picked]``. ``loss`` runs MCGrad too, if it is installed.
"""

import sys
from copy import copy
from importlib.util import find_spec

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy.stats import gmean
from sklearn.ensemble import HistGradientBoostingClassifier

import secondguess as sg
from benchmarks.scoring import log_loss
from benchmarks.tables import (
    DEPLOYED,
    deployed_table,
    practice_table,
    practice_tables,
    stored_figures,
)
from benchmarks.timing import cpu_timed

SIZES = [300, 3000]


class Case:
    def __init__(self, case, size):
        table = deployed_table(case)
        self.label = {"case": case, "size": size}
        self.columns = [name for name in table if name.startswith("p(")]
        self.classes = np.array([name[2:-1] for name in self.columns])
        parts = table.pop("part")
        self.new, self.test = table[parts == "new"][:size], table[parts == "test"]
        self.old, self.truth = self.test[self.columns].to_numpy(), self.test["target"].to_numpy()

    def loss(self, probabilities, classes=None):
        return log_loss(self.truth, probabilities, self.classes if classes is None else classes)

    def loss_of(self, model):
        return self.loss(model.predict_proba(self.test), model.classes_)

    def correct(self, **options):
        return sg.correct(None, self.new, "target", probabilities=self.columns, n_jobs=1, **options)

    def with_classes_alone(self, table):
        said = self.classes[table[self.columns].to_numpy().argmax(axis=1)]
        return table.drop(columns=self.columns).assign(said=said)

    def correct_classes(self, **options):
        rows = self.with_classes_alone(self.new)
        return sg.correct(None, rows, "target", predicted="said", n_jobs=1, **options)

    def accuracy_of(self, model):
        return np.mean(model.predict(self.with_classes_alone(self.test)) == self.truth)

    def with_ranking(self):
        """With a column for each class's rank, and one for each of the two leading classes."""
        case = copy(self)
        for part in ("new", "test"):
            table = getattr(self, part)
            order = np.argsort(-table[self.columns].to_numpy(), axis=1)
            ranks = {
                f"rank of {x}": at for x, at in zip(self.classes, order.argsort().T, strict=True)
            }
            first, second = self.classes[order[:, :2]].T
            setattr(case, part, table.assign(**ranks, first=first, second=second))
        return case


def cases(sizes=SIZES):
    return (Case(name, size) for name in DEPLOYED for size in sizes)


def mcgrad_loss(case):
    from mcgrad.methods import MCGrad

    X = case.new.drop(columns=[*case.columns, "target"])
    numeric = list(X.select_dtypes("number"))
    names = {
        "numerical_feature_column_names": numeric,
        "categorical_feature_column_names": [name for name in X if name not in numeric],
    }
    rows = case.new.assign(target=(case.new["target"] == case.classes[1]).astype(int))
    model = MCGrad().fit(rows, case.columns[1], "target", **names)
    chances = model.predict(case.test, case.columns[1], **names)
    return case.loss(np.column_stack([1 - chances, chances]))


def show(records):
    frame = pd.DataFrame(records)
    print(frame.round(3).to_string(index=False), flush=True)
    return frame


def loss():
    """Test log loss as a share of the old model's."""
    records = []
    Case("covertype-new-area", 800).correct()  # Compiles.
    for case in cases():
        seconds, fix = cpu_timed(case.correct)
        old, new = case.loss(case.old), case.loss_of(fix.model)
        has_peer = len(case.classes) == 2 and find_spec("mcgrad")
        records.append(
            case.label
            | {"correct": new / old, "mcgrad": mcgrad_loss(case) / old if has_peer else np.nan}
            | {"promised": fix.gain, "true": old - new, "seconds": seconds}
            | {"holds": fix.interval[0] - 1e-4 <= old - new <= fix.interval[1] + 1e-4}
        )
    frame = show(records)
    print(f"Geometric mean {gmean(frame['correct']):.4f}, worst {frame['correct'].max():.3f}")
    if len(both := frame.dropna()):
        print(f"Two classes: {gmean(both['correct']):.3f}, MCGrad {gmean(both['mcgrad']):.3f}")
    print(f"The interval holds the true gain in {frame['holds'].sum()} of {len(frame)}")
    print(f"CPU seconds by size: {frame.groupby('size')['seconds'].mean().round(1).to_dict()}")


def retrained_accuracy(case):
    """Of ``auto`` on the new rows alone: the stored figure, if there is one."""
    stored = stored_figures("deployed", index_col=["case", "size", "method"])
    if stored is not None:
        return stored.loc[(*case.label.values(), "retrain"), "accuracy"] / 100
    X = case.new.drop(columns=[*case.columns, "target"])
    return sg.AutoClassifier().fit(X, case.new["target"]).score(case.test[list(X)], case.truth)


def classes():
    """Accuracy from classes alone, beside keeping and retraining."""
    records = []
    for case in cases():
        fix = case.correct_classes()
        old, new = (
            np.mean(case.classes[case.old.argmax(1)] == case.truth),
            case.accuracy_of(fix.model),
        )
        rival = retrained_accuracy(case)
        records.append(
            case.label
            | {"keep": old, "retrain": rival, "correct": new, "lead": new - max(old, rival)}
            | {"holds": fix.interval[0] <= new - old <= fix.interval[1]}
        )
    frame = show(records)
    print(f"Least lead {frame['lead'].min():.2%}; intervals hold in {frame['holds'].sum()}")


def costs():
    """Cost as a share of the old model's, which answers at the right threshold for those costs."""
    records = []
    for case in (case for case in cases() if len(case.classes) == 2):
        record, positive = dict(case.label), case.classes[1]
        for pair, options in [((5, 1), {"costs": (5, 1)}), ((0.7, 0.3), {"threshold": 0.3})]:
            fix, is_positive = case.correct(positive=positive, **options), case.truth == positive
            flags = [
                case.old[:, 1] >= pair[1] / sum(pair),
                fix.model.predict(case.test) == positive,
            ]
            old, new = (np.where(is_positive, pair[0] * ~x, pair[1] * x).mean() for x in flags)
            record[next(iter(options))] = new / old
        records.append(record)
    print(f"Worst {show(records)[['costs', 'threshold']].max().max():.3f}")


def ablation():
    """With 300 labels: each form of the paper's idea, added to the candidates."""
    forest = sg.RandomForestClassifier(n_estimators=60, extra_trees=True, max_features=0.4)
    losses, accuracies = [], []
    for case in cases([300]):
        rectifiers = {"without": None, "C4.5 on ranks": "c45", "a forest on ranks": forest}
        found = {x: case.loss_of(case.correct(rectifier=y).model) for x, y in rectifiers.items()}
        ranked = case.with_ranking()
        found["the ranking as columns"] = ranked.loss_of(ranked.correct().model)
        losses.append({name: loss / case.loss(case.old) for name, loss in found.items()})
        fixes = {name: case.correct_classes(rectifier=x) for name, x in rectifiers.items()}
        accuracies.append({name: case.accuracy_of(fix.model) for name, fix in fixes.items()})
    columns = {
        "log loss": pd.DataFrame(losses).apply(gmean),
        "accuracy from classes": pd.DataFrame(accuracies).mean(),
    }
    print(pd.DataFrame(columns).round(4).to_string(), flush=True)


def changed_worlds():
    """Each practice table, changed in one way: the old rows, the old columns, and the new rows."""
    for number, name in enumerate(practice_tables("classes")):
        table = practice_table(name).sample(frac=1, random_state=0)
        columns, (old, new) = list(table.columns.drop("target")), (table[::2], table[1::2])
        change = ["new columns", "shift", "nothing"][number % 3]
        if table["target"].nunique() > 2:
            change, old = "new class", old[old["target"] != old["target"].iloc[0]]
        elif change == "new columns":
            columns = columns[::2]
        elif change == "shift":
            key = table[columns].select_dtypes("number").nunique().idxmax()
            old, new = (table[(table[key] > table[key].median()) == side] for side in (False, True))
        yield name, change, old[:5000], columns, new


def others():
    """Tables that guided no setting, with 300 labels. Log loss as a share of the old model's."""
    records = []
    for name, change, old, columns, new in changed_worlds():
        model = HistGradientBoostingClassifier(early_stopping=True, random_state=0)
        model.fit(old[columns], old["target"].astype(object))
        fix, test = sg.correct(model, new[:300], "target", n_jobs=1), new[300:5300]
        X = new.drop(columns="target")
        retrained = sg.AutoClassifier().fit(X[:300], new["target"][:300])
        kept, again, corrected = (
            log_loss(test["target"].to_numpy(), x.predict_proba(test[names]), x.classes_)
            for x, names in [(model, columns), (retrained, list(X)), (fix.model, list(X))]
        )
        records.append(
            {"table": name, "change": change, "retrain": again / kept, "correct": corrected / kept}
            | {"holds": fix.interval[0] - 1e-4 <= kept - corrected <= fix.interval[1] + 1e-4}
        )
    print(
        show(records)[["retrain", "correct"]].agg([gmean, "max"]).round(3).to_string(), flush=True
    )


def scaling():
    """CPU seconds for 1,300 and 13,000 labels."""
    for name in ["adult-older", "diamonds-larger"]:
        case, seconds = Case(name, 3000), []
        rows = pd.concat([case.new, case.test])
        for case.new in (rows[:1300], rows[:13_000]):
            seconds.append(cpu_timed(case.correct)[0])
        print(
            f"{name}: {seconds[0]:.1f} s, {seconds[1]:.1f} s, {seconds[1] / seconds[0]:.1f} times"
        )


def changed_numbers():
    """Each numeric table, as it is and split at the median of its most telling column."""
    for name in practice_tables("numbers"):
        table = practice_table(name).sample(frac=1, random_state=0)
        numbers = table.drop(columns="target").select_dtypes("number")
        telling = numbers.loc[:, numbers.nunique() > 3].corrwith(table["target"]).abs()
        key = "carat" if name == "diamond-price" else telling.idxmax()
        is_high = table[key] > table[key].median()
        yield name, f"higher {key}", table[~is_high][:5000], table[is_high]
        yield name, "nothing", table[::2][:5000], table[1::2]


def numbers():
    """With 300 labels. RMSE as a share of the old model's."""
    records = []
    for name, change, old, new in changed_numbers():
        X, y = new.drop(columns="target"), new["target"]
        model = LGBMRegressor(verbose=-1, n_jobs=1).fit(old[list(X)], old["target"])
        fix = sg.correct(model, X[:300], y[:300], n_jobs=1)
        kept, again, corrected = (
            np.sqrt(np.mean((x.predict(X[300:5300]) - y[300:5300]) ** 2))
            for x in (
                model,
                sg.AutoRegressor().fit(X[:300], y[:300]),
                fix.model,
            )
        )
        records.append(
            {"table": name, "change": change, "retrain": again / kept, "correct": corrected / kept}
            | {"over the better": corrected / min(kept, again)}
            | {"holds": fix.interval[0] - 1e-6 <= kept - corrected <= fix.interval[1] + 1e-6}
        )
    shares = show(records)[["retrain", "correct", "over the better"]]
    print(shares.agg([gmean, "max"]).round(3).to_string(), flush=True)


def unchanged_worlds():
    """For each practice table: rows with an old model's predictions, and how to name those.

    The old models are boosted trees and linear models in turn.
    """
    for kind, linear, trees in [
        (
            "classes",
            "logistic",
            HistGradientBoostingClassifier(early_stopping=True, random_state=0),
        ),
        ("numbers", "linear", LGBMRegressor(verbose=-1, n_jobs=1)),
    ]:
        for number, name in enumerate(practice_tables(kind)):
            table = practice_table(name).sample(frac=1, random_state=0)
            old, new = table[::2][:3000], table[1::2][:4000].reset_index(drop=True)
            X, y = old.drop(columns="target"), old["target"].to_numpy()
            model = sg.train(X, y, model=linear, n_jobs=1).model if number % 2 else trees.fit(X, y)
            if kind == "numbers":
                rows = new.assign(said=model.predict(new[list(X)]))
                yield name, rows, {"predicted": "said", "loss": "squared"}
            else:
                columns = [f"p({label})" for label in model.classes_]
                chances = pd.DataFrame(model.predict_proba(new[list(X)]), columns=columns)
                yield name, new.join(chances), {"probabilities": columns}


def share_after(labels, test, given, effort):
    """Test log loss or RMSE as a share of the old model's; NaN if the labels are refused."""
    try:
        fix = sg.correct(None, labels, "target", effort=effort, n_jobs=1, **given)
    except sg.DataError:
        return np.nan
    if not fix.is_corrected:
        return 1.0
    truth, model = test["target"].to_numpy(), fix.model
    if "predicted" in given:
        return np.linalg.norm(model.predict(test) - truth) / np.linalg.norm(test["said"] - truth)
    old = test[[f"p({label})" for label in model.classes_]].to_numpy()
    new = model.predict_proba(test)
    return log_loss(truth, new, model.classes_) / log_loss(truth, old, model.classes_)


def show_harm(records, by):
    shares = pd.DataFrame(records).groupby(by, sort=False)["share"]
    counts = shares.agg(
        samples="size",
        refused=lambda x: x.isna().sum(),
        corrected=lambda x: (x.dropna() != 1).sum(),
        harmed=lambda x: (x > 1.1).sum(),
        worst="max",
    )
    print(counts.round(3).to_string(), counts.drop(columns="worst").sum().to_dict(), sep="\n")


def needless(effort="normal", repeats=5):
    """With nothing changed and few labels: how often the loss rises by over 10%."""
    records = []
    for name, rows, given in unchanged_worlds():
        for seed, size in enumerate([20, 50, 100] * repeats):
            labels = rows.sample(size, random_state=seed)
            share = share_after(labels, rows.drop(labels.index), given, effort)
            records.append({"table": name, "share": share})
    show_harm(records, "table")


def needless_quick():
    needless("quick", 15)


def picked():
    """From 100 labels, of which all or most are mistakes, or among the largest tenth of errors."""
    records = []
    for _, rows, given in unchanged_worlds():
        if is_numeric := "predicted" in given:
            errors = (rows["target"] - rows["said"]).abs()
            is_wrong = errors > errors.quantile(0.9)
        else:
            said = rows[given["probabilities"]].idxmax(axis=1).str[2:-1]
            is_wrong = said != rows["target"].astype(str)
        for percent in (100, 90, 70):
            wrong = rows[is_wrong][:percent]
            labels = pd.concat([wrong, rows[~is_wrong][: len(wrong) * (100 - percent) // percent]])
            share = share_after(labels, rows.drop(labels.index), given, "quick")
            records.append({"numbers": is_numeric, "percent": percent, "share": share})
    show_harm(records, ["numbers", "percent"])


if __name__ == "__main__":
    measures = [loss, classes, costs, ablation, others, scaling, numbers]
    parts = {x.__name__: x for x in (*measures, needless, needless_quick, picked)}
    for name in sys.argv[1:] or parts:
        parts[name]()
