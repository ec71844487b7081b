"""Columns of row weights: a user's own, and the one that ``monitor`` adds to rows it picks."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from secondguess.io.batches import Reading
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError

# Rows of one weight were drawn from one stratum.
SAMPLING_WEIGHT = "secondguess_weight"


def with_weight_column(read: Reading, name: Hashable, file: str, *, stays: bool) -> Reading:
    """The column becomes the rows' weights, times any that they had."""
    weights = _numbers(read.frame[name])
    if not (weights >= 0).all():
        raise DataError(
            f"{file}: {name!r} holds the row weights, so every row needs a number there "
            "that is not negative."
        )
    return _weighted(read, weights, [] if stays else [name])


def with_sampling_weights(read: Reading) -> Reading:
    """As ``with_weight_column``. This column is never a feature."""
    cells = read.frame[SAMPLING_WEIGHT]
    # A spreadsheet may have saved them again with decimal commas.
    weights = _numbers(cells.astype(str).str.replace(",", "."))
    if not (weights > 0).all():
        raise DataError(
            f"{SAMPLING_WEIGHT!r} must hold a positive number in every row, as monitor wrote it. "
            "Restore it, or leave out the rows that were not picked."
        )
    return _weighted(read, weights, [SAMPLING_WEIGHT])


def _numbers(cells: pd.Series) -> Floats:
    return pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)


def _weighted(read: Reading, weights: Floats, dropped: list[Hashable]) -> Reading:
    if read.weights is not None:
        weights = weights * np.asarray(read.weights)
    return replace(read, frame=read.frame.drop(columns=dropped), weights=weights)
