"""From a table as it comes to series with a row for each even step. Every repair is told of."""

import numpy as np
import pandas as pd

from secondguess.learners.series.panel import Panel
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.runtime.errors import DataError, counted, listing, notice
from secondguess.table.encoding import encode
from secondguess.table.temporal import epoch_seconds, utc_offsets
from secondguess.workflows.forecast.clock import Clock
from secondguess.workflows.forecast.frequency import Frequency, infer_frequency
from secondguess.workflows.forecast.inputs import check_future, fill_known, input_cells
from secondguess.workflows.forecast.series_keys import series_codes
from secondguess.workflows.forecast.timeline import Timeline

MAX_STEPS_PER_ROW = 5
MAX_ROWS = 50_000_000
FEWEST_STEPS = 4


def make_timeline(
    target: pd.Series,
    keys: pd.DataFrame,
    clock: Clock,
    inputs: pd.DataFrame,
    known: list[str],
    horizon: int,
) -> Timeline:
    """Each argument has the table's rows. ``known`` are those of the ``inputs`` known ahead."""
    name, values = str(target.name), _target_values(target)
    clock = clock.localized(np.abs(values) > 0)
    series, times = series_codes(keys), clock.times
    used = _usable_rows(values, series, clock, keys)
    frequency = _frequency(times[used], series[used], clock)
    if (is_closed := used & ~frequency.is_open(np.where(used, times, times[used][0]))).any():
        notice(
            f"Left out {counted(is_closed.sum(), 'row')} outside the usual {frequency.noun}s, "
            f"such as {clock.words(times[is_closed][:1])[0]}."
        )
    rows = np.flatnonzero(used & ~is_closed)
    rows = rows[np.lexsort((times[rows], series[rows]))]
    if (np.diff(rows)[np.diff(series[rows]) == 0] < 0).any():
        notice(f"The rows were not in order, so they were sorted by {clock.name!r}.")
    rows = _with_history(rows, series, values, keys)
    rows = _from_launch(rows, series, values, max(FEWEST_STEPS, horizon))
    _, first_rows, series = np.unique(series[rows], return_index=True, return_inverse=True)
    keys, values = keys.iloc[rows[first_rows]].reset_index(drop=True), values[rows]
    positions, has_value = _positions(times[rows], frequency), ~np.isnan(values)
    spans = pd.Series(positions[has_value]).groupby(series[has_value]).agg(["min", "max"])
    firsts, lasts = spans["min"].to_numpy(), spans["max"].to_numpy()
    if omits_zeros := _omits_zeros(values, series, positions, firsts, lasts):
        lasts = np.full_like(lasts, lasts.max())
    lengths = lasts - firsts + 1
    if not omits_zeros:
        _check_even(positions[has_value], series[has_value], lengths, frequency, clock)
    _check_size(lengths, horizon, frequency)

    starts = np.cumsum(lengths + horizon) - lengths - horizon
    grid = np.arange((lengths + horizon).sum()) + np.repeat(firsts - starts, lengths + horizon)
    inside = (positions >= firsts[series]) & (positions <= lasts[series] + horizon)
    rows, places = rows[inside], (starts[series] + positions - firsts[series])[inside]
    known_cells, past_cells = input_cells(inputs.iloc[rows], known, series[inside])

    def laid_out(cells: pd.DataFrame) -> Floats:
        return (
            cells.groupby(places).mean().reindex(range(len(grid))).to_numpy(np.float64, copy=True)
        )

    panel = Panel(
        laid_out(pd.DataFrame(values[inside]))[:, 0],
        starts,
        starts + lengths,
        horizon,
        _local_steps(grid, frequency, clock),
        laid_out(known_cells),
        laid_out(past_cells),
    )
    timeline = Timeline(name, panel, keys, grid, frequency, clock, [*known_cells], [*past_cells])
    counts = np.bincount(places, minlength=len(grid))
    if omits_zeros:
        panel.values[:] *= np.bincount(places, has_value[inside], len(grid))
        panel.values[(counts == 0) & panel.before(panel.ends)] = 0
        notice(
            f"{name!r} counts up from 1 and many {frequency.noun}s have no row, so those are taken "
            "as 0. If they are unknown, give each a row with a blank."
        )
    _tell_of_repairs(timeline, counts, (~inside).sum(), omits_zeros)
    check_future(timeline, counts)
    fill_known(timeline, counts)
    return timeline


