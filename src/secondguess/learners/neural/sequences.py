"""Sequences, and the overlapping windows of one long series, as a recurrent network's input.

A network cannot reach levels that it never saw. So a column that drifts, as prices and totals do,
is shown as its distance from each window's last value, in units of that window's own spread.

Nor does it learn a precise linear map from few windows. So a shortcut leads from the target's
window straight to the forecast, and the network learns what the shortcut leaves.
"""

from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from secondguess.learners.neural.cells import Steps
from secondguess.learners.neural.coding import hot_positions, scaled_numbers, softly_clipped
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.errors import DataError, counted, listing
from secondguess.runtime.options import whole
from secondguess.table.design import Design
from secondguess.table.schema import Schema, find_columns
from secondguess.table.table import Table

# In standard deviations. Far out, since a series' peaks are what a forecast is for.
NUMBER_BOUND = 10.0


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequence i is the rows from ``starts[i]`` to before ``ends[i]``. They may overlap."""

    numbers: Floats
    hot: Codes
    width: int
    starts: Indices
    ends: Indices

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: Indices) -> Steps:
        starts, ends = self.starts[rows], self.ends[rows]
        longest = (ends - starts).max()
        steps = np.maximum(ends + np.arange(-longest, 0)[:, None], starts)
        n_numbers = self.numbers.shape[1]
        inputs = np.zeros((*steps.shape, self.width), np.float32)
        inputs[..., :n_numbers] = softly_clipped(self._numbers_at(steps, rows), NUMBER_BOUND)
        hot = self.hot[steps]
        time, sequence, _ = is_on = np.nonzero(hot >= 0)
        inputs[time, sequence, n_numbers + hot[is_on]] = 1
        return Steps(inputs, longest - (ends - starts))

    def _numbers_at(self, steps: Indices, rows: Indices) -> Floats:
        return self.numbers[steps]


def end_to_end(design: Design, table: Table, lengths: Indices) -> Sequences:
    ends = np.cumsum(lengths)
    numbers, hot = scaled_numbers(design, table), hot_positions(design, table)
    return Sequences(numbers, hot, design.width, ends - lengths, ends)


def stack_steps(X: Any) -> tuple[Any, Indices]:
    """A user's sequences as one frame or matrix with a row for each step, and their lengths."""
    if nw.dependencies.is_into_dataframe(X):
        X = _as_frame(X).to_numpy()
    elif nw.dependencies.is_into_series(X):
        X = nw.from_native(X, series_only=True).to_list()
    if not isinstance(X, list | tuple | np.ndarray) or not np.iterable(X) or not len(X):
        raise DataError(
            "X must be a list of one or more sequences, or an array of shape (sequences, steps) "
            f"or (sequences, steps, inputs), not this {type(X).__name__}."
        )
    if isinstance(X, np.ndarray) and X.ndim in (2, 3) and X.size:
        return X.reshape(X.shape[0] * X.shape[1], -1), np.full(len(X), X.shape[1])
    parts = [_as_steps(sequence, position) for position, sequence in enumerate(X)]
    lengths = np.array([len(part) for part in parts])
    first = _inputs_of(parts[0])
    for position, part in enumerate(parts):
        if _inputs_of(part) != first:
            raise DataError(
                f"Sequence {position} has the inputs {listing(_inputs_of(part))}, but the first "
                f"has {listing(first)}. Give every sequence the same ones."
            )
    if all(isinstance(part, np.ndarray) for part in parts):
        is_plain = all(part.dtype.kind in "iuf" for part in parts)
        return np.concatenate(parts, dtype=float if is_plain else object), lengths
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True), lengths


def as_columns(series: Any) -> Any:
    """One sequence as a frame or a matrix. A plain run of values is one column."""
    if nw.dependencies.is_into_series(series):
        if isinstance(series, pd.Series):
            return series.to_frame()
        series = nw.from_native(series, series_only=True).to_frame().to_native()
    if nw.dependencies.is_into_dataframe(series):
        return _as_frame(series)
    if isinstance(series, list) and series and isinstance(series[0], dict):
        return pd.DataFrame(series)
    matrix = np.array(series, object) if isinstance(series, list | tuple) else np.asarray(series)
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _as_steps(sequence: Any, position: int) -> Any:
    if nw.dependencies.is_into_series(sequence):  # Its name is the sequence's, not an input's.
        sequence = nw.from_native(sequence, series_only=True).to_numpy()
    steps = as_columns(sequence)
    if steps.ndim != 2:
        raise DataError(
            f"Sequence {position} has shape {steps.shape}, but needs (steps,) or (steps, inputs). "
            "For one sequence, give [sequence]; to forecast one series, use fit_series."
        )
    if not steps.size:
        raise DataError(f"Sequence {position} is empty. Each needs at least one step.")
    return steps


def _inputs_of(steps: Any) -> list[Any]:
    is_frame = isinstance(steps, pd.DataFrame)
    return sorted(steps.columns, key=str) if is_frame else list(range(steps.shape[1]))


def _as_frame(frame: Any) -> pd.DataFrame:
    if isinstance(frame, pd.DataFrame):
        return frame
    return nw.from_native(frame, eager_only=True).to_pandas()


# A column drifts if this share of its variance lies between the means of its fifths.
DRIFT_SHARE = 0.3
# No window's spread counts as less than this share of the usual one.
LEAST_SPREAD_SHARE = 0.2
# Bounds the memory for the windows and what follows them.
MAX_WINDOW_CELLS = 10**8
MAX_SHORTCUT_WINDOWS = 50_000


