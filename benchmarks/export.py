"""How far exported models are from ours, on the practice tables, without secondguess.

    python -m venv plain && plain/bin/pip install onnxruntime
    python -m benchmarks.export plain/bin/python auto forest
    python -m benchmarks.export plain/bin/python c45 nb aode --kind classes

Each model is trained on three rows in four. The others are given to it and to its file twice: as
they are, and with a tenth of the cells missing and a tenth of the categories unseen. Fitted models
are kept in benchmarks/.cache; --refit makes them again.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import secondguess as sg
from benchmarks.caching import CACHE
from benchmarks.tables import practice_split, practice_tables

PEER_SCRIPT = Path(__file__).with_name("export_peer.py")
PLANTED_SHARE = 0.1


def onnx_inputs(X: pd.DataFrame) -> dict[str, np.ndarray]:
    """Of a table of numbers and categories."""
    numeric = X.select_dtypes("number")
    return {
        name: cells.to_numpy(np.float64)
        if name in numeric
        else cells.astype(object).fillna("").map(str).to_numpy(object)
        for name, cells in X.items()
    }


def with_planted_cells(X: pd.DataFrame) -> pd.DataFrame:
    random, words = np.random.default_rng(0), X.select_dtypes(exclude="number").columns
    planted = X.astype(dict.fromkeys(words, object))
    for name in words:
        planted[name] = planted[name].mask(random.random(len(X)) < PLANTED_SHARE, "never seen")
    return pd.concat([X, planted.mask(random.random(X.shape) < PLANTED_SHARE)], ignore_index=True)


def measure(python: str, model: Any, X: pd.DataFrame) -> dict[str, float]:
    """For a number, the difference is in the target's own units."""
    columns = json.dumps({name: cells.tolist() for name, cells in onnx_inputs(X).items()})
    with tempfile.TemporaryDirectory() as folder:
        exported = sg.export(model, Path(folder) / "model.onnx")
        command = [python, "-I", PEER_SCRIPT, exported.path]
        done = subprocess.run(command, input=columns, stdout=subprocess.PIPE, text=True, check=True)
    answers, *probabilities = map(np.array, json.loads(done.stdout))
    figures = {"rows": len(X), "MB": exported.size / 1e6}
    if not probabilities:
        return figures | {"difference": np.abs(answers - model.predict(X)).max()}
    return figures | {
        "difference": np.abs(probabilities[0] - model.predict_proba(X)).max(),
        "other classes": (answers != model.predict(X)).sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="an interpreter that has onnxruntime, and not secondguess")
    parser.add_argument("models", nargs="*", default=["auto"], help="model text")
    parser.add_argument("--kind", choices=["classes", "numbers"], help="of target, instead of both")
    parser.add_argument("--refit", action="store_true")
    arguments = parser.parse_args()
    (folder := CACHE / "export").mkdir(parents=True, exist_ok=True)
    for kind in [arguments.kind] if arguments.kind else ["classes", "numbers"]:
        results = {}
        for table in practice_tables(kind):
            X, y, X_test, _ = practice_split(table)
            for text in arguments.models:
                path = folder / f"{table}-{text}.sg"
                if arguments.refit or not path.exists():
                    model = sg.make_model(text, regression=kind == "numbers", random_state=0)
                    sg.save(model.fit(X, y), path)
                rows = with_planted_cells(X_test)
                results[text, table] = measure(arguments.python, sg.load(path), rows)
        frame = pd.DataFrame.from_dict(results, orient="index").sort_index()
        print(frame.to_string(formatters={"difference": "{:.1e}".format, "MB": "{:.1f}".format}))
        print(f"The largest difference for {kind} is {frame['difference'].max():.1e}.\n")


if __name__ == "__main__":
    main()
