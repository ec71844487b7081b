"""The rows of each batch that can be scored, and their keys."""

from collections.abc import Iterable, Iterator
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


def labelled_batches(
    model: TableModel, batches: Iterable[Dataset]
) -> Iterator[tuple[Dataset, Examples, Indices]]:
    """Each batch's rows that have a target, a weight and a prediction, and their positions."""
    n_unlabelled, n_unpredicted, n_scored, name = 0, 0, 0, "the target"
    for data in batches:
        table = model._encode(data.X)
        labels, codes, is_known = read_target(data.y, model._is_numeric)
        name, weights = labels.name, data.weights
        if len(codes) != len(table):
            raise DataError(f"X has {counted(len(table), 'row')}, but y has {len(codes):,}.")
        is_weightless = weights is not None and not np.any(weights)
        weights = np.zeros(len(codes)) if is_weightless else encode_weights(weights, len(codes))
        counts, is_predicted = is_known & (weights > 0), predicted_rows(model, table)
        rows = np.flatnonzero(counts & is_predicted)
        n_unpredicted += int((counts & ~is_predicted).sum())
        n_unlabelled, n_scored = n_unlabelled + int((~is_known).sum()), n_scored + len(rows)
        if len(rows):
            yield data, Examples(table, labels, codes, weights).take(rows), rows
    if n_unpredicted:
        tell_of_unpredicted(n_unpredicted, n_unpredicted + n_scored)
    if not n_scored:
        raise DataError(f"No row has a value for {name!r}, so none can be scored.")
    if n_unlabelled:
        notice(f"Left out {counted(n_unlabelled, 'row')} with no value for {name!r}.")