def _target_values(target: pd.Series) -> Floats:
    table = encode(target.to_frame())
    column, values = table.schema[0], table.cells[:, 0]
    if np.isnan(values).all():
        raise DataError(
            f"Column {column.name!r} has only missing values. Choose another with --target."
        )
    if column.kind != "numeric":
        found = f"categories such as {listing(column.values[:3])}" if column.is_nominal else "dates"
        raise DataError(
            f"Only numbers can be forecast, but {column.name!r} holds {found}. Choose another "
            "column with --target, or list the text that means a missing value in --missing."
        )
    if np.nanmax(np.abs(values)) > 1e100:
        raise DataError(
            f"Column {column.name!r} holds {np.nanmax(np.abs(values)):g}, which is too large to "
            "forecast. If it means a missing value, list it in --missing."
        )
    return values


def _usable_rows(values: Floats, series: Indices, clock: Clock, keys: pd.DataFrame) -> Mask:
    used = ~np.isnan(clock.times)
    if not used.all():
        notice(f"Left out {counted((~used).sum(), 'row')} with no {clock.name!r}.")
    if (nameless := used & (series < 0) & ~np.isnan(values)).any():
        blank = keys.columns[keys[nameless].isna().any()]
        raise DataError(
            f"{listing(blank)} is blank in {counted(nameless.sum(), 'row')}, the first of which is "
            f"row {nameless.argmax() + 1:,}. Give every row its series."
        )
    return used & (series >= 0)


def _frequency(times: np.ndarray, series: Indices, clock: Clock) -> Frequency:
    if len(distinct := np.unique(times)) < 2:
        raise DataError(f"A series needs many steps, but this one has {len(distinct)}.")
    longest = np.unique(times[series == np.bincount(series).argmax()])
    # Weekly series that each have their own weekday would together look daily.
    if len(longest) >= 10 and np.diff(longest).min() > 2 * np.median(np.diff(distinct)):
        return infer_frequency(longest)
    return infer_frequency(distinct)


def _with_history(rows: Indices, series: Indices, values: Floats, keys: pd.DataFrame) -> Indices:
    has_history = np.isin(series[rows], series[rows][~np.isnan(values[rows])])
    if not has_history.any():
        raise DataError("No row has both a time and a value to forecast from.")
    if not has_history.all():
        names = keys.iloc[rows[~has_history]].drop_duplicates().astype(str).agg(", ".join, axis=1)
        notice(f"Left out {len(names):,} series with no value yet: {listing(names, 3)}.")
    return rows[has_history]


def _from_launch(rows: Indices, series: Indices, values: Floats, fewest: int) -> Indices:
    """Without any opening run of zeros that is far too long for the zeros that follow it."""
    series, is_zero, has_value = series[rows], values[rows] == 0, ~np.isnan(values[rows])
    has_begun = pd.Series(has_value & ~is_zero).groupby(series).cummax().to_numpy()
    run, zeros, later = (
        np.bincount(series, x)
        for x in (is_zero & ~has_begun, is_zero & has_begun, has_value & has_begun)
    )
    is_late = (run >= 3) & (later >= fewest) & (((zeros + 1) / (later + 2)) ** run < 1e-3)
    if is_late.any():
        notice(f"Left out the opening zeros of {is_late.sum():,} series, as before a launch.")
    return rows[has_begun | ~is_late[series]]


def _positions(times: np.ndarray, frequency: Frequency) -> Indices:
    positions = frequency.positions(times)
    ticks = frequency.times(positions)
    if (moved := np.abs((times - ticks) / (frequency.times(positions + 1) - ticks)) > 0.1).any():
        notice(
            f"Moved {counted(moved.sum(), 'row')} with uneven times to the nearest "
            f"{frequency.noun}."
        )
    return positions


