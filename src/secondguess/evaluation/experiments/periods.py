"""The periods that folds in time order test, and the ranking of rows within them."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from secondguess.core.folds import Fold
from secondguess.core.metrics import Predictions
from secondguess.runtime.arrays import Codes, Floats
from secondguess.table.schema import Column


def period_spans(times: Floats, folds: Iterable[Fold], clock: Column | None) -> pd.DataFrame:
    """Each fold's ``start``, ``end`` and ``rows``. With no ``clock``, rows are numbered from 1."""

    def spell(time: float) -> str:
        return f"{time + 1:,.0f}" if clock is None else clock.spell(time)

    return pd.DataFrame(
        {"start": spell(times[test].min()), "end": spell(times[test].max()), "rows": len(test)}
        for _, test in folds
    )


def ranked_within(rows: Predictions, period_of: Codes) -> Predictions:
    """With each probability replaced by its percentile in its period.

    Each period has its own model, so ranking their rows together would mostly rank the models.
    """
    by_period = pd.DataFrame(rows.probabilities).groupby(period_of)
    percentiles = (by_period.rank() - 0.5) / by_period.transform("size").to_numpy()[:, None]
    return replace(rows, probabilities=percentiles.to_numpy())
