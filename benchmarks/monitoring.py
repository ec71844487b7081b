"""Monitoring: alarms, the order of changes, estimates, picked rows, and time and memory.

    python -m benchmarks.monitoring [deployed] [practice] [picking] [scaling] [--evidently PYTHON]

``practice`` shows Evidently's default beside ours if it is given a Python that has it installed.
Evidently 0.7.23 fails to import with pandas 3.1, so install it with ``'pandas<3'``.
Each part's runs are kept in ``--cache``, so that a run that was stopped goes on where it was.
"""

import argparse
import json
import logging
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.inspection import permutation_importance

import secondguess as sg
from benchmarks.caching import remembered
from benchmarks.practice_peer import split
from benchmarks.streaming import TARGET, write_rows
from benchmarks.tables import DEPLOYED, deployed_table, large_table, practice_file, practice_tables
from benchmarks.timing import cpu_timed, in_new_process, peak_megabytes

MODEL = "forest(n_estimators=50)"
UNCHANGED_SEEDS, PLANTED_SEEDS, PICKING_SEEDS, N_PICKED = 10, 2, 100, 200
# Evidently takes seconds a run, so it gets the first seeds alone.
PEER_SEEDS = 1


def cached(options, name, make):
    return remembered(options.cache / f"{name}.json", lambda: list(make()))


def show(frame):
    print(frame.round(3).to_string(), end="\n\n", flush=True)


class Deployed:
    def __init__(self, case):
        table = deployed_table(case)
        parts = table.pop("part")
        self.old, self.new = table[parts == "reference"], table[parts == "test"]
        self.columns = [name for name in table if name.startswith("p(")]
        said = self.new[self.columns].idxmax(axis=1).str[2:-1]
        self.is_right = (said == self.new["target"]).to_numpy()

    def monitor(self, **options):
        new = self.new.drop(columns="target")
        return sg.monitor(
            None, new, "target", reference=self.old, probabilities=self.columns, **options
        )


def deployed(options):
    def run(name):
        case = Deployed(name)
        seconds, found = cpu_timed(case.monitor)
        familiar = found._whole.comparison.resemblance.familiar[1]
        yield {
            "case": name,
            "alarm": found.alarm,
            "first": (found.changed or [""])[0],
            "harm": found._whole.comparison.harm,
            "unvouched": found.unvouched_share,
            "estimate": (found.scores or found.partial_scores).get("accuracy"),
            "true": case.is_right[familiar if found.partial_scores else slice(None)].mean(),
            "seconds": seconds,
        }

    runs = [cached(options, f"deployed-{x}", lambda x=x: run(x))[0] for x in DEPLOYED]
    show(pd.DataFrame(runs).set_index("case"))


class Practice:
    """A model of a table's training rows, and its test rows, as they are or with a fault."""

    def __init__(self, name, **reading):
        self.train, test = split(practice_file(name))
        self.test, self.truth = test.drop(columns="target"), test["target"]
        self.model = sg.train(self.train, "target", model=MODEL, n_jobs=1, **reading).model

    def columns_that_matter(self):
        """The numeric ones and the categorical, by scikit-learn's permutation importance."""
        X, y = self.test[:1000], self.truth[:1000]
        scoring = "neg_log_loss" if hasattr(self.model, "classes_") else "r2"
        found = permutation_importance(
            self.model, X, y, scoring=scoring, n_repeats=1, random_state=0
        )
        ranked = list(X.columns[np.argsort(-found.importances_mean)])
        numeric = [x for x in ranked if X[x].dtype.kind in "if" and X[x].nunique() > 2]
        # In a table of numbers alone, those with few values are the codes of categories.
        words = [x for x in ranked if X[x].dtype.kind not in "if" or X[x].nunique() <= 10]
        return numeric, words, ranked

    def runs(self):
        numeric, words, ranked = self.columns_that_matter()
        faults = {"unit": numeric, "sign": numeric, "category": words, "missing": ranked}
        for size in ("200", "2000", "all"):
            is_whole = size == "all" or int(size) >= len(self.test)
            for seed in range(1 if is_whole else UNCHANGED_SEEDS):
                rows = self.test if is_whole else self.test.sample(int(size), random_state=seed)
                label = {"size": size, "seed": seed}
                yield label | {"fault": "none", "column": None}, rows
                for fault, columns in faults.items():
                    if seed < min(PLANTED_SEEDS, len(columns)):
                        column = columns[seed]
                        broken = rows.assign(**{column: planted(fault, rows[column], seed)})
                        yield label | {"fault": fault, "column": column}, broken


def planted(fault, cells, seed):
    if fault == "unit":
        return cells * (100, 0.01)[seed % 2]
    if fault == "sign":
        return -cells
    if fault == "missing":
        return cells.mask(np.random.default_rng(seed).random(len(cells)) < 0.3)
    commonest = cells.mode()[0]
    recoded = cells.max() + 1 if cells.dtype.kind in "if" else f"{commonest} (new code)"
    return cells.mask(cells == commonest, recoded)


