"""The periods that folds in time order test."""

from collections.abc import Iterable

import pandas as pd

from secondguess.core.folds import Fold
from secondguess.runtime.arrays import Floats
from secondguess.table.schema import Column


def period_spans(times: Floats, folds: Iterable[Fold], clock: Column | None) -> pd.DataFrame:
    """Each fold's ``start``, ``end`` and ``rows``. With no ``clock``, rows are numbered from 1."""

    def spell(time: float) -> str:
        return f"{time + 1:,.0f}" if clock is None else clock.spell(time)

    return pd.DataFrame(
        {"start": spell(times[test].min()), "end": spell(times[test].max()), "rows": len(test)}
        for _, test in folds
    )
