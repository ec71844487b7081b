"""What many tests need: the reference material, Weka, and a seeded table of every kind of cell."""

import io
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
# A column transformer of scikit-learn 1.6 holds this, which skops does not know.
COLUMN_LIST = ["sklearn.compose._column_transformer._RemainderColsList"]


def needs(present, reason):
    """Skip where something is absent, except in CI, where its absence should fail."""
    return pytest.mark.skipif(not present and not os.environ.get("CI"), reason=reason)


needs_shared = needs(SHARED.is_dir(), "needs the reference material in ../shared")
needs_weka = needs(
    SHARED.is_dir() and shutil.which("javac") and Path("/usr/share/java/weka.jar").exists(),
    "needs ../shared, a JDK and Debian's weka",
)


def require_onnx():
    """Skip a test, or a whole module, without ONNX Runtime. In CI it goes on, and fails."""
    if not os.environ.get("CI"):
        pytest.importorskip("onnxruntime", reason="needs ONNX Runtime, not yet on Python 3.15")


def uci_table(name):
    """The columns and classes of a UCI table, without identifiers."""
    from secondguess import read_table

    table = read_table(SHARED / "data" / "uci" / f"{name}.arff")
    table = table.drop(columns=["animal", "Instance_name", "Hospital Number"], errors="ignore")
    return table.iloc[:, :-1], table.iloc[:, -1]


def weka_predictions(protocol, name):
    """Weka's stored prediction for each row, under the "paper" or the "raw" protocol."""
    return pd.read_csv(SHARED / "reference" / protocol / f"{name}.csv")


def run_weka(path, protocol, models, proba=False):
    """Weka's cross-validated predictions, or probabilities, for any ARFF file."""
    command = ["sh", SHARED / "weka" / "reference", path, protocol, models, *["proba"] * proba]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return pd.read_csv(io.StringIO(output))


def priced_table(n_rows=300, seed=0):
    """The mixed table's columns, with a price whose noise grows with the size."""
    X, _ = mixed_table(n_rows, seed)
    size, random = X["size"].fillna(10), np.random.default_rng(seed + 1)
    price = 100 + 20 * size + 80 * (X["colour"] == "red") - 50 * X["member"]
    return X, (price + random.normal(0, 1, n_rows) * size.abs()).rename("price")


def mixed_table(n_rows=300, seed=0):
    """Numbers, words, booleans and gaps, with three classes that depend on them."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": random.normal(10, 3, n_rows),
            "colour": random.choice(["red", "green", "blue"], n_rows).astype(object),
            "member": random.random(n_rows) < 0.4,
            "grade": pd.Categorical(random.choice(["low", "high"], n_rows), ["low", "mid", "high"]),
            "noise": random.random(n_rows),
        }
    )
    score = (X["size"] - 10) / 3 + 1.5 * (X["colour"] == "red") - X["member"]
    score += random.normal(0, 0.2, n_rows)
    y = pd.cut(score, [-np.inf, -0.5, 0.7, np.inf], labels=["small", "medium", "large"])
    for name in ["size", "colour"]:
        X.loc[random.random(n_rows) < 0.05, name] = np.nan
    return X, y.rename("class")
