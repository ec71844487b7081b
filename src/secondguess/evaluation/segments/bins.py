"""A column's bins, with round cuts, and the best condition on them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from secondguess.learners.trees.rules import Among, Condition
from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.table import Table

# A column is cut into about this many parts, then more finely.
FINENESS = (4, 16, 64, 256)


def round_cuts(cells: Floats, is_date: bool) -> tuple[Floats, Floats]:
    """Ascending thresholds that each part the cells differently, and the fineness of each."""
    ordered = np.sort(cells[~np.isnan(cells)])
    distinct = np.unique(ordered)
    if len(distinct) < 2:
        return np.empty(0), np.empty(0)
    windows = [
        (*_windows(values, parts), np.full(parts, min(parts, len(distinct) - 1)))
        for parts in FINENESS
        # By distinct values too, or a column that is mostly zeros would have hardly any cuts.
        for values in (ordered[ordered < distinct[-1]], distinct[:-1])
    ]
    low, high, fineness = map(np.concatenate, zip(*windows, strict=True))
    cuts = roundest(low, distinct[np.searchsorted(distinct, high, "right")], is_date)
    _, coarsest = np.unique(np.searchsorted(distinct, cuts, "right"), return_index=True)
    return cuts[coarsest], fineness[coarsest].astype(np.float64)


def roundest(low: Floats, below: Floats, is_date: bool = False) -> Floats:
    """The roundest number, or date, in each range from ``low`` to just under ``below``."""
    found = np.full(len(low), np.nan)
    for rounded in _dates_from(low) if is_date else _numbers_from(low, below):
        fits = np.isnan(found) & (low <= rounded) & (rounded < below)
        found[fits] = rounded[fits]
        if not np.isnan(found).any():
            break
    return np.where(np.isnan(found), low, found)


def _windows(values: Floats, parts: int) -> tuple[Floats, Floats]:
    """The first and last of each equal part of some ascending values."""
    ends = values[np.linspace(0, len(values) - 1, parts + 1).round().astype(np.intp)]
    return ends[:-1], ends[1:]


def _numbers_from(low: Floats, below: Floats) -> Iterator[Floats]:
    """``low`` rounded up, ever more finely: to ..., 100, 50, 10, 5, 1, 0.5, ..."""
    largest = np.floor(np.log10(np.maximum(np.abs(low), np.abs(below)))).clip(-280, 280) + 1
    for digits in range(16):
        power = largest - digits
        # Dividing by 1000 gives the nearest float to a decimal; multiplying by 0.001 does not.
        up, down = 10.0 ** np.maximum(power, 0), 10.0 ** np.maximum(-power, 0)
        units = np.round(low * down / up, 9)
        for step in (5, 1):
            yield np.ceil(units / step) * step * up / down + 0.0  # The sum turns -0 into 0.


def _dates_from(low: Floats) -> Iterator[Floats]:
    """``low`` rounded up to a year, a month, a day and so on."""
    just_before = (np.ceil(low) - 1).astype(np.int64).astype("datetime64[s]")
    for unit in "YMDhms":
        start = just_before.astype(f"datetime64[{unit}]") + np.timedelta64(1, unit)  # type: ignore[call-overload]
        yield start.astype("datetime64[s]").astype(np.float64)


MAX_NAMED_VALUES = 4
_FEWEST_NAMED = 10
# Both ends of a range are first tried together, among cuts of up to this fineness.
_COARSE = 16

# From tallies of shape (conditions, 3) and the conditions' costs, how good each one is.
# A tally is a count of rows, their total error, and the total to be expected of them.
Worth: TypeAlias = Callable[[Floats, Floats], Floats]


class Choice(NamedTuple):
    """``cost`` is the log of how many conditions are as simple as this one."""

    condition: Condition | Among
    cost: float
    worth: float


class CategoryBins:
    """A categorical column, with a bin for each value and a last one for missing values."""

    def __init__(self, table: Table, position: int) -> None:
        self.position, self.column = position, table.schema[position]
        self._cells, self.bins = np.unique(table.cells[:, position], return_inverse=True)
        self.n_bins = len(self._cells)
        # Segments are saved, and a rare value may be somebody's name.
        self._can_be_named = (np.bincount(self.bins) >= _FEWEST_NAMED) | np.isnan(self._cells)

    def best(self, tallies: Floats, worth: Worth) -> Choice:
        """Name the values with the most errors, or leave out those with the fewest."""
        present = np.flatnonzero(tallies[:, 0] * self._can_be_named)
        if not len(present):
            return Choice(Among(self.position, self.column, (np.nan,)), 0.0, -np.inf)
        here, total = tallies[present], tallies.sum(axis=0)
        excess = here[:, 1] - here[:, 2] * total[1] / total[2]
        ranked = present[np.argsort(-excess / np.sqrt(here[:, 2]), kind="stable")]
        worst, safest = ranked[:MAX_NAMED_VALUES], ranked[::-1][:MAX_NAMED_VALUES]
        costs = np.arange(1, len(worst) + 1) * np.log(self.n_bins)
        worths = worth(
            np.vstack([tallies[worst].cumsum(axis=0), total - tallies[safest].cumsum(axis=0)]),
            np.tile(costs, 2),
        )
        negated, last = divmod(int(worths.argmax()), len(worst))
        named = np.sort((safest if negated else worst)[: last + 1])
        if negated and self.n_bins == 2 and not last and self._can_be_named.all():
            named, negated = 1 - named, False  # Of two values, "= yes" is the plainer.
        cells = tuple(self._cells[named].tolist())
        condition = Among(self.position, self.column, cells, bool(negated))
        return Choice(condition, costs[last], worths.max())


class NumberBins:
    """Numbers or dates, with a bin between each two cuts and a last one for missing values."""

    def __init__(self, table: Table, position: int) -> None:
        self.position, self.column = position, table.schema[position]
        cells = table.cells[:, position]
        cuts, fineness = round_cuts(cells, self.column.kind == "date")
        self.bins = np.where(np.isnan(cells), len(cuts) + 1, np.searchsorted(cuts, cells))
        self.n_bins = len(cuts) + 2
        self._edges = np.concatenate([[-np.inf], cuts, [np.inf]])
        # Close cuts part nearly the same rows, so they count for far less than separate tries.
        tries = 2 * np.minimum(fineness, _COARSE * (fineness / _COARSE) ** 0.2)
        self._costs = np.pad(np.log(tries), 1)
        coarse = np.flatnonzero(np.pad(fineness, 1) <= _COARSE)
        self._coarse_ranges = [coarse[ends] for ends in np.triu_indices(len(coarse), 1)]
        # The whole column's values, so that a range which holds just one can be said as "x = 3".
        self._distinct = np.unique(cells[~np.isnan(cells)])

    def best(self, tallies: Floats, worth: Worth) -> Choice:
        """Find the best coarse range, move each end to the best cut, and compare with missing."""
        below = np.vstack([np.zeros(3), tallies[:-1].cumsum(axis=0)])

        def best_range(lows: Indices, highs: Indices) -> tuple[int, int, float]:
            worths = worth(below[highs] - below[lows], self._costs[lows] + self._costs[highs])
            best = worths.argmax()
            return lows[best], highs[best], worths[best]

        _, high, _ = best_range(*self._coarse_ranges)
        low, _, _ = best_range(np.arange(high), np.full(high, high))
        highs = np.arange(low + 1, len(below))
        low, high, of_range = best_range(np.full(len(highs), low), highs)

        of_missing = worth(tallies[-1:], np.zeros(1))[0]
        if of_missing > of_range:
            return Choice(Among(self.position, self.column, (np.nan,)), 0.0, of_missing)
        condition = self._condition(self._edges[low], self._edges[high])
        return Choice(condition, self._costs[low] + self._costs[high], of_range)

    def _condition(self, above: float, at_most: float) -> Condition | Among:
        first, stop = np.searchsorted(self._distinct, [above, at_most], "right")
        if stop - first == len(self._distinct):
            return Among(self.position, self.column, (np.nan,), negated=True)
        if stop - first == 1:
            return Among(self.position, self.column, (float(self._distinct[first]),))
        return Condition(self.position, self.column, above=float(above), at_most=float(at_most))


def bin_columns(table: Table) -> list[CategoryBins | NumberBins]:
    return [
        (CategoryBins if column.is_nominal else NumberBins)(table, position)
        for position, column in enumerate(table.schema)
    ]
