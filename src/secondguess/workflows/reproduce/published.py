"""The paper's models, tables and figures."""

import tomllib
from importlib.resources import files

import pandas as pd

_FIGURES = tomllib.loads(files(__package__).joinpath("published.toml").read_text(encoding="utf-8"))

ASSORTERS = ("nb", "tan", "aode", "logistic")
RECTIFIERS = ("1nn", "5nn", "c45", "svm")
BEST_PAIR = "aode+c45+append"

# Table 1: each model's mean over all tables.
MEANS: dict[str, float] = _FIGURES["means"]
# Table 2: a row a table, and a column for the best pair and each learner.
BY_TABLE = pd.DataFrame.from_dict(_FIGURES["tables"], orient="index", columns=_FIGURES["columns"])
