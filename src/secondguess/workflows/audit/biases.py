"""Where a regressor is too high or too low, and where it is often far off."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from secondguess.core.scoring.losses import COUNT_FLOOR
from secondguess.core.scoring.objective import loss_of
from secondguess.core.splitting.folds import design_effect, effective_rows
from secondguess.core.uncertainty.means import Mean
from secondguess.evaluation.scores.totals import actual_against_expected
from secondguess.evaluation.segments.errors import Deviations, Ratios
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

BIAS, RATIO, COVERED, MAE = "bias", "ratio", "covered", "mae"
# In standard deviations. A smaller bias is under 4% of the squared error, however sure it is.
_MARKED = 0.2
# Claims are so noisy that no bias is large by that measure, yet a price that is 10% off matters.
_MARKED_RATIO = 0.1
_MAX_BINS, _BIN_ROWS = 10, 150
# No level of the predictions counts as having under this share of the overall spread.
_LEAST_SPREAD = 0.05
# The search caps amounts at this quantile of those above 0, as an actuary caps large losses.
_CAP = 0.95
_SIGNS = {TOO_HIGH: -1, TOO_LOW: 1}


class Measure(NamedTuple):
    """A figure for each row, whose weighted mean shows a kind of mistake, and the ideal mean."""

    name: str
    values: Floats
    weights: Floats
    ideal: float = 0.0

    def of(self, audited: AuditedNumbers, among: Mask) -> Mean:
        return Mean.of(self.values[among], self.weights[among], audited.groups_of(among))

    def interval(self, audited: AuditedNumbers, among: Mask) -> tuple[float, float]:
        if self.name != RATIO:
            return self.of(audited, among).interval()
        parts, groups = among.astype(np.int32), audited.examples.groups
        found = actual_against_expected(audited.predictions, parts, groups, 1, 1).loc[1]
        return found["low"], found["high"]


def measure_of(audited: AuditedNumbers, mistake: str, earlier: str | None = None) -> Measure:
    """A median or a quantile is judged by the share of the targets that it covers, and sparse
    amounts by the ratio of their total to the expected. An ``earlier`` bias or ratio stays one.
    """
    level, weights = loss_of(audited.objective).quantile, audited.weights
    if mistake == FAR_OFF:
        return Measure(MAE, np.abs(audited.errors), weights)
    if level is not None:
        return Measure(COVERED, (audited.errors >= 0).astype(np.float64), weights, level)
    if earlier == RATIO or (earlier != BIAS and _is_sparse(audited)):
        means = np.maximum(audited.predicted, COUNT_FLOOR)
        return Measure(RATIO, audited.examples.y / means, weights * means, 1.0)
    return Measure(BIAS, audited.errors, weights)


def _is_sparse(audited: AuditedNumbers) -> bool:
    """Counts or amounts that are mostly 0, as claims are."""
    is_zero = audited.examples.y == 0
    return bool(loss_of(audited.objective).power and 0.5 < is_zero.mean() < 1)


def find_number_segments(audited: AuditedNumbers, table: Table, held_out: Mask) -> Segments:
    finder = (_RatioFinder if _is_sparse(audited) else _BiasFinder)(audited, table, held_out)
    biased = sorted(finder.biased(), key=lambda x: -_saved_by_shifting(audited, x.inside))
    rest = ~union(biased, len(table))
    # With claims, far off is wherever there was one.
    frequent = [] if _is_sparse(audited) else finder.frequent_mistakes(rest)
    # One that is mostly a blind spot would show that bias again, under another name.
    hard = [x for x in frequent if rest[x.inside].mean() > 0.5]
    hard.sort(key=lambda x: -audited.cost_beyond_usual(x.inside))
    return Segments([*biased, *hard], finder.n_tried, held_out)


def overall_bias(audited: AuditedNumbers, among: Mask) -> str | None:
    """Whether these rows as a whole are clearly too high or too low."""
    if not among.any():
        return None
    if (measure := measure_of(audited, TOO_HIGH)).name == RATIO:
        low, high = measure.interval(audited, among)
        is_marked = abs(measure.of(audited, among).mean - 1) > _MARKED_RATIO
        return None if not is_marked else TOO_LOW if low > 1 else TOO_HIGH if high < 1 else None
    for name, leans in _leans(audited).items():
        found = Mean.of(leans[among], audited.weights[among], audited.groups_of(among))
        spread = _deviation(leans[among], audited.weights[among])
        if found.interval(0.99)[0] > 0 and found.mean > _MARKED * spread:
            return name
    return None


class _BiasFinder(Finder):
    """A bias must exceed both zero and that of the other rows, which is no segment's fault."""

    _audited: AuditedNumbers

    def __init__(self, audited: AuditedNumbers, table: Table, held_out: Mask) -> None:
        super().__init__(audited, table, held_out)
        self._leans, level = _leans(audited), loss_of(audited.objective).quantile
        if level is None:
            self._spreads = _spreads(audited, ~held_out)
        else:
            self._spreads = np.full(len(table), np.sqrt(level * (1 - level)))

    def biased(self) -> list[Segment]:
        held_out = self._held_out

        def p_value(found: Segment) -> float:
            return self._p_value(found.mistake, found.inside & held_out, ~found.inside & held_out)

        kinds = list(map(self._errors, self._leans))
        return self._confirmed(kinds, np.ones_like(held_out), BLIND_SPOT, p_value)

    def _errors(self, name: str) -> Deviations:
        # Each part has its own usual bias, so that no held-out target reaches the search.
        parts = (self._excess(name, part) for part in (self._held_out, ~self._held_out))
        found = Deviations.beyond(name, np.where(self._held_out, *parts))
        return replace(found, weights=self._audited.weights)

    def _shares_fault(self, mistake: str, beside: Mask, outside: Mask) -> bool:
        searched = np.flatnonzero(~self._held_out)
        beside, outside = (
            np.isin(np.arange(len(self._table)), searched[x]) for x in (beside, outside)
        )
        return self._p_value(mistake, beside, outside) <= WIDENING_LEVEL

    def _excess(self, name: str, others: Mask) -> Floats:
        """In standard deviations, beyond any bias of the ``others`` in the same direction."""
        leans, spreads = self._leans[name], self._spreads
        precisions = self._audited.weights * (spreads.max() / spreads) ** 2
        usual = np.average(leans[others], weights=precisions[others])
        return (leans - max(usual, 0)) / spreads

    def _p_value(self, name: str, inside: Mask, outside: Mask) -> float:
        if inside.sum() < 2 or not outside.any():
            return 1.0
        every, weights = self._excess(name, outside), self._audited.weights
        own = Mean.of(every[inside], weights[inside], None)
        if own.mean < _MARKED:
            return 1.0
        # At least the usual variance: a few skewed errors often lack their long tail.
        variance = max(own.standard_error**2, 1 / effective_rows(weights[inside]))
        variance *= design_effect((weights * every)[inside], self._audited.groups_of(inside))
        variance += _deviation(every[outside], weights[outside]) ** 2 / effective_rows(
            weights[outside]
        )
        return float(stats.t.sf(own.mean / np.sqrt(variance), own.freedom))


