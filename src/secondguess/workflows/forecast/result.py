"""Forecasts, and the figures that say how far to trust them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from secondguess.ensembles.forecasting.members import Settings
from secondguess.ensembles.forecasting.pool import Pool
from secondguess.learners.neural.recurrent import RecurrentRegressor
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.runtime.errors import OptionError
from secondguess.workflows.forecast.document import ForecastReport
from secondguess.workflows.forecast.timeline import Timeline


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Result):
    """What ``forecast`` found."""

    _timeline: Timeline
    _pool: Pool
    _settings: Settings
    _coverage: float
    _network: RecurrentRegressor

    def to_frame(self) -> pd.DataFrame:
        """A row for each series and step: its keys, time, ``forecast``, ``low`` and ``high``."""
        return self._report.records(self._timeline.clock.values)

    @property
    def backtest(self) -> pd.DataFrame:
        """For the pool and each method: its ``weight``, and its errors in the backtest."""
        return self._report.scores.copy()

    @property
    def expected_error(self) -> dict[str, float]:
        """The ``mae`` and ``mase`` to expect of these forecasts, at the level that lies ahead."""
        return dict(self._report.expected_error)

    @cached_property
    def model(self) -> RecurrentRegressor:
        """A network alone, which can be saved and can continue other histories.

        It is fitted to the whole of the one series, when it is first asked for.
        """
        timeline, panel = self._timeline, self._timeline.panel
        if len(panel) > 1:
            raise OptionError("A RecurrentRegressor continues one series, and these are several.")
        cells = np.column_stack([panel.known, panel.past, panel.values])[: panel.ends[0]]
        steps = pd.DataFrame(cells, columns=[*timeline.known, *timeline.past, timeline.target])
        window = max(min(self._settings.window, (len(steps) - panel.horizon) // 2), 1)
        return self._network.fit_series(steps, window=window, horizon=panel.horizon)

    @cached_property
    def _report(self) -> ForecastReport:
        return ForecastReport(self._timeline, self._pool, self._settings, self._coverage)

    def _document(self) -> Document:
        return self._report.document()
