"""Confirming segments, and a model's calibration, on held-out rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy import stats

from secondguess.core.splitting.folds import Folds, design_effect, inner_folds
from secondguess.evaluation.segments.errors import Mistakes, RowErrors, contrast_p_value
from secondguess.evaluation.segments.search import search_segments
from secondguess.evaluation.significance import SIGNIFICANCE_LEVEL, holm
from secondguess.learners.trees.rules import Conditions, meeting
from secondguess.runtime.arrays import Mask
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.workflows.audit.audited import AuditedRows

_LEVEL = 0.01
# Mistakes must be this many times more, or fewer, than expected.
_MARKED = 1.25
# The chance of a mistake below which a prediction counts as sure.
SURE = 0.1


@dataclass(frozen=True)
class Miscalibration:
    """The clearest case of it: on all the predictions, or on the sure ones only."""

    mistake: str
    expected: float
    made: int
    only_sure: bool


def find_miscalibration(audited: AuditedRows, among: Mask) -> Miscalibration | None:
    if not audited.has_probabilities:
        return None
    n_looks = 2 * len(audited.mistakes)
    clear = stats.chi2.isf(_LEVEL / n_looks, 1) / 2
    for only_sure in (False, True):
        evidence = {}
        for name, own in audited.mistakes.items():
            here = among & (own.expected < SURE) if only_sure else among
            rows, made, expected = own.effective(here)
            if max(made, expected) > _MARKED * min(made, expected):
                either = max(
                    own.surprise(rows, made, expected),
                    own.surprise(rows, rows - made, rows - expected),
                )
                effect = design_effect(own.excess * here, audited.examples.groups)
                _, made, expected = own.tally(here)
                evidence[Miscalibration(name, expected, round(made), only_sure)] = either / effect
        if max(evidence.values(), default=0) > clear:
            return max(evidence, key=evidence.__getitem__)
    return None


BLIND_SPOT, HARD, ERROR_PRONE = "blind spot", "hard", "error-prone"
MAX_TRIED = 12
WIDENING_LEVEL = 0.005


@dataclass(frozen=True, eq=False)
class Segment:
    """It has too many of one kind of ``mistake``. ``p_value`` allows for all that were tried."""

    conditions: Conditions
    inside: Mask
    kind: str
    mistake: str
    p_value: float = np.nan

    @property
    def text(self) -> str:
        return " and ".join(map(str, self.conditions))


@dataclass(frozen=True, eq=False)
class Segments:
    """``held_out`` marks the rows that had no part in the search."""

    confirmed: list[Segment]
    n_tried: int
    held_out: Mask
    miscalibration: Miscalibration | None = None

    @property
    def blind_rows(self) -> Mask:
        blind = [segment for segment in self.confirmed if segment.kind == BLIND_SPOT]
        return union(blind, len(self.held_out))


def thirds(audited: AuditedRows, seed: int) -> Folds:
    """One confirms what the other two show, since finding takes more evidence than confirming."""
    verdict = Column("verdict", "nominal", ("right", "wrong"))
    examples = audited.examples.with_target(verdict, audited.wrong.astype(np.int32))
    # Folds in time have one more span, which is never tested.
    return inner_folds(examples, 3 if examples.times is None else 2, seed)


class Finder(ABC):
    def __init__(self, audited: AuditedRows, table: Table, held_out: Mask) -> None:
        self._audited, self._table, self._held_out, self.n_tried = audited, table, held_out, 0

    @abstractmethod
    def _shares_fault(self, mistake: str, beside: Mask, outside: Mask) -> bool:
        """Among the searched rows: whether those ``beside`` a blind spot have its fault."""

    def frequent_mistakes(self, among: Mask) -> list[Segment]:
        """More mistakes than the other rows have, whether the model expects them or not."""
        audited, tested = self._audited, among & self._held_out
        if not tested.any() or not (among & ~tested).any():
            return []
        kinds = {}
        names = list(audited.mistakes)  # The broadest is the last.
        for name in names if audited.objective.has_costs else names[-1:]:
            made, chances = audited.mistakes[name].observed, np.zeros(len(among))
            for part in (tested, among & ~tested):
                chances[part] = audited.mean(made, part)
            kinds[name] = Mistakes.evenly_spread(name, made, audited.weights).with_chances(chances)

        def p_value(segment: Segment) -> float:
            even = kinds[segment.mistake].take(tested)
            return contrast_p_value(even, segment.inside[tested], audited.groups_of(tested))

        kind = HARD if audited.has_probabilities or audited.examples.is_numeric else ERROR_PRONE
        return self._confirmed(list(kinds.values()), among, kind, p_value)

    def _confirmed(
        self, kinds: Sequence[RowErrors], among: Mask, kind: str, test: Callable[[Segment], float]
    ) -> list[Segment]:
        searched, tested = among & ~self._held_out, among & self._held_out
        candidates = search_segments(
            self._table.take(searched),
            [x.take(searched) for x in kinds],
            self._shares_fault if kind == BLIND_SPOT else None,
        )
        tried = [
            Segment(x.conditions, meeting(x.conditions, self._table), kind, x.error)
            for x in islice(candidates, MAX_TRIED)
        ]
        self.n_tried += len(tried)
        first = {mistakes.name: mistakes.take(tested) for mistakes in kinds}
        confirmed, so_far = [], first
        for segment, p_value in zip(tried, holm(list(map(test, tried))), strict=True):
            inside = segment.inside[tested]
            _, made, expected = so_far[segment.mistake].tally(inside)
            # The mistakes that it shares with earlier segments must not be all that it has.
            if p_value <= SIGNIFICANCE_LEVEL and made > expected:
                confirmed.append(replace(segment, p_value=float(p_value)))
                own = first[segment.mistake]
                so_far = {x: so_far[x].tolerating({first[x], own}, inside) for x in first}
        return confirmed


def union(segments: list[Segment], n_rows: int) -> Mask:
    return np.logical_or.reduce([np.zeros(n_rows, dtype=bool), *(x.inside for x in segments)])