def _local_steps(positions: Indices, frequency: Frequency, clock: Clock) -> Indices:
    """People keep their hours when the clocks change, and so the day's profile moves with them."""
    if not clock.is_utc:
        return positions
    offsets = utc_offsets(epoch_seconds(frequency.times(positions)), clock.zone)
    return positions + np.rint(offsets / (frequency.step / np.timedelta64(1, "s"))).astype(np.intp)


def _omits_zeros(
    values: Floats, series: Indices, positions: Indices, firsts: Indices, lasts: Indices
) -> bool:
    """As a list of sales does. Where many steps have no row, ones are common, and zeros are not.

    A few rows may be returns, or sales that a return cancelled.
    """
    inside = (positions >= firsts[series]) & (positions <= lasts[series])
    n_steps = pd.Series(positions[inside]).groupby(series[inside]).nunique().to_numpy()
    has_value = ~np.isnan(values)
    counts = values[has_value]
    slow = counts[(n_steps < 0.9 * (lasts - firsts + 1))[series[has_value]]]
    if (counts % 1).any() or len(slow) < min(len(counts), 30):
        return False
    n_ones = (slow == 1).sum()
    is_sold = (counts == 0).sum() < 0.05 * (counts == 1).sum() and (slow < 0).sum() < n_ones / 2
    return bool(is_sold and n_ones > 0.1 * len(slow))


def _check_even(
    positions: Indices, series: Indices, lengths: Indices, frequency: Frequency, clock: Clock
) -> None:
    gaps = np.where(np.diff(series) == 0, np.diff(positions), 0)
    if lengths.sum() > MAX_STEPS_PER_ROW * (taken := len(lengths) + np.count_nonzero(gaps)):
        before, after = clock.words(frequency.times(positions[gaps.argmax() :][:2]))
        raise DataError(
            f"The times are too uneven: only {taken:,} of {counted(lengths.sum(), frequency.noun)} "
            f"have a row, and none lies between {before} and {after}. Correct any mistyped time, "
            "or give one row for each day, month or other even step."
        )


def _check_size(lengths: Indices, horizon: int, frequency: Frequency) -> None:
    longest = int(lengths.max())
    if longest < (needed := max(FEWEST_STEPS, -(-horizon // 2))):
        raise DataError(
            f"The {'longest ' * (len(lengths) > 1)}series has {counted(longest, frequency.noun)}, "
            f"but a horizon of {horizon:,} needs at least {needed:,}. Give a longer series"
            f"{', or a shorter --horizon' * (longest >= FEWEST_STEPS)}."
        )
    if (total := int(lengths.sum()) + len(lengths) * horizon) > MAX_ROWS:
        raise DataError(
            f"The series and their forecasts would have {total:,} steps, and the limit is "
            f"{MAX_ROWS:,}. Correct any mistyped time, or give fewer series or steps."
        )


def _tell_of_repairs(timeline: Timeline, counts: Indices, n_outside: int, is_added: bool) -> None:
    panel, noun = timeline.panel, timeline.frequency.noun
    if n_outside:
        notice(
            f"Left out {counted(n_outside, 'row')} from before the first value of "
            f"{timeline.target!r} or after the last {noun} to forecast."
        )
    if len(shared := np.flatnonzero(counts > 1)):
        notice(
            f"Duplicates: more than one row falls on {counted(len(shared), noun)} "
            f"({timeline.places(shared)}). "
            + (
                f"Their {timeline.target!r} was added up."
                if is_added
                else "Their numbers were averaged. If you want their total, add them up first."
            )
        )
    if len(gaps := np.flatnonzero(np.isnan(panel.values) & panel.before(panel.ends))):
        notice(
            f"Gaps: {timeline.target!r} has no value for {counted(len(gaps), noun)} "
            f"({timeline.places(gaps)}). The last known value stands in, and gaps are never scored."
            + " If no row means 0, add rows that say so."
            * bool((counts[gaps] == 0).sum() > 0.1 * panel.lengths.sum())
        )
    ends = timeline.positions[panel.ends]
    if len(early := np.flatnonzero(ends < ends.max())):
        notice(
            f"{len(early):,} of the series end before the others "
            f"({timeline.places(panel.ends[early] - 1)}). Each is forecast from its own end."
        )
