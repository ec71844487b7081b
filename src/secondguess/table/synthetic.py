"""Synthetic rows, which are distributed as a table's rows are, and are none of them.

The table is cut into neighbourhoods of about ten similar rows. Within each, every column is
shuffled on its own, so each column keeps its distribution and columns keep their relations.
Numbers are blurred first. A row that still comes out close to a real one is shuffled again, among
ever more distant rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.runtime.parallel import random_generator, single_threaded_blas
from secondguess.table.blurring import FEW
from secondguess.table.preparing.steps import Step
from secondguess.table.table import Table

# The fewest rows in a neighbourhood.
_NEIGHBOURS = 8
_MOST_CATEGORIES, _POWER_STEPS = 12, 6
# A correlation of this many standard errors is no chance.
_CLEAR = 2.5
# Rows are close if they are within this share of its range in every column. In a table so dense
# that a twentieth of its own rows are that close to another, they must be closer than those are;
# but not to a row that stands apart.
_CLOSE, _DENSE_SHARE, _APART = 0.05, 0.05, 0.03
# With fewer columns, any likely row is close to a real one, and tells nothing more of it.
_FEWEST_COLUMNS = 3
# For each shuffle, how many times the neighbourhood is doubled. From the first of 3, rows stray.
_DOUBLINGS = (0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 8, 20, 20, 20)
_WIDER = 4
# If more stay close, rows of this kind are too few for any to be avoided: it is chance.
_MOST_REPLACED = 0.25


class Synthetic(NamedTuple):
    """``neighbours`` has, for each row, the position of some real row of its neighbourhood.

    ``stray_share`` of the rows had to be shuffled among distant ones, and may be like no real row.
    """

    table: Table
    neighbours: Indices
    stray_share: float


def synthetic_rows(real: Table, steps: Sequence[Step], unit: float = 1) -> Synthetic:
    """As many. ``unit`` is how many rows one person or thing has. Sorted rows stay sorted."""
    random, used = random_generator(0), [at for at, step in enumerate(steps) if step.is_used]
    columns, cells = list(real.schema), real.cells.copy()
    for at in used:
        columns[at], cells[:, at] = steps[at].blur(columns[at], cells[:, at], round(FEW * unit))
    blurred = Table(replace(real.schema, columns=tuple(columns)), cells)
    before, after = (_measured(table, steps, used) for table in (real, blurred))
    with single_threaded_blas():
        path = _neighbourhoods(before, round(_NEIGHBOURS * unit))
    is_sorted = np.array([_is_sorted(x) for x in before.cells.T]) & ~before.schema.is_nominal

    # For each synthetic row and column, the row that gives the cell.
    donors = np.tile(np.arange(len(real))[:, None], len(used))
    rows, closeness = np.arange(len(real)), _Closeness(before, unit)
    n_strays = 0
    for attempt, doublings in enumerate(_DOUBLINGS):
        n_strays = len(rows) if attempt == _DOUBLINGS.index(3) else n_strays
        areas = path[rows, max(path.shape[1] - 1 - doublings, 0)]
        shuffles = np.column_stack([_shuffle_within(areas, random) for _ in used])
        if not attempt:  # A counter and a date go on together.
            shuffles[:, is_sorted] = shuffles[:, is_sorted][:, :1]
        donors[rows] = np.take_along_axis(donors[rows], shuffles, axis=0)
        is_close = closeness.of(np.take_along_axis(after.cells, donors[rows], axis=0))
        rows = rows[is_close & (len(used) >= _FEWEST_COLUMNS)]
        if not len(rows):
            break
    if 0 < len(rows) <= _MOST_REPLACED * len(real):
        others = np.setdiff1d(np.arange(len(real)), rows)
        donors[rows] = donors[random.choice(others, len(rows), replace=False)]

    order = random.permutation(len(real))
    if is_sorted.any():
        at = is_sorted.argmax()
        order = order[np.argsort(after.cells[donors[order, at], at], kind="stable")]
    cells = cells.copy()
    cells[:, used] = np.take_along_axis(cells[:, used], donors[order], axis=0)
    neighbours = _shuffle_within(path[:, -1], random)[order]
    return Synthetic(Table(blurred.schema, cells), neighbours, n_strays / len(real))


def mixed_alike(table: Table, is_real: Mask) -> Table:
    """Real and synthetic rows, each shuffled among their own kind in wider neighbourhoods.

    Relations too fine for the synthetic rows to have kept are then lost on both sides.
    """
    random, rarer = random_generator(0), min(is_real.sum(), (~is_real).sum())
    least = max(_WIDER * _NEIGHBOURS, _WIDER * len(table) // max(rarer, 1))
    areas = 2 * _neighbourhoods(table, least)[:, -1] + is_real
    return Table(
        table.schema, np.column_stack([x[_shuffle_within(areas, random)] for x in table.cells.T])
    )


def _measured(table: Table, steps: Sequence[Step], used: list[int]) -> Table:
    pairs = (steps[at].measure(table.schema[at], table.cells[:, at]) for at in used)
    columns, cells = zip(*pairs, strict=True)
    return Table(replace(table.schema, columns=columns), np.column_stack(cells))


def _is_sorted(cells: Floats) -> bool:
    shares = (cells[1:] >= cells[:-1]).sum(), (cells[1:] <= cells[:-1]).sum()
    return bool(max(shares) > 0.999 * (len(cells) - 1) > min(shares))


def _shuffle_within(areas: Indices, random: np.random.Generator) -> Indices:
    """A permutation that leaves each position in its area."""
    shuffle = np.empty(len(areas), np.intp)
    shuffle[np.argsort(areas, kind="stable")] = np.argsort(areas + random.random(len(areas)))
    return shuffle


def _coordinates(table: Table) -> Floats:
    """Ranks for numbers, and a mark for each common category and for a missing value."""
    parts = []
    for column, cells in zip(table.schema, table.cells.T, strict=True):
        if column.is_nominal:
            values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
            common = values[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]
            parts += [(cells == value) * 0.7 for value in common]
        else:
            parts.append(np.nan_to_num(pd.Series(cells).rank(pct=True).to_numpy(), nan=0.5) * 2)
        if np.isnan(cells).any():
            parts.append(np.isnan(cells) * 1.0)
    return np.column_stack(parts)


def _neighbourhoods(table: Table, least: int) -> Indices:
    """Each row's part at each level, as the rows are split again and again where they spread most.

    The first level is the whole table, and in the last each part has at least ``least`` rows.
    """
    points = _coordinates(table)
    levels, parts = [np.zeros(len(points), np.intp)], [np.arange(len(points))]
    while parts := [rows for rows in parts if len(rows) >= 2 * least]:
        level, halves = levels[-1] * 2, []
        for rows in parts:
            is_high = _split(points[rows], least)
            level[rows[is_high]] += 1
            halves += [rows[is_high], rows[~is_high]]
        levels.append(np.unique(level, return_inverse=True)[1])
        parts = halves
    return np.column_stack(levels)


def _split(points: Floats, least: int) -> Mask:
    """Along the principal axis, where the two sides are furthest apart for their sizes.

    Only columns that clearly go with its leading one take part, or the split would relate others.
    """
    points = points - points.mean(axis=0)
    squares = (points * points).sum(axis=0)
    loadings = np.sqrt(squares) * np.cos(np.arange(len(squares)))
    for _ in range(_POWER_STEPS):
        loadings = (points @ loadings) @ points / (np.abs(loadings).max() or 1)
    leader = np.abs(loadings).argmax()
    products = points[:, leader] @ points
    is_clear = products**2 * len(points) > _CLEAR**2 * squares * squares[leader]
    along = points @ (products * is_clear)
    order = np.argsort(along, kind="stable")
    least = max(least, len(points) // 10)
    sizes = np.arange(least, len(points) - least + 1)
    gains = along[order].cumsum()[sizes - 1] ** 2 / (sizes * (len(points) - sizes))
    is_high = np.ones(len(points), bool)
    is_high[order[: sizes[gains.argmax()]]] = False
    return is_high


class _Closeness:
    """Which rows are close to a real one that few others equal."""

    def __init__(self, real: Table, unit: float) -> None:
        is_nominal = real.schema.is_nominal
        low, high = (np.nan_to_num(x.reduce(real.cells)) for x in (np.fmin, np.fmax))
        self._low = np.where(is_nominal, 0, low / 2)
        self._span = np.where(is_nominal | (high == low), 0.5, high / 2 - low / 2)
        distinct, counts = np.unique(self._scaled(real.cells), axis=0, return_counts=True)
        tree = KDTree(distinct[counts < FEW * unit])
        gaps = _gaps(tree, tree.data, _CLOSE, round(unit) + 1)
        reach = min(np.quantile([*gaps, np.inf], _DENSE_SHARE, method="lower"), _CLOSE)
        self._reaches = [(tree, reach)]
        if reach < _APART:
            self._reaches.append((KDTree(tree.data[gaps > _APART]), _APART))

    def of(self, cells: Floats) -> Mask:
        points = self._scaled(cells)
        return np.logical_or.reduce([_gaps(tree, points, x, 1) < x for tree, x in self._reaches])

    def _scaled(self, cells: Floats) -> Floats:
        return np.nan_to_num((cells / 2 - self._low) / self._span, nan=-1)


def _gaps(tree: KDTree, points: Floats, most: float, nth: int) -> Floats:
    """To each point's nth nearest in the tree, or infinity if that is beyond ``most``."""
    return np.ravel(tree.query(points, [nth], p=np.inf, distance_upper_bound=most)[0])
