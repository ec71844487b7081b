"""The columns that did most for a row's answer, in a sentence each."""

from typing import Any

import numpy as np
import pandas as pd

from secondguess.report.plots.labels import shortened
from secondguess.runtime.arrays import Floats
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.workflows.explain.explainer import Explainer

_LONGEST_VALUE = 60


def reason_columns(
    explainer: Explainer, table: Table, effects: Floats, count: int
) -> dict[str, Any]:
    """``effects`` are those of ``of_answers``. A row may have fewer reasons.

    A class's reasons speak for it. A number's move it either way, and say by how much.
    """
    scale, is_numeric = explainer.answer_scale, explainer.model._is_numeric
    strengths = (np.abs(effects) if is_numeric else effects) / scale.least
    ranking = np.argsort(-strengths.round(6), axis=1, kind="stable")  # Ties go by position.
    columns = {}
    for place, positions in enumerate(ranking.T[:count], start=1):
        reasons = np.full(len(table), None, object)
        for row in np.flatnonzero(strengths[np.arange(len(table)), positions] >= 1):
            at = positions[row]
            reasons[row] = _reason(table.schema[at], table.cells[row, at])
            if is_numeric:
                reasons[row] += f" ({scale.effect_text(effects[row, at])})"
        columns[f"reason {place}"] = pd.array(reasons, "string")
    return columns


def _reason(column: Column, cell: float) -> str:
    value = "missing" if np.isnan(cell) else " ".join(column.spell(cell).split())
    return f"{column.name} is {shortened(value, _LONGEST_VALUE)}"
