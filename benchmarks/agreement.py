"""How far the paper's reproduction, and C4.5 on unprocessed tables, agree with the references.

    python -m benchmarks.agreement [--models aode,c45] [--jobs 2]

For each model: its mean accuracy over the 33 tables beside the published one, and the share of its
predictions that equal Weka's stored ones, where those are at hand. Exits with 1 if a target is
missed.
"""

import argparse
import sys

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit

import secondguess as sg
from benchmarks.tables import paper_tables, stored_figures, uci_file, uci_table
from benchmarks.timing import cpu_timed
from secondguess.workflows.reproduce.protocol import MEANS
from secondguess.workflows.reproduce.run import Reproduction, reproduce

LEAST_AGREEMENT = 99.9
# Weka's logistic and SVM solvers stop short of the optimum, so those means may differ by more.
EXACT_MARGIN, SOLVER_MARGIN = 0.02, 0.5


def weka_answers(protocol: str) -> pd.DataFrame | None:
    answers = {name: stored_figures(f"{protocol}/{name}") for name in paper_tables()}
    return None if any(table is None for table in answers.values()) else pd.concat(answers)


def paper_figures(reproduction: Reproduction) -> pd.DataFrame:
    weka = weka_answers("paper")
    figures = pd.DataFrame({"mean": reproduction.accuracy.mean()})
    figures["published"] = pd.Series(MEANS)
    figures["gap"] = figures["mean"] - figures["published"]
    for model in [] if weka is None else figures.index.intersection(weka.columns):
        ours = np.concatenate([reproduction._runs[t].predictions(model) for t in paper_tables()])
        figures.loc[model, "rows_differing"] = (ours != weka[model]).sum()
        figures.loc[model, "agreement"] = 100 * (ours == weka[model]).mean()
    return figures


def raw_c45_matches(weka: pd.DataFrame) -> pd.Series:
    """For each row of every table, whether C4.5 at its defaults answers as J48 does."""
    answers = []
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
    folder = uci_file("iris").parent
    seconds, reproduction = cpu_timed(
        lambda: reproduce(folder, arguments.models, n_jobs=arguments.jobs)
    )
    figures = paper_figures(reproduction)
    print(figures.round(3).to_string(na_rep=""))
    print(f"\nThe reproduction took {seconds:.0f} CPU seconds.")

    margins = np.where(figures.index.str.contains("logistic|svm"), SOLVER_MARGIN, EXACT_MARGIN)
    agreement = figures.get("agreement", LEAST_AGREEMENT)
    missed = list(figures.index[(figures["gap"].abs() > margins) | (agreement < LEAST_AGREEMENT)])
    if (weka := weka_answers("raw")) is None:
        print("Weka's stored answers are not here, so only the published means are compared.")
    else:
        raw = raw_c45_matches(weka)
        print(f"C4.5 on unprocessed tables: {(~raw).sum()} of {len(raw):,} rows differ from J48.")
        missed += ["c45, unprocessed"] * int(100 * raw.mean() < LEAST_AGREEMENT)
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