def practice(options):
    def ours(name):
        case = Practice(name)
        for label, rows in case.runs():
            found = sg.monitor(case.model, rows, random_state=label["seed"])
            true = case.model.score(rows, case.truth[rows.index])
            low, high = found.intervals.get("accuracy", (np.nan, np.nan))
            yield label | {
                "alarm": found.alarm,
                "first": (found.changed or [None])[0],
                "harm": found._whole.comparison.harm,
                "holds": low <= true <= high if found.scores else None,
            }

    def theirs(name):
        case = Practice(name)
        runs = [
            run for run in case.runs() if run[0]["seed"] < PEER_SEEDS and run[0]["size"] != "2000"
        ]
        with tempfile.TemporaryDirectory() as folder:
            for position, rows in enumerate([case.train[list(case.test)], *(x for _, x in runs)]):
                rows.to_csv(Path(folder, f"{position:03}.csv"), index=False)
            script = Path(__file__).with_name("evidently_default.py")
            done = subprocess.run(
                [options.evidently, script, folder], capture_output=True, check=True
            )
        for (label, _), line in zip(runs, done.stdout.splitlines(), strict=True):
            yield label | json.loads(line)

    for tool, make in {"secondguess": ours, "Evidently": theirs}.items():
        if tool == "Evidently" and not options.evidently:
            continue
        runs = pd.DataFrame(
            run | {"table": name}
            for name in practice_tables("classes")
            if not options.tables or name in options.tables.split(",")
            for run in cached(options, f"{tool}-{name}", lambda f=make, x=name: f(x))
        )
        runs["named first"] = (runs["first"] == runs["column"]).where(runs["fault"] != "none")
        shares = [x for x in ("alarm", "any column", "named first", "holds") if x in runs]
        groups = runs.astype(dict.fromkeys(shares, float)).groupby(["fault", "size"])
        print(tool)
        show(groups[shares].mean().assign(runs=groups.size()))


def picking(options):
    """The picks of one comparison under many seeds, and random rows, both scored by evaluate."""
    from secondguess.workflows.monitor.picking import Risks, pick_rows

    def run(name):
        case = Deployed(name)
        found, true = case.monitor(to_label=N_PICKED), case.is_right.mean()
        chances = 1 - case.new[case.columns].max(axis=1).to_numpy()
        said = case.new[case.columns].idxmax(axis=1).str[2:-1]
        answers = pd.DataFrame({"said": said, "target": case.new["target"]})
        for seed in range(PICKING_SEEDS):
            unlike = found.unvouched_share * found.alarm
            rows, weights = pick_rows(
                Risks.of_chances(chances), N_PICKED, unlike, np.random.default_rng(seed)
            )
            samples = {
                "picked": answers.iloc[rows].assign(secondguess_weight=weights),
                "random": answers.sample(N_PICKED, random_state=seed),
            }
            for way, sample in samples.items():
                card = sg.evaluate(None, sample, "target", predicted="said")._scorecard
                metric = next(metric for metric in card.scores if metric.name == "accuracy")
                # The other metrics' intervals would take most of the time.
                score, low, high = vars(
                    replace(card, scores={metric: card.scores[metric]}).estimates[metric]
                ).values()
                label = {"case": name, "way": way}
                yield label | {
                    "holds": low <= true <= high,
                    "width": high - low,
                    "bias": score - true,
                }

    runs = pd.DataFrame(
        x
        for name in DEPLOYED
        for x in cached(options, f"picking-{name}", lambda case=name: run(case))
    )
    show(runs.groupby(["case", "way"]).mean().unstack())
    show(runs.drop(columns="case").groupby("way").mean())


def measure(path, n_rows):
    X, y = large_table("adult")
    model = sg.train(X[:10_000], y[:10_000].rename(TARGET), model=MODEL, n_jobs=1).model
    sg.monitor(model, X[-500:])
    seconds, found = cpu_timed(lambda: sg.monitor(model, path, to_label=N_PICKED))
    assert found.n_rows == n_rows
    return {"rows": n_rows, "seconds": seconds, "megabytes": peak_megabytes(), "alarm": found.alarm}


def scaling(options):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            for n_rows in (100_000, 1_000_000):
                in_new_process(write_rows, path := Path(folder, "new.csv"), n_rows)
                yield in_new_process(measure, path, n_rows)

    runs = pd.DataFrame(cached(options, "scaling", run)).set_index("rows")
    show(runs.assign(ratio=runs["seconds"] / runs["seconds"].iloc[0]))


def main():
    parts = {part.__name__: part for part in (deployed, practice, picking, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--evidently", metavar="PYTHON")
    parser.add_argument("--tables", help="Those of the practice suite to run, such as credit,jobs.")
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    logging.getLogger("secondguess").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        options.cache = options.cache or Path(folder)
        for name in options.parts:
            parts[name](options)


if __name__ == "__main__":
    main()
