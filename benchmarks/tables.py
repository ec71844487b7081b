"""Every benchmark table by name: a local copy, or else from its package or its address.

    python -m benchmarks.tables [FILE ...]

This gets the files ahead of time, by default all of them, and prints where each is.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import secondguess as sg
from benchmarks.caching import CACHE, keep
from benchmarks.downloads import REPOSITORY_OF, download
from benchmarks.packaged import PACKAGED, PRACTICE, r_table
from benchmarks.populations import POPULATIONS, deployed_case
from secondguess.runtime.errors import suggestion
from secondguess.workflows.reproduce.protocol import BY_TABLE

# An optional folder of local copies, in data/, and of peers' stored figures, in reference/.
SHARED = Path(__file__).resolve().parents[2] / "shared"
FETCHED = CACHE / "tables"

# UCI tables that the paper left out, kept here for confirming choices made on the others.
HELD_BACK = ["letter", "mushroom", "waveform-5000"]
_BEHIND = ["amazon", "computers", "phishing"]
_IDENTIFIERS = ["animal", "Instance_name", "Hospital Number"]

# The file, its target and the columns to drop.
_LARGE = {
    "bank": ("bank-additional-full", "y", ["duration"]),
    "covertype": ("covertype-15120", "Cover_Type", ["Id"]),
    "weather": ("weatherAUS", "RainTomorrow", ["Date", "RISK_MM"]),
    "flights": ("flight_delays_train", "dep_delayed_15min", []),
}
LARGE = ["adult", *_LARGE]
DEPLOYED = list(POPULATIONS)
FILES = sorted([*REPOSITORY_OF, *PACKAGED, *(f"deployed/{name}.csv.gz" for name in DEPLOYED)])

# Training columns and targets, then the test ones.
Split = tuple[pd.DataFrame, pd.Series, pd.DataFrame, pd.Series]


def table_file(file: str) -> Path:
    """Where one of ``FILES`` is, such as ``messy/titanic.csv``. It is fetched if need be."""
    if file not in FILES:
        raise SystemExit(f"There is no table {file}.{suggestion(file, FILES)}")
    local, fetched = SHARED / "data" / file, FETCHED / file
    if local.exists():
        return local
    if not fetched.exists():
        if file in REPOSITORY_OF:
            download(file, FETCHED)
        else:
            keep(fetched, PACKAGED[file]() if file in PACKAGED else _deployed_csv(name_of(file)))
    return fetched


def name_of(file: str | Path) -> str:
    return Path(Path(file).name.removesuffix(".gz")).stem


def stored_figures(name: str, **reading: Any) -> pd.DataFrame | None:
    """Peers' results from an earlier run, if the local folder has them."""
    path = SHARED / "reference" / f"{name}.csv"
    return pd.read_csv(path, **reading) if path.exists() else None


def with_categories(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))


def hold_out(X: pd.DataFrame, y: pd.Series, every: int = 5) -> Split:
    """Every fifth row, from the first, is a test row, unless ``every`` says otherwise."""
    test = np.arange(len(X)) % every == 0
    return X[~test], y[~test], X[test], y[test]


def paper_tables() -> list[str]:
    """The names of the paper's 33 tables."""
    return BY_TABLE.index.tolist()


def uci_file(name: str) -> Path:
    return table_file(f"uci/{name}.arff")


def uci_table(name: str) -> tuple[pd.DataFrame, pd.Series]:
    table = sg.read_table(uci_file(name)).drop(columns=_IDENTIFIERS, errors="ignore")
    return table.iloc[:, :-1], table.iloc[:, -1]


def large_table(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """One of ``LARGE``, with its words as categoricals."""
    if name == "adult":
        paths = (table_file(f"large/adult-{part}.csv.gz") for part in ("train", "test"))
        parts = [pd.read_csv(x, header=None, na_values="?", skipinitialspace=True) for x in paths]
        table, target = pd.concat(parts, ignore_index=True).add_prefix("x"), "x14"
        table[target] = table[target].str.rstrip(".")
    else:
        file, target, dropped = _LARGE[name]
        table = pd.read_csv(table_file(f"large/{file}.csv.gz"), sep=";" if name == "bank" else ",")
        table = table.drop(columns=dropped).dropna(subset=target)
    table = with_categories(table).reset_index(drop=True)
    return table.drop(columns=target), table[target]


def large_split(name: str) -> Split:
    return hold_out(*large_table(name))


def practice_tables(kind: str) -> list[str]:
    """The names of the mid-sized tables of a kind, or those on which 0.2.0 was ``behind``."""
    return _BEHIND if kind == "behind" else list(PRACTICE[kind])


def practice_file(name: str) -> Path:
    if name in _BEHIND:
        if not (path := SHARED / "data/practice/behind" / f"{name}.csv.gz").exists():
            raise SystemExit(f"No package has the table {name}. Put a copy at {path}.")
        return path
    kind = next((kind for kind, names in PRACTICE.items() if name in names), "classes")
    return table_file(f"practice/{kind}/{name}.csv.gz")


def practice_table(name: str) -> pd.DataFrame:
    """With its words as categoricals. The last column is ``target``."""
    return with_categories(pd.read_csv(practice_file(name)))


def practice_split(name: str) -> Split:
    table = practice_table(name)
    return hold_out(table.drop(columns="target"), table["target"], every=4)


def deployed_table(name: str) -> pd.DataFrame:
    """One of ``DEPLOYED``, laid out as ``benchmarks.populations`` says."""
    return pd.read_csv(table_file(f"deployed/{name}.csv.gz"))


def _deployed_csv(name: str) -> bytes:
    table = name.partition("-")[0]
    if table == "diamonds":
        X = with_categories(r_table("ggplot2/diamonds"))
        y = X.pop("cut")
    else:
        X, y = large_table(table)
    return deployed_case(name, X, y).to_csv(index=False).encode()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=FILES, help="such as messy/titanic.csv")
    for file in parser.parse_args().files:
        print(table_file(file), flush=True)
