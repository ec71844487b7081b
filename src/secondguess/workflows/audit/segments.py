"""A classifier's blind spots, and the other places where its mistakes gather."""

from dataclasses import replace

import numpy as np
from scipy import stats

from secondguess.core.splitting.folds import effective_rows
from secondguess.ensembles.correction.changes import mistake_costs
from secondguess.ensembles.correction.evidence import paired_gain
from secondguess.evaluation.segments.errors import (
    MUCH_WORSE,
    Mistakes,
    contrast_p_value,
    excess_log_odds,
    excess_p_value,
)
from secondguess.runtime.arrays import Codes, Floats, Mask
from secondguess.table.table import Table
from secondguess.workflows.audit.audited import (
    AuditedRows,
    recalibrated,
)
from secondguess.workflows.audit.confirming import (
    BLIND_SPOT,
    WIDENING_LEVEL,
    Finder,
    Segment,
    Segments,
    find_miscalibration,
    union,
)

# Nearly every audit has hard segments, so a second look at them must be strict.
_SECOND_LOOK_LEVEL = 0.01
# Other predictions mend a segment if they save this much of the cost there.
_WORTHWHILE = 0.25


def find_segments(audited: AuditedRows, table: Table, held_out: Mask, opinion: Floats) -> Segments:
    """Blind spots, and then the other places where mistakes gather.

    ``opinion`` is another model's probabilities, learned without the held-out rows.
    """
    finder = _BlindSpotFinder(audited, table, held_out)
    blind = finder.blind_spots() if audited.has_probabilities else []
    rest = ~union(blind, len(table))
    others, miscalibration = finder.frequent_mistakes(rest), find_miscalibration(audited, rest)

    def looked_at_again(segment: Segment) -> Segment:
        own_part = replace(segment, inside=segment.inside & rest)
        p_values = [finder.unexpected(own_part)] if audited.has_probabilities else []
        # Where the probabilities are off everywhere, other predictions would help everywhere.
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


class _BlindSpotFinder(Finder):
    def __init__(self, audited: AuditedRows, table: Table, held_out: Mask) -> None:
        super().__init__(audited, table, held_out)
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
        """A fault raises the usual chances, so those are learned anew."""
        own = self._audited.mistakes[mistake].take(~self._held_out)
        usual = recalibrated(own, self._audited.predictions.take(~self._held_out), outside)
        fair = own.with_chances(np.maximum(own.expected, usual))
        groups = self._audited.groups_of(~self._held_out)
        return overconfident(fair, beside, groups) <= WIDENING_LEVEL

    def unexpected(self, segment: Segment) -> float:
        """The p-value of both of those claims."""
        held_out, name = self._held_out, segment.mistake
        inside, groups = segment.inside[held_out], self._audited.groups_of(held_out)
        return max(
            overconfident(self._audited.mistakes[name].take(held_out), inside, groups),
            contrast_p_value(self._usual[name].take(held_out), inside, groups),
        )


def _fixable(audited: AuditedRows, inside: Mask, held_out: Mask, opinion: Floats) -> float:
    """The p-value that other predictions would save a good part of the cost on the held-out rows:
    the second opinion's, or for each prediction the class that cost least on the searched rows.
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
    for predicted in (swaps[said.predicted], (opinion[tested] @ costs).argmin(axis=1)):
        gain = paired_gain(before - costs[said.truth, predicted], audited.examples.take(tested))
        if gain.mean > _WORTHWHILE * np.average(np.abs(before), weights=said.weights):
            # The spread if there were no gain, so that a few rows which gain alike prove little.
            error = np.hypot(gain.standard_error, gain.mean / np.sqrt(effective_rows(said.weights)))
            p_values.append(2 * stats.norm.sf(gain.mean / error))
    return min(p_values)


def _harm(audited: AuditedRows, segment: Segment) -> float:
    """The cost beyond what is expected; or with no costs or expectation, the evidence."""
    own, costs = audited.mistakes[segment.mistake], audited.row_costs
    if segment.kind == BLIND_SPOT and audited.has_probabilities:
        _, made, expected = own.tally(segment.inside)
        return float((made - expected) * audited.mean(costs, (own.observed > 0) & segment.inside))
    if audited.objective.has_costs:
        return audited.cost_beyond_usual(segment.inside)
    even = Mistakes.evenly_spread(own.name, own.observed, own.weights)
    return float(even.surprise(*even.tally(segment.inside)))
