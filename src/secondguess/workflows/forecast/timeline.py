"""From a table as it comes to series with a row for each even step. Every repair is told of."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from secondguess.learners.series.panel import Panel
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice
from secondguess.table.encoding import encode
from secondguess.table.temporal import epoch_seconds, utc_offsets
from secondguess.workflows.forecast.clock import TIME_NAME, Clock
from secondguess.workflows.forecast.frequency import Frequency, infer_frequency

MAX_STEPS_PER_ROW = 5
MAX_INPUT_VALUES = 50
MAX_ROWS = 50_000_000
FEWEST_STEPS = 4
_SERIES_NAME = re.compile(r"(?i).*(series|shop|store|product|item|sku|region|country|\bid|_id).*")


@dataclass(frozen=True, eq=False)
class Timeline:
    """The ``panel``'s series, with a row of ``keys`` for each, and each row's position in time.

    ``known`` and ``past`` name the panel's columns of inputs.
    """

    target: str
    panel: Panel
    keys: pd.DataFrame
    positions: Indices
    frequency: Frequency
    clock: Clock
    known: list[str]
    past: list[str]

    def times(self, rows: Indices | slice) -> np.ndarray:
        return self.frequency.times(self.positions[rows])

    def names(self, series: Indices) -> list[str]:
        return [", ".join(map(str, key)) for key in self.keys.iloc[series].to_numpy(object)]

    def places(self, rows: Indices) -> str:
        """The first few, for a message."""
        words = self.clock.words(self.times(rows[:3]))
        if self.keys.shape[1]:
            names = self.names(self.panel.series[rows[:3]])
            words = [f"{time} of {name!r}" for time, name in zip(words, names, strict=True)]
        return ", ".join(words) + (", …" if len(rows) > 3 else "")


def series_codes(keys: pd.DataFrame) -> Indices:
    """Each row's series, in the order of their keys; -1 where a key is missing."""
    if not keys.shape[1]:
        return np.zeros(len(keys), np.intp)
    codes = keys.groupby(list(keys), observed=True).ngroup()
    return codes.fillna(-1).to_numpy(np.intp)


def check_told_apart(
    others: pd.DataFrame, series: Indices, clock: Clock | None, given: list[str]
) -> None:
    """Stop if some of the ``others`` plainly tell apart series that would be taken as one."""
    if clock is None:
        found = [name for name, column in others.items() if _are_blocks(column, series)][:1]
    else:
        is_dated = ~np.isnan(clock.times)
        found = _telling_columns(others[is_dated], series[is_dated], clock.times[is_dated])
    if found:
        one = len(found) == 1
        raise DataError(
            f"The table holds several series, which {listing(found)} tell{'s' * one} apart. Give "
            f"--series {','.join([*given, *found])} to forecast each. To take them as one, "
            f"name {'it' if one else 'them'} in --drop."
        )


def _are_blocks(column: pd.Series, series: Indices) -> bool:
    """Without dates, a column that is named like a key and whose values each have many rows."""
    if series.any() or not _SERIES_NAME.fullmatch(str(column.name)) or column.dtype.kind in "fM":
        return False
    codes, values = pd.factorize(column)
    in_turn = (
        (codes[len(values) :] == codes[: -len(values) or None]).all() if len(values) else False
    )
    is_stacked = np.count_nonzero(np.diff(codes)) == len(values) - 1
    return 1 < len(values) <= len(column) / 8 and bool(is_stacked or in_turn)


def _telling_columns(others: pd.DataFrame, series: Indices, times: np.ndarray) -> list[str]:
    """The few columns within whose values the times stop repeating, and follow on."""
    ticks = np.unique(times, return_inverse=True)[1]

    def repeats(codes: Indices) -> int:
        return len(codes) - len(pd.unique(codes * len(codes) + ticks))

    at_first, found = repeats(series), list[str]()
    if not at_first:
        return found
    usable = {
        name: pd.factorize(column, use_na_sentinel=False)[0]
        for name, column in others.items()
        if not TIME_NAME.fullmatch(name) and column.nunique() <= len(column) / 2
    }
    while repeats(series) > 0.1 * at_first:
        trials = {name: pd.factorize(series * len(series) + x)[0] for name, x in usable.items()}
        ranks = {}
        for name, codes in trials.items():
            spans = pd.Series(ticks).groupby(codes).agg(["min", "max", "nunique"])
            filled = spans["nunique"].sum() / (spans["max"] - spans["min"] + 1).sum()
            # Amounts and flags may split the rows too, but by chance, and into scattered ones.
            is_number = others[name].dtype.kind in "iufb"
            by_chance = repeats(series) / (usable[name].max() + 1)
            is_key = _SERIES_NAME.fullmatch(name) or (by_chance > 10 and not repeats(codes))
            is_amount = is_number and not (is_key and (others[name].dropna() % 1 == 0).all())
            if spans["nunique"].mean() >= 3 and filled > (0.8 if is_amount else 0.05):
                ranks[name] = (repeats(codes), is_number, -filled)
        best = min(ranks, key=ranks.__getitem__, default=None)
        if best is None or ranks[best][0] >= repeats(series):
            return []
        found.append(best)
        series = trials[best]
    return found


