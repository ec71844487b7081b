"""How long one row takes through ``auto``, beside CatBoost.

    python -m benchmarks.one_row telco adult

Both models have their defaults and one thread. Each call gets another of the test rows. The calls
take turns, and each figure is the median over the rounds of a call's mean CPU time. Fitted models
are kept in benchmarks/.cache; --refit makes them again, and times them before they are saved.
"""

import argparse
import pickle
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from catboost import CatBoostClassifier

import secondguess as sg
from benchmarks.export import onnx_inputs
from benchmarks.tables import SHARED, large_table
from benchmarks.timing import timed

CACHE = Path(__file__).parent / ".cache" / "one_row"
N_ROWS, N_ROUNDS = 50, 15
BASELINE = "CatBoost predict_proba", "object frame"

# For each name, a call and the inputs that it is given in turn.
Calls = dict[tuple[str, str], tuple[Callable[[Any], Any], list[Any]]]


def split(name: str) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame]:
    """Training columns and classes, and some of the other rows. Words are plain objects."""
    if name == "telco":
        table = sg.read_table(SHARED / "data" / "messy" / "Telco-Customer-Churn.csv")
        X, y = table.drop(columns=["customerID", "Churn"]), table["Churn"]
    else:
        X, y = large_table(name)
    words = words_of(X)
    X = X.astype(dict.fromkeys(words, object)).fillna(dict.fromkeys(words, "unknown")).copy()
    test = np.arange(len(X)) % 5 == 0
    return X[~test], y[~test], X[test][:N_ROWS]


def words_of(X: pd.DataFrame) -> list[str]:
    return X.select_dtypes(exclude="number").columns.tolist()


def fitted_models(name: str, X: pd.DataFrame, y: pd.Series, refit: bool) -> dict[str, Any]:
    fits = {
        "auto.sg": lambda: sg.AutoClassifier().fit(X, y),
        "train.sg": lambda: sg.train(X, y, n_jobs=1).model,
        "catboost.pickle": lambda: CatBoostClassifier(
            thread_count=1, verbose=0, allow_writing_files=False
        ).fit(X, np.asarray(y), cat_features=words_of(X)),
    }
    CACHE.mkdir(parents=True, exist_ok=True)
    models = {}
    for file, fit in fits.items():
        path, (kind, suffix) = CACHE / f"{name}-{file}", file.split(".")
        if path.exists() and not refit:
            models[kind] = sg.load(path) if suffix == "sg" else pickle.loads(path.read_bytes())
        elif suffix == "sg":
            models[kind] = fit()
            sg.save(models[kind], path)
        else:
            models[kind] = fit()
            path.write_bytes(pickle.dumps(models[kind]))
    return models


def calls_on(models: dict[str, Any], rows: pd.DataFrame) -> Calls:
    def one_by_one(dtype: Any) -> list[pd.DataFrame]:
        frame = rows.astype(dict.fromkeys(words_of(rows), dtype))
        return [frame[at : at + 1].copy() for at in range(len(frame))]

    inputs = {
        "object frame": one_by_one(object),
        "string frame": one_by_one("string"),
        "category frame": one_by_one("category"),
        "dict": rows.to_dict("records"),
    }
    catboost = partial(models["catboost"].predict_proba, thread_count=1)
    calls: Calls = {
        BASELINE: (catboost, inputs["object frame"]),
        (BASELINE[0], "string frame"): (catboost, inputs["string frame"]),
        (BASELINE[0], "category frame"): (catboost, inputs["category frame"]),
        (BASELINE[0], "list"): (catboost, rows.to_numpy().tolist()),
    }
    calls["ONNX Runtime", "arrays"] = onnx_call(models["auto"], inputs["object frame"])
    ours = {
        f"{kind} {method}": getattr(models[kind], method)
        for kind in ("auto", "train")
        for method in ("predict_proba", "predict")
    } | {"sg.predict": partial(sg.predict, models["train"])}
    return calls | {
        (name, form): (call, each) for name, call in ours.items() for form, each in inputs.items()
    }


def onnx_call(model: Any, rows: list[pd.DataFrame]) -> tuple[Callable[[Any], Any], list[Any]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        exported = sg.export(model, Path(folder) / "model.onnx")
        session = onnxruntime.InferenceSession(exported.path, options)
    names = exported.to_frame()["input"]
    return partial(session.run, None), [onnx_inputs(row[names]) for row in rows]


def milliseconds(calls: Calls) -> pd.Series:
    def mean_seconds(call: Callable[[Any], Any], inputs: list[Any]) -> float:
        seconds, _ = timed(lambda: [call(row) for row in inputs], clock=time.process_time)
        return seconds / len(inputs)

    rounds = [{key: mean_seconds(*call) for key, call in calls.items()} for _ in range(N_ROUNDS)]
    return 1000 * pd.Series({key: np.median([each[key] for each in rounds]) for key in calls})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", default=["telco", "adult"])
    parser.add_argument("--refit", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.tables:
        X, y, rows = split(name)
        times = milliseconds(calls_on(fitted_models(name, X, y, arguments.refit), rows))
        # CatBoost takes no dict, so that is held against its quickest frame.
        theirs = [times.get((BASELINE[0], form), times[BASELINE]) for _, form in times.index]
        table = pd.DataFrame({"ms": times, "times CatBoost's": times / theirs})
        print(f"{name}\n{table.round(2)}\n", flush=True)


if __name__ == "__main__":
    main()
