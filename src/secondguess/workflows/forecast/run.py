"""Read series from a table, and forecast them with the pool."""

from typing import Any, Unpack

import numpy as np
import pandas as pd

from secondguess.ensembles.forecasting.members import (
    FEWEST_WINDOWS,
    LEARNERS,
    MEMBERS,
    NETWORK,
    SEASONAL,
    Settings,
)
from secondguess.ensembles.forecasting.pool import backtest_cuts, fit_pool
from secondguess.evaluation.held_out import share_option
from secondguess.io.databases.addresses import find_database
from secondguess.io.datasets import Input, Names, ReadOptions, as_names
from secondguess.io.outputs import FilePath
from secondguess.io.sources import source_name
from secondguess.io.writing import table_suffix, write_table
from secondguess.learners.neural.recurrent import RecurrentRegressor
from secondguess.learners.series.history import LONGEST_READ_SEASON
from secondguess.learners.series.panel import Panel
from secondguess.learners.series.seasons import find_season
from secondguess.learners.series.windows import usual_window
from secondguess.runtime.errors import DataError, OptionError, counted, notice
from secondguess.runtime.options import NONE, Rule, one_of, whole
from secondguess.table.split_keys import is_name
from secondguess.workflows.forecast.clock import row_numbers
from secondguess.workflows.forecast.layout import make_timeline
from secondguess.workflows.forecast.result import Forecast
from secondguess.workflows.forecast.series_keys import check_told_apart, series_codes
from secondguess.workflows.forecast.time_columns import find_times
from secondguess.workflows.forecast.timeline import Timeline
from secondguess.workflows.options import check_run_options, check_table_output


class _Default(str):
    """Tells an option that was left alone from one that was given the same value."""


_USUAL_CELL = _Default("gru")


def forecast(
    X: Any,
    y: str | None = None,
    *,
    horizon: int = 12,
    series: Names = None,
    known: Names = None,
    coverage: float | str = 0.8,
    time: str | None = None,
    model: str = "auto",
    window: int | None = None,
    season: int | None = None,
    cell: str = _USUAL_CELL,
    drop: Names = None,
    output: FilePath | None = None,
    random_state: int = 0,
    n_jobs: int | None = -1,
    **reading: Unpack[ReadOptions],
) -> Forecast:
    """Continue one series or many, with a pool of methods that a backtest weighs.

    Parameters
    ----------
    X, drop, random_state, n_jobs, reading
        As for ``train``. ``X`` has a row for each step of each series. Of its other columns, the
        network and the trees read the past values.
    y : column name, optional
        What to forecast. By default, the last column of numbers.
    horizon : int
        How many steps to forecast, from the end of each series.
    series : column name or list of names, optional
        The columns that tell series apart, such as a shop and a product.
    known : column name or list of names, optional
        Inputs whose future is known, such as prices and holidays. ``X`` then has a row for each
        step to forecast, with ``y`` missing.
    coverage : float
        The share of the values that ``low`` to ``high`` should hold.
    time : column name, optional
        The dates or step numbers. By default, they are found.
    model : {"auto", "smoothing", "theta", "seasonal", "network", "trees"}
        The pool, or one of its methods alone.
    window, season : int, optional
        How many steps the network and the trees read, and how many a season has. By default, from
        the dates.
    cell : {"gru", "elman", "jordan"}
        Forecast with a recurrent network of this kind alone. The pool's is a GRU.
    output : path, optional
        A file or a database's table to write the forecasts to.
    """
    check_run_options(random_state, n_jobs)
    whole(1).check("horizon", horizon)
    (whole(1) | NONE).check("window", window)
    (whole(2) | NONE).check("season", season)
    (Rule("a column's name", is_name) | NONE).check("y", y)
    one_of("auto", *MEMBERS).check("model", model)
    if cell is not _USUAL_CELL:
        if model not in ("auto", NETWORK):
            raise OptionError(f"--cell is for the network, not {model}. Leave out it or --model.")
        model = NETWORK
    cell = str(cell) if cell is _USUAL_CELL else cell
    network = RecurrentRegressor(cell=cell, random_state=random_state)
    network._check_options()
    check_table_output("--output", output, X, query=reading.get("query"))
    share = share_option("coverage", str(coverage))
    assert share is not None
    timeline = read_timeline(Input(_with_index(X), y, reading, drop), horizon, series, known, time)
    seasons = _seasons(timeline, season)
    read = max((x for x in seasons if x <= LONGEST_READ_SEASON), default=1)
    _check_model(timeline, model, window, seasons)
    learners = tuple(name for name in LEARNERS if model in ("auto", name))
    settings = Settings(window or usual_window(read, horizon), cell, learners, random_state, n_jobs)
    pool = fit_pool(timeline.panel, seasons, settings, None if model == "auto" else model)
    _tell_of_outliers(timeline, pool.history.panel)
    result = Forecast(timeline, pool, settings, share, network)
    if output is not None:
        has_types = find_database(output) or table_suffix(output) in (".xlsx", ".parquet")
        dated = timeline.clock.values if has_types else timeline.clock.spelled
        write_table(result._report.records(dated), output)
        notice(f"The forecasts are in {source_name(output)}.")
    return result


