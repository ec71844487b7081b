"""Saves each specimen in the current format, with some rows and what it gave for them.

    PYTHONPATH=tests python -m storage.write_fixtures

Every later version must open these files, so only missing ones are written. ``--overwrite`` is
for a format that has not been released.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from storage.specimens import NAMES, examples_for, fitted, outputs

import secondguess as sg
from secondguess.storage.archive import FORMAT

FIXTURES = Path(__file__).parent / "fixtures"


def written_rows(X):
    """Stored, since a seed need not give the same rows under another NumPy."""
    if isinstance(X, np.ndarray):
        return X.round(3).tolist()
    return json.loads(X.to_json(orient="columns", date_format="iso", double_precision=3))


def read_rows(rows):
    if isinstance(rows, list):
        return np.array(rows)
    X = pd.DataFrame(rows)
    return X.assign(day=pd.to_datetime(X["day"])) if "day" in X else X


def load_fixture(path):
    """The model, and what was recorded beside it."""
    recorded = json.loads(path.with_suffix(".json").read_text())
    return sg.load(path, trusted=recorded.get("trusted", ())), recorded


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--overwrite", action="store_true")
    arguments = parser.parse_args()
    folder = FIXTURES / f"format-{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        path = folder / f"{name}.sg"
        if arguments.overwrite or not path.exists():
            rows = written_rows(examples_for(name)[0][:12])
            expected = {"rows": rows, "outputs": outputs(fitted(name), read_rows(rows))}
            sg.save(fitted(name), path)
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
            print(path)


if __name__ == "__main__":
    main()
