"""Guessing in what order labelled rows came, where no time is given.

The rows' order may be that of time, or of chance, or of a sort. A sort by the target or by a
column looks like drift, and following it would fit the model to the end of the file.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from secondguess.ensembles.correction.drift import Arrival
from secondguess.ensembles.correction.old_model import OldModel
from secondguess.ensembles.correction.seen_rows import Overlap
from secondguess.evaluation.split_checks.drift import holds_dates
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import notice
from secondguess.table.examples import Examples
from secondguess.table.preparing.dates import seconds_of
from secondguess.table.table import Table
from secondguess.workflows.correct.again import Start

_FEWEST_ROWS = 100
# An order is that of arrival if this share of the new rows comes last in it.
_MOSTLY = 0.8
# Sorted values fall, or rise, from one row to the next under this share as often as shuffled ones.
_SELDOM, _FEWEST_TURNS = 0.1, 5


def find_arrival(examples: Examples, start: Start, may_guess: bool) -> Arrival:
    """For the rows that the correction is to learn from."""
    examples, overlap = examples.take(start.rows), start.overlap
    arrival = Arrival(n_new=None if overlap is None else max(overlap.n_new, 1))
    if not may_guess or examples.times is not None or len(examples) < _FEWEST_ROWS:
        return arrival
    rows, dates = np.arange(len(examples), dtype=float), list(_dates(examples.table))
    is_by_outcome = any(map(_is_sorted, _outcomes(examples, start.old)))
    if overlap and overlap.is_sure and len(overlap.new) == len(rows) > overlap.new.sum() > 0:
        orders = dates if is_by_outcome else [*dates, rows, -rows]
        last = (x for x in orders if _come_last(x, overlap))
        # Failing all else, the new rows came after the others.
        return replace(arrival, order=next(last, overlap.new.astype(float)))
    order = next((x for x in dates if not min(_turns(x))), None)
    if order is None and not is_by_outcome and not _is_by_column(examples):
        order = rows
    return replace(arrival, order=order, is_guess=True)


def with_order_checked(examples: Examples) -> Examples:
    """For times that are the rows' order."""
    if examples.is_numeric or not _is_sorted(examples.y):
        return examples
    notice("Warning: the rows are sorted by their class, so their order is not taken as time.")
    return replace(examples, times=None, gap=0.0)


def _dates(table: Table) -> Iterator[Floats]:
    """The columns of dates that every row has, in seconds."""
    for column, cells in zip(table.schema, table.cells.T, strict=True):
        if holds_dates(column):
            seconds = seconds_of(column, cells)
            if not np.isnan(seconds).any() and np.ptp(seconds):
                yield seconds


def _come_last(times: Floats, overlap: Overlap) -> bool:
    first = np.sort(times)[-overlap.n_new]
    is_apart = (times >= first).sum() * _MOSTLY <= overlap.n_new
    return bool(is_apart and (times[overlap.new] >= first).mean() >= _MOSTLY)


def _outcomes(examples: Examples, old: OldModel) -> list[np.ndarray]:
    """The target, the old model's outputs, and its errors."""
    y, (said, outputs) = examples.y, old.predict(examples.table, examples.target)
    if outputs is None:
        return [y, np.asarray(said), y != said]
    if examples.is_numeric:
        return [y, outputs[:, 0], y - outputs[:, 0], abs(y - outputs[:, 0])]
    of_truth = outputs[np.arange(len(y)), y]
    return [y, *outputs.T, outputs.max(axis=1), of_truth, y != outputs.argmax(axis=1)]


def _is_by_column(examples: Examples) -> bool:
    """A row number, which goes up in even steps, is no sign of a sort."""
    columns = [x[~np.isnan(x)] for x in examples.table.cells.T]
    others = [x for x in columns if len(x) < 2 or np.ptp(np.diff(x))]
    keys = [*others, examples.weights, *([] if examples.groups is None else [examples.groups])]
    return any(map(_is_sorted, keys))


def _turns(values: np.ndarray) -> tuple[int, int]:
    steps = np.diff(values * 1.0)
    return int((steps > 0).sum()), int((steps < 0).sum())


def _is_sorted(values: np.ndarray) -> bool:
    """Or sorted within a few long runs, or with equal values together."""
    shares = np.unique(values, return_counts=True)[1] / max(len(values), 1)
    expected = len(values) * (1 - shares @ shares) / 2
    return bool(expected >= _FEWEST_TURNS and min(_turns(values)) < _SELDOM * expected)
