"""A forecast, and the backtest that says how far to trust it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from secondguess.learners.neural.recurrent import RecurrentRegressor
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.runtime.arrays import Floats, Indices
from secondguess.workflows.forecast.backtest import NETWORK, REACH, Backtest
from secondguess.workflows.forecast.document import forecast_document
from secondguess.workflows.forecast.timeline import Timeline


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Result):
    """What ``forecast`` found.

    Attributes
    ----------
    model : RecurrentRegressor
        Fitted on the whole series.
    """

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
        reach = REACH * np.fmax.accumulate(self.backtest.rmse_by_step(NETWORK))
        figures = {"forecast": self.values, "low": self.values - reach, "high": self.values + reach}
        frame = pd.DataFrame(figures)
        if np.nanmin(self.timeline.values) >= 0:
            frame = frame.clip(lower=0)
        name = self.timeline.time_name
        times = self.timeline.frequency.times(self.positions)
        frame.insert(0, "time" if name in figures else name, times)
        return frame

    def _document(self) -> Document:
        return forecast_document(self)
