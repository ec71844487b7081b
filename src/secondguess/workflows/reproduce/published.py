"""The paper's models, figures and tables, and finding those tables in a folder."""

import re
import tomllib
from importlib.resources import files
from pathlib import Path

import pandas as pd

from secondguess.runtime.errors import DataError, counted, notice

_FIGURES = tomllib.loads(files(__package__).joinpath("published.toml").read_text(encoding="utf-8"))

ASSORTERS = ("nb", "tan", "aode", "logistic")
RECTIFIERS = ("1nn", "5nn", "c45", "svm")
BEST_PAIR = "aode+c45+append"

# Table 1: each model's mean over all tables.
MEANS: dict[str, float] = _FIGURES["means"]
# Table 2: a row a table, and a column for the best pair and each learner.
BY_TABLE = pd.DataFrame.from_dict(_FIGURES["tables"], orient="index", columns=_FIGURES["columns"])


WHERE_TO_GET = (
    "They are ARFF files in datasets-UCI.jar (a zip archive), which Weka links to from "
    "https://waikato.github.io/weka-wiki/datasets/"
)


def find_tables(folder: Path) -> dict[str, Path]:
    """The file of each of the paper's tables that is there, in the paper's order."""
    if not folder.is_dir():
        raise DataError(
            f"{folder} is not a folder. Give the folder of the paper's tables. {WHERE_TO_GET}"
        )
    paths = (path for path in sorted(folder.iterdir()) if path.suffix.lower() == ".arff")
    present = {_loose(path.stem): path for path in paths}
    found = {name: present[_loose(name)] for name in BY_TABLE.index if _loose(name) in present}
    missing = [name for name in BY_TABLE.index if name not in found]
    if not found:
        raise DataError(
            f"{folder} has none of the paper's {len(missing)} tables, such as iris.arff. "
            f"{WHERE_TO_GET}"
        )
    if missing:
        notice(
            f"{folder} lacks {len(missing)} of the paper's {counted(len(BY_TABLE), 'table')}: "
            f"{', '.join(missing)}. {WHERE_TO_GET}"
        )
    return found


def _loose(name: str) -> str:
    """Copies of the files differ in letter case and in the signs between words."""
    return re.sub(r"[-._ ]", "", name.casefold())