def read_timeline(
    source: Input, horizon: int, series: Names = None, known: Names = None, time: str | None = None
) -> Timeline:
    data = source.read(needs_target=False, keep_all=True)
    frame = data.X.rename(columns=str).reset_index(drop=True)
    target = None if source.target is None else str(data.y.name)
    roles = {"--series": as_names(series), "--known": as_names(known), "--time": as_names(time)}
    key_names, known_names, time_names = _named_columns(source, data.frame, roles, target)
    keys, others = frame[key_names], frame.drop(columns=[*key_names, *known_names])
    if target is None and not others.shape[1]:
        raise OptionError("The column to forecast cannot be dropped.")
    spelled = data.kept.rename(columns=str)
    clock = find_times(others, spelled, time_names[0] if time_names else None, keys)
    codes, unused = series_codes(keys), others.drop(columns=list(clock.writers) if clock else [])
    check_told_apart(unused, codes, clock, key_names)
    if target is None:
        target = [*others, *unused, *unused.select_dtypes("number")][-1]
        notice(f"The target is {target!r}. Choose another with --target.")
        if clock and target in clock.writers:
            clock = None
    inputs = frame.drop(
        columns=[*key_names, target, *(clock.writers if clock else ())], errors="ignore"
    )
    if clock is None:
        notice("No column holds dates, so the rows are taken in order. Name one with --time.")
    values = data.frame.rename(columns=str)[target]
    return make_timeline(values, keys, clock or row_numbers(codes), inputs, known_names, horizon)


def _tell_of_outliers(timeline: Timeline, cleaned: Panel) -> None:
    if len(rows := np.flatnonzero(np.isnan(cleaned.values) & ~np.isnan(timeline.panel.values))):
        notice(
            f"Outliers: {timeline.target!r} is far from all its other values on "
            f"{counted(len(rows), timeline.frequency.noun)} ({timeline.places(rows)}), which "
            f"{'count as gaps' if rows[1:].size else 'counts as a gap'}. If an event explains "
            "that, give a column that marks it in --known."
        )


def _with_index(X: Any) -> Any:
    """In pandas, a series' dates are often its index."""
    if isinstance(X, pd.Series):
        X = X.to_frame("value" if X.name is None else X.name)
    if not isinstance(X, pd.DataFrame):
        return X
    is_dated = isinstance(X.index, pd.DatetimeIndex | pd.PeriodIndex)
    names = [name or "date" for name in X.index.names] if is_dated else X.index.names
    is_wanted = all(name is not None and name not in X for name in names)
    return X.reset_index(names=names) if is_wanted else X


def _named_columns(
    source: Input, frame: pd.DataFrame, roles: dict[str, tuple[Any, ...]], target: str | None
) -> list[list[str]]:
    """For each flag, the table's own spelling of its columns. No column has two roles."""
    taken = dict.fromkeys(map(str, source.columns(frame, source.drop)), "--drop")
    taken |= {} if target is None else {target: "--target"}
    found = []
    for flag, names in roles.items():
        found.append(list(dict.fromkeys(map(str, source.columns(frame, names)))))
        for name in found[-1]:
            if taken.setdefault(name, flag) != flag:
                raise OptionError(
                    f"{name!r} is named in both {taken[name]} and {flag}. Choose one."
                )
    return found


def _seasons(timeline: Timeline, given: int | None) -> list[float]:
    """Those that the longest series shows. Any search is of the steps before the backtest."""
    panel, noun = timeline.panel, timeline.frequency.noun
    longest = panel.lengths.max()
    if given:
        if given >= longest:
            raise DataError(
                f"A season of {given:,} does not repeat in {counted(longest, noun)}. Give a "
                "shorter --season."
            )
        return [float(given)]
    if calendar := timeline.frequency.seasons:
        return [x for x in calendar if 2 * round(x) <= longest] or calendar[
            : int(calendar[0] <= longest)
        ]
    found = find_season(panel, backtest_cuts(panel)[1])
    return [float(found)] if found else []


def _check_model(timeline: Timeline, model: str, window: int | None, seasons: list[float]) -> None:
    panel, noun = timeline.panel, timeline.frequency.noun
    if window and window > panel.lengths.max():
        raise DataError(
            f"The {'longest ' * (len(panel) > 1)}series has {counted(panel.lengths.max(), noun)}, "
            f"but a window of {window:,} was asked for. Give a shorter --window."
        )
    if model == SEASONAL and not seasons:
        raise OptionError("No season was found to repeat. Give --season.")
    if model in LEARNERS and len(panel.learnable(backtest_cuts(panel)[1])) < FEWEST_WINDOWS:
        raise DataError(
            f"There are too few {noun}s to train the {model} and then test it. Give a longer "
            "series, or leave out --model and --cell."
        )
