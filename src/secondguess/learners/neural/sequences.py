"""Sequences as a recurrent network's input. Their steps are the rows of one Table."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from secondguess.learners.neural.cells import Steps
from secondguess.learners.neural.coding import hot_positions, scaled_numbers, softly_clipped
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.errors import DataError, listing
from secondguess.table.design import Design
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