class _RatioFinder(_BiasFinder):
    """For sparse amounts, whose totals are too skewed for a test of means."""

    def __init__(self, audited: AuditedNumbers, table: Table, held_out: Mask) -> None:
        super().__init__(audited, table, held_out)
        self._actual = audited.weights * audited.examples.y
        self._expected = measure_of(audited, TOO_HIGH).weights

    def _errors(self, name: str) -> Ratios:
        ratios, weights = np.ones((2, len(self._table)))
        for part in (self._held_out, ~self._held_out):
            if (actual := self._actual[part]).any():
                actual = np.minimum(actual, np.quantile(actual[actual > 0], _CAP))
                expected = self._expected[part] * actual.sum() / self._expected[part].sum()
                ratios[part] = actual / expected
                weights[part] = expected * actual.sum() / np.square(actual - expected).sum()
        sign, ones = _SIGNS[name], np.ones(len(ratios))
        return Ratios(name, ones > 0, 1 + sign * (ratios - 1), ones, weights, sign)

    def _p_value(self, name: str, inside: Mask, outside: Mask) -> float:
        if inside.sum() < 2 or not self._actual[outside].any():
            return 1.0
        sign, actual, both = _SIGNS[name], self._actual, inside | outside
        usual = actual[outside].sum() / self._expected[outside].sum()
        expected = self._expected * (usual if sign * (usual - 1) > 0 else 1)
        total, due = actual[inside].sum(), expected[inside].sum()
        if sign * (total / due - 1) < _MARKED_RATIO:
            return 1.0
        residuals = actual - expected
        # Rows that lack their large amounts look sure, so the others say what is usual. A weight
        # may be an exposure, or else stand for other rows.
        shapes = (expected, expected * self._audited.weights)
        squares = np.square(residuals[both]).sum()
        variance = max(squares * x[inside].sum() / x[both].sum() for x in shapes)
        variance = max(variance, residuals[inside] @ residuals[inside] * (sign > 0))
        variance *= design_effect(residuals[inside], self._audited.groups_of(inside))
        variance += np.square(residuals[outside] * due / expected[outside].sum()).sum()
        # As for a count of amounts of this size, corrected for continuity.
        size = variance / due
        totals = stats.gamma(due / size, scale=size)
        return float(totals.sf(total - size / 2) if sign > 0 else totals.cdf(total + size / 2))


def _deviation(values: Floats, weights: Floats) -> float:
    centred = values - np.average(values, weights=weights)
    return float(np.sqrt(np.average(centred**2, weights=weights)))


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
    bin_of, weights = np.searchsorted(edges, predicted), audited.weights[searched]
    bins = [bin_of == number for number in np.unique(bin_of)]
    middles = [np.median(predicted[x]) for x in bins]
    spreads = [_deviation(errors[x], weights[x]) for x in bins]
    least = _LEAST_SPREAD * np.sqrt(np.average(errors**2, weights=weights)) or 1.0
    return np.maximum(np.interp(audited.predicted, middles, spreads), least)


def _saved_by_shifting(audited: AuditedNumbers, inside: Mask) -> float:
    loss, rows = loss_of(audited.objective), audited.predictions.take(inside)
    if loss.power:
        shifted = rows.predicted * measure_of(audited, TOO_HIGH, RATIO).of(audited, inside).mean
    else:
        shifted = rows.predicted + loss.best_constant(-audited.errors[inside], rows.weights)
    return float(rows.weights @ (audited.row_costs[inside] - loss.of_rows(rows.truth, shifted)))
