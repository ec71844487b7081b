"""The column of weights that ``monitor`` adds to the rows that it picks for labelling."""

from dataclasses import replace

import numpy as np
import pandas as pd

from secondguess.io.batches import Reading
from secondguess.runtime.errors import DataError

# Rows of one weight were drawn from one stratum.
SAMPLING_WEIGHT = "secondguess_weight"


def with_sampling_weights(read: Reading) -> Reading:
    """The column becomes the rows' weights, times any that they had, and is no feature."""
    cells = read.frame[SAMPLING_WEIGHT]
    # A spreadsheet may have saved them again with decimal commas.
    numbers = pd.to_numeric(cells.astype(str).str.replace(",", "."), errors="coerce")
    weights = numbers.to_numpy(np.float64, na_value=np.nan)
    if not (weights > 0).all():
        raise DataError(
            f"{SAMPLING_WEIGHT!r} must hold a positive number in every row, as monitor wrote it. "
            "Restore it, or leave out the rows that were not picked."
        )
    if read.weights is not None:
        weights = weights * np.asarray(read.weights)
    return replace(read, frame=read.frame.drop(columns=SAMPLING_WEIGHT), weights=weights)
