"""Backtest a recurrent network on the end of a series, then forecast from the whole of it."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Unpack

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import clone

from secondguess.io.datasets import Input, Names, ReadOptions
from secondguess.learners.neural.recurrent import RecurrentRegressor
from secondguess.runtime.errors import DataError, OptionError, counted, notice
from secondguess.runtime.options import NONE, Rule, whole
from secondguess.table.split_keys import is_name
from secondguess.workflows.forecast.result import (
    LAST_VALUE,
    NETWORK,
    SEASONAL,
    Backtest,
    Forecast,
    choose_season,
    repeating,
)
from secondguess.workflows.forecast.timeline import Timeline, make_timeline
from secondguess.workflows.options import check_run_options

USUAL_WINDOW, SHORTEST_WINDOW, LONGEST_WINDOW = 30, 4, 120
MIN_TRAINING_WINDOWS = 10
MAX_ORIGINS = 2000
_YEAR = np.timedelta64(31_556_952, "s")


def forecast(
    X: Any,
    y: str | None = None,
    *,
    horizon: int = 12,
    time: str | None = None,
    window: int | None = None,
    season: int | None = None,
    cell: str = "gru",
    drop: Names = None,
    random_state: int = 0,
    n_jobs: int | None = -1,
    **reading: Unpack[ReadOptions],
) -> Forecast:
    """Continue a series with a recurrent network, and backtest it.

    Parameters
    ----------
    X, drop, random_state, n_jobs, reading
        As for ``train``. ``X`` has a row for each step, and its other columns are further inputs.
    y : column name, optional
        The series. By default, the last numeric column.
    horizon : int
        How many steps to forecast.
    time : column name, optional
        The dates or years. By default, they are found.
    window, season : int, optional
        How many steps the network reads, and how many a season has. By default, from the dates.
    cell : {"gru", "elman", "jordan"}
    """
    check_run_options(random_state, n_jobs)
    whole(1).check("horizon", horizon)
    (whole(1) | NONE).check("window", window)
    (whole(2) | NONE).check("season", season)
    (Rule("a column's name", is_name) | NONE).check("y", y)
    model = RecurrentRegressor(cell=cell, random_state=random_state)
    model._check_options()
    data = Input(X, y, reading, drop).read(needs_target=False)
    frame, time = data.X.rename(columns=str), None if time is None else str(time)
    if y is not None:
        frame[y := str(data.y.name)] = data.frame[data.y.name]
    elif not frame.shape[1]:
        raise OptionError("The column to forecast cannot be dropped.")
    else:
        y = [*frame, *frame.select_dtypes("number").columns.drop(time, errors="ignore")][-1]
        notice(f"The target is {y!r}. Choose another with --target.")
    timeline = make_timeline(frame, y, time)
    return forecast_timeline(timeline, model, horizon, window=window, season=season, n_jobs=n_jobs)


def forecast_timeline(
    timeline: Timeline,
    model: RecurrentRegressor,
    horizon: int,
    *,
    window: int | None = None,
    season: int | None = None,
    n_jobs: int | None = None,
) -> Forecast:
    """The backtest covers the last fifth, or one horizon if that is longer.

    Its network, its scaling, the season and the window all come from the steps before that.
    """
    start = len(timeline) - max(len(timeline) // 5, horizon)
    _check_length(timeline, start, window or SHORTEST_WINDOW, horizon)
    season = season or choose_season(timeline.values[:start], timeline.frequency.seasons)
    if season > start:
        raise DataError(
            f"A season of {season:,} is longer than the {counted(start, 'step')} before the "
            "backtest. Give a shorter --season."
        )
    window = window or _usual_window(start - horizon, season, horizon)
    steps = _with_time_of_year(timeline, start)

    def fit(end: int) -> RecurrentRegressor:
        return clone(model).fit_series(steps[:end], window=window, horizon=horizon)

    # Only the main thread shows progress, so it takes the longer fit.
    with ThreadPoolExecutor(1) as pool:
        testing = pool.submit(fit, start) if effective_n_jobs(n_jobs) > 1 else None
        final = fit(len(timeline))
        tested = testing.result() if testing else fit(start)
    origins = np.unique(np.linspace(start, len(timeline) - 1, MAX_ORIGINS).round().astype(np.intp))
    padded = np.append(timeline.values, np.full(horizon, np.nan))
    network = tested._forecasts_from(tested._history(steps), origins)
    forecasts = {
        NETWORK: network.clip(min=0) if np.nanmin(timeline.values[:start]) >= 0 else network,
        LAST_VALUE: repeating(timeline.values, origins, horizon, 1),
        SEASONAL: repeating(timeline.values, origins, horizon, season),
    }
    backtest = Backtest(origins, padded[origins[:, None] + np.arange(horizon)], forecasts)
    return Forecast(timeline, final, window, season, backtest, final.forecast())


def _check_length(timeline: Timeline, start: int, window: int, horizon: int) -> None:
    training = window + horizon + MIN_TRAINING_WINDOWS
    if start >= training:
        return
    needed = training + max((training - 1) // 4, horizon)
    raise DataError(
        f"The series has {counted(len(timeline), timeline.frequency.noun)}, but a window of "
        f"{window:,} and a horizon of {horizon:,} need at least {needed:,}, to train and then "
        "backtest. Give a longer series, or a shorter --window or --horizon."
    )


def _usual_window(room: int, season: int, horizon: int) -> int:
    """Long enough to hold the season and the horizon twice, where the series can spare that."""
    wanted = max(USUAL_WINDOW, 2 * horizon, 2 * season if season <= LONGEST_WINDOW else 0)
    spare = min(max(room // 3, min(season, room // 2)), room - MIN_TRAINING_WINDOWS)
    return max(min(wanted, LONGEST_WINDOW, spare), SHORTEST_WINDOW)


def _with_time_of_year(timeline: Timeline, start: int) -> pd.DataFrame:
    """A window of days or hours cannot show the time of year, so it becomes two more inputs."""
    times = timeline.frequency.times(np.arange(len(timeline)))
    if times.dtype.kind != "M":
        return timeline.steps
    years = (times - np.datetime64("2000-01-01")) / _YEAR
    if years[start] - years[0] < 2 or USUAL_WINDOW * (years[1] - years[0]) > 1:
        return timeline.steps
    angles = 2 * np.pi * years
    waves = {"time of year (sine)": np.sin(angles), "time of year (cosine)": np.cos(angles)}
    new = {name: wave for name, wave in waves.items() if name not in timeline.steps}
    return pd.concat([pd.DataFrame(new), timeline.steps], axis=1)
