"""The benchmark tables, from the reference material in ../shared."""

from pathlib import Path

import numpy as np
import pandas as pd

import secondguess as sg

SHARED = Path(__file__).resolve().parents[2] / "shared"

# UCI tables that the paper left out, kept here for confirming choices made on the others.
HELD_BACK = ["letter", "mushroom", "waveform-5000"]
_IDENTIFIERS = ["animal", "Instance_name", "Hospital Number"]

# The file, its target and the columns to drop.
_LARGE = {
    "bank": ("bank-additional-full", "y", ["duration"]),
    "covertype": ("covertype-15120", "Cover_Type", ["Id"]),
    "weather": ("weatherAUS", "RainTomorrow", ["Date", "RISK_MM"]),
    "flights": ("flight_delays_train", "dep_delayed_15min", []),
}
LARGE = ["adult", *_LARGE]


def paper_tables() -> list[str]:
    """The names of the paper's 33 tables."""
    return pd.read_csv(SHARED / "reference" / "published-table2.csv")["dataset"].tolist()


def uci_table(name: str) -> tuple[pd.DataFrame, pd.Series]:
    table = sg.read_table(SHARED / "data" / "uci" / f"{name}.arff")
    table = table.drop(columns=_IDENTIFIERS, errors="ignore")
    return table.iloc[:, :-1], table.iloc[:, -1]


def large_table(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """One of ``LARGE``, with its words as categoricals."""
    folder = SHARED / "data" / "large"
    if name == "adult":
        parts = [
            pd.read_csv(path, header=None, na_values="?", skipinitialspace=True, comment="|")
            for path in [folder / "adult-train.csv.gz", folder / "adult-test.csv.gz"]
        ]
        table, target = pd.concat(parts, ignore_index=True).add_prefix("x"), "x14"
        table[target] = table[target].str.rstrip(".")
    else:
        file, target, dropped = _LARGE[name]
        table = pd.read_csv(folder / f"{file}.csv.gz", sep=";" if name == "bank" else ",")
        table = table.drop(columns=dropped).dropna(subset=target)
    words = table.select_dtypes(exclude="number").columns
    table = table.astype(dict.fromkeys(words, "category")).reset_index(drop=True)
    return table.drop(columns=target), table[target]


def large_split(name: str) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame, pd.Series]:
    """Training columns and classes, then the test ones: every fifth row, from the first."""
    X, y = large_table(name)
    test = np.arange(len(X)) % 5 == 0
    return X[~test], y[~test], X[test], y[test]
