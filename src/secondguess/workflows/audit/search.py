"""The search for segments: a few conditions, joined by "and", that hold too many errors.

A beam search adds one condition at a time. Its best segments are then polished, by choosing each
condition afresh with the others held. Once a segment is taken, more errors are expected of its
rows, so that the next search goes elsewhere.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from secondguess.learners.trees.rules import Condition
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.table.table import Table
from secondguess.workflows.audit.conditions import Among, Choice, Numbers, Words

MAX_CONDITIONS = 3
MIN_ROWS = 10
MIN_SHARE = 0.002
# A segment may share this much of its rows with earlier ones, or more if it is much worse there.
MAX_OVERLAP = 0.1
MUCH_WORSE_ODDS = 1.3
_BEAM_WIDTH = 8
# After the first condition, only the columns that did best alone are tried.
_PROMISING_COLUMNS = 30
# Each unit of cost must also raise the evidence by this share, or large tables get long rules.
_BREVITY = 0.01


@dataclass(frozen=True)
class Candidate:
    """A segment, and the error rate that is to be expected of its rows from now on."""

    conditions: tuple[Condition | Among, ...]
    tolerated_rate: float


@dataclass(frozen=True)
class _Draft:
    choices: tuple[Choice, ...] = ()
    worth: float = 0.0

    @property
    def positions(self) -> list[int]:
        return [choice.condition.position for choice in self.choices]

    @property
    def conditions(self) -> tuple[Condition | Among, ...]:
        return tuple(choice.condition for choice in self.choices)


def meeting(conditions: tuple[Condition | Among, ...], table: Table) -> Mask:
    """The rows that meet every condition."""
    mask = np.ones(len(table), dtype=bool)
    for condition in conditions:
        mask &= condition.mask(table)
    return mask


def surprise(rows: Floats, errors: Floats, expected: Floats) -> Floats:
    """The binomial log-likelihood ratio of the errors against those expected; 0 if no more."""
    ratio = rel_entr(errors, expected) + rel_entr(rows - errors, rows - expected)
    return np.where(errors > expected, ratio, 0.0)


def search_segments(table: Table, wrong: Mask) -> Iterator[Candidate]:
    """Segments, from the most surprising, for as long as any is worth its description."""
    columns = [
        (Words if column.is_nominal else Numbers)(table, position)
        for position, column in enumerate(table.schema)
    ]
    expected = np.full(len(table), wrong.mean())
    while draft := _Search(table, columns, wrong, expected).best():
        inside = meeting(draft.conditions, table)
        errors = MUCH_WORSE_ODDS * wrong[inside].sum()
        tolerated = errors / (errors + (~wrong[inside]).sum())
        expected = np.maximum(expected, inside * tolerated)
        yield Candidate(draft.conditions, float(tolerated))


class _Search:
    """One search, against the error rate that is ``expected`` of each row."""

    def __init__(
        self, table: Table, columns: list[Words | Numbers], wrong: Mask, expected: Floats
    ) -> None:
        self._table, self._columns, self._wrong, self._expected = table, columns, wrong, expected
        self._is_taken = expected > wrong.mean()
        self._min_rows = max(MIN_ROWS, MIN_SHARE * len(table))
        # Rows are of few kinds, so one count by bin and kind gives all three tallies.
        rates, level = np.unique(expected, return_inverse=True)
        self._kinds = 2 * level + wrong
        self._kind_tallies = np.array([(1, error, rate) for rate in rates for error in (0, 1)])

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
        rows = np.flatnonzero(meeting(draft.conditions, self._table))
        kinds, n_kinds = self._kinds[rows], len(self._kind_tallies)

        def worth(tallies: Floats, costs: Floats) -> Floats:
            narrows = (tallies[:, 0] >= self._min_rows) & (tallies[:, 0] < len(rows))
            return np.where(narrows, self._worth(tallies, spent + costs), -np.inf)

        spent = self._cost(draft) + np.log(len(self._columns))
        drafts = []
        for position in (position for position in positions if position not in draft.positions):
            column = self._columns[position]
            counts = np.bincount(column.bins[rows] * n_kinds + kinds, None, column.n_bins * n_kinds)
            choice = column.best(counts.reshape(-1, n_kinds) @ self._kind_tallies, worth)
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
        inside = meeting(draft.conditions, self._table)
        for turn in range(len(draft.choices)):
            others = _Draft(draft.choices[:turn] + draft.choices[turn + 1 :])
            kept_out = meeting(others.conditions, self._table) & ~inside
            if others.choices and self._is_taken[kept_out].all() and self._is_new(others):
                return self._plainer(others)
        return draft

    def _scored(self, choices: tuple[Choice, ...]) -> _Draft:
        draft = _Draft(choices)
        tally = self._tally(np.flatnonzero(meeting(draft.conditions, self._table)))
        return _Draft(choices, self._worth(tally[None], np.array([self._cost(draft)]))[0])

    def _tally(self, rows: Indices) -> Floats:
        return np.bincount(self._kinds[rows], None, len(self._kind_tallies)) @ self._kind_tallies

    def _cost(self, draft: _Draft) -> float:
        return sum(choice.cost + np.log(len(self._columns)) for choice in draft.choices)

    @staticmethod
    def _worth(tallies: Floats, costs: Floats) -> Floats:
        return surprise(*tallies.T) / (1 + _BREVITY * costs) - costs

    def _is_new(self, draft: _Draft) -> bool:
        inside = meeting(draft.conditions, self._table)
        shared = inside & self._is_taken
        rows, errors, expected = self._tally(np.flatnonzero(shared))
        return bool(rows <= MAX_OVERLAP * inside.sum() or errors > expected)


def _leading(drafts: list[_Draft], count: int) -> list[_Draft]:
    """The best drafts, and only the best on each set of columns, which keeps the beam varied."""
    best: dict[frozenset[int], _Draft] = {}
    for draft in sorted(drafts, key=lambda draft: -draft.worth):
        if draft.worth > -np.inf:
            best.setdefault(frozenset(draft.positions), draft)
    return list(best.values())[:count]
