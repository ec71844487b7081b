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

    _timeline: Timeline
    model: RecurrentRegressor
    _window: int
    _season: int
    _backtest: Backtest
    _values: Floats

    @property
    def _positions(self) -> Indices:
        return len(self._timeline) + np.arange(len(self._values))

    def to_frame(self) -> pd.DataFrame:
        """Each step ahead with its forecast, and the range that the backtest's errors suggest."""
        # Far steps were tested from few origins, and cannot truly be surer than near ones.
        reach = REACH * np.fmax.accumulate(self._backtest.rmse_by_step(NETWORK))
        figures = {
            "forecast": self._values,
            "low": self._values - reach,
            "high": self._values + reach,
        }
        frame = pd.DataFrame(figures)
        if np.nanmin(self._timeline.values) >= 0:
            frame = frame.clip(lower=0)
        name = self._timeline.time_name
        times = self._timeline.frequency.times(self._positions)
        frame.insert(0, "time" if name in figures else name, times)
        return frame

    def _document(self) -> Document:
        return forecast_document(self)
