"""Telling copied rows from rows that repeat by nature.

A copy in another fold gives a row's class away, so copies must stay together. But in a table of a
few categorical columns, rows recur by chance and will recur in new data: holding those together
would be too gloomy. Chance leaves two marks, and repeats that lack either are copies:

- A row recurs where rows are dense, so others differ from it in just one column.
- The numbers of rows that occur once, twice, three times... follow a mixture of Poisson laws.

No long text recurs by chance, so rows that share one are copies whatever their other cells.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from secondguess.core.estimators.profile import row_hashes
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.errors import counted, notice
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.table import Table
from secondguess.table.text.near_copies import resent_texts, with_near_copies_alike

# Fewer repeats than this move a score too little to matter.
_MIN_SHARE, _MIN_REPEATS = 0.02, 10
# With fewer distinct rows than this, any table of some length must repeat them.
_MIN_DISTINCT = 20
_STANDARD_ERRORS = 4.0
_MAX_MULTIPLE = 10
# The repeated rows whose neighbours are looked for, and the share that must have none.
_PROBES, _ISOLATED_SHARE = 100, 0.9
# Bounds the search for columns that follow from others.
_LOOKUP_ROWS, _LOOKUP_COLUMNS = 2000, 30


def with_copies_grouped(examples: Examples, preparer: TablePreparer | None) -> Examples:
    """With each set of copies as a group, and a notice; or the same object, if there are none.

    Rows are compared in the columns that the unfitted ``preparer`` would keep. A user's groups or
    times already say how new rows will differ, so they stand.
    """
    if examples.groups is not None or examples.times is not None:
        return examples
    copies = find_copies(examples.table, preparer)
    if copies is None:
        return examples
    notice(
        f"{counted(len(copies) - copies.max() - 1, 'row')} are copies of others, more than chance "
        "explains. Copies stay in one fold, so that no row is scored by a model that saw its copy."
    )
    return replace(examples, groups=copies)


def find_copies(table: Table, preparer: TablePreparer | None = None) -> Codes | None:
    """A code for each row that its copies share, or None if any repeats are natural."""
    if preparer is not None:
        table = preparer._without_dropped(table)
    table = with_near_copies_alike(table)
    of_rows, of_texts = _copied_rows(table), resent_texts(table)
    others = np.arange(len(table)) if of_rows is None else of_rows
    codes = pd.factorize(np.where(of_texts < 0, others, -1 - of_texts))[0].astype(np.int32)
    return codes if _repeats_matter(codes) else None


def _repeats_matter(codes: Codes) -> bool:
    n_distinct = codes.max(initial=-1) + 1
    least = max(_MIN_SHARE * len(codes), _MIN_REPEATS)
    return bool(n_distinct >= _MIN_DISTINCT and len(codes) - n_distinct >= least)


def _copied_rows(table: Table) -> Codes | None:
    codes = pd.factorize(row_hashes(table))[0].astype(np.int32)
    if not _repeats_matter(codes):
        return None
    counts = np.bincount(codes)
    if _are_multiplied(counts):
        return codes
    distinct = np.nan_to_num(table.cells[first_of_each(codes)], copy=False, nan=np.inf)
    return codes if _are_isolated(distinct, np.flatnonzero(counts > 1)) else None


def counted_once(examples: Examples) -> Mask:
    """Where groups are sets of copies: the first row of each target in each. New rows will not
    come in copies, so only these are scored.
    """
    assert examples.groups is not None
    is_first = np.zeros(len(examples), bool)
    codes = pd.factorize(examples.y)[0]
    is_first[first_of_each(examples.groups * np.intp(codes.max() + 1) + codes)] = True
    return is_first


def first_of_each(codes: Codes | Indices) -> Indices:
    """The first row of each code, in the order of the codes."""
    return np.unique(codes, return_index=True)[1]


def _are_multiplied(counts: Indices) -> bool:
    """Whether too many rows occur exactly k times, as when a table was appended to itself.

    If N(k) rows occur k times, then for independent rows k! N(k) is log-convex, whatever their
    distribution. The square root of a count has a standard error of a half.
    """
    n = np.bincount(counts, minlength=_MAX_MULTIPLE + 2)
    k = np.arange(2, _MAX_MULTIPLE + 1)
    most = np.sqrt((k + 1) / k * (n[k - 1] + 1.0) * (n[k + 1] + 1.0))
    return bool((np.sqrt(n[k]) - np.sqrt(most) > _STANDARD_ERRORS * np.sqrt(1 / 4 + 1 / 8)).any())


def _are_isolated(distinct: Floats, repeated: Indices) -> bool:
    """Whether nearly all repeated rows have no other row within one column of them."""
    random = random_generator(0)
    sample = distinct[random.permutation(len(distinct))[:_LOOKUP_ROWS]]
    n_values = np.array([len(np.unique(cells)) for cells in sample.T])
    # The most varied first, since they rule out the most rows.
    columns = _free_columns(sample, n_values, np.argsort(-n_values, kind="stable"))
    # Two-valued columns count half, because a one-hot category changes two at once.
    steps = np.where(n_values[columns] > 2, 2, 1).astype(np.int8)
    by_column = distinct.T[columns]

    def is_isolated(row: int) -> bool:
        near, distances = np.arange(len(distinct)), np.zeros(len(distinct), np.int8)
        for cells, step in zip(by_column, steps, strict=True):
            distances += step * (cells[near] != cells[row])
            near, distances = near[distances <= 2], distances[distances <= 2]
            if len(near) == 1:
                return True
        return False

    probes = random.permutation(repeated)[:_PROBES]
    n_left = len(probes)
    for row in probes:  # Natural repeats are the usual case, and show it within a few probes.
        n_left -= not is_isolated(row)
        if n_left / len(probes) <= _ISOLATED_SHARE:
            return False
    return True


def _free_columns(sample: Floats, n_values: Indices, order: Indices) -> Indices:
    """Without those that follow from a category, as a price does from a product."""
    is_free = np.ones(len(order), bool)
    categories = order[(n_values[order] > 2) & (n_values[order] <= len(sample) / 2)]
    for column in categories[:_LOOKUP_COLUMNS]:
        if is_free[column]:
            rows = sample[np.argsort(sample[:, column], kind="stable")]
            same = rows[1:] == rows[:-1]
            is_free &= ~same[same[:, column]].all(axis=0)
            is_free[column] = True
    return order[is_free[order]]
