"""Looking inside a fitted model: past its preparers, to the classifier that gives the answers."""

from typing import Any

import numpy as np

from secondguess.runtime.arrays import Indices
from secondguess.table.table import Table


def unwrapped(model: Any) -> Any:
    """The classifier behind any preparers."""
    while (inner := _behind_preparer(model)) is not None:
        model = inner
    return model


def as_seen_inside(model: Any, table: Table) -> Table:
    """Encoded rows, as ``unwrapped(model)`` is given them."""
    while (inner := _behind_preparer(model)) is not None:
        model, table = inner, model.preparer_._transform(table)
    return table


def column_sources(model: Any, table: Table) -> Indices:
    """For each column of ``as_seen_inside``, the position of the column that it is made from."""
    sources = np.arange(len(table.schema))
    while (inner := _behind_preparer(model)) is not None:
        steps = zip(model.preparer_.steps_, table.schema, table.cells.T, strict=True)
        sources = sources.repeat([len(step.apply(column, cells)) for step, column, cells in steps])
        model, table = inner, model.preparer_._transform(table)
    return sources


def _behind_preparer(model: Any) -> Any:
    if not hasattr(model, "preparer_"):
        return None
    return getattr(model, "ensemble_" if hasattr(model, "ensemble_") else "estimator_", None)
