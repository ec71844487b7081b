"""How far the paper's reproduction, and C4.5 on unprocessed tables, agree with the references.

    python -m benchmarks.agreement [--models aode,c45] [--jobs 2]

For each model: its mean accuracy over the 33 tables beside the published one, and the share of its
predictions that equal Weka's stored ones. Exits with 1 if a target is missed.
"""

import argparse
import sys
import time

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit

import secondguess as sg
from benchmarks.tables import SHARED, paper_tables, uci_table
from secondguess.workflows.reproduce.published import MEANS
from secondguess.workflows.reproduce.result import Reproduction
from secondguess.workflows.reproduce.run import reproduce

LEAST_AGREEMENT = 99.9
# Weka's logistic and SVM solvers stop short of the optimum, so those means may differ by more.
EXACT_MARGIN, SOLVER_MARGIN = 0.02, 0.5


def weka_answers(protocol: str) -> pd.DataFrame:
    folder = SHARED / "reference" / protocol
    return pd.concat({name: pd.read_csv(folder / f"{name}.csv") for name in paper_tables()})


def paper_figures(reproduction: Reproduction) -> pd.DataFrame:
    weka = weka_answers("paper")
    figures = pd.DataFrame({"mean": reproduction.accuracy.mean()})
    figures["published"] = pd.Series(MEANS)
    figures["gap"] = figures["mean"] - figures["published"]
    for model in figures.index.intersection(weka.columns):
        ours = np.concatenate([reproduction.runs[t].predictions(model) for t in paper_tables()])
        figures.loc[model, "rows_differing"] = (ours != weka[model]).sum()
        figures.loc[model, "agreement"] = 100 * (ours == weka[model]).mean()
    return figures


def raw_c45_matches() -> pd.Series:
    """For each row of every table, whether C4.5 at its defaults answers as J48 does."""
    weka, answers = weka_answers("raw"), []
    for name in paper_tables():
        X, y = uci_table(name)
        folds = PredefinedSplit(weka.loc[name, "fold"])
        labels = np.empty(len(y), dtype=object)
        for train, test in folds.split():
            labels[test] = (
                sg.C45Classifier().fit(X.iloc[train], y.iloc[train]).predict(X.iloc[test])
            )
        answers.append(y.cat.categories.get_indexer(labels))
    return weka["c45"] == np.concatenate(answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", help="default: all 40")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    start = time.process_time()
    reproduction = reproduce(SHARED / "data" / "uci", arguments.models, arguments.jobs)
    seconds = time.process_time() - start
    figures, raw = paper_figures(reproduction), raw_c45_matches()
    print(figures.round(3).to_string(na_rep=""))
    print(f"\nThe reproduction took {seconds:.0f} CPU seconds.")
    print(f"C4.5 on the unprocessed tables: {(~raw).sum()} of {len(raw):,} rows differ from J48.")

    margins = np.where(figures.index.str.contains("logistic|svm"), SOLVER_MARGIN, EXACT_MARGIN)
    agreement = figures.get("agreement", LEAST_AGREEMENT)
    missed = list(figures.index[(figures["gap"].abs() > margins) | (agreement < LEAST_AGREEMENT)])
    missed += ["c45, unprocessed"] * int(100 * raw.mean() < LEAST_AGREEMENT)
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
