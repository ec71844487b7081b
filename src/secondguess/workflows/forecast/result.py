"""A forecast, the baselines and the backtest that say how far to trust it, and their report."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from secondguess.learners.neural.recurrent import RecurrentRegressor
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.plots.forecast import backtest_picture, errors_picture, forecast_picture
from secondguess.report.result import Result
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import counted, listing
from secondguess.workflows.forecast.timeline import Timeline

LONGEST_FOUND_SEASON = 400


def repeating(values: Floats, origins: Indices, horizon: int, season: int) -> Floats:
    """From each origin, the last ``season`` values over again. A season of 1 is the last value."""
    carried = pd.Series(values).ffill().to_numpy()
    return carried[origins[:, None] - season + np.arange(horizon) % season]


def choose_season(values: Floats, calendar: list[int]) -> int:
    """Of the calendar's seasons, the one that repeats best; failing those, the series' own."""
    values = pd.Series(values).ffill().to_numpy()
    values = values / (np.abs(values).max() or 1)
    if seen := [season for season in calendar if season < len(values)]:
        return min(seen, key=lambda lag: float(np.mean((values[lag:] - values[:-lag]) ** 2)))
    # Changes, since a trend makes the shortest lag look the best.
    changes = np.diff(values) - np.diff(values).mean()
    lags = range(2, max(min(len(values) // 3, LONGEST_FOUND_SEASON), 2) + 1)
    likeness = np.array([changes[lag:] @ changes[:-lag] for lag in lags])
    # A smooth series is like itself a moment later. A season comes after that has worn off.
    likeness[: np.argmax(likeness < 0)] = -np.inf
    return lags[likeness.argmax()]


NETWORK, LAST_VALUE, SEASONAL = "network", "last value", "seasonal"
COVERAGE = 0.8
# The normal distribution's central 80% reaches this many deviations to each side.
REACH = 1.2816


@dataclass(frozen=True, eq=False)
class Backtest:
    """Arrays have a row for each origin and a column for each step ahead. ``truth`` may be NaN."""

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


SHOWN_STEPS = 60
_BASELINES = {LAST_VALUE: "repeating the last value", SEASONAL: "repeating the last season"}


def forecast_document(forecast: Forecast) -> Document:
    timeline, backtest = forecast._timeline, forecast._backtest
    records, scores = forecast.to_frame(), backtest.scores()
    times = timeline.frequency.times(np.arange(len(timeline) + len(records)))
    picture = forecast_picture(
        timeline.target, times, timeline.values, *records[["forecast", "low", "high"]].to_numpy().T
    )
    records[records.columns[0]] = timeline.frequency.spell(forecast._positions)
    figures = _Figures(scores["rmse"].min(), float(np.abs(forecast._values).max()))
    one_step = backtest.forecasts[NETWORK][:, 0]
    evidence: list[Part] = [
        picture,
        _steps(records, figures),
        _scores(forecast, scores, figures),
        backtest_picture(timeline.target, times[backtest.origins], backtest.truth[:, 0], one_step),
    ]
    if len(records) > 1:
        errors = {method: backtest.rmse_by_step(method) for method in backtest.forecasts}
        evidence.append(errors_picture(errors, timeline.frequency.noun))
    facts = {
        "target": timeline.target,
        "window": forecast._window,
        "season": forecast._season,
        "backtest": json.loads(scores.to_json(orient="index", double_precision=15)),
    }
    finding = f"{_outlook(forecast, records, figures)} {_verdict(scores['rmse'])}"
    return Document(finding, evidence, _notes(forecast), records, facts)


class _Figures:
    """Writes all figures to the same place: about a hundredth of the usual error."""

    def __init__(self, error: float, level: float) -> None:
        size = max(error, level / 1e3) or 1.0
        places = max(2 - math.floor(math.log10(size)), 0) if math.isfinite(size) else 0
        self._format = f"z,.{places}f" if places < 10 and level < 1e15 else ".4g"

    def __call__(self, value: float) -> str:
        return "n/a" if math.isnan(value) else format(value, self._format)


def _outlook(forecast: Forecast, records: pd.DataFrame, figures: _Figures) -> str:
    timeline = forecast._timeline
    prefix = "step " if timeline.time_name == "step" else ""
    first, last = (
        f"{figures(row['forecast'])} for {prefix}{row.iloc[0]}"
        for _, row in records.iloc[[0, -1]].iterrows()
    )
    return f"{timeline.target} is forecast at {first}{f', and {last}' * (len(records) > 1)}."


def _verdict(rmse: pd.Series) -> str:
    rival = rmse[list(_BASELINES)].idxmin()
    ours, theirs, words = rmse[NETWORK], rmse[rival], _BASELINES[rival]
    if ours < 0.995 * theirs:
        gain = min(1 - ours / theirs, 0.99)
        return f"In the backtest the network's error was {gain:.0%} lower than from {words}."
    return f"Take care: in the backtest the network did no better than {words}."


def _steps(records: pd.DataFrame, figures: _Figures) -> Grid:
    rows = [
        [Cell(time), Cell(figures(value)), *(Cell(figures(end), "faint") for end in ends)]
        for time, value, *ends in records[:SHOWN_STEPS].to_numpy()
    ]
    cut = f": the first {len(rows)} of {len(records):,} steps (--format csv gives all)"
    return Grid(list(records.columns), rows, "Forecast" + cut * (len(rows) < len(records)))


def _scores(forecast: Forecast, scores: pd.DataFrame, figures: _Figures) -> Grid:
    horizon, noun = len(forecast._values), forecast._timeline.frequency.noun
    titles = {"rmse": "RMSE", "mae": "MAE"}
    if horizon > 1:
        titles["rmse_one_step"] = "RMSE 1 ahead"
    names = {
        NETWORK: f"network ({forecast.model.cell})",
        LAST_VALUE: LAST_VALUE,
        SEASONAL: f"seasonal ({counted(forecast._season, noun)})",
    }
    is_best = scores == scores.min()
    rows = [
        [
            Cell(name),
            *(
                Cell(figures(scores.at[method, x]), "strong" if is_best.at[method, x] else "plain")
                for x in titles
            ),
        ]
        for method, name in names.items()
    ]
    ahead = counted(horizon, noun) if horizon == 1 else f"1 to {counted(horizon, noun)}"
    return Grid(["method", *titles.values()], rows, f"Backtest, {ahead} ahead")


def _notes(forecast: Forecast) -> list[str]:
    timeline, origins = forecast._timeline, forecast._backtest.origins
    first, last = timeline.frequency.spell(origins[[0, -1]])
    return [
        f"The backtest rolls through {counted(len(origins), 'starting point')}, from {first} to "
        f"{last}. Its network was fitted only on what came before {first}; the forecast's was "
        "fitted again on everything.",
        f"The network reads the last {counted(forecast._window, timeline.frequency.noun)} of "
        f"{listing(forecast.model.schema_.names[::-1])}.",
        f"Low to high would hold {COVERAGE:.0%} of values if errors are normal, and as large as in "
        "the backtest.",
    ]