def make_timeline(
    target: pd.Series,
    keys: pd.DataFrame,
    clock: Clock,
    inputs: pd.DataFrame,
    known: list[str],
    horizon: int,
) -> Timeline:
    """Each argument has the table's rows. ``known`` are those of the ``inputs`` known ahead."""
    name, values, times = str(target.name), _target_values(target), clock.times
    series = series_codes(keys)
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
    known_cells, past_cells = _input_cells(inputs.iloc[rows], known, series[inside])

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
    _check_future(timeline, counts)
    _fill_known(timeline, counts)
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


def _input_cells(
    inputs: pd.DataFrame, known: list[str], series: Indices
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The known inputs and the others as numbers, with a column for each category."""
    ahead, past, unfit = dict[str, Floats](), dict[str, Floats](), []
    for name, given in inputs.items():
        table, found = encode(given.to_frame()), ahead if name in known else past
        column, cells = table.schema[0], table.cells[:, 0]
        n_values = pd.Series(cells).groupby(series).nunique(dropna=False).max()
        if name not in known and n_values <= 1:  # It describes a series, and has no past.
            continue
        if column.kind == "date" or len(column.values) > MAX_INPUT_VALUES:
            if name in known:
                raise OptionError(
                    f"--known takes numbers, or text of up to {MAX_INPUT_VALUES} values, but "
                    f"{name!r} holds {'dates' if column.kind == 'date' else 'more'}."
                )
            unfit.append(name)
        elif column.is_nominal:
            # The commonest value, which may be a blank, is what the others are measured from.
            usual = np.bincount(np.nan_to_num(cells + 1).astype(np.intp)).argmax() - 1
            values = (x for x in enumerate(column.values) if x[0] != usual)
            found |= {f"{name} = {value}": 1.0 * (cells == code) for code, value in values}
        else:  # A flag is often written only where it is on.
            found[name] = np.nan_to_num(cells) if pd.Series(cells).nunique() == 1 else cells
    if unfit:
        notice(f"Left out of the inputs, as dates or as text of too many values: {listing(unfit)}.")
    index = pd.RangeIndex(len(inputs))
    return pd.DataFrame(ahead, index), pd.DataFrame(past, index)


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


def _check_future(timeline: Timeline, counts: Indices) -> None:
    panel, noun = timeline.panel, timeline.frequency.noun
    future = panel.ahead(panel.ends)
    is_filled = (np.nan_to_num(panel.past[future]) != 0).any(axis=(0, 1))
    if unread := [
        x.partition(" = ")[0] for x, on in zip(timeline.past, is_filled, strict=True) if on
    ]:
        notice(
            f"The rows to forecast have values of {listing(dict.fromkeys(unread))}. To use those, "
            "give --known."
        )
    if not timeline.known:
        return
    reached = (counts[future] > 0).any(axis=0)
    if (most := np.flatnonzero(np.append(True, reached))[-1]) < panel.horizon:
        raise DataError(
            f"--known needs a row for each {noun} to forecast, with {timeline.target!r} left "
            f"blank. The table has {most:,} of {panel.horizon:,}. Add the rest"
            + (f", or give --horizon {most}." if most else ".")
        )
    past = panel.known[panel.before(panel.ends)]
    is_flat = ~(np.fmax.reduce(past) > np.fmin.reduce(past))
    if flat := [name for name, on in zip(timeline.known, is_flat, strict=True) if on]:
        notice(f"No effect can be learned of {listing(flat)}, with no change in the past.")


def _fill_known(timeline: Timeline, counts: Indices) -> None:
    """A price stays until it is changed, but a holiday or a discount passes."""
    panel, told = timeline.panel, set[str]()
    is_wanted = ~panel.before(panel.ends) | ((counts > 0) & ~np.isnan(panel.values))
    for name, cells in zip(timeline.known, panel.known.T, strict=True):
        blanks, stays = np.flatnonzero(np.isnan(cells) & is_wanted), not (cells <= 0).any()
        if stays:
            cells[:] = panel.carried(cells)
        if len(blanks) and (column := name.partition(" = ")[0]) not in told:
            told.add(column)
            notice(
                f"{column!r} has no value for {counted(len(blanks), timeline.frequency.noun)} "
                f"({timeline.places(blanks)}). Its {'last' if stays else 'usual'} value stands in. "
                "If a blank means 0, write 0."
            )
