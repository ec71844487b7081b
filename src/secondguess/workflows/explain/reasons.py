"""The columns that did most for a row's answer, in a sentence each."""

from typing import Any

import numpy as np
import pandas as pd

from secondguess.report.plots.labels import shortened
from secondguess.runtime.arrays import Floats
from secondguess.table.schema import Column
from secondguess.table.table import Table

# A smaller effect on a probability would be written as 0.0 points.
LEAST_EFFECT = 0.0005
_LONGEST_VALUE = 60


def reason_columns(table: Table, effects: Floats, count: int) -> dict[str, Any]:
    """``effects`` are on each answer's probability. A row may have fewer reasons."""
    ranking = np.argsort(-effects.round(9), axis=1, kind="stable")  # Ties go by position.
    columns = {}
    for place, positions in enumerate(ranking.T[:count], start=1):
        reasons = np.full(len(table), None, object)
        for row in np.flatnonzero(effects[np.arange(len(table)), positions] >= LEAST_EFFECT):
            reasons[row] = _reason(table.schema[positions[row]], table.cells[row, positions[row]])
        columns[f"reason {place}"] = pd.array(reasons, "string")
    return columns


def _reason(column: Column, cell: float) -> str:
    value = "missing" if np.isnan(cell) else " ".join(column.spell(cell).split())
    return f"{column.name} is {shortened(value, _LONGEST_VALUE)}"
