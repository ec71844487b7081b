"""The best condition on one column: the range, or the few categories, where errors gather."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from secondguess.evaluation.segments.cuts import round_cuts
from secondguess.learners.trees.conjunctions import Among
from secondguess.learners.trees.rules import Condition
from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.table import Table

MAX_NAMED_VALUES = 4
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

    def best(self, tallies: Floats, worth: Worth) -> Choice:
        """Name the values with the most errors, or leave out those with the fewest."""
        present = np.flatnonzero(tallies[:, 0])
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
        if negated and self.n_bins == 2 and not last:  # Of two values, "= yes" is the plainer.
            named, negated = 1 - named, False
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
