"""A model's segments: a classifier's blind spots, and where a regressor is too high or too low."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from secondguess.core.scoring.objective import loss_of
from secondguess.core.splitting.folds import design_effect
from secondguess.ensembles.correction.changes import mistake_costs
from secondguess.ensembles.correction.evidence import paired_gain
from secondguess.evaluation.segments.errors import (
    MUCH_WORSE,
    Deviations,
    Mean,
    Mistakes,
    contrast_p_value,
    excess_log_odds,
    excess_p_value,
)
from secondguess.runtime.arrays import Codes, Floats, Mask
from secondguess.table.table import Table
from secondguess.workflows.audit.audited import (
    FAR_OFF,
    TOO_HIGH,
    TOO_LOW,
    AuditedNumbers,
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


BIAS, COVERED, MAE = "bias", "covered", "mae"
# In standard deviations. A smaller bias is under 4% of the squared error, however sure it is.
_MARKED = 0.2
_MAX_BINS, _BIN_ROWS = 10, 150
# No level of the predictions counts as having under this share of the overall spread.
_LEAST_SPREAD = 0.05


class Measure(NamedTuple):
    """A figure for each row, whose mean shows a kind of mistake, and the mean that is ideal."""

    name: str
    values: Floats
    ideal: float = 0.0


def measure_of(audited: AuditedNumbers, mistake: str) -> Measure:
    """A median or a quantile is judged by the share of the targets that it covers."""
    level = loss_of(audited.objective).quantile
    if mistake == FAR_OFF:
        return Measure(MAE, np.abs(audited.errors))
    if level is None:
        return Measure(BIAS, audited.errors)
    return Measure(COVERED, (audited.errors >= 0).astype(np.float64), level)


def find_number_segments(audited: AuditedNumbers, table: Table, held_out: Mask) -> Segments:
    finder = _BiasFinder(audited, table, held_out)
    biased = sorted(finder.biased(), key=lambda x: -_saved_by_shifting(audited, x.inside))
    costs, rest = audited.row_costs, ~union(biased, len(table))
    # One that is mostly a blind spot would show that bias again, under another name.
    hard = [x for x in finder.frequent_mistakes(rest) if rest[x.inside].mean() > 0.5]
    hard.sort(key=lambda x: -(costs[x.inside] - costs.mean()).sum())
    return Segments([*biased, *hard], finder.n_tried, held_out)


def overall_bias(audited: AuditedNumbers, among: Mask) -> str | None:
    """Whether these rows as a whole are clearly too high or too low."""
    for name, leans in _leans(audited).items() if among.any() else ():
        found = Mean.of(leans[among], audited.groups_of(among))
        if found.interval(0.99)[0] > 0 and found.mean > _MARKED * leans[among].std():
            return name
    return None


class _BiasFinder(Finder):
    """A bias must exceed both zero and that of the other rows, which is no segment's fault."""

    def __init__(self, audited: AuditedNumbers, table: Table, held_out: Mask) -> None:
        super().__init__(audited, table, held_out)
        self._leans, level = _leans(audited), loss_of(audited.objective).quantile
        if level is None:
            self._spreads = _spreads(audited, ~held_out)
        else:
            self._spreads = np.full(len(table), np.sqrt(level * (1 - level)))

    def biased(self) -> list[Segment]:
        held_out, kinds = self._held_out, []
        for name in self._leans:
            # Each part has its own usual bias, so that no held-out target reaches the search.
            parts = (self._excess(name, part) for part in (held_out, ~held_out))
            kinds.append(Deviations.beyond(name, np.where(held_out, *parts)))

        def p_value(found: Segment) -> float:
            return self._p_value(found.mistake, found.inside & held_out, ~found.inside & held_out)

        return self._confirmed(kinds, np.ones_like(held_out), BLIND_SPOT, p_value)

    def _shares_fault(self, mistake: str, beside: Mask, outside: Mask) -> bool:
        searched = np.flatnonzero(~self._held_out)
        beside, outside = (
            np.isin(np.arange(len(self._table)), searched[x]) for x in (beside, outside)
        )
        return self._p_value(mistake, beside, outside) <= WIDENING_LEVEL

    def _excess(self, name: str, others: Mask) -> Floats:
        """In standard deviations, beyond any bias of the ``others`` in the same direction."""
        leans, spreads = self._leans[name], self._spreads
        usual = np.average(leans[others], weights=(spreads.max() / spreads[others]) ** 2)
        return (leans - max(usual, 0)) / spreads

    def _p_value(self, name: str, inside: Mask, outside: Mask) -> float:
        if inside.sum() < 2 or not outside.any():
            return 1.0
        every = self._excess(name, outside)
        excess = every[inside]
        if excess.mean() < _MARKED:
            return 1.0
        # At least the usual variance: a few skewed errors often lack their long tail.
        variance = max(excess.var(ddof=1), 1) / len(excess)
        variance *= design_effect(excess, self._audited.groups_of(inside))
        variance += every[outside].var() / outside.sum()
        return float(stats.t.sf(excess.mean() / np.sqrt(variance), len(excess) - 1))


def _leans(audited: AuditedNumbers) -> dict[str, Floats]:
    """For each direction, a figure whose mean is at most 0 if the predictions suit the loss."""
    errors, level = audited.errors, loss_of(audited.objective).quantile
    if level is None:
        return {TOO_HIGH: errors, TOO_LOW: -errors}
    above, below = (x.astype(np.float64) for x in (errors > 0, errors < 0))
    return {TOO_HIGH: above - level, TOO_LOW: below - (1 - level)}


def _spreads(audited: AuditedNumbers, searched: Mask) -> Floats:
    """The standard deviation of the errors of like predictions, as larger ones often err more."""
    predicted, errors = audited.predicted[searched], audited.errors[searched]
    n_bins = int(np.clip(len(errors) // _BIN_ROWS, 1, _MAX_BINS))
    edges = np.quantile(predicted, np.linspace(0, 1, n_bins + 1)[1:-1])
    bin_of = np.searchsorted(edges, predicted)
    bins = [bin_of == number for number in np.unique(bin_of)]
    middles, spreads = [np.median(predicted[x]) for x in bins], [errors[x].std() for x in bins]
    least = _LEAST_SPREAD * np.sqrt(np.mean(errors**2)) or 1.0
    return np.maximum(np.interp(audited.predicted, middles, spreads), least)


def _saved_by_shifting(audited: AuditedNumbers, inside: Mask) -> float:
    loss, rows = loss_of(audited.objective), audited.predictions.take(inside)
    shifted = rows.predicted + loss.best_constant(-audited.errors[inside], rows.weights)
    return float((audited.row_costs[inside] - loss.of_rows(rows.truth, shifted)).sum())
