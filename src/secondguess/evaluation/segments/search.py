"""The search for segments: a few conditions, joined by "and", that hold too much of the error.

A beam search adds one condition at a time. Its best segments are then polished, by choosing each
condition afresh with the others held. Once a segment is taken, more errors are expected of its
rows, so that the next search goes elsewhere.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from secondguess.evaluation.segments.bins import CategoryBins, Choice, NumberBins, bin_columns
from secondguess.evaluation.segments.errors import RowErrors
from secondguess.learners.trees.rules import Condition, Conditions, meeting
from secondguess.runtime.arrays import Floats, Mask
from secondguess.table.table import Table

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
