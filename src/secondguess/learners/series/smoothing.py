"""Exponential smoothing and Theta, fitted by statsmodels to each seasonally adjusted series.

A model is fitted once, on the rows before the cut. Its states are then run on through the later
rows, which gives a forecast from every origin for the price of one fit.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np

from secondguess.learners.series.history import History
from secondguess.runtime.arrays import Floats, Indices

MOST_STEPS = 1500
# The shortest series on which a level's, or a trend's, smoothing is estimated.
FEWEST_FOR_LEVEL, FEWEST_FOR_TREND = 5, 10
LONGEST_SMOOTHED_SEASON = 24
USUAL_LEVEL_WEIGHT = 0.3
# A trend that is never damped may only change slowly, or a passing rise would go on for ever.
MOST_DRIFT_WEIGHT = 0.1


class _States(NamedTuple):
    """A fitted model's states after each step. ``criterion`` is its AICc."""

    level: Floats
    trend: Floats
    season: Floats
    damping: float
    period: int
    level_weight: float
    criterion: float

    def forecasts(self, origins: Indices, ahead: Indices) -> Floats:
        last = origins[:, None] - 1
        reach = np.cumsum(self.damping ** np.arange(1, ahead.max() + 2))[ahead]
        same_phase = origins[:, None] - self.period + ahead % self.period
        season = np.where(same_phase >= 0, self.season[same_phase.clip(0)], 0)
        return self.level[last] + reach * self.trend[last] + season


class Smoother:
    """One adjusted series, from the row ``first`` on.

    Forecasts have a row for each origin, and a column for each step ``ahead``, counted from 0.
    Those from before the cut are in-sample.
    """

    def __init__(self, history: History, series: int) -> None:
        panel, cut = history.panel, history.cuts[series]
        self.first = max(panel.starts[series], cut - MOST_STEPS)
        values, n_seen = history.adjusted[self.first : panel.ends[series]], cut - self.first
        self._unit = np.abs(values[:n_seen]).mean() or 1.0
        values, period = values / self._unit, round(history.season)
        is_intermittent = history.is_intermittent[series]
        self._models = [_fit(values, n_seen, is_intermittent=is_intermittent)]
        self._slope = 0.0
        if n_seen >= FEWEST_FOR_LEVEL and not is_intermittent:
            self._slope = np.polyfit(np.arange(n_seen), values[:n_seen], 1)[0]
        if n_seen >= FEWEST_FOR_TREND and not is_intermittent:
            self._models += [
                _fit(values, n_seen, slope=self._slope, is_damped=x) for x in (True, False)
            ]
            if 1 < period <= LONGEST_SMOOTHED_SEASON and n_seen >= 3 * period:
                self._models.append(_fit(values, n_seen, slope=self._slope, period=period))

    def smoothing(self, origins: Indices, ahead: Indices) -> Floats:
        """Simple, damped, drifting and seasonal smoothing, averaged by their Akaike weights."""
        criteria = np.array([model.criterion for model in self._models])
        weights = np.exp((criteria.min() - criteria) / 2)
        forecasts = [model.forecasts(origins - self.first, ahead) for model in self._models]
        return self._unit * np.average(forecasts, axis=0, weights=weights)

    def theta(self, origins: Indices, ahead: Indices) -> Floats:
        """Simple smoothing with half the slope of the series' line (Hyndman and Billah, 2003)."""
        simple, origins = self._models[0], origins - self.first
        lag = (1 - (1 - simple.level_weight) ** origins[:, None]) / simple.level_weight
        return self._unit * (simple.forecasts(origins, ahead) + self._slope / 2 * (ahead + lag))


def _fit(
    values: Floats,
    n_seen: int,
    *,
    slope: float | None = None,
    is_damped: bool = False,
    period: int = 1,
    is_intermittent: bool = False,
) -> _States:
    """With a ``slope`` to start from, the model has a trend."""
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel  # Slow to import.

    seen, has_trend = values[:n_seen], slope is not None
    early = seen[: max(10, n_seen // 5 if is_intermittent else 0)]
    options: dict[str, Any] = {"initialization_method": "known", "initial_level": early.mean()}
    bounds = {"smoothing_level": (0.01, 0.3 if is_intermittent else 0.9999)}
    start = [0.1 if is_intermittent else USUAL_LEVEL_WEIGHT]
    if has_trend:
        level = np.polyfit(np.arange(1, len(early) + 1), early, 1)[1]
        options |= {"trend": "add", "damped_trend": is_damped}
        options |= {"initial_level": level, "initial_trend": slope}
        start += [0.02, *[0.05] * (period > 1), *[0.95] * is_damped]
        bounds["smoothing_trend"] = (1e-4, 0.9999 if is_damped else MOST_DRIFT_WEIGHT)
    if period > 1:
        # The profile has been taken out, so this follows only how the season departs from it.
        options |= {"seasonal": "add", "seasonal_periods": period}
        options["initial_seasonal"] = np.zeros(period)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # A search that stops short still gives a usable model.
        parameters = np.array(start)
        if n_seen >= FEWEST_FOR_LEVEL and np.ptp(seen) > 1e-9:
            found = ETSModel(seen, bounds=bounds, **options).fit(
                start, disp=False, return_params=True, factr=1e10, pgtol=1e-3
            )
            parameters = found if np.isfinite(found).all() else parameters
        # The library needs two steps, and one more at the end changes no earlier state.
        model = ETSModel(np.append(values, 0), **options)
        fitted, states = model.smooth(parameters, return_raw=True)
    error, size = np.mean((seen - fitted[:n_seen]) ** 2) + 1e-20, len(start) + is_damped + 2
    penalty = 2 * size * n_seen / max(n_seen - size - 1, 1)
    zeros = np.zeros(len(states))
    return _States(
        states[:, 0],
        states[:, 1] if has_trend else zeros,
        states[:, 2] if period > 1 else zeros,
        parameters[-1] if is_damped else 1.0,
        period,
        parameters[0],
        n_seen * np.log(error) + penalty,
    )
