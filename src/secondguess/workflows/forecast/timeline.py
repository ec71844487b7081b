"""From a table as it comes to a series with one row for each step. Every repair is reported."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import DataError, counted, listing, notice
from secondguess.table.encoding import encode
from secondguess.table.schema import find_columns
from secondguess.table.table import Table
from secondguess.table.temporal import as_moments, utc_offsets
from secondguess.workflows.forecast.frequencies import Frequency, infer_frequency

MAX_STEPS_PER_ROW = 5
MAX_INPUT_VALUES = 50
_TIME_NAME = re.compile(r"(?i)t|time|step|period|index|year|quarter|month|week|day|date|hour")


@dataclass(frozen=True, eq=False)
class Timeline:
    """Row i of ``steps`` is at position i of the frequency. Its last column is the target."""

    time_name: str
    frequency: Frequency
    steps: pd.DataFrame

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def target(self) -> str:
        return str(self.steps.columns[-1])

    @property
    def values(self) -> Floats:
        return self.steps.iloc[:, -1].to_numpy(dtype=np.float64)


def make_timeline(frame: pd.DataFrame, target: str, time: str | None = None) -> Timeline:
    table = encode(frame)
    (at_target,) = find_columns([target], table.schema.names)
    _check_target(table, at_target)
    at_time = _time_column(table, at_target, time)
    used = [*_input_columns(table, {at_target, at_time}), at_target]
    rows = table.select(used).to_frame()
    if at_time is None:
        notice("No column holds dates, so the rows are taken in order. Name one with --time.")
        name, times = "step", np.arange(1.0, len(table) + 1)
    else:
        clock, cells = table.schema[at_time], table.cells[:, at_time]
        local = cells + utc_offsets(cells, clock.time_zone)
        if len(np.unique(local % 86_400)) <= 1 + np.isnan(local).any():  # Days are local ones.
            cells = local
        name, times = clock.name, as_moments(cells, None) if clock.kind == "date" else cells
    rows, times = _in_order(rows, times, name)
    if len(distinct := np.unique(times)) < 2:
        raise DataError(f"A series needs many steps, but this one has {len(distinct)}.")
    frequency = infer_frequency(distinct)
    timeline = Timeline(name, frequency, _resampled(rows, times, frequency))
    if len(gaps := np.flatnonzero(np.isnan(timeline.values))):
        notice(
            f"Gaps: {timeline.target!r} has no value for {counted(len(gaps), frequency.noun)} "
            f"({_some(frequency, gaps)}). The last known value stands in, and gaps are "
            "never scored."
        )
    return timeline


def _check_target(table: Table, position: int) -> None:
    column = table.schema[position]
    if np.isnan(table.cells[:, position]).all():
        raise DataError(
            f"Column {column.name!r} has only missing values. Choose another with --target."
        )
    if column.kind != "numeric":
        found = f"categories such as {listing(column.values[:3])}" if column.is_nominal else "dates"
        raise DataError(
            f"Only numbers can be forecast, but {column.name!r} holds {found}. Choose another "
            "column with --target, or list the text that means a missing value in --missing."
        )


def _time_column(table: Table, target: int, name: str | None) -> int | None:
    if name is not None:
        (position,) = find_columns([name], table.schema.names)
        if position == target or table.schema[position].is_nominal:
            raise DataError(f"--time needs dates or numbers besides the target, not {name!r}.")
        return position
    others = [(i, column) for i, column in enumerate(table.schema) if i != target]
    dates = [i for i, column in others if column.kind == "date"]
    counters = [
        i
        for i, column in others
        if column.kind == "numeric"
        and _TIME_NAME.fullmatch(column.name)
        and len(np.unique(table.cells[:, i])) > 0.9 * len(table)
    ]
    found = dates or counters
    if found and len(dates) != 1:
        notice(f"The time is in {table.schema[found[0]].name!r}. Choose another with --time.")
    return found[0] if found else None


def _input_columns(table: Table, taken: set[int | None]) -> list[int]:
    others = {i: column for i, column in enumerate(table.schema) if i not in taken}
    unfit = [i for i, c in others.items() if c.kind == "date" or len(c.values) > MAX_INPUT_VALUES]
    if unfit:
        names = listing(others[i].name for i in unfit)
        notice(f"Left out of the inputs, as dates or as text of too many values: {names}.")
    return [i for i in others if i not in unfit]


def _in_order(rows: pd.DataFrame, times: np.ndarray, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Sorted by time, from the target's first value to its last."""
    if (undated := np.isnan(times)).any():
        notice(f"Left out {counted(undated.sum(), 'row')} with no {name!r}.")
        rows, times = rows[~undated], times[~undated]
    if (times[1:] < times[:-1]).any():
        notice(f"The rows were not in order, so they were sorted by {name!r}.")
        order = np.argsort(times, kind="stable")
        rows, times = rows.iloc[order], times[order]
    known = np.flatnonzero(rows.iloc[:, -1].notna())
    span = slice(known[0], known[-1] + 1) if len(known) else slice(0)
    if outside := len(times) - len(times[span]):
        notice(
            f"Left out {counted(outside, 'row')} from before the first value of "
            f"{rows.columns[-1]!r} or after its last."
        )
    return rows.iloc[span], times[span]


def _resampled(rows: pd.DataFrame, times: np.ndarray, frequency: Frequency) -> pd.DataFrame:
    positions = frequency.positions(times)
    taken, counts = np.unique(positions, return_counts=True)
    if taken[-1] >= MAX_STEPS_PER_ROW * len(taken):
        widest = np.diff(taken).argmax()
        before, after = frequency.spell(taken[widest : widest + 2])
        raise DataError(
            f"The times are too uneven: only {len(taken):,} of "
            f"{counted(taken[-1] + 1, frequency.noun)} have a row, and none lies between {before} "
            f"and {after}. Correct any mistyped time, or give one row for each day, month or other "
            "even step."
        )
    ticks = frequency.times(positions)
    if (moved := np.abs((times - ticks) / (frequency.times(positions + 1) - ticks)) > 0.1).any():
        notice(
            f"Moved {counted(moved.sum(), 'row')} with uneven times to the nearest "
            f"{frequency.noun}."
        )
    if len(shared := taken[counts > 1]):
        notice(
            f"Duplicates: more than one row falls on {counted(len(shared), frequency.noun)} "
            f"({_some(frequency, shared)}). Their numbers were averaged. If the file holds several "
            "series, forecast each from a file of its own."
        )
    is_number = rows.dtypes == np.float64
    merged = rows.groupby(positions).agg(is_number.map({True: "mean", False: "last"}).to_dict())
    return merged.reindex(range(taken[-1] + 1))


def _some(frequency: Frequency, positions: Indices) -> str:
    return ", ".join(frequency.spell(positions[:3])) + (", …" if len(positions) > 3 else "")
