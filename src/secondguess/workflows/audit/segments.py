"""Segments that are found on some of the rows, confirmed on the others, and told apart."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy import stats

from secondguess.core.folds import Folds, inner_folds
from secondguess.ensembles.correction.changes import mistake_costs
from secondguess.ensembles.correction.evidence import paired_gain
from secondguess.evaluation.segments.conditions import Conditions, meeting
from secondguess.evaluation.segments.errors import MUCH_WORSE, Mistakes
from secondguess.evaluation.segments.search import search_segments
from secondguess.evaluation.segments.significance import (
    contrast_p_value,
    excess_log_odds,
    excess_p_value,
)
from secondguess.evaluation.significance import SIGNIFICANCE_LEVEL, holm
from secondguess.runtime.arrays import Codes, Floats, Mask
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.workflows.audit.audited import AuditedRows
from secondguess.workflows.audit.calibration import Miscalibration, find_miscalibration
from secondguess.workflows.audit.mistakes import ERRORS, recalibrated

BLIND_SPOT, HARD, ERROR_PRONE = "blind spot", "hard", "error-prone"
MAX_TRIED = 12
# Nearly every audit has hard segments, so a second look at them must be strict.
_SECOND_LOOK_LEVEL = 0.01
_WIDENING_LEVEL = 0.005
# Other answers mend a segment if they save this much of the cost there.
_WORTHWHILE = 0.25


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
    miscalibration: Miscalibration | None

    @property
    def blind_rows(self) -> Mask:
        blind = [segment for segment in self.confirmed if segment.kind == BLIND_SPOT]
        return _union(blind, len(self.held_out))


def thirds(audited: AuditedRows, seed: int) -> Folds:
    """One confirms what the other two show, since finding takes more evidence than confirming."""
    verdict = Column("verdict", "nominal", ("right", "wrong"))
    examples = audited.examples.with_target(verdict, audited.wrong.astype(np.int32))
    # Folds in time have one more span, which is never tested.
    return inner_folds(examples, 3 if examples.times is None else 2, seed)


def find_segments(audited: AuditedRows, table: Table, held_out: Mask, opinion: Floats) -> Segments:
    """Blind spots, and then the other places where mistakes gather.

    ``opinion`` is another model's probabilities, learned without the held-out rows.
    """
    finder = _Finder(audited, table, held_out)
    blind = finder.blind_spots() if audited.has_probabilities else []
    rest = ~_union(blind, len(table))
    others, miscalibration = finder.frequent_mistakes(rest), find_miscalibration(audited, rest)

    def looked_at_again(segment: Segment) -> Segment:
        own_part = replace(segment, inside=segment.inside & rest)
        p_values = [finder.unexpected(own_part)] if audited.has_probabilities else []
        # Where the probabilities are off everywhere, other answers would help everywhere.
        if miscalibration is None:
            p_values.append(_fixable(audited, own_part.inside, held_out, opinion))
        is_blind = min(p_values) * len(p_values) * len(others) <= _SECOND_LOOK_LEVEL
        return replace(segment, kind=BLIND_SPOT) if is_blind else segment

    found = [*blind, *map(looked_at_again, others)]
    ranked = sorted(found, key=lambda x: (x.kind != BLIND_SPOT, -_harm(audited, x)))
    return Segments(ranked, finder.n_tried, held_out, miscalibration)


def overconfident(own: Mistakes, inside: Mask, groups: Codes | None) -> float:
    """The p-value of more mistakes than are expected. A slight excess is none, however sure."""
    is_marked = excess_log_odds(*own.tally(inside)) >= np.log(MUCH_WORSE)
    return excess_p_value(own, inside, groups) if is_marked else 1.0


class _Finder:
    def __init__(self, audited: AuditedRows, table: Table, held_out: Mask) -> None:
        self._audited, self._table, self._held_out, self.n_tried = audited, table, held_out, 0
        # Each part is recalibrated alone, so that no held-out label reaches the search.
        self._usual: dict[str, Mistakes] = {}
        for name, own in audited.mistakes.items() if audited.has_probabilities else ():
            chances = np.empty(len(table))
            for part in (held_out, ~held_out):
                chances[part] = recalibrated(own, audited.predictions, part)[part]
            self._usual[name] = own.with_chances(chances)

    def blind_spots(self) -> list[Segment]:
        """More mistakes than the model expects, and than it makes on rows that it scores alike."""
        kinds = [
            own.with_chances(np.maximum(own.expected, self._usual[name].expected))
            for name, own in self._audited.mistakes.items()
        ]
        return self._confirmed(kinds, np.ones_like(self._held_out), BLIND_SPOT, self.unexpected)

    def _shares_fault(self, mistake: str, beside: Mask, outside: Mask) -> bool:
        """Among the searched rows. A fault raises the usual chances, so those are learned anew."""
        own = self._audited.mistakes[mistake].take(~self._held_out)
        usual = recalibrated(own, self._audited.predictions.take(~self._held_out), outside)
        fair = own.with_chances(np.maximum(own.expected, usual))
        groups = self._audited.groups_of(~self._held_out)
        return overconfident(fair, beside, groups) <= _WIDENING_LEVEL

    def unexpected(self, segment: Segment) -> float:
        """The p-value of both of those claims."""
        held_out, name = self._held_out, segment.mistake
        inside, groups = segment.inside[held_out], self._audited.groups_of(held_out)
        return max(
            overconfident(self._audited.mistakes[name].take(held_out), inside, groups),
            contrast_p_value(self._usual[name].take(held_out), inside, groups),
        )

    def frequent_mistakes(self, among: Mask) -> list[Segment]:
        """More mistakes than the other rows have, whether the model expects them or not."""
        audited, tested = self._audited, among & self._held_out
        if not tested.any() or not (among & ~tested).any():
            return []
        kinds = {}
        for name in audited.mistakes if audited.objective.has_costs else [ERRORS]:
            made, chances = audited.mistakes[name].observed, np.zeros(len(among))
            for part in (tested, among & ~tested):
                chances[part] = made[part].mean()
            kinds[name] = Mistakes.evenly_spread(name, made).with_chances(chances)

        def p_value(segment: Segment) -> float:
            even = kinds[segment.mistake].take(tested)
            return contrast_p_value(even, segment.inside[tested], audited.groups_of(tested))

        kind = HARD if audited.has_probabilities else ERROR_PRONE
        return self._confirmed(list(kinds.values()), among, kind, p_value)

    def _confirmed(
        self, kinds: list[Mistakes], among: Mask, kind: str, test: Callable[[Segment], float]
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


def _fixable(audited: AuditedRows, inside: Mask, held_out: Mask, opinion: Floats) -> float:
    """The p-value that other answers would save a good part of the cost on the held-out rows:
    the second opinion's, or for each answer the class that cost least on the searched rows.
    """
    tested = inside & held_out
    said = audited.predictions.take(tested)
    costs = mistake_costs(audited.objective, audited.examples.n_classes)
    searched = audited.predictions.take(inside & ~held_out).confusion
    swaps = (searched.T @ costs).argmin(axis=1)
    swaps = np.where(searched.any(axis=0), swaps, np.arange(len(swaps)))
    # A threshold that does not suit the costs is the same everywhere, and no blind spot.
    before = costs[said.truth, (said.probabilities @ costs).argmin(axis=1)]
    p_values = [1.0]
    for answers in (swaps[said.answers], (opinion[tested] @ costs).argmin(axis=1)):
        gain = paired_gain(before - costs[said.truth, answers], audited.examples.take(tested))
        if gain.mean > _WORTHWHILE * np.abs(before).mean():
            # The spread if there were no gain, so that a few rows which gain alike prove little.
            error = np.hypot(gain.standard_error, gain.mean / np.sqrt(tested.sum()))
            p_values.append(2 * stats.norm.sf(gain.mean / error))
    return min(p_values)


def _harm(audited: AuditedRows, segment: Segment) -> float:
    """The cost beyond what is expected; or with no costs or expectation, the evidence."""
    own, costs = audited.mistakes[segment.mistake], audited.row_costs
    if segment.kind == BLIND_SPOT and audited.has_probabilities:
        _, made, expected = own.tally(segment.inside)
        return float((made - expected) * costs[(own.observed > 0) & segment.inside].mean())
    if audited.objective.has_costs:
        return float((costs[segment.inside] - costs.mean()).sum())
    even = Mistakes.evenly_spread(own.name, own.observed)
    return float(even.surprise(*even.tally(segment.inside)))


def _union(segments: list[Segment], n_rows: int) -> Mask:
    return np.logical_or.reduce([np.zeros(n_rows, dtype=bool), *(x.inside for x in segments)])
