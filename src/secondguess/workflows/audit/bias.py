"""A regressor's segments: where it is too high or too low, and then where it is merely far off."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from secondguess.core.scoring.regression_objective import loss_of
from secondguess.core.splitting.design_effect import design_effect
from secondguess.evaluation.segments.errors import Deviations, Mean
from secondguess.runtime.arrays import Floats, Mask
from secondguess.table.table import Table
from secondguess.workflows.audit.audited import FAR_OFF, TOO_HIGH, TOO_LOW, AuditedNumbers
from secondguess.workflows.audit.confirming import (
    BLIND_SPOT,
    WIDENING_LEVEL,
    Finder,
    Segment,
    Segments,
    union,
)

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
    shifted = rows.answers + loss.best_constant(-audited.errors[inside], rows.weights)
    return float((audited.row_costs[inside] - loss.of_rows(rows.truth, shifted)).sum())
