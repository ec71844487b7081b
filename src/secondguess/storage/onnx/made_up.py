"""Rows that try a file where real ones seldom go: missing values, unseen categories, extremes."""

from dataclasses import replace

import numpy as np

from secondguess.core.model import TableModel
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import random_generator
from secondguess.storage.onnx.inputs import Input, with_unseen_value
from secondguess.table.preparing.steps import KEEP
from secondguess.table.schema import Column
from secondguess.table.table import Table

_TEXTS = {
    "number": ("0", "-1.5", "27.25", "1e6"),
    "time": ("0:00", "9:41:07", "2:35 PM", "23:59:59.5"),
    "date": ("1969-12-31T23:59:59", "2000-02-29", "2024-12-31T18:30:00", "2100-03-01"),
}


def made_up_rows(model: TableModel, inputs: list[Input], n_rows: int) -> Table:
    """The first row is all missing. The others have ever more odd cells among usual ones."""
    random, profile = random_generator(0), model.profile_
    columns, cells = list(model.schema_), np.full((n_rows, len(model.schema_)), np.nan)
    for each in (x for x in inputs if x.is_used):
        seen = np.empty(0)
        if profile is not None and not model.schema_[each.position].is_nominal:
            seen = profile.sample.cells[:, each.position]
        columns[each.position], usual, odd = _choices(each, seen[~np.isnan(seen)], random)
        is_odd = random.random(n_rows) < np.linspace(0, 0.6, n_rows)
        odd_cells = np.where(random.random(n_rows) < 0.5, np.nan, random.choice(odd, n_rows))
        cells[:, each.position] = np.where(is_odd, odd_cells, random.choice(usual, n_rows))
    cells[0] = np.nan
    return Table(replace(model.schema_, columns=tuple(columns)), cells)


def _choices(
    each: Input, seen: Floats, random: np.random.Generator
) -> tuple[Column, Floats, Floats]:
    """The column as the model takes it, with its usual cells and its odd ones."""
    if each.reader is not KEEP:
        codes = np.arange(len(_TEXTS[each.kind]), dtype=np.float64)
        return Column(each.column.name, "nominal", _TEXTS[each.kind]), codes, codes
    if each.column.is_nominal:
        codes = np.arange(len(each.column.values) + 1, dtype=np.float64)
        return with_unseen_value(each.column), codes, codes[-1:]
    if not len(seen):
        sizes = random.choice([-1, 1, 1, 1], 50) * 10 ** random.uniform(-2, 5, 50)
        seen = random.uniform(0, 2e9, 50) if each.kind == "date" else np.append(sizes, range(10))
    low, high = seen.min(), seen.max()
    with np.errstate(over="ignore"):
        odd = np.array([0, low, high, low - 3 * (high - low) - 1, high + 3 * (high - low) + 1])
    return each.column, seen, odd[np.isfinite(odd)]
