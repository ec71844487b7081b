"""The search for segments: a few conditions, joined by "and", that hold too much of the error.

A beam search adds one condition at a time. Its best segments are then polished, by choosing each
condition afresh with the others held. Once a segment is taken, more errors are expected of its
rows, so that the next search goes elsewhere.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from secondguess.evaluation.segments.errors import RowErrors
from secondguess.learners.trees.rules import Among, Condition, Conditions, meeting
from secondguess.runtime.arrays import Floats, Indices, Mask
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


MAX_CONDITIONS = 3
MIN_ROWS = 10
MIN_SHARE = 0.002
# A segment may share this much of its rows with earlier ones, or more if it is much worse there.
MAX_OVERLAP = 0.1
_BEAM_WIDTH = 8
# After the first condition, only the columns that did best alone are tried.
_PROMISING_COLUMNS = 30
# Each unit of cost must also raise the evidence by this share, or large tables get long rules.
_BREVITY = 0.01
_NEARLY_BEST = 0.75

# From a kind of error, some rows beside a segment, and the rows that are outside both: whether
# the rows beside it have the same fault.
SharesFault: TypeAlias = Callable[[str, Mask, Mask], bool]


@dataclass(frozen=True)
class Candidate:
    """A segment, and the name of the kind of error that it has too many of."""

    conditions: Conditions
    error: str


@dataclass(frozen=True)
class _Draft:
    choices: tuple[Choice, ...] = ()
    worth: float = 0.0

    @property
    def positions(self) -> list[int]:
        return [choice.condition.position for choice in self.choices]

    @property
    def conditions(self) -> Conditions:
        return tuple(choice.condition for choice in self.choices)


def search_segments(
    table: Table, kinds: Sequence[RowErrors], shares_fault: SharesFault | None = None
) -> Iterator[Candidate]:
    """Segments, from the most surprising, for as long as any is worth its description.

    Of ``kinds`` that are nearly as surprising, the first is taken: put the broadest last.
    With ``shares_fault``, a segment is widened from the worst part of a fault to the whole of it.
    """
    columns, taken = bin_columns(table), np.zeros(len(table), dtype=bool)
    so_far = {kind: kind for kind in (x.for_search() for x in kinds) if kind.observed.any()}
    while True:
        found = {x: _Search(table, columns, so_far[x], taken).best() for x in so_far}
        drafts = {kind: draft for kind, draft in found.items() if draft}
        if not drafts:
            return
        enough = _NEARLY_BEST * max(draft.worth for draft in drafts.values())
        best = next(kind for kind in drafts if drafts[kind].worth >= enough)
        conditions = drafts[best].conditions
        if shares_fault is not None:
            conditions = _widened(Candidate(conditions, best.name), table, taken, shares_fault)
        inside = meeting(conditions, table)
        # A kind with no segment now will have none once still more is expected.
        so_far = {kind: so_far[kind].tolerating({kind, best}, inside) for kind in drafts}
        taken = taken | inside
        yield Candidate(conditions, best.name)


def _widened(found: Candidate, table: Table, taken: Mask, shares_fault: SharesFault) -> Conditions:
    inside = meeting(found.conditions, table)
    for conditions in _loosened(found.conditions):
        wider = meeting(conditions, table)
        if shares_fault(found.error, wider & ~inside & ~taken, ~wider & ~taken):
            return _widened(Candidate(conditions, found.error), table, taken, shares_fault)
    return found.conditions


def _loosened(conditions: Conditions) -> Iterator[Conditions]:
    """Each way to leave out one condition of several, or one end of a range."""
    for turn, condition in reversed(list(enumerate(conditions))):
        before, after = conditions[:turn], conditions[turn + 1 :]
        if before or after:
            yield before + after
        if isinstance(condition, Condition) and np.isfinite(condition.at_most - condition.above):
            yield (*before, replace(condition, above=-np.inf), *after)
            yield (*before, replace(condition, at_most=np.inf), *after)


class _Search:
    """One search for one kind of error. ``taken`` marks the rows of earlier segments."""

    def __init__(
        self,
        table: Table,
        columns: list[CategoryBins | NumberBins],
        errors: RowErrors,
        taken: Mask,
    ) -> None:
        self._table, self._columns, self._errors = table, columns, errors
        self._taken = taken
        self._min_rows = max(MIN_ROWS, MIN_SHARE * errors.weights.sum())

    def best(self) -> _Draft | None:
        drafts = self._extend(_Draft(), list(range(len(self._columns))))
        promising = [draft.positions[0] for draft in _leading(drafts, _PROMISING_COLUMNS)]
        finalists = beam = _leading(drafts, _BEAM_WIDTH)
        for _ in range(MAX_CONDITIONS - 1):
            longer = [extended for draft in beam for extended in self._extend(draft, promising)]
            beam = _leading(longer, _BEAM_WIDTH)
            finalists = finalists + beam
        polished = _leading(list(map(self._polish, finalists)), len(finalists))
        found = (draft for draft in polished if draft.worth > 0 and self._is_new(draft))
        return next(map(self._plainer, found), None)

    def _extend(self, draft: _Draft, positions: list[int]) -> list[_Draft]:
        """The draft with the best condition on each of these columns that it does not yet use."""
        rows = np.flatnonzero(self._inside(draft))
        erring, weights = rows[self._errors.observed[rows] != 0], self._errors.weights[rows]
        observed = self._errors.observed[erring] * self._errors.weights[erring]
        expected, nearly_all = self._errors.expected[rows] * weights, weights.sum() * (1 - 1e-9)

        def worth(tallies: Floats, costs: Floats) -> Floats:
            narrows = (tallies[:, 0] >= self._min_rows) & (tallies[:, 0] < nearly_all)
            return np.where(narrows, self._worth(tallies, spent + costs), -np.inf)

        spent = self._cost(draft) + np.log(len(self._columns))
        drafts = []
        for position in (position for position in positions if position not in draft.positions):
            column = self._columns[position]
            bins, tallies = column.bins[rows], np.empty((column.n_bins, 3))
            tallies[:, 0] = np.bincount(bins, weights, column.n_bins)
            tallies[:, 1] = np.bincount(column.bins[erring], observed, column.n_bins)
            tallies[:, 2] = np.bincount(bins, expected, column.n_bins)
            choice = column.best(tallies, worth)
            drafts.append(_Draft((*draft.choices, choice), choice.worth))
        return drafts

    def _polish(self, draft: _Draft) -> _Draft:
        """Drop a condition, or choose it again given the others, until nothing is gained."""
        while True:
            rivals = []
            for turn, position in enumerate(draft.positions):
                others = self._scored(draft.choices[:turn] + draft.choices[turn + 1 :])
                (again,) = self._extend(others, [position])
                in_place = (*others.choices[:turn], again.choices[-1], *others.choices[turn:])
                rivals += [_Draft(in_place, again.worth), *([others] if others.choices else [])]
            best = max(rivals, key=lambda rival: rival.worth)
            if best.worth < draft.worth + 1e-6:
                return draft
            draft = best

    def _plainer(self, draft: _Draft) -> _Draft:
        """Without a condition that does no more than steer round an earlier segment."""
        inside = self._inside(draft)
        for turn in reversed(range(len(draft.choices))):
            others = _Draft(draft.choices[:turn] + draft.choices[turn + 1 :], draft.worth)
            kept_out = self._inside(others) & ~inside & ~self._taken
            if others.choices and not kept_out.any() and self._is_new(others):
                return self._plainer(others)
        return draft

    def _inside(self, draft: _Draft) -> Mask:
        return meeting(draft.conditions, self._table) & self._errors.possible

    def _scored(self, choices: tuple[Choice, ...]) -> _Draft:
        draft = _Draft(choices)
        tally = self._errors.tally(self._inside(draft))
        return _Draft(choices, self._worth(tally[None], np.array([self._cost(draft)]))[0])

    def _cost(self, draft: _Draft) -> float:
        return sum(choice.cost + np.log(len(self._columns)) for choice in draft.choices)

    def _worth(self, tallies: Floats, costs: Floats) -> Floats:
        return self._errors.surprise(*tallies.T) / (1 + _BREVITY * costs) - costs

    def _is_new(self, draft: _Draft) -> bool:
        inside = self._inside(draft)
        rows, observed, expected = self._errors.tally(inside & self._taken)
        return bool(rows <= MAX_OVERLAP * self._errors.tally(inside)[0] or observed > expected)


def _leading(drafts: list[_Draft], count: int) -> list[_Draft]:
    """The best drafts, and only the best on each set of columns, which keeps the beam varied."""
    best: dict[frozenset[int], _Draft] = {}
    for draft in sorted(drafts, key=lambda draft: -draft.worth):
        if draft.worth > -np.inf:
            best.setdefault(frozenset(draft.positions), draft)
    return list(best.values())[:count]
