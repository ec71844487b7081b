"""The rows of each batch that can be scored, and their keys."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.estimators.exposure import EXPOSURE, exposures_in, find_exposure
from secondguess.core.model import TableModel
from secondguess.core.targets import read_target
from secondguess.io.datasets import Dataset
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import DataError, OptionError, counted, notice
from secondguess.runtime.options import NONE
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, encode_weights
from secondguess.table.schema import find_columns
from secondguess.table.split_keys import check_key_length, is_among, is_name
from secondguess.workflows.correct.labelled import predicted_rows, tell_of_unpredicted


def key_values(frame: Any, option: str, key: Any, n_rows: int, rows: Indices) -> pd.Series | None:
    if key is None:
        return None
    if is_name(key):
        key = frame.iloc[:, find_columns([key], list(frame))[0]]
    check_key_length(key, n_rows, option)
    return pd.Series(np.asarray(key, dtype=object)[rows])


def exposure_to_read(model: TableModel, exposure: Any) -> Any:
    """The option, unless it names the model's own column."""
    (EXPOSURE | NONE).check("exposure", exposure)
    if exposure is None or is_among(exposure, [model._exposure_column]):
        return None
    if not model._is_numeric:
        raise OptionError("--exposure is for a numeric target, but the model predicts classes.")
    if model._exposure_column is not None:
        raise OptionError(f"The model's exposure is {model._exposure_column!r}. Leave it out.")
    return exposure


def row_exposures(
    model: TableModel, exposure: Any, data: Dataset, examples: Examples, rows: Indices
) -> Floats | None:
    """``exposure`` is from ``exposure_to_read``, and was read among the table's other columns."""
    if exposure is None:
        return exposures_in(examples.table, model._exposure_column)
    at = find_columns([exposure], list(data.frame))
    table = encode(data.frame.iloc[rows, at])
    return table.cells[:, find_exposure(examples.with_table(table), table.schema[0].name)]


@dataclass
class RowCounts:
    """Of the rows that were scored, and of those that could not be."""

    scored: int = 0
    unlabelled: int = 0
    unpredicted: int = 0
    target: str = "the target"

    def merge(self, other: "RowCounts") -> None:
        self.scored += other.scored
        self.unlabelled += other.unlabelled
        self.unpredicted += other.unpredicted
        self.target = other.target

    def tell(self) -> None:
        if self.unpredicted:
            tell_of_unpredicted(self.unpredicted, self.unpredicted + self.scored)
        if not self.scored:
            raise DataError(f"No row has a value for {self.target!r}, so none can be scored.")
        if self.unlabelled:
            notice(f"Left out {counted(self.unlabelled, 'row')} with no value for {self.target!r}.")


def labelled_rows(model: TableModel, data: Dataset) -> tuple[Examples, Indices, RowCounts]:
    """A batch's rows that have a target, a weight and a prediction, and their positions."""
    table = model._encode(data.X)
    labels, codes, is_known = read_target(data.y, model._is_numeric)
    weights = data.weights
    if len(codes) != len(table):
        raise DataError(f"X has {counted(len(table), 'row')}, but y has {len(codes):,}.")
    is_weightless = weights is not None and not np.any(weights)
    weights = np.zeros(len(codes)) if is_weightless else encode_weights(weights, len(codes))
    is_wanted, is_predicted = is_known & (weights > 0), predicted_rows(model, table)
    rows = np.flatnonzero(is_wanted & is_predicted)
    n_unlabelled = 0 if data.is_joined else int((~is_known).sum())
    counts = RowCounts(len(rows), n_unlabelled, int((is_wanted & ~is_predicted).sum()), labels.name)
    return Examples(table, labels, codes, weights).take(rows), rows, counts