@dataclass(frozen=True, eq=False)
class Windows(Sequences):
    """``origins`` and ``units`` have a row for each window and a column for each number."""

    origins: Floats
    units: Floats

    def _numbers_at(self, steps: Indices, rows: Indices) -> Floats:
        return (self.numbers[steps] - self.origins[rows]) / self.units[rows]

    def around(self, values: Floats, column: int, offsets: Indices) -> Floats:
        """Values at these offsets from each window's end, in that window's units for a column."""
        found = values[self.ends[:, None] + offsets]
        return (found - self.origins[:, [column]]) / self.units[:, [column]]


@dataclass(frozen=True, eq=False)
class Framing:
    """How a series is cut up. ``target`` and ``drifts`` go by position among the numbers.

    ``shortcut`` has a column for each step ahead: a weight for each step of the window, and then
    a constant.
    """

    window: int
    horizon: int
    target: int
    drifts: Mask
    least_spreads: Floats
    shortcut: Floats

    def _is_sound(self) -> bool:
        return self.horizon > 0 and self.shortcut.shape == (self.window + 1, self.horizon)

    def windows(self, design: Design, table: Table, ends: Indices) -> Windows:
        """The windows that end before each of these rows. None looks at a later row."""
        numbers = _carried_forward(design, table)
        spreads = np.hypot(_spreads(numbers, self.window)[ends - 1], self.least_spreads)
        origins = np.where(self.drifts, numbers[ends - 1], 0.0)
        units = np.where(self.drifts, spreads, 1.0)
        hot = hot_positions(design, table)
        return Windows(numbers, hot, design.width, ends - self.window, ends, origins, units)

    def futures(self, design: Design, table: Table, windows: Windows) -> Floats:
        """What follows each window, in its own units; NaN where missing and past the end."""
        is_missing = np.isnan(table.cells[:, design.numeric[self.target]])
        values = np.where(is_missing, np.nan, windows.numbers[:, self.target])
        padded = np.append(values, np.full(self.horizon, np.nan))
        return windows.around(padded, self.target, np.arange(self.horizon))

    def pasts(self, windows: Windows) -> Floats:
        values = windows.numbers[:, self.target]
        return windows.around(values, self.target, np.arange(-self.window, 0))

    def by_shortcut(self, windows: Windows) -> Floats:
        return self.pasts(windows) @ self.shortcut[:-1] + self.shortcut[-1]

    def restored(self, design: Design, windows: Windows, futures: Floats) -> Floats:
        """From the windows' units to the series' own."""
        scaled = futures * windows.units[:, [self.target]] + windows.origins[:, [self.target]]
        centre, spread = design.scaling.centre[self.target], design.scaling.spread[self.target]
        return centre + scaled * (spread if np.isfinite(spread) else 0.0)


def fit_framing(design: Design, table: Table, target: int, window: int, horizon: int) -> Framing:
    """With a shortcut that repeats the last value. ``target`` is a position in the table."""
    numbers = _carried_forward(design, table)
    fifths = np.array_split(numbers, min(5, len(numbers)))
    between = np.var([fifth.mean(axis=0) for fifth in fifths], axis=0)
    usual = _spreads(numbers, window)[window - 1 :].mean(axis=0)
    # A window of one step has no spread to measure by.
    drifts = (between > DRIFT_SHARE * numbers.var(axis=0)) & (usual > 0)
    shortcut = np.zeros((window + 1, horizon))
    shortcut[window - 1] = 1
    among_numbers = design.numeric.tolist().index(target)
    return Framing(window, horizon, among_numbers, drifts, LEAST_SPREAD_SHARE * usual, shortcut)


def with_linear_shortcut(framing: Framing, design: Design, table: Table) -> Framing:
    """The shortcut becomes a ridge regression, over the windows whose future is in the table."""
    ends = np.arange(framing.window, len(table) - framing.horizon + 1)[-MAX_SHORTCUT_WINDOWS:]
    windows = framing.windows(design, table, ends)
    known = np.isfinite(framing.futures(design, table, windows)).mean(axis=1)
    if np.count_nonzero(known) < 2:
        return framing
    carried = windows.numbers[:, framing.target]
    futures = windows.around(carried, framing.target, np.arange(framing.horizon))[known > 0]
    ridge = RidgeCV(np.logspace(-2, 4, 13))
    ridge.fit(framing.pasts(windows)[known > 0], futures, known[known > 0])
    slopes = ridge.coef_.reshape(framing.horizon, framing.window).T
    return replace(framing, shortcut=np.vstack([slopes, ridge.intercept_]))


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
    if len(values) * (window + horizon) > MAX_WINDOW_CELLS:
        raise DataError(
            f"{len(values):,} steps times a window and horizon of {window + horizon:,} is over "
            f"the limit of {MAX_WINDOW_CELLS:,}. Use the latest steps only, or longer ones."
        )
    ends = np.arange(window, len(values))
    known_before = np.append(0, np.cumsum(~np.isnan(values)))
    ends = ends[known_before[np.minimum(ends + horizon, len(values))] > known_before[ends]]
    if not len(ends):
        raise DataError(f"The series has no values after its first {counted(window, 'step')}.")
    return ends


def last_window(table: Table, window: int) -> Floats:
    """The last window, after a row with each column's last known cell, for forward filling."""
    before = pd.DataFrame(table.cells[:-window]).ffill().to_numpy()[-1:]
    return np.vstack([before, table.cells[-window:]])


def _carried_forward(design: Design, table: Table) -> Floats:
    """Scaled numbers, with missing ones filled forward: a later value would leak the future."""
    return scaled_numbers(design, Table(table.schema, pd.DataFrame(table.cells).ffill().to_numpy()))


def _spreads(numbers: Floats, window: int) -> Floats:
    return pd.DataFrame(numbers).rolling(window).std(ddof=0).to_numpy()
