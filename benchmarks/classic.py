"""The classic learners' speed beside Weka's and scikit-learn's: one thread each, all warm.

    python -m benchmarks.classic --learners c45,knn --tables adult --peers weka

Times are CPU seconds. Ours run from a frame to probabilities, encoding included. The peers start
from their own formats, already in memory: Weka's Instances, and a filled, scaled, one-hot matrix.
A ratio is the peer's time over ours. Memory is the peak of this process once it has loaded the
tables and run all our learners. Needs Debian's weka and a JDK.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import secondguess as sg
from benchmarks.tables import Split, large_split
from benchmarks.timing import cpu_timed, peak_megabytes

WARM_UP_ROWS = 3000
# A call is repeated, and the quickest counts, until it has run this often or this long.
REPEATS, ENOUGH_SECONDS = 5, 2.0


@dataclass(frozen=True)
class Contest:
    """A learner in each library's words, and the most rows to give it where all take too long."""

    ours: str
    weka: str
    scikit_learn: Any = None
    train_rows: int | None = None
    test_rows: int | None = None


CONTESTS = {
    "c45": Contest("c45", "trees.J48", DecisionTreeClassifier(criterion="entropy", random_state=0)),
    "nb": Contest("nb", "bayes.NaiveBayes", GaussianNB()),
    "tan": Contest("tan", "bayes.BayesNet -D -Q weka.classifiers.bayes.net.search.local.TAN"),
    # Ours discretises for itself, so Weka's gets the same discretiser in front.
    "aode": Contest(
        "aode",
        "meta.FilteredClassifier -F weka.filters.supervised.attribute.Discretize"
        " -W weka.classifiers.bayes.AODE",
    ),
    "knn": Contest("knn(n_neighbors=5)", "lazy.IBk -K 5", KNeighborsClassifier(5), test_rows=500),
    "logistic": Contest(
        "logistic", "functions.Logistic", LogisticRegression(max_iter=1000), train_rows=10_000
    ),
    "svm": Contest(
        "svm(kernel=linear, C=1, scale=range, probabilities=votes)",
        "functions.SMO",
        SVC(kernel="linear"),
        train_rows=3000,
        test_rows=3000,
    ),
}


def rows_for(contest: Contest, split: Split) -> Split:
    X, y, X_test, y_test = split
    train = np.sort(np.random.default_rng(0).permutation(len(X))[: contest.train_rows])
    test = np.sort(np.random.default_rng(0).permutation(len(X_test))[: contest.test_rows])
    return X.iloc[train], y.iloc[train], X_test.iloc[test], y_test.iloc[test]


def quickest(call: Callable[[], Any]) -> float:
    seconds: list[float] = []
    while len(seconds) < REPEATS and sum(seconds) < ENOUGH_SECONDS:
        seconds.append(cpu_timed(call)[0])
    return min(seconds)


def time_model(model: Any, split: tuple[Any, ...]) -> list[float]:
    X, y, X_test, y_test = split
    predict = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    with threadpool_limits(1):
        getattr(model.fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS]), predict)(X_test[:100])
        return [
            quickest(lambda: model.fit(X, y)),
            quickest(lambda: getattr(model, predict)(X_test)),
            100 * model.score(X_test, y_test),
        ]


def time_scikit_learn(contest: Contest, split: Split) -> list[float]:
    if contest.scikit_learn is None:
        return [np.nan] * 3
    X, y, X_test, y_test = split
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), MinMaxScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    ).fit(X)
    coded = encoder.transform(X), y.cat.codes, encoder.transform(X_test), y_test.cat.codes
    return time_model(contest.scikit_learn, coded)


def write_arff(path: Path, X: pd.DataFrame, y: pd.Series) -> None:
    """Words are written as their codes, which need no quoting."""
    table, header = pd.concat([X, y], axis=1), ["@relation table"]
    for position, (name, column) in enumerate(table.items()):
        kind = "numeric"
        if column.dtype == "category":
            kind = "{" + ",".join(map(str, range(len(column.cat.categories)))) + "}"
            table[name] = column.cat.codes.astype("Int32").mask(column.isna())
        header.append(f"@attribute x{position} {kind}")
    rows = table.to_csv(header=False, index=False, na_rep="?")
    path.write_text("\n".join([*header, "@data", rows]))


def time_weka(contest: Contest, split: Split) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.arff"), Path(folder, "test.arff")
        write_arff(train, *split[:2])
        write_arff(test, *split[2:])
        java = ["java", "-Xmx4g", "-XX:+UseSerialGC", "-cp", "/usr/share/java/weka.jar"]
        timer = [Path(__file__).with_name("WekaTimer.java"), train, test]
        limits = map(str, [WARM_UP_ROWS, REPEATS, ENOUGH_SECONDS])
        command = [*java, *timer, *limits, *f"weka.classifiers.{contest.weka}".split()]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [float(figure) for figure in output.split()]


PEERS = {"weka": time_weka, "scikit-learn": time_scikit_learn}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", default=",".join(CONTESTS), help="default: %(default)s")
    parser.add_argument("--tables", default="adult,weather", help="default: %(default)s")
    parser.add_argument("--peers", default=",".join(PEERS), help="default: %(default)s; or none")
    arguments = parser.parse_args()
    peers = [] if arguments.peers == "none" else arguments.peers.split(",")
    splits = {table: large_split(table) for table in arguments.tables.split(",")}
    entries = [(learner, table) for learner in arguments.learners.split(",") for table in splits]

    ours = {
        (learner, table): time_model(
            sg.make_model(CONTESTS[learner].ours), rows_for(CONTESTS[learner], splits[table])
        )
        for learner, table in entries
    }
    peak = peak_megabytes()
    results = {}
    for learner, table in entries:
        print(learner, table, file=sys.stderr, flush=True)
        contest = CONTESTS[learner]
        figures = {"secondguess": ours[learner, table]}
        figures |= {peer: PEERS[peer](contest, rows_for(contest, splits[table])) for peer in peers}
        result = pd.DataFrame(figures, ["fit_s", "predict_s", "accuracy"]).T.dropna()
        for step in ["fit", "predict"]:
            result[f"{step}_ratio"] = result[f"{step}_s"] / result[f"{step}_s"].iloc[0]
        results[learner, table] = result
    digits = {"fit_s": 3, "predict_s": 4, "accuracy": 2, "fit_ratio": 1, "predict_ratio": 1}
    print(pd.concat(results).round(digits).to_string())
    print(f"\nPeak memory: {peak:.0f} MB")


if __name__ == "__main__":
    main()
