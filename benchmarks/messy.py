"""The four commands on real files as they come, beside a forest on columns chosen for it.

    python -m benchmarks.messy

Every fifth row is the test file. The forest is scikit-learn's, of 500 trees, on one-hot columns.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from benchmarks.scoring import score
from benchmarks.tables import table_file


class Case(NamedTuple):
    """``dropped`` is given to the commands. ``cleaned`` is left out for the forest alone."""

    file: str
    target: str
    dropped: tuple[str, ...] = ()
    cleaned: tuple[str, ...] = ()


_CHURN_IDS = ("CustomerID", "Count", "Country", "State", "City", "Lat Long")
_PENGUIN_NOTES = ("studyName", "Sample Number", "Individual ID", "Date Egg", "Comments")
CASES = {
    "titanic": Case("messy/titanic.csv", "survived", (), ("name", "ticket", "cabin")),
    "telco": Case("messy/Telco-Customer-Churn.csv", "Churn", (), ("customerID",)),
    "telco workbook": Case(
        "messy/Telco_customer_churn.xlsx",
        "Churn Label",
        ("Churn Value", "Churn Score", "Churn Reason"),
        _CHURN_IDS,
    ),
    "penguins": Case("messy/penguins-raw.csv", "Species", (), _PENGUIN_NOTES),
    "wine": Case("messy/winequality-white.csv", "quality"),
    "bank": Case("messy/bank.csv", "y", ("duration",)),
    "adult": Case("large/adult-train.csv.gz", "column15"),
    "bank, full": Case("large/bank-additional-full.csv.gz", "y", ("duration",)),
    "covertype": Case("large/covertype-15120.csv.gz", "Cover_Type", (), ("Id",)),
    "weather": Case("large/weatherAUS.csv.gz", "RainTomorrow", ("RISK_MM",), ("Date",)),
    "flights": Case("large/flight_delays_train.csv.gz", "dep_delayed_15min"),
}


def split_file(path: Path, folder: Path, has_header: bool) -> list[Path]:
    """The training and the test file, with the original's own lines."""
    parts = [folder / f"{name}{path.suffixes[0]}" for name in ("training", "test")]
    if path.suffix == ".xlsx":
        table = pd.read_excel(path, engine="calamine", dtype=object)
        is_test = np.arange(len(table)) % 5 == 0
        for part, rows in zip(parts, [~is_test, is_test], strict=True):
            table[rows].to_excel(part, index=False)
        return parts
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    lines = data.splitlines(keepends=True)
    header, lines = lines[:has_header], lines[has_header:]
    parts[0].write_bytes(b"".join(header + [line for i, line in enumerate(lines) if i % 5]))
    parts[1].write_bytes(b"".join(header + lines[::5]))
    return parts


def command(*arguments: Any) -> str:
    words = [sys.executable, "-m", "secondguess", *map(str, arguments)]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def by_commands(case: Case, training: Path, test: Path, has_header: bool) -> dict[str, float]:
    model = training.with_suffix(".sg")
    flags = ["--target", case.target, *(f"--drop={name}" for name in case.dropped)]
    flags += [] if has_header else ["--no-header"]
    command("inspect", training, *flags)
    command("train", training, *flags, "-o", model)
    command("predict", model, test)
    results = json.loads(command("evaluate", model, test, "--format", "json"))["results"]
    scores = {row["metric"]: row["score"] for row in results}
    return {"accuracy": 100 * scores["accuracy"], "log_loss": scores["log_loss"]}


def by_forest(case: Case, training: Path, test: Path, has_header: bool) -> dict[str, float]:
    def read(path: Path) -> pd.DataFrame:
        if path.suffix == ".xlsx":
            return pd.read_excel(path, engine="calamine", na_values=" ")
        names = None if has_header else [f"column{number}" for number in range(1, 16)]
        separator = ";" if ";" in path.read_text("utf-8").partition("\n")[0] else ","
        return pd.read_csv(path, sep=separator, names=names, na_values=" ")

    parts = [read(path).drop(columns=[*case.dropped, *case.cleaned]) for path in (training, test)]
    y, y_test = (part.pop(case.target) for part in parts)
    X = pd.get_dummies(parts[0])
    X_test = pd.get_dummies(parts[1]).reindex(columns=X.columns, fill_value=False)
    scores = score(RandomForestClassifier(500, n_jobs=-1, random_state=0), X, y, X_test, y_test)
    return {"forest_accuracy": scores["accuracy"], "forest_log_loss": scores["log_loss"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help="by default, all")
    rows = {}
    for name in parser.parse_args().cases:
        case, has_header = CASES[name], name != "adult"
        with tempfile.TemporaryDirectory() as folder:
            files = split_file(table_file(case.file), Path(folder), has_header)
            rows[name] = by_commands(case, *files, has_header) | by_forest(case, *files, has_header)
        print(name, rows[name], file=sys.stderr)
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
