"""A forecast, and the backtest that says how far to trust it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from secondguess.learners.neural.recurrent import RecurrentRegressor
from secondguess.report.result import Result
from secondguess.runtime.arrays import Floats, Indices
from secondguess.workflows.forecast.timeline import Timeline

if TYPE_CHECKING:
    from secondguess.report.document import Document

NETWORK, LAST_VALUE, SEASONAL = "network", "last value", "seasonal"
COVERAGE = 0.8
# The normal distribution's central 80% reaches this many deviations to each side.
_REACH = 1.2816


@dataclass(frozen=True, eq=False)
class Backtest:
    """Arrays have a row for each origin and a column for each step ahead. ``truth`` has gaps."""

    origins: Indices
    truth: Floats
    forecasts: dict[str, Floats]

    def rmse_by_step(self, method: str) -> Floats:
        errors = np.ma.masked_invalid(self.forecasts[method] - self.truth)
        return np.sqrt((errors**2).mean(axis=0).filled(np.nan))

    def scores(self) -> pd.DataFrame:
        """For each method: the errors over all steps ahead, and one step ahead."""
        errors = {name: found - self.truth for name, found in self.forecasts.items()}
        return pd.DataFrame(
            {
                "rmse": {name: np.sqrt(np.nanmean(error**2)) for name, error in errors.items()},
                "mae": {name: np.nanmean(np.abs(error)) for name, error in errors.items()},
                "rmse_one_step": {name: self.rmse_by_step(name)[0] for name in errors},
            }
        )


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Result):
    timeline: Timeline
    model: RecurrentRegressor
    window: int
    season: int
    backtest: Backtest
    values: Floats

    @property
    def positions(self) -> Indices:
        return len(self.timeline) + np.arange(len(self.values))

    def to_frame(self) -> pd.DataFrame:
        """Each step ahead with its forecast, and the range that the backtest's errors suggest."""
        # Far steps were tested from few origins, and cannot truly be surer than near ones.
        reach = _REACH * np.fmax.accumulate(self.backtest.rmse_by_step(NETWORK))
        figures = {"forecast": self.values, "low": self.values - reach, "high": self.values + reach}
        frame = pd.DataFrame(figures)
        if np.nanmin(self.timeline.values) >= 0:
            frame = frame.clip(lower=0)
        name = self.timeline.time_name
        times = self.timeline.clock.times(self.positions)
        frame.insert(0, "time" if name in figures else name, times)
        return frame

    def _document(self) -> "Document":
        from secondguess.workflows.forecast.document import forecast_document

        return forecast_document(self)
