"""The costs of mistakes, from the forms in which users give them."""

import os
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from secondguess.io.outputs import is_named_as_table
from secondguess.io.reading import read_file
from secondguess.io.settings import ReadSettings
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import OptionError, listing
from secondguess.runtime.options import Rule, list_of, number
from secondguess.table.columns import sorted_labels
from secondguess.table.encoding import as_pandas
from secondguess.table.schema import Column


def _is_square(costs: Any) -> bool:
    costs = costs.tolist() if isinstance(costs, np.ndarray) else costs
    rows = list_of(list_of(number(), 2), 2)
    return rows.accepts(costs) and all(len(row) == len(costs) for row in costs)


def _is_labelled(costs: Any) -> bool:
    return isinstance(costs, Mapping) and all(
        isinstance(row, Mapping) and all(map(number().accepts, row.values()))
        for row in costs.values()
    )


MATRIX = Rule("a square matrix of numbers (a row for each true class)", _is_square) | Rule(
    "a dict as in {true class: {prediction: cost}}", _is_labelled
)


def parse_costs(costs: Any) -> Any:
    """A pair of floats, or what ``MATRIX`` accepts. Files and frames become dicts."""
    if isinstance(costs, str | os.PathLike) and is_named_as_table(costs):
        costs = _from_frame(read_file(costs, ReadSettings.of()).frame, has_labels=True)
    elif nw.dependencies.is_into_dataframe(costs):
        frame = as_pandas(costs)
        has_labels = frame.shape[1] > len(frame) and isinstance(frame.index, pd.RangeIndex)
        costs = _from_frame(frame, has_labels)
    if MATRIX.accepts(costs):
        return costs
    try:
        miss, false_alarm = map(
            float, costs.replace(":", ",").split(",") if isinstance(costs, str) else costs
        )
        if 0 < miss < np.inf and 0 < false_alarm < np.inf and not isinstance(costs, Mapping):
            return miss, false_alarm
    except (TypeError, ValueError):
        pass
    raise OptionError(
        f"--costs takes the costs of a miss and of a false alarm, such as 5,1, not {costs!r}. "
        "For a matrix, give a CSV file, a frame, an array or {true class: {prediction: cost}}."
    )


def cost_matrix(costs: Any, target: Column, seen: Mask) -> Floats:
    """Of shape (true class, prediction), in declared order. An unnamed mistake costs 1."""
    matrix = 1 - np.eye(len(target.values))
    if isinstance(costs, Mapping):
        for truth, row in costs.items():
            labels = [truth, *row]
            codes = target.codes_of(labels)
            if (codes < 0).any():
                raise OptionError(
                    f"costs names {labels[codes.argmin()]!r}, but the classes are "
                    f"{listing(target.values)}."
                )
            matrix[codes[0], codes[1:]] = list(row.values())
        return matrix
    is_whole = len(costs) == len(target.values)  # A fold may lack a class.
    labels = sorted_labels([x for x, s in zip(target.values, seen, strict=True) if s or is_whole])
    if len(costs) != len(labels):
        raise OptionError(
            f"costs must be a {len(labels)} by {len(labels)} matrix, for the classes "
            f"{listing(labels)} in that order, but has {len(costs)} rows."
        )
    order = target.codes_of(labels)
    matrix[np.ix_(order, order)] = costs
    return matrix


def _from_frame(frame: pd.DataFrame, has_labels: bool) -> dict[Any, dict[Any, float]]:
    """True classes are the index, or the first column. Empty cells keep their usual cost."""
    if has_labels:
        frame = frame.set_index(frame.columns[0])
    try:
        rows = frame.astype(float).to_dict("index")
        if frame.size:
            return {y: {x: c for x, c in row.items() if not np.isnan(c)} for y, row in rows.items()}
    except (TypeError, ValueError):
        pass
    raise OptionError(
        "A table of costs has one row for each true class, named in its first column, and a "
        "column of numbers for each prediction."
    )
