"""Finding the time along which a table changes."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from secondguess.core.splitting.folds import Fold, inner_folds
from secondguess.evaluation.split_checks.probe import (
    PROBE_FOLDS,
    PROBE_ROWS,
    Fall,
    find_fall,
    held_out_predictions,
    shuffled_predictions,
)
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples
from secondguess.table.preparing.dates import are_dates, seconds_of
from secondguess.table.preparing.planning import is_time_name, name_words
from secondguess.table.schema import Column

# Dates that say nothing of when a row was made.
_OTHER_DATE = re.compile(r"\b(?:birth\w*|born|dob|built|founded)\b")
_MAX_DATE_COLUMNS = 2
# A file is sorted by class if the class changes this rarely, as a share of how often it would by
# chance. That allows for a few sorted files joined together.
_SORTED_CHANGES = 0.25


def find_drift(examples: Examples, may_be_in_order: bool) -> tuple[int | None, Fall] | None:
    """The time column, or None for the rows' order, whose latest rows the probe scores worse on."""
    random, shuffled = random_generator(0), None
    sample = examples.take(random.permutation(len(examples))[:PROBE_ROWS])
    for column, times in _orders(examples, may_be_in_order):
        if _is_sorted_by_target(examples, times) or times.min() == times.max():
            continue
        # The last fold alone, since it can learn from as many rows as a shuffled one does.
        *_, latest = inner_folds(replace(examples, times=times), PROBE_FOLDS - 1, 0)
        train = random.permutation(latest.train)[: PROBE_ROWS - PROBE_ROWS // PROBE_FOLDS]
        rows = np.append(train, random.permutation(latest.test)[:PROBE_ROWS])
        fold = Fold(*np.split(np.arange(len(rows)), [len(train)]))
        shuffled = shuffled or shuffled_predictions(sample)
        if fall := find_fall(shuffled, held_out_predictions(examples.take(rows), [fold])):
            return column, fall
    return None


def _orders(examples: Examples, may_be_in_order: bool) -> Iterator[tuple[int | None, Floats]]:
    table, n_dates = examples.table, 0
    for position, column in enumerate(table.schema):
        cells = table.cells[:, position]
        is_sorted = _is_sorted(column, cells)
        is_named = is_time_name(column.name)
        is_time = holds_dates(column) or (is_sorted and is_named and not column.is_nominal)
        if is_time and not _OTHER_DATE.search(name_words(column.name)):
            times = seconds_of(column, cells)
            if not np.isnan(times).any() and (n_dates := n_dates + 1) <= _MAX_DATE_COLUMNS:
                yield position, times
        # Sorting by a feature makes the last rows differ too, and has nothing to do with time.
        may_be_in_order &= not is_sorted or (is_named and column.is_nominal)
    if may_be_in_order:
        yield None, np.arange(len(table), dtype=np.float64)


def holds_dates(column: Column) -> bool:
    return column.kind == "date" or (column.is_nominal and are_dates(list(column.values)))


def _is_sorted(column: Column, cells: Floats) -> bool:
    """Whether the rows go by this column: numbers in order, or each category in one run."""
    steps = _directions(known := cells[~np.isnan(cells)])
    n_changes = int(np.count_nonzero(steps))
    if column.is_nominal:
        return 0 < n_changes < len(np.unique(known))
    return n_changes > 0 and bool((steps >= 0).all() or (steps <= 0).all())


def _is_sorted_by_target(examples: Examples, times: Floats) -> bool:
    y = examples.y
    in_order = y[np.lexsort((random_generator(0).random(len(y)), times))]
    if examples.is_numeric:  # A trend goes up and down on its way.
        rises, falls = (np.count_nonzero(_directions(in_order) == sign) for sign in (1, -1))
        return bool(min(rises, falls) < _SORTED_CHANGES * max(rises, falls))
    by_chance = 1 - np.square(np.bincount(y) / len(y)).sum()
    return bool(np.mean(in_order[1:] != in_order[:-1]) < _SORTED_CHANGES * by_chance)


def _directions(numbers: np.ndarray) -> np.ndarray:
    """The sign of each step. Not by subtracting, which can overflow."""
    return (numbers[1:] > numbers[:-1]).astype(np.int8) - (numbers[1:] < numbers[:-1])
