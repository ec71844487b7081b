"""The forest beside scikit-learn's, oneDAL's and YDF's, and how it scales.

    python -m benchmarks.forest peers classes numbers --trees 100
    python -m benchmarks.forest threads rows one-row small

All but "threads" use one thread and measure CPU time. Our times include encoding the frame;
scikit-learn and oneDAL are handed a ready matrix, with categories as ordinal codes. oneDAL needs
scikit-learn-intelex, which runs only on x86-64: --peers can leave it out.
"""

import argparse
import pickle
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier as SklearnForest
from sklearn.impute import SimpleImputer
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

import secondguess as sg
from benchmarks.tables import (
    LARGE,
    hold_out,
    large_split,
    large_table,
    practice_split,
    practice_tables,
    uci_table,
)
from benchmarks.timing import cpu_timed, timed

MODULES = {
    "ours": "secondguess",
    "sklearn": "sklearn.ensemble",
    "sklearn-one-hot": "sklearn.ensemble",
    "onedal": "sklearnex.ensemble",
}
MADE_UP = {
    "500 columns": {"n_samples": 4000, "n_features": 500, "n_informative": 30},
    "50 classes": {"n_samples": 10_000, "n_features": 30, "n_informative": 20, "n_classes": 50},
}


def word_coder(coding: str) -> Any:
    coder = (
        OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
        if coding == "one-hot"
        else OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    )
    words = make_column_selector(dtype_include="category")
    return make_column_transformer((coder, words), remainder="passthrough")


def measure(library: str, split: tuple[Any, ...], n_trees: int, numeric: bool) -> dict[str, Any]:
    X, y, X_test, y_test = split
    size: Callable[[Any], int] = lambda model: len(pickle.dumps(model))  # noqa: E731
    if library == "ydf":
        fit, predict, size = _ydf(X, y, X_test, n_trees)
    else:
        if library != "ours":
            coder = word_coder("one-hot" if library == "sklearn-one-hot" else "ordinal")
            if library == "onedal":  # Given missing values, it would hand over to scikit-learn.
                coder = make_pipeline(coder, SimpleImputer(strategy="median"))
            coder.fit(X)
            X, X_test = (coder.transform(part).astype(np.float32) for part in [X, X_test])
            if not numeric:
                y, y_test = (pd.Categorical(part, sorted(set(y))).codes for part in [y, y_test])
        module = import_module(MODULES[library])
        forest = module.RandomForestRegressor if numeric else module.RandomForestClassifier
        fit = partial(forest(n_estimators=n_trees, n_jobs=1, random_state=0).fit, X, y)
        predict = lambda model: model.predict(X_test)  # noqa: E731
    fit_seconds, model = cpu_timed(fit)
    predict_seconds, answers = cpu_timed(lambda: predict(model), repeats=5)
    found = {"fit": fit_seconds, "predict": predict_seconds, "megabytes": size(model) / 2**20}
    if numeric:
        return found | {"rmse": root_mean_squared_error(y_test, answers)}
    return found | {"accuracy": 100 * np.mean(np.asarray(answers, str) == np.asarray(y_test, str))}


def _ydf(X: pd.DataFrame, y: pd.Series, X_test: pd.DataFrame, n_trees: int) -> tuple[Any, ...]:
    import ydf

    words = X.select_dtypes("category").columns
    train, test = (
        part.astype(dict.fromkeys(words, object)).fillna(dict.fromkeys(words, ""))
        for part in [X.assign(label=y.astype(str)), X_test]
    )
    learner = ydf.RandomForestLearner(
        label="label", num_trees=n_trees, num_threads=1, compute_oob_performances=False
    )
    return (
        partial(learner.train, train, verbose=0),
        lambda model: model.predict_class(test, num_threads=1),
        lambda model: len(model.serialize()),
    )


def peers(arguments: argparse.Namespace) -> Iterator[str]:
    splits = {name: large_split(name) for name in arguments.tables}
    yield from _beside(arguments.peers, splits, arguments.trees, numeric=False)


def numbers(arguments: argparse.Namespace) -> Iterator[str]:
    splits = {name: practice_split(name) for name in practice_tables("numbers")}
    others = [peer for peer in arguments.peers if peer != "ydf"]
    yield from _beside(others, splits, arguments.trees, numeric=True)


def classes(arguments: argparse.Namespace) -> Iterator[str]:
    """Smaller tables, and made-up ones of many columns and of many classes."""
    splits = {name: practice_split(name) for name in practice_tables("classes")}
    splits |= {name: hold_out(*uci_table(name)) for name in ["letter", "splice"]}
    for name, shape in MADE_UP.items():
        X, y = make_classification(**shape, random_state=0)
        splits[name] = hold_out(pd.DataFrame(X).add_prefix("x"), pd.Series(y))
    yield from _beside(arguments.peers, splits, arguments.trees, numeric=False)


