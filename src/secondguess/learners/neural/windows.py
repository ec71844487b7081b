"""One long series as many overlapping sequences, each followed by the values to predict.

A network cannot reach levels that it never saw. So a column that drifts, as prices and totals do,
is shown as its distance from each window's last value, in units of that window's own spread.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from secondguess.arrays import Floats, Indices, Mask
from secondguess.errors import DataError, counted
from secondguess.learners.neural.coding import hot_positions, scaled_numbers
from secondguess.learners.neural.sequences import Sequences
from secondguess.options import whole
from secondguess.table.design import Design
from secondguess.table.schema import Schema, find_columns
from secondguess.table.table import Table

# A column drifts if this share of its variance lies between the means of its fifths.
DRIFT_SHARE = 0.3
# No window's spread counts as less than this share of the usual one.
LEAST_SPREAD_SHARE = 0.2
# Bounds the memory for what follows each window.
MAX_FUTURE_CELLS = 10**8


@dataclass(frozen=True, eq=False)
class Windows(Sequences):
    """``origins`` and ``units`` have a row for each window and a column for each number."""

    origins: Floats
    units: Floats

    def _numbers_at(self, steps: Indices, rows: Indices) -> Floats:
        return (self.numbers[steps] - self.origins[rows]) / self.units[rows]


@dataclass(frozen=True, eq=False)
class Framing:
    """How a series is cut up. ``target`` and ``drifts`` go by position among the numbers."""

    window: int
    horizon: int
    target: int
    drifts: Mask
    least_spreads: Floats

    def windows(self, design: Design, table: Table, ends: Indices) -> Windows:
        """The windows that end before each of these rows. None looks at a later row."""
        numbers = _carried_forward(design, table)
        spreads = np.hypot(_spreads(numbers, self.window)[ends - 1], self.least_spreads)
        origins = np.where(self.drifts, numbers[ends - 1], 0.0)
        units = np.where(self.drifts, spreads, 1.0)
        hot = hot_positions(design, table)
        return Windows(numbers, hot, design.width, ends - self.window, ends, origins, units)

    def futures(self, design: Design, table: Table, windows: Windows) -> Floats:
        """What follows each window, in its own units; NaN for gaps and past the end."""
        is_gap = np.isnan(table.cells[:, design.numeric[self.target]])
        values = np.where(is_gap, np.nan, windows.numbers[:, self.target])
        padded = np.append(values, np.full(self.horizon, np.nan))
        ahead = sliding_window_view(padded, self.horizon)[windows.ends]
        return (ahead - windows.origins[:, [self.target]]) / windows.units[:, [self.target]]

    def restored(self, design: Design, windows: Windows, futures: Floats) -> Floats:
        """From the windows' units to the series' own."""
        scaled = futures * windows.units[:, [self.target]] + windows.origins[:, [self.target]]
        centre, spread = design.scaling.centre[self.target], design.scaling.spread[self.target]
        return centre + scaled * (spread if np.isfinite(spread) else 0.0)


def fit_framing(design: Design, table: Table, target: int, window: int, horizon: int) -> Framing:
    """``target`` is a position in the table."""
    numbers = _carried_forward(design, table)
    fifths = np.array_split(numbers, min(5, len(numbers)))
    between = np.var([fifth.mean(axis=0) for fifth in fifths], axis=0)
    usual = _spreads(numbers, window)[window - 1 :].mean(axis=0)
    # A window of one step has no spread to measure by.
    drifts = (between > DRIFT_SHARE * numbers.var(axis=0)) & (usual > 0)
    among_numbers = design.numeric.tolist().index(target)
    return Framing(window, horizon, among_numbers, drifts, LEAST_SPREAD_SHARE * usual)


def target_position(schema: Schema, target: str | int | None) -> int:
    if isinstance(target, str):
        (position,) = find_columns([target], schema.names)
    else:
        position = len(schema) - 1 if target is None else target
        whole(0, len(schema) - 1).check("target", position)
    if schema[position].kind != "numeric":
        raise DataError(
            f"Column {schema[position].name!r} does not hold numbers, so it cannot be forecast. "
            "Choose another target."
        )
    return position


def ends_with_futures(values: Floats, window: int, horizon: int) -> Indices:
    """The ends of the windows that a known value follows within the horizon."""
    if len(values) < window + horizon + 1:
        raise DataError(
            f"The series has {counted(len(values), 'step')}, but a window of {window:,} and a "
            f"horizon of {horizon:,} need at least {window + horizon + 1:,}. Shorten either."
        )
    if len(values) * horizon > MAX_FUTURE_CELLS:
        raise DataError(
            f"{len(values):,} steps times a horizon of {horizon:,} is over the limit of "
            f"{MAX_FUTURE_CELLS:,}. Use the latest steps only, or longer ones."
        )
    ends = np.arange(window, len(values))
    known_before = np.append(0, np.cumsum(~np.isnan(values)))
    ends = ends[known_before[np.minimum(ends + horizon, len(values))] > known_before[ends]]
    if not len(ends):
        raise DataError(f"The series has only gaps after its first {counted(window, 'step')}.")
    return ends


def last_window(table: Table, window: int) -> Floats:
    """The last window, after a row with each column's last known cell for its gaps to carry on."""
    before = pd.DataFrame(table.cells[:-window]).ffill().to_numpy()[-1:]
    return np.vstack([before, table.cells[-window:]])


def _carried_forward(design: Design, table: Table) -> Floats:
    """Scaled numbers, with the last known one in each gap: a later one would be a look ahead."""
    return scaled_numbers(design, Table(table.schema, pd.DataFrame(table.cells).ffill().to_numpy()))


def _spreads(numbers: Floats, window: int) -> Floats:
    return pd.DataFrame(numbers).rolling(window).std(ddof=0).to_numpy()