def _beside(
    others: list[str], splits: dict[str, Any], n_trees: int, numeric: bool
) -> Iterator[str]:
    """Ours runs before each peer, so that a busy moment slows both alike."""
    results = pd.DataFrame(
        {"table": table, "library": library} | measure(library, split, n_trees, numeric)
        for table, split in splits.items()
        for other in others
        for library in ["ours", other]
    )
    results = results.groupby(["table", "library"], sort=False).mean()
    yield results.round(4).to_string()
    for measured in results.columns.difference(["accuracy"]):
        by_library = results[measured].unstack()
        ratios = by_library[others].div(by_library["ours"], axis=0)
        ratios.loc["geometric mean"] = gmean(ratios)
        yield f"\n{measured}, as a multiple of ours:\n{ratios.round(3).to_string()}"


def threads(arguments: argparse.Namespace) -> Iterator[str]:
    """By the wall clock, so it needs two idle cores, for about a minute."""
    for table in arguments.tables:
        X, y = large_table(table)
        first, second = (_ours(arguments.trees, n_jobs=n_jobs) for n_jobs in [1, 2])
        turns = [[timed(partial(x.fit, X, y))[0] for x in (first, second)] for _ in range(3)]
        one, two = np.min(turns, axis=0)
        same = all(map(np.array_equal, first.trees_, second.trees_))
        yield f"{table}: two threads are {one / two:.2f} times as fast; identical trees: {same}"


def rows(arguments: argparse.Namespace) -> Iterator[str]:
    """Memory is the peak of what fitting allocates."""
    X, y = make_classification(500_000, 20, n_informative=10, flip_y=0.1, random_state=0)
    tables = {name: (*large_table(name), arguments.trees) for name in arguments.tables}
    for name, (X_all, y_all, n_trees) in (tables | {"synthetic": (X, y, 20)}).items():
        tenth = np.random.default_rng(0).permutation(len(y_all))[: len(y_all) // 10]
        few = partial(_ours(n_trees).fit, X_all.take(tenth, axis=0), y_all.take(tenth))
        many = partial(_ours(n_trees).fit, X_all, y_all)
        # In turns of about equal length, so that a busy moment slows both alike.
        turns = [([cpu_timed(few)[0] for _ in range(10)], cpu_timed(many)[0]) for _ in range(2)]
        slower = np.mean([turn[1] for turn in turns]) / np.mean([turn[0] for turn in turns])
        (less, small_size), (more, large_size) = _peak_bytes(few), _peak_bytes(many)
        yield (
            f"{name}, up to {len(y_all):,} rows: time ×{slower:.1f}, memory ×{more / less:.1f}; "
            f"min_samples_split {small_size}, then {large_size}"
        )


def _peak_bytes(fit: Callable[[], Any]) -> tuple[int, int]:
    tracemalloc.start()
    model = fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, model.min_samples_split_


def one_row(arguments: argparse.Namespace) -> Iterator[str]:
    X, y = uci_table("credit-g")
    with tempfile.TemporaryDirectory() as folder:
        sg.save(_ours(arguments.trees).fit(X, y), Path(folder) / "forest.sg")
        ours = sg.load(Path(folder) / "forest.sg")
    theirs = make_pipeline(word_coder("ordinal"), SklearnForest(arguments.trees)).fit(X, y)
    row = X.iloc[:1]
    for name, model, given in [
        ("ours, from a frame", ours, row),
        ("scikit-learn's, from a frame", theirs, row),
        ("scikit-learn's, from a coded array", theirs[-1], theirs[0].transform(row)),
    ]:
        seconds = cpu_timed(partial(model.predict_proba, given), repeats=100)[0]
        yield f"One row through {name}: {1000 * seconds:.2f} ms"


def small(arguments: argparse.Namespace) -> Iterator[str]:
    for name in ["iris", "sonar", "credit-g", "segment", "splice"]:
        X, y = uci_table(name)
        coded = word_coder("ordinal").fit_transform(X)
        ours = cpu_timed(partial(_ours(arguments.trees).fit, X, y), repeats=3)[0]
        theirs = cpu_timed(partial(SklearnForest(arguments.trees).fit, coded, y), repeats=3)[0]
        yield f"{name}, {len(X):,} rows: {1000 * ours:.1f} ms; scikit-learn {1000 * theirs:.0f} ms"


def _ours(n_trees: int, **options: Any) -> Any:
    return sg.RandomForestClassifier(n_estimators=n_trees, **options)


PARTS = {
    "peers": peers,
    "classes": classes,
    "numbers": numbers,
    "threads": threads,
    "rows": rows,
    "one-row": one_row,
    "small": small,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=list(PARTS))
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--tables", type=lambda names: names.split(","), default=LARGE)
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=[*list(MODULES)[1:], "ydf"],
        default=["sklearn", "onedal"],
    )
    arguments = parser.parse_args()
    X, y = uci_table("hepatitis")
    _ours(2).fit(X, y).predict(X)  # Keeps compiling out of the times.
    for part in arguments.parts:
        for line in PARTS[part](arguments):
            print(line, flush=True)


if __name__ == "__main__":
    main()
